import { checkOptions, invalidOption, isRecord, listOf, required, text } from '../../input/options.js';
import { checkMessage, type Block, type ImageBlock, type Message, type ToolResultBlock } from '../messages.js';

/** A conversation as a session takes it: `system`, and `messages` for `initialMessages` or `append`. */
export interface Transcript {
  readonly system?: string | undefined;
  readonly messages: readonly Message[];
}

export type Fields = Record<string, unknown>;

/** What one foreign message is to us. */
export type Entry = { role: 'system'; text: string } | { role: 'user' | 'assistant' | 'tool'; blocks: Block[] };

/** System messages are joined, wherever they stand. A run of tool messages becomes one user message. */
export function readTranscript(
  list: unknown,
  call: string,
  read: (message: Fields, path: string) => Entry,
): { system: string | undefined; messages: Message[] } {
  if (!Array.isArray(list)) throw invalidOption(call, 'takes an array of messages');
  const system: string[] = [];
  const messages: Message[] = [];
  let results: Block[] | undefined;
  for (const [index, message] of list.entries()) {
    const path = `${call}[${index}]`;
    const entry = read(fieldsAt(message, path), path);
    if (entry.role === 'system') {
      system.push(entry.text);
      continue;
    }
    const converted: Message = { role: entry.role === 'assistant' ? 'assistant' : 'user', blocks: entry.blocks };
    checkMessage(converted, path);
    if (entry.role === 'tool' && results) {
      for (const block of entry.blocks) results.push(block);
    } else {
      messages.push(converted);
      results = entry.role === 'tool' ? entry.blocks : undefined;
    }
  }
  return { system: system.length > 0 ? system.join('\n\n') : undefined, messages };
}

export interface Writers<T> {
  system(text: string): T;
  assistant(blocks: readonly Block[]): T;
  user(blocks: readonly Block[]): T;
  /** `name` is that of the result's call, in the latest reply. */
  results(results: { block: ToolResultBlock; name: string | undefined }[]): T[];
}

/** A message's tool results come first, as both formats want them straight after their calls. */
export function writeTranscript<T>(transcript: Transcript, call: string, writers: Writers<T>): T[] {
  checkOptions(call, transcript, { system: text, messages: required(listOf(checkMessage)) });
  const list = transcript.system === undefined ? [] : [writers.system(transcript.system)];
  let calls = new Map<string, { name: string }[]>();
  for (const { role, blocks } of transcript.messages) {
    if (role === 'assistant') {
      calls = new Map();
      for (const block of blocks.filter((it) => it.t === 'tool_call').toReversed()) {
        if (!calls.get(block.id)?.push(block)) calls.set(block.id, [block]);
      }
      list.push(writers.assistant(blocks));
      continue;
    }
    const results = blocks.filter((block) => block.t === 'tool_result');
    const named = results.map((block) => ({ block, name: calls.get(block.callId)?.pop()?.name }));
    if (named.length > 0) for (const message of writers.results(named)) list.push(message);
    if (named.length === 0 || named.length < blocks.length) list.push(writers.user(blocks));
  }
  return list;
}

/** The blocks of a `content` that is a string or a list of parts. */
export function readContent<T>(
  content: unknown,
  path: string,
  read: (part: Fields, path: string) => T,
): (T | { t: 'text'; text: string })[] {
  if (typeof content === 'string') return [{ t: 'text', text: content }];
  if (!Array.isArray(content)) throw invalidOption(path, 'must be a string or an array of parts');
  return Array.from(content, (item, index) => {
    const partPath = `${path}[${index}]`;
    const part = fieldsAt(item, partPath);
    if (textAt(part.type, `${partPath}.type`) !== 'text') return read(part, partPath);
    return { t: 'text', text: textAt(part.text, `${partPath}.text`) };
  });
}

/** One text part is written as a plain string. */
export function writeContent<Part extends { type: string }>(parts: Part[]): string | Part[] {
  const [first] = parts;
  if (!first) return '';
  return parts.length === 1 && first.type === 'text' && 'text' in first ? String(first.text) : parts;
}

export function imageOfDataUrl(url: string): ImageBlock | undefined {
  const [head, mime] = /^data:(image\/[\w.+-]+);base64,/.exec(url) ?? [];
  return head && mime ? { t: 'image', mime, data: url.slice(head.length) } : undefined;
}

export function fieldsAt(value: unknown, path: string): Fields {
  if (!isRecord(value)) throw invalidOption(path, 'must be an object');
  return value;
}

export function textAt(value: unknown, path: string): string {
  text(value, path);
  return value as string;
}
