import { invalidOption, isRecord, oneOf } from '../../input/options.js';
import type { Json } from '../../input/json.js';
import { argsOf, keyOrderOf } from '../key-order.js';
import { AI_SDK_PART, textOf, type Block, type ToolContent, type ToolResultBlock } from '../messages.js';
import { withoutNotes } from '../provider-options.js';
import type { Places } from './json-paths.js';
import { findMedia } from './media.js';
import { jsonAsSent, plainOf, type Plain } from './plain-part.js';
import { annotated, keepRemainder, opaqueOf, optionsAt, restore, restoreOpaque } from './remainder.js';
import { fieldsAt, placeholderOf, readContent, textAt, type Fields, type OpenCalls } from './transcript.js';

/* One part of the AI SDK's `ModelMessage` as one block, and back. */

type Part = Fields & { type: string };
type ContentBlock = Exclude<ToolContent, string>[number];
type Reading<B> = { block: B; places: Places } | undefined;

const checkOutput = oneOf('text', 'json', 'error-text', 'error-json', 'execution-denied', 'content');
const CONTENT_PATHS = [['image'], ['data'], ['data', 'data'], ['data', 'url']];
const OPTIONS = { options: ['providerOptions'] };

/** `calls` is given for a tool message. A result anywhere else is of a call that the provider ran, and not ours. */
export function readPart(given: Fields, path: string, calls?: OpenCalls): Block {
  if (given.type === 'tool-result' && calls) return readResult(given, path, calls);
  if (given.type === 'tool-call') jsonAsSent(given.input ?? {}, `${path}.input`);
  const part = plainOf(given, path);
  const reading = readCallOrReasoning(part.json, path) ?? readTextOrFile(part.json, path);
  return reading ? kept(reading, part, usualPart) : opaqueOf('model', AI_SDK_PART, part);
}

/** `undefined` for an opaque block of another format. */
export function writePart(block: Block, toolName?: string): Part | undefined {
  if (block.t === 'opaque') {
    return block.provider === AI_SDK_PART && isRecord(block.payload)
      ? (restoreOpaque('model', block) as Part)
      : undefined;
  }
  if (block.t !== 'tool_result') return (restore('model', block) as Part | undefined) ?? usualPart(block);
  const items = itemsOf(block);
  return (restore('model', block, { items }) as Part | undefined) ?? usualResult(block, items, toolName);
}

function kept<B extends Block>(
  { block, places }: NonNullable<Reading<B>>,
  part: Plain,
  write: (block: B) => unknown,
): B {
  const whole = { ...optionsAt(part.json.providerOptions), ...block };
  return keepRemainder('model', whole, part, { places: { ...places, ...OPTIONS }, usual: write(whole) });
}

function readCallOrReasoning(part: Fields, path: string): Reading<Block> {
  if (part.type === 'reasoning') {
    return { block: { t: 'thinking', text: textAt(part.text, `${path}.text`) }, places: { text: ['text'] } };
  }
  if (part.type !== 'tool-call' || part.providerExecuted) return undefined;
  const id = textAt(part.toolCallId, `${path}.toolCallId`);
  const args = (part.input === undefined ? {} : part.input) as Json;
  const call = { t: 'tool_call', id, name: textAt(part.toolName, `${path}.toolName`), args } as const;
  const block = annotated({ ...call, ...optionsAt(part.providerOptions) }, { keyOrder: keyOrderOf(args) });
  return { block, places: { id: ['toolCallId'], name: ['toolName'], args: ['input'] } };
}

