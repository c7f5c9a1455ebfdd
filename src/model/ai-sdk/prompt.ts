import type { LanguageModelV4Message, LanguageModelV4Prompt, LanguageModelV4ToolCallPart } from '@ai-sdk/provider';
import { isRecord } from '../../input/options.js';
import type { ModelRequest } from '../client.js';
import { inKeyOrder } from '../key-order.js';
import type { Block, Message, ProviderOptions, ThinkingBlock, ToolCallBlock, ToolResultBlock } from '../messages.js';
import { mergeOptions, notesOf } from '../provider-options.js';
import { stringifyToolArgs } from '../tool-args.js';
import { withCurrentBlocks } from '../older-blocks.js';
import { callOptions, filePart, isSaid, replyParts, sentOptions } from './parts.js';
import { reasoningFields } from './reasoning-fields.js';
import type { Target } from './target.js';

type ContentOf<Role> = Extract<LanguageModelV4Message, { role: Role }>['content'];

const BREAKPOINT = { anthropic: { cacheControl: { type: 'ephemeral' } } };
const NO_RESULT = { type: 'error-text', value: 'Outcome unknown: no result was recorded for this call.' } as const;

/**
 * Any history as a prompt that a strict endpoint takes: roles alternate, nothing is empty, and each call is answered
 * at once. What a message becomes never depends on later rounds, so the prefix keeps its bytes as history grows.
 */
export function promptOf(request: ModelRequest, target: Target, withBreakpoints: boolean): LanguageModelV4Prompt {
  const writer = new PromptWriter(target);
  if (request.system) writer.prompt.push({ role: 'system', content: request.system.toWellFormed() });
  for (const message of request.messages) {
    if (message.role === 'assistant') writer.addAssistant(withCurrentBlocks(message));
    else writer.addUser(message);
  }
  writer.endRound();
  if (withBreakpoints && target.dialect === 'anthropic') markBreakpoints(writer.prompt);
  return writer.prompt;
}

/** After the system prompt, where the last request ended (a read), and where this one ends (a write). */
function markBreakpoints(prompt: LanguageModelV4Prompt): void {
  const lastReply = prompt.findLastIndex(({ role }) => role === 'assistant');
  for (const message of [prompt.find(({ role }) => role === 'system'), prompt[lastReply - 1], prompt.at(-1)]) {
    if (message)
      message.providerOptions = sentOptions(mergeOptions(BREAKPOINT, message.providerOptions)).providerOptions;
  }
}

class PromptWriter {
  readonly prompt: LanguageModelV4Prompt = [];
  readonly #target: Target;
  /** Each id sent so far, and how many calls have asked for it. */
  readonly #idUses = new Map<string, number>();
  #calls: { id: string; part: LanguageModelV4ToolCallPart }[] = [];
  /** All that the user and the tools said since the last reply, if anyone spoke. */
  #answers: Block[] | undefined;
  #answerOptions: ProviderOptions | undefined;
  /** Of the last reply, and of the replies that it was joined to. */
  #thinking: ThinkingBlock[] = [];

  constructor(target: Target) {
    this.#target = target;
  }

  addUser({ blocks, providerOptions }: Message): void {
    this.#answerOptions = mergeOptions(this.#answerOptions, providerOptions);
    this.#answers ??= [];
    for (const block of blocks) this.#answers.push(block);
  }

