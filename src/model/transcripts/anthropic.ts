import type { Json } from '../../input/json.js';
import { isRecord, oneOf } from '../../input/options.js';
import type { Block, Message, ToolContent } from '../messages.js';
import type { Places } from './json-paths.js';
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

type Reading<B> = { block: B; places: Places } | undefined;

const checkRole = oneOf('system', 'user', 'assistant');

/** Reads the messages of Anthropic's API. A system message, which logs often add, keeps its place. */
export function readAnthropicMessages(list: unknown, call: string): ReadTranscript {
  const messages = entriesOf(list, call).map(([{ role, content }, path]) => {
    checkRole(role, `${path}.role`);
    const blocks = readContent(content, `${path}.content`, readBlock);
    const message: Message = { role: role === 'assistant' ? role : 'user', blocks };
    return checked(annotated(message, { role: role === 'system' ? role : undefined }), path);
  });
  return { system: undefined, messages };
}

function readBlock(given: Fields, path: string): Block {
  const hasBlocks = given.type === 'tool_result' && Array.isArray(given.content);
  // Each block of a result keeps its own remainder.
  const part = plainOf(hasBlocks ? { ...given, content: undefined } : given, path);
  const reading = readOwnKind({ ...part.json, content: given.content }, path) ?? readContentBlock(part.json, path);
  return reading ? kept(reading, part) : opaqueOf('anthropic', 'anthropic', part);
}

function readOwnKind(part: Fields, path: string): Reading<Block> {
  const text = (field: string): string => textAt(part[field], `${path}.${field}`);
  switch (part.type) {
    case 'thinking': {
      const signed = part.signature ? { providerOptions: { anthropic: { signature: text('signature') } } } : {};
      return {
        block: { t: 'thinking', text: text('thinking'), ...signed },
        places: { text: ['thinking'], signature: ['signature'] },
      };
    }
    case 'redacted_thinking': {
      const providerOptions = { anthropic: { redactedData: text('data') } };
      return { block: { t: 'thinking', text: '', providerOptions }, places: { redactedData: ['data'] } };
    }
    case 'tool_use': {
      const block = { t: 'tool_call', id: text('id'), name: text('name'), args: (part.input ?? {}) as Json } as const;
      return { block, places: { id: ['id'], name: ['name'], args: ['input'] } };
    }
    case 'tool_result': {
      const given = part.content ?? '';
      const content = typeof given === 'string' ? given : readContent(given, `${path}.content`, readResultBlock);
      const block = {
        t: 'tool_result',
        callId: text('tool_use_id'),
        content,
        ...(part.is_error === true && { isError: true }),
      } as const;
      return { block, places: { callId: ['tool_use_id'], content: ['content'], isError: ['is_error'] } };
    }
    default:
      return undefined;
  }
}

function readResultBlock(given: Fields, path: string): Exclude<ToolContent, string>[number] {
  const part = plainOf(given, path);
  return kept(readContentBlock(part.json, path) ?? { block: placeholderOf(given), places: {} }, part);
}

function readContentBlock(part: Fields, path: string): Reading<Exclude<ToolContent, string>[number]> {
  if (part.type === 'text')
    return { block: { t: 'text', text: textAt(part.text, `${path}.text`) }, places: { text: ['text'] } };
  const source = isRecord(part.source) ? part.source : {};
  if (source.type === 'base64') return findMedia(part, [['source', 'data']], source.media_type, part.title);
  if (source.type !== 'text') return undefined;
  return {
    block: { t: 'text', text: textAt(source.data, `${path}.source.data`) },
    places: { text: ['source', 'data'] },
  };
}

/** Nothing writes this format, so a remainder is kept only where it says more than the part's type: citations, say. */
function kept<B extends Block>({ block, places }: NonNullable<Reading<B>>, part: Plain): B {
  const held = new Set(['type', ...Object.values(places).map(([field]) => field)]);
  const isWhole = held.size > 1 && Object.keys(part.json).every((field) => held.has(field));
  return isWhole
    ? block
    : keepRemainder('anthropic', block, part, { places, extras: block.providerOptions?.anthropic });
}
