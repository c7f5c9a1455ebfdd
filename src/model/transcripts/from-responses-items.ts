import type { Json } from '../../input/json.js';
import { invalidOption, isRecord, oneOf } from '../../input/options.js';
import { keyOrderOf } from '../key-order.js';
import type { Block, Message, ToolContent } from '../messages.js';
import { parseToolArgs } from '../tool-args.js';
import { valueAt, type Places } from './json-paths.js';
import { findMedia } from './media.js';
import { plainOf, type Plain } from './plain-part.js';
import { annotated, keepRemainder, opaqueOf } from './remainder.js';
import {
  checked,
  entriesOf,
  placeholderOf,
  readContent,
  textAt,
  type Fields,
  type ReadTranscript,
} from './transcript.js';

/** The `provider` of an opaque block that holds a whole item, or a part of one. */
export const RESPONSES = 'openai.responses';

/** In the notes of each block that was one of an item's list of parts. The first has the item's other fields. */
export type PartOfItem = { readonly list: string; readonly opens?: Json | undefined };

type Speaker = 'system' | 'user' | 'assistant' | 'tool';
type ContentBlock = Exclude<ToolContent, string>[number];

const checkRole = oneOf('system', 'developer', 'user', 'assistant');
const CONTENT_PATHS = [['image_url'], ['file_data'], ['image'], ['file'], ['image', 'data'], ['file', 'data']];
const REASONING_LISTS = ['summary', 'content', 'rawContent'];

/**
 * Reads items of OpenAI's Responses API, or of `@openai/agents`, so that `toResponsesItems` gives them back. The items
 * of one reply become one message, as do their results. A system item keeps its place, as a user message.
 */
export function fromResponsesItems(list: readonly unknown[]): ReadTranscript {
  return readResponsesItems(list, 'fromResponsesItems');
}

export function readResponsesItems(list: unknown, call: string): ReadTranscript {
  const messages: Message[] = [];
  let open: { speaker: Speaker; blocks: Block[] } | undefined;
  for (const [item, path] of entriesOf(list, call)) {
    const speaker = speakerOf(item, path);
    const role = speaker === 'assistant' ? speaker : 'user';
    const blocks = readItem(item, path);
    const message = checked(
      annotated<Message>({ role, blocks }, { role: speaker === 'system' ? speaker : undefined }),
      path,
    );
    if (open?.speaker === speaker && (speaker === 'assistant' || speaker === 'tool')) {
      for (const block of blocks) open.blocks.push(block);
    } else {
      open = { speaker, blocks };
      messages.push(message);
    }
  }
  return { system: undefined, messages };
}

function isMessage(item: Fields): boolean {
  return item.type === undefined || item.type === 'message';
}

function speakerOf(item: Fields, path: string): Speaker {
  if (isMessage(item) && item.role === undefined && item.id !== undefined) return 'assistant';
  if (!isMessage(item))
    return /_(output|result|response)$/.test(textAt(item.type, `${path}.type`)) ? 'tool' : 'assistant';
  checkRole(item.role, `${path}.role`);
  return item.role === 'developer' ? 'system' : (item.role as Speaker);
}

function readItem(item: Fields, path: string): Block[] {
  if (item.type === 'function_call') return [readCall(plainOf(item, path), path)];
  if (item.type === 'function_call_output' || item.type === 'function_call_result') return [readResult(item, path)];
  if (item.type === 'reasoning') return readReasoning(item, path);
  const { content } = item;
  const isSaid = isMessage(item) && item.role !== undefined && !(Array.isArray(content) && content.length === 0);
  if (!isSaid) return [opaqueOf('responses', RESPONSES, plainOf(item, path))];
  if (typeof content === 'string')
    return [kept({ t: 'text', text: content }, plainOf(item, path), { text: ['content'] })];
  return readList(item, 'content', path, (part) => readPart(part) ?? opaqueOf('responses', RESPONSES, part));
}

function readList(item: Fields, list: string, path: string, read: (part: Plain) => Block): Block[] {
  const opens = plainOf({ ...item, [list]: undefined }, path).json as Json;
  const blocks = readContent(item[list], `${path}.${list}`, (part, at) => read(plainOf(part, at)));
  return blocks.map((block, index) => annotated(block, { item: { list, opens: index === 0 ? opens : undefined } }));
}

function readReasoning(item: Fields, path: string): Block[] {
  const thinking = (part: Plain): Block => {
    const block: Block = { t: 'thinking', text: typeof part.json.text === 'string' ? part.json.text : '' };
    return annotated(kept(block, part, { text: ['text'] }), { provider: RESPONSES });
  };
  const list = REASONING_LISTS.find((name) => isRecord(valueAt(item, [name, 0])));
  return list ? readList(item, list, path, thinking) : [thinking(plainOf(item, path))];
}

function readPart(part: Plain): ContentBlock | undefined {
  const { json } = part;
  const field = ['text', 'refusal'].find((name) => typeof json[name] === 'string');
  if (field) return kept({ t: 'text', text: json[field] as string }, part, { text: [field] });
  const inner = [json.image, json.file].find(isRecord) ?? {};
  const mime = inner.mediaType ?? (String(json.type).includes('image') ? 'image/*' : 'application/octet-stream');
  const media = findMedia(json, CONTENT_PATHS, mime, json.filename ?? inner.filename);
  return media && kept(media.block, part, media.places);
}

function readCall(item: Plain, path: string): Block {
  const [id, idPath] = callIdOf(item.json, path);
  const args = parseToolArgs(textAt(item.json.arguments ?? '', `${path}.arguments`));
  const call: Block = { t: 'tool_call', id, name: textAt(item.json.name, `${path}.name`), args };
  const text = ['arguments'];
  const places = { id: idPath, name: ['name'], argsText: text, argsSpaced: text, argsIndented: text };
  return kept(annotated(call, { keyOrder: keyOrderOf(args) }), item, places);
}

function readResult(item: Fields, path: string): Block {
  const [callId, idPath] = callIdOf(item, path);
  const { output } = item;
  const result = { t: 'tool_result', callId } as const;
  const text = [['output'], ['output', 'text']].find((it) => typeof valueAt(item, it) === 'string');
  if (text)
    return kept({ ...result, content: valueAt(item, text) as string }, plainOf(item, path), {
      callId: idPath,
      content: text,
    });
  if (typeof output !== 'object' || !output) throw invalidOption(`${path}.output`, 'must be text or content');
  const content = readContent(Array.isArray(output) ? output : [output], `${path}.output`, (given, at) => {
    const part = plainOf(given, at);
    return readPart(part) ?? kept(placeholderOf(given), part, {});
  });
  // Each part keeps its own remainder, so the result's needs only their place.
  const held = Array.isArray(output) ? 'parts' : 'part';
  const places = { callId: idPath, [held]: ['output'] };
  return keepRemainder('responses', { ...result, content }, plainOf({ ...item, output: [] }, path), {
    places,
    extras: { [held]: [] },
  });
}

/** The API says `call_id`, and `@openai/agents` `callId`. */
function callIdOf(item: Fields, path: string): [string, [string]] {
  const field = 'callId' in item ? 'callId' : 'call_id';
  return [textAt(item[field], `${path}.${field}`), [field]];
}

function kept<B extends Block>(block: B, part: Plain, places: Places): B {
  return keepRemainder('responses', block, part, { places });
}
