import type {
  LanguageModelV3FilePart,
  LanguageModelV3Message,
  LanguageModelV3Prompt,
  LanguageModelV3ToolCallPart,
} from '@ai-sdk/provider';
import type { Json } from '../../input/json.js';
import { isRecord } from '../../input/options.js';
import type { ModelRequest } from '../client.js';
import { textOf, type Block, type ImageBlock, type ToolResultBlock } from '../messages.js';
import { stringifyToolArgs } from '../tool-args.js';
import type { Target } from './target.js';

type ContentOf<Role> = Extract<LanguageModelV3Message, { role: Role }>['content'];

const BREAKPOINT = { anthropic: { cacheControl: { type: 'ephemeral' } } };
const NO_RESULT = { type: 'error-text', value: 'Outcome unknown: no result was recorded for this call.' } as const;

/**
 * Any history as a prompt that a strict endpoint takes: roles alternate, nothing is empty, and each call is answered
 * at once. What a message becomes never depends on later rounds, so the prefix keeps its bytes as history grows.
 */
export function promptOf(request: ModelRequest, target: Target, withBreakpoints: boolean): LanguageModelV3Prompt {
  const writer = new PromptWriter(target);
  if (request.system) writer.prompt.push({ role: 'system', content: request.system.toWellFormed() });
  for (const { role, blocks } of request.messages) {
    if (role === 'assistant') writer.addAssistant(blocks);
    else writer.addUser(blocks);
  }
  writer.endRound();
  if (withBreakpoints && target.dialect === 'anthropic') markBreakpoints(writer.prompt);
  return writer.prompt;
}

/** After the system prompt, where the last request ended (a read), and where this one ends (a write). */
function markBreakpoints(prompt: LanguageModelV3Prompt): void {
  const lastReply = prompt.findLastIndex(({ role }) => role === 'assistant');
  for (const message of [prompt.find(({ role }) => role === 'system'), prompt[lastReply - 1], prompt.at(-1)]) {
    if (message) message.providerOptions = BREAKPOINT;
  }
}

class PromptWriter {
  readonly prompt: LanguageModelV3Prompt = [];
  readonly #target: Target;
  /** Each id sent so far, and how many calls have asked for it. */
  readonly #idUses = new Map<string, number>();
  #calls: { id: string; part: LanguageModelV3ToolCallPart }[] = [];
  /** All that the user and the tools said since the last reply, if anyone spoke. */
  #answers: Block[] | undefined;

  constructor(target: Target) {
    this.#target = target;
  }

  addUser(blocks: readonly Block[]): void {
    this.#answers ??= [];
    for (const block of blocks) this.#answers.push(block);
  }

  addAssistant(blocks: readonly Block[]): void {
    const hasCalls = blocks.some((block) => block.t === 'tool_call');
    if (!hasCalls && textOf(blocks).trim() === '') return;
    this.endRound();
    const last = this.prompt.at(-1);
    const content = last?.role === 'assistant' ? last.content : [];
    const lastPart = content.at(-1);
    if (lastPart?.type === 'text') lastPart.text += '\n\n';
    if (last?.role !== 'assistant') this.prompt.push({ role: 'assistant', content });
    for (const block of blocks) this.#addToReply(content, block, hasCalls);
  }