function readTextOrFile(part: Fields, path: string): Reading<ContentBlock> {
  if (part.type === 'text') {
    return { block: { t: 'text', text: textAt(part.text, `${path}.text`) }, places: { text: ['text'] } };
  }
  if (!['image', 'file', 'media', 'image-data', 'file-data'].includes(part.type as string)) return undefined;
  const field = part.type === 'image' ? 'image' : 'data';
  if (typeof part[field] !== 'string' && !isRecord(part[field])) {
    throw invalidOption(`${path}.${field}`, 'must be base64, bytes or a URL');
  }
  // `image/*` is the AI SDK's own word for an image of unstated type. Version 7 also takes `image` alone.
  const stated = textAt(part.mediaType ?? 'image/*', `${path}.mediaType`);
  return findMedia(part, CONTENT_PATHS, stated.includes('/') ? stated : `${stated}/*`, part.filename);
}

function readResult(given: Fields, path: string, calls: OpenCalls): ToolResultBlock {
  const callId = textAt(given.toolCallId, `${path}.toolCallId`);
  const output = fieldsAt(given.output, `${path}.output`);
  checkOutput(output.type, `${path}.output.type`);
  const content = readOutput(output, `${path}.output`);
  const isError = /^error|denied$/.test(output.type as string);
  // Each item keeps its own remainder, so the result's needs only their place.
  const hasItems = output.type === 'content';
  const part = plainOf(hasItems ? { ...given, output: { ...output, value: [] } } : given, path);
  const block: ToolResultBlock = {
    t: 'tool_result',
    callId,
    content,
    ...(isError && { isError }),
    ...optionsAt(part.json.providerOptions),
  };
  const items = hasItems ? [] : undefined;
  const value = ['output', output.type === 'execution-denied' ? 'reason' : 'value'];
  const held = hasItems ? 'items' : String(output.type).endsWith('json') ? 'json' : 'content';
  const places = { callId: ['toolCallId'], [held]: value, ...OPTIONS };
  return keepRemainder('model', block, part, {
    places,
    usual: usualResult(block, items, calls.take(callId)?.name),
    extras: { items },
  });
}

function readOutput({ type, value, reason }: Fields, path: string): ToolContent {
  if (type === 'execution-denied') return textAt(reason ?? 'The call was denied.', `${path}.reason`);
  if (type === 'content') return readContent(value, `${path}.value`, readItem);
  if (type === 'text' || type === 'error-text') return textAt(value, `${path}.value`);
  return jsonAsSent(value ?? null, `${path}.value`);
}

function readItem(given: Fields, path: string): ContentBlock {
  const item = plainOf(given, path);
  return kept(readTextOrFile(item.json, path) ?? { block: placeholderOf(given), places: {} }, item, usualItem);
}

function itemsOf({ content }: ToolResultBlock): Fields[] | undefined {
  return typeof content === 'string' ? undefined : content.map((block) => restore('model', block) ?? usualItem(block));
}

function usualPart(block: Block): Part | undefined {
  const options = writtenOptions(block);
  switch (block.t) {
    case 'text':
    case 'thinking':
      return { type: block.t === 'text' ? 'text' : 'reasoning', text: block.text, ...options };
    case 'image':
    case 'file':
      return {
        type: 'file',
        data: block.data,
        mediaType: block.mime,
        ...('name' in block && { filename: block.name }),
        ...options,
      };
    case 'tool_call':
      return { type: 'tool-call', toolCallId: block.id, toolName: block.name, input: argsOf(block), ...options };
    default:
      return undefined;
  }
}

function usualItem(block: ContentBlock): Fields {
  return { ...usualPart(block), type: block.t === 'text' ? 'text' : `${block.t}-data` };
}

function usualResult(block: ToolResultBlock, items: Fields[] | undefined, toolName = 'unknown'): Part {
  const { callId, content, isError } = block;
  const text = typeof content === 'string' ? content : textOf(content);
  const output =
    items && !isError ? { type: 'content', value: items } : { type: isError ? 'error-text' : 'text', value: text };
  return { type: 'tool-result', toolCallId: callId, toolName, output, ...writtenOptions(block) };
}

export function writtenOptions(item: Pick<Block, 'providerOptions'>): Pick<Block, 'providerOptions'> {
  const providerOptions = withoutNotes(item.providerOptions);
  return providerOptions ? { providerOptions } : {};
}
