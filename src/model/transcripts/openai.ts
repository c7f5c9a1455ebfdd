import type { Json } from '../../input/json.js';
import { invalidOption, isRecord, oneOf } from '../../input/options.js';
import { argsOf } from '../key-order.js';
import {
  answersCall,
  type Block,
  type Message,
  type ToolCallBlock,
  type ToolContent,
  type ToolResultBlock,
} from '../messages.js';
import { parseToolArgs, stringifyToolArgs } from '../tool-args.js';
import { dataUrlOf, mediaOf } from './media.js';
import {
  checked,
  checkTranscript,
  entriesOf,
  fieldsAt,
  isSystem,
  joinSystem,
  OpenCalls,
  readContent,
  systemTextOf,
  textAt,
  writeContent,
  type Fields,
  type ReadTranscript,
  type Transcript,
} from './transcript.js';

export type OpenAiPart =
  | { type: 'text'; text: string }
  | { type: 'image_url'; image_url: { url: string } }
  | { type: 'file'; file: { filename?: string; file_data: string } };

export interface OpenAiToolCall {
  id: string;
  type: 'function';
  function: { name: string; arguments: string };
}

export type OpenAiMessage =
  | { role: 'system'; content: string }
  | { role: 'user'; content: string | OpenAiPart[] }
  | {
      role: 'assistant';
      content: string | OpenAiPart[] | null;
      reasoning_content?: string;
      tool_calls?: OpenAiToolCall[];
    }
  | { role: 'tool'; tool_call_id: string; name?: string; content: string | OpenAiPart[] };

const PROVIDER = 'openai';
const checkRole = oneOf('system', 'developer', 'user', 'assistant', 'tool');

/** Reads Chat Completions messages. A part that has no block, such as audio or an image's address, is kept `opaque`. */
export function fromOpenAiMessages(list: readonly unknown[]): ReadTranscript {
  return readOpenAiMessages(list, 'fromOpenAiMessages');
}

/** System messages are joined, wherever they stand. A run of tool messages becomes one user message. */
export function readOpenAiMessages(list: unknown, call: string): ReadTranscript {
  const system: string[] = [];
  const messages: Message[] = [];
  let results: Block[] | undefined;
  for (const [message, path] of entriesOf(list, call)) {
    const { role } = message;
    checkRole(role, `${path}.role`);
    if (role === 'system' || role === 'developer') {
      system.push(readSystem(message, path));
      continue;
    }
    const blocks = readBlocks(message, path);
    const read = checked({ role: role === 'assistant' ? role : 'user', blocks }, path);
    if (role === 'tool' && results) results.push(...blocks);
    else messages.push(read);
    results = role === 'tool' ? (results ?? blocks) : undefined;
  }
  return { system: joinSystem(system), messages };
}

/** Writes Chat Completions messages. The format has no place for `isError`, `providerOptions` or others' opaque blocks. */
export function toOpenAiMessages(transcript: Transcript): OpenAiMessage[] {
  checkTranscript(transcript, 'toOpenAiMessages');
  const list: OpenAiMessage[] = transcript.system === undefined ? [] : [{ role: 'system', content: transcript.system }];
  const calls = new OpenCalls();
  for (const message of transcript.messages) {
    const { role, blocks } = message;
    if (isSystem(message)) list.push({ role: 'system', content: systemTextOf(message) });
    else if (role === 'assistant') {
      calls.reply(blocks);
      list.push(writeAssistant(blocks));
    } else {
      // Results come first, as they must follow their calls.
      const results = blocks.filter((block) => block.t === 'tool_result');
      for (const result of results) list.push(writeResult(result, calls.take(result.callId)?.name));
      const parts = blocks.flatMap(partsOf);
      if (parts.length > 0 || !blocks.some(answersCall)) list.push({ role, content: writeContent(parts) });
    }
  }
  return list;
}

function readSystem(message: Fields, path: string): string {
  const blocks = readContent(message.content, `${path}.content`, (part, at) => {
    if (part.type !== 'text') throw invalidOption(at, 'must be text in a system message');
    return readPart(part, at);
  });
  return systemTextOf({ role: 'user', blocks });
}