  /** Writes the results of the last reply's calls, then whatever else was said. */
  endRound(): void {
    const answers = this.#answers ?? [];
    const results = new Map<string, ToolResultBlock[]>();
    for (const block of answers.filter((it) => it.t === 'tool_result').toReversed()) {
      if (!results.get(block.callId)?.push(block)) results.set(block.callId, [block]);
    }
    const paired = new Set<Block | undefined>();
    const toolContent: ContentOf<'tool'> = this.#calls.map(({ id, part: { toolCallId, toolName } }) => {
      const result = results.get(id)?.pop();
      paired.add(result);
      if (!result) return { type: 'tool-result', toolCallId, toolName, output: NO_RESULT };
      const output = { type: result.isError ? 'error-text' : 'text', value: resultText(result) } as const;
      return { type: 'tool-result', toolCallId, toolName, output };
    });
    if (toolContent.length > 0) this.prompt.push({ role: 'tool', content: toolContent });
    const content = answers.flatMap((block) => this.#userParts(block, paired.has(block)));
    if (this.#answers && content.length + toolContent.length === 0) content.push({ type: 'text', text: '(empty)' });
    if (content.length > 0) this.prompt.push({ role: 'user', content });
    this.#calls = [];
    this.#answers = undefined;
    // Only Anthropic wants ids to be unique beyond their round.
    if (this.#target.dialect !== 'anthropic') this.#idUses.clear();
  }

  #addToReply(content: ContentOf<'assistant'>, block: Block, hasCalls: boolean): void {
    const { dialect, model } = this.#target;
    if (block.t === 'text' && block.text.trim() !== '') {
      content.push({ type: 'text', text: block.text });
    } else if (block.t === 'tool_call') {
      const toolCallId = this.#uniqueId(block.id);
      const part = { type: 'tool-call', toolCallId, toolName: block.name, input: inputOf(block.args) } as const;
      this.#calls.push({ id: block.id, part });
      content.push(part);
    } else if (block.t === 'thinking') {
      const { text, signature } = block;
      // Anthropic takes back only what it signed. Compatible reasoning models need theirs back beside a call.
      if (dialect === 'anthropic' && signature) {
        content.push({ type: 'reasoning', text, providerOptions: { anthropic: { signature } } });
      } else if (dialect === 'compatible' && hasCalls && !signature) content.push({ type: 'reasoning', text });
    } else if (block.t === 'opaque' && block.provider === model.provider && isRecord(block.payload)) {
      const { redactedData, thoughtSignature } = block.payload;
      const call = this.#calls.at(-1)?.part;
      if (typeof redactedData === 'string') {
        content.push({ type: 'reasoning', text: '', providerOptions: { anthropic: { redactedData } } });
      }
      if (typeof thoughtSignature === 'string' && call) call.providerOptions = { google: { thoughtSignature } };
    }
  }

  #userParts(block: Block, isPaired: boolean): ContentOf<'user'> {
    if (block.t === 'text') return block.text.trim() === '' ? [] : [{ type: 'text', text: block.text }];
    if (block.t === 'image') return [this.#image(block)];
    if (block.t !== 'tool_result') return [];
    // Most endpoints take only text as a result, and all take an image from the user.
    const images = typeof block.content === 'string' ? [] : block.content.filter((it) => it.t === 'image');
    const parts = images.map((image) => this.#image(image));
    return isPaired
      ? parts
      : [{ type: 'text', text: `Result of an earlier tool call: ${resultText(block)}` }, ...parts];
  }

  #image({ mime, data }: ImageBlock): LanguageModelV3FilePart {
    const tagged = this.#target.version === 'v4' ? ({ type: 'data', data } as unknown as string) : data;
    return { type: 'file', mediaType: mime, data: tagged };
  }

  #uniqueId(id: string): string {
    const base = (this.#target.dialect === 'anthropic' ? id.replace(/[^\w-]/g, '_') : id) || 'call';
    let unique = base;
    while (this.#idUses.has(unique)) {
      const uses = (this.#idUses.get(base) ?? 1) + 1;
      this.#idUses.set(base, uses);
      unique = `${base}_${uses}`;
    }
    this.#idUses.set(unique, 1);
    return unique;
  }
}

/** Endpoints insist on an object, whatever the model wrote. */
function inputOf(args: Json): unknown {
  return isRecord(args) ? args : { raw_arguments: stringifyToolArgs(args) };
}

function resultText({ content }: ToolResultBlock): string {
  if (typeof content === 'string') return content;
  return content.map((block) => (block.t === 'text' ? block.text : '(image attached below)')).join('\n');
}
