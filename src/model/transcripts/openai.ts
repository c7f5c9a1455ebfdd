import type { Json } from '../../input/json.js';
import { invalidOption, oneOf } from '../../input/options.js';
import type { Block, ImageBlock, Message, TextBlock, ToolCallBlock, ToolResultBlock } from '../messages.js';
import { parseToolArgs, stringifyToolArgs } from '../tool-args.js';
import {
  fieldsAt,
  imageOfDataUrl,
  readContent,
  readTranscript,
  textAt,
  writeContent,
  writeTranscript,
  type Entry,
  type Fields,
  type Transcript,
} from './transcript.js';

export type OpenAiPart = { type: 'text'; text: string } | { type: 'image_url'; image_url: { url: string } };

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
export function fromOpenAiMessages(list: readonly unknown[]): { system: string | undefined; messages: Message[] } {
  return readTranscript(list, 'fromOpenAiMessages', readMessage);
}

/** Writes Chat Completions messages. The format has no place for `isError`, signatures or others' opaque blocks. */
export function toOpenAiMessages(transcript: Transcript): OpenAiMessage[] {
  return writeTranscript<OpenAiMessage>(transcript, 'toOpenAiMessages', {
    system: (content) => ({ role: 'system', content }),
    user: (blocks) => ({ role: 'user', content: writeContent(blocks.flatMap(partsOf)) }),
    assistant: writeAssistant,
    results: (results) =>
      results.map(({ block: { callId, content }, name }) => ({
        role: 'tool',
        tool_call_id: callId,
        ...(name !== undefined && { name }),
        content: typeof content === 'string' ? content : content.flatMap(partsOf),
      })),
  });
}

function readMessage(message: Fields, path: string): Entry {
  checkRole(message.role, `${path}.role`);
  if (message.role === 'assistant') return { role: 'assistant', blocks: readAssistant(message, path) };
  if (message.role === 'tool') return { role: 'tool', blocks: [readResult(message, path)] };
  if (message.role === 'user')
    return { role: 'user', blocks: readContent(message.content, `${path}.content`, readPart) };
  const parts = readContent<never>(message.content, `${path}.content`, (_part, partPath) => {
    throw invalidOption(partPath, 'must be text in a system message');
  });
  return { role: 'system', text: parts.map((part) => part.text).join('\n') };
}

function readAssistant(message: Fields, path: string): Block[] {
  if (message.function_call) throw invalidOption(`${path}.function_call`, 'is not supported. Use tool_calls');
  const calls = message.tool_calls ?? [];
  if (!Array.isArray(calls)) throw invalidOption(`${path}.tool_calls`, 'must be an array');
  const thinking = textAt(message.reasoning_content ?? '', `${path}.reasoning_content`);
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

function readResultPart(part: Fields, path: string): TextBlock | ImageBlock {
  const block = readPart(part, path);
  if (block.t === 'text' || block.t === 'image') return block;
  throw invalidOption(path, 'must be text or a base64 image in a tool message');
}

function readPart(part: Fields, path: string): Block {
  if (part.type === 'refusal') return { t: 'text', text: textAt(part.refusal, `${path}.refusal`) };
  const opaque: Block = { t: 'opaque', provider: PROVIDER, payload: part as Json };
  if (part.type !== 'image_url') return opaque;
  return imageOfDataUrl(textAt(fieldsAt(part.image_url, `${path}.image_url`).url, `${path}.image_url.url`)) ?? opaque;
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

function writeCall({ id, name, args }: ToolCallBlock): OpenAiToolCall {
  return { id, type: 'function', function: { name, arguments: stringifyToolArgs(args) } };
}

function partsOf(block: Block): OpenAiPart[] {
  if (block.t === 'text') return [{ type: 'text', text: block.text }];
  if (block.t === 'image')
    return [{ type: 'image_url', image_url: { url: `data:${block.mime};base64,${block.data}` } }];
  return block.t === 'opaque' && block.provider === PROVIDER ? [block.payload as OpenAiPart] : [];
}
