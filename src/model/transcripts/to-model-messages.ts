import { answersCall, type Block, type Message } from '../messages.js';
import { withCurrentBlocks } from '../older-blocks.js';
import { notesOf } from '../provider-options.js';
import type { MessageForm, SystemSlice } from './from-model-messages.js';
import { writePart, writtenOptions } from './model-parts.js';
import {
  checkTranscript,
  isSystem,
  OpenCalls,
  SYSTEM_SEPARATOR,
  systemTextOf,
  writeContent,
  type Fields,
  type Transcript,
} from './transcript.js';

type Value = null | string | number | boolean | Value[] | { [name: string]: Value | undefined };
type Annotated = { providerOptions?: Record<string, { [name: string]: Value | undefined }> };
type TextPart = { type: 'text'; text: string } & Annotated;
type FilePart<Type> = { type: Type; data: string; mediaType: string; filename?: string } & Annotated;
type UserPart = TextPart | FilePart<'file'>;
type AssistantPart =
  | UserPart
  | ({ type: 'reasoning'; text: string } & Annotated)
  | ({ type: 'tool-call'; toolCallId: string; toolName: string; input: unknown } & Annotated);
type ToolOutput =
  | { type: 'text'; value: string }
  | { type: 'error-text'; value: string }
  | { type: 'content'; value: (TextPart | FilePart<'image-data'> | FilePart<'file-data'>)[] };
type ResultPart = { type: 'tool-result'; toolCallId: string; toolName: string; output: ToolOutput } & Annotated;

/** Assignable to the AI SDK's `ModelMessage`. What `fromModelMessages` read comes back as it was, with its other parts. */
export type AiSdkMessage = Annotated &
  (
    | { role: 'system'; content: string }
    | { role: 'user'; content: string | UserPart[] }
    | { role: 'assistant'; content: string | AssistantPart[] }
    | { role: 'tool'; content: ResultPart[] }
  );

/** Writes messages for the AI SDK's `streamText` and `generateText`. */
export function toModelMessages(transcript: Transcript): AiSdkMessage[] {
  checkTranscript(transcript, 'toModelMessages');
  const { system, messages } = transcript;
  const slices = messages.flatMap((message) => [
    ...slicesOf(message, 'systemBefore'),
    ...slicesOf(message, 'systemAfter'),
  ]);
  // Otherwise `system` is no longer the one that was read, and goes first, whole.
  const sliced = slices.reduce((sum, { length }) => sum + length + SYSTEM_SEPARATOR.length, -SYSTEM_SEPARATOR.length);
  const isSliced = sliced === system?.length;
  const list: Fields[] = system === undefined || isSliced ? [] : [{ role: 'system', content: system }];
  let offset = 0;
  const addSystem = (message: Message, where: string): void => {
    for (const { length, rest } of isSliced ? slicesOf(message, where) : []) {
      list.push({ role: 'system', content: system?.slice(offset, offset + length), ...(rest as Fields) });
      offset += length + SYSTEM_SEPARATOR.length;
    }
  };
  const calls = new OpenCalls();
  for (const message of messages) {
    addSystem(message, 'systemBefore');
    list.push(...writeMessage(message, calls));
    addSystem(message, 'systemAfter');
  }
  return list as AiSdkMessage[];
}

function slicesOf(message: Message, where: string): readonly SystemSlice[] {
  const slices = notesOf(message)[where];
  return Array.isArray(slices) ? (slices as SystemSlice[]) : [];
}

/** A message's answers to calls come first, in a tool message, as the AI SDK wants them straight after the calls. */
function writeMessage(message: Message, calls: OpenCalls): Fields[] {
  if (isSystem(message)) return [{ role: 'system', content: systemTextOf(message) }];
  const { isList, rest } = (notesOf(message).model ?? {}) as MessageForm;
  const write = (role: string, blocks: readonly Block[]): Fields => {
    const parts = blocks.flatMap(
      (it) => writePart(it, it.t === 'tool_result' ? calls.take(it.callId)?.name : undefined) ?? [],
    );
    return { role, content: isList ? parts : writeContent(parts) };
  };
  const written: Fields[] = [];
  if (message.role === 'assistant') {
    calls.reply(message.blocks);
    written.push(write('assistant', withCurrentBlocks(message).blocks));
  } else {
    const answers = message.blocks.filter(answersCall);
    const said = message.blocks.filter(
      (block) => !answersCall(block) && block.t !== 'thinking' && block.t !== 'tool_call',
    );
    if (answers.length > 0) written.push(write('tool', answers));
    if (answers.length === 0 || said.length > 0) written.push(write('user', said));
  }
  return written.with(-1, { ...written.at(-1), ...writtenOptions(message), ...(rest as Fields) });
}
