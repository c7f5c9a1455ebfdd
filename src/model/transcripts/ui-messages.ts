import type { Json } from '../../input/json.js';
import { invalidOption, isRecord, oneOf } from '../../input/options.js';
import { answersCall, type Block, type Message, type ToolResultBlock } from '../messages.js';
import { withCurrentBlocks } from '../older-blocks.js';
import { notesOf } from '../provider-options.js';
import { isSameJson } from './json-paths.js';
import { plainOf } from './plain-part.js';
import { annotated } from './remainder.js';
import {
  checked,
  checkTranscript,
  entriesOf,
  isSystem,
  OpenCalls,
  type Fields,
  type ReadTranscript,
  type Transcript,
} from './transcript.js';
import { readUiPart, writeToolPart, writeUiPart } from './ui-parts.js';

/** The outline of the AI SDK's `UIMessage`. Cast it to your own type of message. */
export interface UiMessage {
  id: string;
  role: 'system' | 'user' | 'assistant';
  metadata?: unknown;
  parts: { type: string; [field: string]: unknown }[];
}

/** In a message's notes. */
type Form = {
  /** The fields of the `UIMessage` that begins here. Without them, this is a later step of one. */
  readonly opens?: Json | undefined;
  /** Whether a `step-start` came first. */
  readonly isStep?: true | undefined;
};

interface Step {
  form: Form;
  readonly blocks: Block[];
  readonly results: Block[];
}

const checkRole = oneOf('system', 'user', 'assistant');
const STEP_START = { type: 'step-start' };

/**
 * Reads the AI SDK's `UIMessage`s, so that `toUiMessages` gives them back. Each step of a reply becomes an assistant
 * message, followed by its results. A system message keeps its place, as a user message, and `system` is not set.
 */
export function fromUiMessages(list: readonly unknown[]): ReadTranscript {
  return readUiMessages(list, 'fromUiMessages');
}

export function readUiMessages(list: unknown, call: string): ReadTranscript {
  return {
    system: undefined,
    messages: entriesOf(list, call).flatMap(([message, path]) => readMessage(message, path)),
  };
}

/** Writes `UIMessage`s. One that was not read from this format is given an id by its position. */
export function toUiMessages(transcript: Transcript): UiMessage[] {
  checkTranscript(transcript, 'toUiMessages');
  const { system, messages } = transcript;
  const list: UiMessage[] = [];
  if (system !== undefined) list.push({ id: 'system', role: 'system', parts: [{ type: 'text', text: system }] });
  for (const [index, message] of messages.entries()) {
    const role = isSystem(message) ? 'system' : message.role;
    const { opens, isStep } = (notesOf(message).ui ?? { isStep: role === 'assistant' }) as Form;
    const blocks = withCurrentBlocks(message).blocks.filter((block) => !answersCall(block) && !isOurNote(block));
    if (blocks.length === 0 && message.blocks.length > 0) continue;
    let written = list.at(-1);
    if (opens || role !== 'assistant' || written?.role !== role) {
      written = { ...(isRecord(opens) ? opens : { id: `message-${index}` }), role, parts: [] } as unknown as UiMessage;
      list.push(written);
    }
    if (isStep) written.parts.push({ ...STEP_START });
    const results = resultsOf(blocks, messages, index + 1);
    for (const block of blocks) {
      const part = block.t === 'tool_call' ? writeToolPart(block, results.get(block)) : writeUiPart(block);
      if (part) written.parts.push(part as UiMessage['parts'][number]);
    }
  }
  return list;
}

/** Such as the mark that stands for the reply to a refused prompt. */
function isOurNote(block: Block): boolean {
  return block.t === 'opaque' && block.provider === 'tansr';
}

function readMessage({ role, parts, ...rest }: Fields, path: string): Message[] {
  checkRole(role, `${path}.role`);
  if (!Array.isArray(parts)) throw invalidOption(`${path}.parts`, 'must be an array');
  let step: Step = { form: { opens: plainOf(rest, path).json as Json }, blocks: [], results: [] };
  const steps = [step];
  for (const [index, part] of parts.entries()) {
    if (role !== 'assistant' || !isSameJson(part, STEP_START)) {
      const { block, result } = readUiPart(part, `${path}.parts[${index}]`, role === 'assistant');
      step.blocks.push(block);
      if (result) step.results.push(result);
    } else if (index === 0) step.form = { ...step.form, isStep: true };
    else steps.push((step = { form: { isStep: true }, blocks: [], results: [] }));
  }
  return steps.flatMap(({ form, blocks, results }) => {
    const notes = { ui: form, role: role === 'system' ? role : undefined };
    const said = annotated<Message>({ role: role === 'assistant' ? role : 'user', blocks }, notes);
    const messages: Message[] = results.length > 0 ? [said, { role: 'user', blocks: results }] : [said];
    return messages.map((message) => checked(message, path));
  });
}

/** The result of each call in `reply`, from the user messages that begin at `from`. */
function resultsOf(reply: readonly Block[], messages: readonly Message[], from: number): Map<Block, ToolResultBlock> {
  const results = new Map<Block, ToolResultBlock>();
  if (!reply.some((block) => block.t === 'tool_call')) return results;
  const calls = new OpenCalls();
  // A call that has a remainder of its own had not ended, so it is the last to be given a result with its id.
  calls.reply(reply.toSorted((a, b) => Number('ui' in notesOf(a)) - Number('ui' in notesOf(b))));
  for (let index = from; messages[index]?.role === 'user'; index += 1) {
    for (const block of messages[index]?.blocks ?? []) {
      const call = block.t === 'tool_result' && calls.take(block.callId);
      if (call) results.set(call, block);
    }
  }
  return results;
}