  addAssistant({ blocks, providerOptions }: Message): void {
    const hasCalls = blocks.some((block) => block.t === 'tool_call');
    if (!hasCalls && !blocks.some((block) => isSaid(block, this.#target))) return;
    this.endRound();
    const last = this.prompt.at(-1);
    const reply: LanguageModelV4Message = last?.role === 'assistant' ? last : { role: 'assistant', content: [] };
    const lastPart = reply.content.at(-1);
    if (lastPart?.type === 'text') lastPart.text += '\n\n';
    if (reply !== last) {
      this.prompt.push(reply);
      this.#thinking = [];
    }
    for (const block of blocks) {
      if (block.t === 'thinking') this.#thinking.push(block);
      this.#addToReply(reply.content, block, hasCalls);
    }
    const fields = reasoningFields(this.#thinking, this.#target);
    Object.assign(reply, sentOptions(mergeOptions(reply.providerOptions, fields, providerOptions)));
  }

  /** Writes the results of the last reply's calls, then whatever else was said. */
  endRound(): void {
    const answers = this.#answers ?? [];
    const results = new Map<string, ToolResultBlock[]>();
    for (const block of answers.filter((it) => it.t === 'tool_result').toReversed()) {
      results.getOrInsert(block.callId, []).push(block);
    }
    const paired = new Set<Block | undefined>();
    const toolContent: ContentOf<'tool'> = this.#calls.map(
      ({ id, part: { toolCallId, toolName, providerOptions } }) => {
        const result = results.get(id)?.pop();
        paired.add(result);
        const output = result
          ? ({ type: result.isError ? 'error-text' : 'text', value: resultText(result) } as const)
          : NO_RESULT;
        // Some providers want what they attached to a call on its result too.
        const options = sentOptions(mergeOptions(providerOptions, result?.providerOptions));
        return { type: 'tool-result', toolCallId, toolName, output, ...options };
      },
    );
    if (toolContent.length > 0) this.prompt.push({ role: 'tool', content: toolContent });
    const content = answers.flatMap((block) => this.#userParts(block, paired.has(block)));
    if (this.#answers && content.length + toolContent.length === 0) content.push({ type: 'text', text: '(empty)' });
    if (content.length > 0) this.prompt.push({ role: 'user', content });
    if (this.#answers) Object.assign(this.prompt.at(-1) ?? {}, sentOptions(this.#answerOptions));
    this.#calls = [];
    this.#answers = undefined;
    this.#answerOptions = undefined;
    // Only Anthropic wants ids to be unique beyond their round.
    if (this.#target.dialect !== 'anthropic') this.#idUses.clear();
  }

  #addToReply(content: ContentOf<'assistant'>, block: Block, hasCalls: boolean): void {
    const last = content.at(-1);
    if (block.t === 'tool_call') {
      const call = { toolCallId: this.#uniqueId(block.id), toolName: block.name, input: inputOf(block) };
      const part = { type: 'tool-call', ...call, ...callOptions(block, this.#target) } as const;
      this.#calls.push({ id: block.id, part });
      content.push(part);
      return;
    }
    const parts = replyParts(block, this.#target, hasCalls);
    // Blank text that cannot stand alone still keeps its neighbours apart.
    if (parts.length === 0 && block.t === 'text' && last?.type === 'text') last.text += block.text;
    content.push(...parts);
  }

  #userParts(block: Block, isPaired: boolean): ContentOf<'user'> {
    if (block.t === 'text') {
      return block.text.trim() === ''
        ? []
        : [{ type: 'text', text: block.text, ...sentOptions(block.providerOptions) }];
    }
    if (block.t === 'image' || block.t === 'file') return [filePart(block, this.#target)];
    if (block.t !== 'tool_result') return [];
    // Most endpoints take only text as a result, and take images and files from the user.
    const files = typeof block.content === 'string' ? [] : block.content.filter((it) => it.t !== 'text');
    const parts = files.map((file) => filePart(file, this.#target));
    return isPaired
      ? parts
      : [{ type: 'text', text: `Result of an earlier tool call: ${resultText(block)}` }, ...parts];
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
function inputOf(call: ToolCallBlock): unknown {
  const args = inKeyOrder(call.args, notesOf(call).keyOrder);
  return isRecord(args) ? args : { raw_arguments: stringifyToolArgs(args) };
}

function resultText({ content }: ToolResultBlock): string {
  if (typeof content === 'string') return content;
  return content.map((block) => (block.t === 'text' ? block.text : `(${block.t} attached below)`)).join('\n');
}
