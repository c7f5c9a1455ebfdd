import { isAnyArrayBuffer, isUint8Array } from 'node:util/types';
import type { Json } from '../../input/json.js';
import { invalidOption, oneOf } from '../../input/options.js';
import { AI_SDK_PART, type Block, type ImageBlock, type Message, type ToolResultBlock } from '../messages.js';
import {
  fieldsAt,
  imageOfDataUrl,
  readContent,
  readTranscript,
  textAt,
  type Entry,
  type Fields,
} from './transcript.js';

const checkRole = oneOf('system', 'user', 'assistant', 'tool');
const checkOutput = oneOf('text', 'json', 'error-text', 'error-json', 'execution-denied', 'content');

/** Reads the AI SDK's `ModelMessage`s. A part that has no block, such as a PDF or an approval, is kept `opaque`. */
export function fromModelMessages(list: readonly unknown[]): { system: string | undefined; messages: Message[] } {
  return readTranscript(list, 'fromModelMessages', readMessage);
}

function readMessage(message: Fields, path: string): Entry {
  checkRole(message.role, `${path}.role`);
  const role = message.role as Entry['role'];
  if (role === 'system') return { role, text: textAt(message.content, `${path}.content`) };
  if (role === 'tool' && !Array.isArray(message.content)) {
    throw invalidOption(`${path}.content`, 'must be an array of tool results');
  }
  return { role, blocks: readContent(message.content, `${path}.content`, (part, at) => readPart(part, at, role)) };
}

function readPart(part: Fields, path: string, role: Entry['role']): Block {
  if (part.type === 'reasoning') return readReasoning(part, path);
  if (part.type === 'image') return readFile(part, 'image', path);
  if (part.type === 'file') return readFile(part, 'data', path);
  // A call that the provider ran itself has its result in the same reply, and is not ours to answer.
  if (part.type === 'tool-result' && role === 'tool') return readResult(part, path);
  if (part.type !== 'tool-call' || part.providerExecuted) return opaque(part);
  const id = textAt(part.toolCallId, `${path}.toolCallId`);
  const args = JSON.parse(jsonAsSent(part.input ?? {}, `${path}.input`)) as Json;
  return { t: 'tool_call', id, name: textAt(part.toolName, `${path}.toolName`), args };
}

function readReasoning(part: Fields, path: string): Block {
  const { signature, redactedData } = (part.providerOptions as { anthropic?: Fields } | undefined)?.anthropic ?? {};
  if (redactedData !== undefined) return opaque(part);
  const text = textAt(part.text, `${path}.text`);
  return { t: 'thinking', text, ...(typeof signature === 'string' && { signature }) };
}

function readFile(part: Fields, field: 'image' | 'data', path: string): Block {
  const data = contentAsText(part[field], `${path}.${field}`);
  // `image/*` is the AI SDK's own word for an image of unstated type.
  const mime = textAt(part.mediaType ?? 'image/*', `${path}.mediaType`);
  // Base64 has no colon; an address has one.
  if (mime.startsWith('image/') && !data.includes(':')) return { t: 'image', mime, data };
  return imageOfDataUrl(data) ?? opaque({ ...part, [field]: data });
}

function contentAsText(content: unknown, path: string): string {
  if (typeof content === 'string') return content;
  if (content instanceof URL) return content.href;
  if (isUint8Array(content)) return Buffer.from(content).toString('base64');
  if (isAnyArrayBuffer(content)) return Buffer.from(content).toString('base64');
  throw invalidOption(path, 'must be base64, bytes or a URL');
}

function readResult(part: Fields, path: string): ToolResultBlock {
  const callId = textAt(part.toolCallId, `${path}.toolCallId`);
  const output = fieldsAt(part.output, `${path}.output`);
  checkOutput(output.type, `${path}.output.type`);
  const isError = /^error|denied$/.test(output.type as string);
  return { t: 'tool_result', callId, content: readOutput(output, `${path}.output`), ...(isError && { isError }) };
}

function readOutput({ type, value, reason }: Fields, path: string): ToolResultBlock['content'] {
  if (type === 'execution-denied') return textAt(reason ?? 'The call was denied.', `${path}.reason`);
  if (type === 'content') return readContent(value, `${path}.value`, readOutputImage);
  if (type === 'text' || type === 'error-text') return textAt(value, `${path}.value`);
  return jsonAsSent(value ?? null, `${path}.value`);
}

/** The AI SDK keeps a tool's input and output as they are, a `Date` too, and the model is sent their JSON text. */
function jsonAsSent(value: unknown, path: string): string {
  try {
    const json: string | undefined = JSON.stringify(value);
    if (json !== undefined) return json;
  } catch {
    // Refused below, in our own words: those of the error may quote the value.
  }
  throw invalidOption(path, 'must be something that JSON.stringify can write');
}

function readOutputImage({ data, mediaType }: Fields, path: string): ImageBlock {
  if (typeof data === 'string' && typeof mediaType === 'string' && mediaType.startsWith('image/')) {
    return { t: 'image', mime: mediaType, data };
  }
  throw invalidOption(path, 'must be text or a base64 image in a tool result');
}

function opaque(part: Fields): Block {
  return { t: 'opaque', provider: AI_SDK_PART, payload: part as Json };
}
