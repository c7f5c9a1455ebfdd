import { checkOptions, invalidOption, isRecord, listOf, required, text } from '../../input/options.js';
import { checkMessage, type Block, type Message, type TextBlock, type ToolCallBlock } from '../messages.js';
import { notesOf } from '../provider-options.js';

/** A conversation as a session takes it: `system`, and `messages` for `initialMessages` or `append`. */
export interface Transcript {
  readonly system?: string | undefined;
  readonly messages: readonly Message[];
}

export interface ReadTranscript extends Transcript {
  system: string | undefined;
  messages: Message[];
}

export type Fields = Record<string, unknown>;

export const SYSTEM_SEPARATOR = '\n\n';

/** Each foreign message with its path, for errors. */
export function entriesOf(list: unknown, call: string): [Fields, string][] {
  if (!Array.isArray(list)) throw invalidOption(call, 'takes an array of messages');
  return Array.from(list, (item, index) => [fieldsAt(item, `${call}[${index}]`), `${call}[${index}]`]);
}

export function checked(message: Message, path: string): Message {
  checkMessage(message, path);
  return message;
}

export function checkTranscript(transcript: Transcript, call: string): void {
  checkOptions(call, transcript, { system: text, messages: required(listOf(checkMessage)) });
}

export function joinSystem(texts: readonly string[]): string | undefined {
  return texts.length > 0 ? texts.join(SYSTEM_SEPARATOR) : undefined;
}

/** Whether this is a system message that a format keeps in its place, among the others. */
export function isSystem(message: Message): boolean {
  return notesOf(message).role === 'system';
}

export function systemTextOf({ blocks }: Message): string {
  return blocks.flatMap((block) => (block.t === 'text' ? block.text : [])).join('\n');
}

/** Finds each result's call in the latest reply. Real models reuse ids, so a call is given out once. */
export class OpenCalls {
  #calls = new Map<string, ToolCallBlock[]>();

  reply(blocks: readonly Block[]): void {
    this.#calls = new Map();
    for (const block of blocks.filter((it) => it.t === 'tool_call').toReversed()) {
      if (!this.#calls.get(block.id)?.push(block)) this.#calls.set(block.id, [block]);
    }
  }

  take(callId: string): ToolCallBlock | undefined {
    return this.#calls.get(callId)?.pop();
  }
}

/** The blocks of a `content` that is a string or a list of parts. */
export function readContent<T>(
  content: unknown,
  path: string,
  read: (part: Fields, path: string) => T,
): (T | TextBlock)[] {
  if (typeof content === 'string') return [{ t: 'text', text: content }];
  if (!Array.isArray(content)) throw invalidOption(path, 'must be a string or an array of parts');
  return Array.from(content, (item, index) => {
    const partPath = `${path}[${index}]`;
    const part = fieldsAt(item, partPath);
    textAt(part.type, `${partPath}.type`);
    return read(part, partPath);
  });
}

/** One part that is nothing but text is written as a plain string. */
export function writeContent<Part extends { type: string }>(parts: Part[]): string | Part[] {
  const [first] = parts;
  if (!first) return '';
  const isPlain = parts.length === 1 && first.type === 'text' && Object.keys(first).length === 2;
  return isPlain && 'text' in first ? String(first.text) : parts;
}

/** Stands in a tool's result for an item that has no block, such as a file's address. */
export function placeholderOf(item: Fields): TextBlock {
  return { t: 'text', text: `(${String(item.type)})` };
}

export function fieldsAt(value: unknown, path: string): Fields {
  if (!isRecord(value)) throw invalidOption(path, 'must be an object');
  return value;
}

export function textAt(value: unknown, path: string): string {
  text(value, path);
  return value as string;
}
