import { isAnyArrayBuffer, isUint8Array } from 'node:util/types';
import { invalidOption, isRecord } from '../../input/options.js';
import { valueAt, withValueAt, type Path } from './json-paths.js';

/** A foreign part as JSON, and where it had bytes or a `URL` that are text in it. */
export interface Plain {
  readonly json: Record<string, unknown>;
  readonly revive?: readonly (readonly [keyof typeof REVIVERS, ...Path])[] | undefined;
}

const REVIVERS = {
  URL: (text: string): unknown => URL.parse(text) ?? text,
  Buffer: (text: string): unknown => Buffer.from(text, 'base64'),
  Uint8Array: (text: string): unknown => new Uint8Array(Buffer.from(text, 'base64')),
  ArrayBuffer: (text: string): unknown => new Uint8Array(Buffer.from(text, 'base64')).buffer,
};

/** The fields through which the formats reach a file's content. */
const MEDIA_FIELDS = ['data', 'url', 'image', 'file', 'output', 'value'];
const MEDIA_DEPTH = 6;

export function plainOf(part: unknown, path: string): Plain {
  if (!isRecord(part)) throw invalidOption(path, 'must be an object');
  const revive: [keyof typeof REVIVERS, ...Path][] = [];
  let copy: unknown = part;
  const visit = (item: unknown, at: Path): void => {
    const [kind, text] = textOfMedia(item) ?? [];
    if (kind) {
      revive.push([kind, ...at]);
      copy = withValueAt(copy, at, text);
    } else if (typeof item === 'object' && item !== null && at.length < MEDIA_DEPTH) {
      for (const key of Array.isArray(item) ? item.keys() : MEDIA_FIELDS) visit(valueAt(item, [key]), [...at, key]);
    }
  };
  visit(part, []);
  return { json: JSON.parse(jsonAsSent(copy, path)) as Plain['json'], revive: revive.length > 0 ? revive : undefined };
}

export function revived(json: unknown, revive: Plain['revive'] = []): unknown {
  return revive.reduce((part, [kind, ...path]) => {
    const text = valueAt(part, path);
    return typeof text === 'string' && Object.hasOwn(REVIVERS, kind)
      ? withValueAt(part, path, REVIVERS[kind](text))
      : part;
  }, json);
}

/** Frameworks keep a tool's input and output as they are, a `Date` too, and the model is sent their JSON text. */
export function jsonAsSent(value: unknown, path: string): string {
  try {
    const json: string | undefined = JSON.stringify(value);
    if (json !== undefined) return json;
  } catch {
    // Refused below, in our own words: those of the error may quote the value.
  }
  throw invalidOption(path, 'must be something that JSON.stringify can write');
}

function textOfMedia(item: unknown): [keyof typeof REVIVERS, string] | undefined {
  if (item instanceof URL) return ['URL', item.href];
  if (isUint8Array(item))
    return [Buffer.isBuffer(item) ? 'Buffer' : 'Uint8Array', Buffer.from(item).toString('base64')];
  return isAnyArrayBuffer(item) ? ['ArrayBuffer', Buffer.from(item).toString('base64')] : undefined;
}
