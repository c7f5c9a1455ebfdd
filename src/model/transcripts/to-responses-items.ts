import { checkOptions, oneOf } from '../../input/options.js';
import { argsOf } from '../key-order.js';
import type { Block, Message, ToolResultBlock } from '../messages.js';
import { notesOf } from '../provider-options.js';
import { stringifyToolArgs } from '../tool-args.js';
import { RESPONSES, type PartOfItem } from './from-responses-items.js';
import { dataUrlOf } from './media.js';
import { restore, restoreOpaque } from './remainder.js';
import { checkTranscript, isSystem, OpenCalls, type Fields, type Transcript } from './transcript.js';

/** The outline of an item. Cast it to the type of the library that takes it. */
export interface ResponsesItem {
  type?: string;
  [field: string]: unknown;
}

export interface ResponsesOptions {
  /** Whose field names to use for what was not read from items: the API's (default), or those of `@openai/agents`. */
  readonly dialect?: 'api' | 'agents';
}

/** Writes items of OpenAI's Responses API. Thinking that was not read from items is left out: OpenAI takes only its own. */
export function toResponsesItems(transcript: Transcript, options: ResponsesOptions = {}): ResponsesItem[] {
  checkTranscript(transcript, 'toResponsesItems');
  checkOptions('toResponsesItems', options, { dialect: oneOf('api', 'agents') });
  const writer = new ItemWriter(options.dialect === 'agents');
  if (transcript.system !== undefined) writer.items.push({ role: 'system', content: transcript.system });
  for (const message of transcript.messages) writer.add(message);
  return writer.items;
}

class ItemWriter {
  readonly items: Fields[] = [];
  readonly #isAgents: boolean;
  readonly #calls = new OpenCalls();
  /** The parts of the last item, while more may join it. */
  #parts: unknown[] | undefined;

  constructor(isAgents: boolean) {
    this.#isAgents = isAgents;
  }

  add(message: Message): void {
    const role = isSystem(message) ? 'system' : message.role;
    if (role === 'assistant') this.#calls.reply(message.blocks);
    this.#parts = undefined;
    for (const block of message.blocks) {
      const { list, opens } = (notesOf(block).item ?? {}) as Partial<PartOfItem>;
      const read = this.#restore(block);
      if (read && list) this.#addPart(read, opens as Fields | undefined, role, list);
      else if (read) this.#addItem(read);
      else if (block.t === 'tool_call' || block.t === 'tool_result') this.#addItem(this.#usualToolItem(block));
      else {
        const part = this.#usualPart(block, role);
        if (part) this.#addPart(part, undefined, role, 'content');
      }
    }
  }

  #addItem(item: Fields): void {
    this.items.push(item);
    this.#parts = undefined;
  }

  #addPart(part: Fields, opens: Fields | undefined, role: string, list: string): void {
    if (opens || !this.#parts) {
      const usual = { type: 'message', role, ...(role === 'assistant' && { status: 'completed' }) };
      this.#parts = [];
      this.items.push({ ...(opens ?? usual), [list]: this.#parts });
    }
    this.#parts.push(part);
  }

  #restore(block: Block): Fields | undefined {
    if (block.t === 'opaque')
      return block.provider === RESPONSES ? (restoreOpaque('responses', block) as Fields) : undefined;
    const parts = block.t === 'tool_result' ? this.#resultParts(block) : undefined;
    return restore('responses', block, { parts, part: parts?.[0] });
  }

  #resultParts({ content }: ToolResultBlock): unknown[] | undefined {
    return typeof content === 'string'
      ? undefined
      : content.map((it) => this.#restore(it) ?? this.#usualPart(it, 'user'));
  }

  #usualToolItem(block: Block & { t: 'tool_call' | 'tool_result' }): Fields {
    const idField = this.#isAgents ? 'callId' : 'call_id';
    if (block.t === 'tool_call') {
      return {
        type: 'function_call',
        [idField]: block.id,
        name: block.name,
        arguments: stringifyToolArgs(argsOf(block)),
      };
    }
    const result = { [idField]: block.callId, output: this.#resultParts(block) ?? block.content };
    if (!this.#isAgents) return { type: 'function_call_output', ...result };
    const name = this.#calls.take(block.callId)?.name ?? 'unknown';
    return { type: 'function_call_result', name, status: 'completed', ...result };
  }

  #usualPart(block: Block, role: string): Fields | undefined {
    if (block.t === 'text') return { type: role === 'assistant' ? 'output_text' : 'input_text', text: block.text };
    if (!('data' in block) || role === 'assistant') return undefined;
    if (block.t === 'image') return { type: 'input_image', [this.#isAgents ? 'image' : 'image_url']: dataUrlOf(block) };
    return {
      type: 'input_file',
      [this.#isAgents ? 'file' : 'file_data']: dataUrlOf(block),
      filename: block.name ?? 'file',
    };
  }
}