function readBlocks(message: Fields, path: string): Block[] {
  if (message.role === 'assistant') return readAssistant(message, path);
  if (message.role === 'tool') return [readResult(message, path)];
  return readContent(message.content, `${path}.content`, readPart);
}

function readAssistant(message: Fields, path: string): Block[] {
  if (message.function_call) throw invalidOption(`${path}.function_call`, 'is not supported. Use tool_calls');
  const calls = message.tool_calls ?? [];
  if (!Array.isArray(calls)) throw invalidOption(`${path}.tool_calls`, 'must be an array');
  const thinking = textAt(
    message.reasoning_content ?? (typeof message.reasoning === 'string' ? message.reasoning : ''),
    `${path}.reasoning_content`,
  );
  return [
    ...(thinking === '' ? [] : [{ t: 'thinking', text: thinking } as const]),
    ...readContent(message.content ?? message.refusal ?? [], `${path}.content`, readPart),
    ...Array.from(calls, (call, index) => readCall(call, `${path}.tool_calls[${index}]`)),
  ];
}

function readCall(value: unknown, path: string): ToolCallBlock {
  const call = fieldsAt(value, path);
  const called = fieldsAt(call.function, `${path}.function`);
  return {
    t: 'tool_call',
    id: textAt(call.id, `${path}.id`),
    name: textAt(called.name, `${path}.function.name`),
    args: parseToolArgs(textAt(called.arguments ?? '', `${path}.function.arguments`)),
  };
}

function readResult(message: Fields, path: string): ToolResultBlock {
  const callId = textAt(message.tool_call_id, `${path}.tool_call_id`);
  const given = message.content ?? '';
  const content = typeof given === 'string' ? given : readContent(given, `${path}.content`, readResultPart);
  return { t: 'tool_result', callId, content };
}

function readResultPart(part: Fields, path: string): Exclude<ToolContent, string>[number] {
  const block = readPart(part, path);
  if (block.t === 'text' || block.t === 'image' || block.t === 'file') return block;
  throw invalidOption(path, 'must be text, or a base64 image or file, in a tool message');
}

function readPart(part: Fields, path: string): Block {
  const { type } = part;
  if (type === 'text' || type === 'refusal') return { t: 'text', text: textAt(part[type], `${path}.${type}`) };
  const opaque: Block = { t: 'opaque', provider: PROVIDER, payload: part as Json };
  if (type === 'file' && isRecord(part.file))
    return mediaOf(part.file.file_data, undefined, part.file.filename) ?? opaque;
  if (type !== 'image_url') return opaque;
  return mediaOf(textAt(fieldsAt(part.image_url, `${path}.image_url`).url, `${path}.image_url.url`)) ?? opaque;
}

function writeResult({ callId, content }: ToolResultBlock, name: string | undefined): OpenAiMessage {
  const written = typeof content === 'string' ? content : content.flatMap(partsOf);
  return { role: 'tool', tool_call_id: callId, ...(name !== undefined && { name }), content: written };
}

function writeAssistant(blocks: readonly Block[]): OpenAiMessage {
  const parts = blocks.flatMap(partsOf);
  const thinking = blocks.map((block) => (block.t === 'thinking' ? block.text : '')).join('');
  const calls = blocks.filter((block) => block.t === 'tool_call').map(writeCall);
  return {
    role: 'assistant',
    content: parts.length === 0 && calls.length > 0 ? null : writeContent(parts),
    ...(thinking !== '' && { reasoning_content: thinking }),
    ...(calls.length > 0 && { tool_calls: calls }),
  };
}

function writeCall(call: ToolCallBlock): OpenAiToolCall {
  return { id: call.id, type: 'function', function: { name: call.name, arguments: stringifyToolArgs(argsOf(call)) } };
}

function partsOf(block: Block): OpenAiPart[] {
  if (block.t === 'text') return [{ type: 'text', text: block.text }];
  if (block.t === 'image') return [{ type: 'image_url', image_url: { url: dataUrlOf(block) } }];
  if (block.t === 'file') {
    return [
      {
        type: 'file',
        file: { ...(block.name !== undefined && { filename: block.name }), file_data: dataUrlOf(block) },
      },
    ];
  }
  return block.t === 'opaque' && block.provider === PROVIDER ? [block.payload as OpenAiPart] : [];
}
