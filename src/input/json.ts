import { TansrSdkError } from '../errors.js';
import { invalidOption } from './options.js';

export type Json = null | boolean | number | string | readonly Json[] | { readonly [key: string]: Json | undefined };

/** The most that one message or one cache value may hold. */
export const MAX_VALUE_BYTES: number = 32 * 1024 * 1024;
const MAX_JSON_DEPTH = 256;

export interface CopyOptions {
  /** Replace halves of surrogate pairs, which model endpoints reject. */
  readonly wellFormed?: boolean;
  /** Levels of our own envelope, which do not count against the depth limit. */
  readonly envelopeDepth?: number;
}

/**
 * A deeply frozen copy of plain JSON, equal to what a round trip through storage would give, and about its size.
 * Anything that JSON would silently change (a Date, a Map, NaN) is `invalid_options`; too much is `limit_exceeded`.
 */
export function frozenJson<T>(value: T, path: string, options: CopyOptions = {}): { value: T; sizeBytes: number } {
  let sizeBytes = 0;

  const count = (bytes: number): void => {
    sizeBytes += bytes;
    if (sizeBytes > MAX_VALUE_BYTES) throw tooLarge(path);
  };

  const copyText = (item: string): string => {
    count(Buffer.byteLength(item) + 2);
    return options.wellFormed ? item.toWellFormed() : item;
  };

  const copy = (item: unknown, depth: number): unknown => {
    if (typeof item === 'string') return copyText(item);
    count(2);
    if (item === null || typeof item === 'boolean') return item;
    if (typeof item === 'number' && Number.isFinite(item)) return item === 0 ? 0 : item;
    if (!Array.isArray(item) && !isPlainObject(item)) {
      throw invalidOption(path, `must be plain JSON, but holds ${kindOf(item)}`);
    }
    if (depth >= MAX_JSON_DEPTH) {
      throw new TansrSdkError(
        'limit_exceeded',
        `${path} is circular or nested deeper than ${MAX_JSON_DEPTH}. Flatten it.`,
      );
    }
    if (Array.isArray(item)) {
      const elements: unknown[] = [];
      for (let index = 0; index < item.length; index += 1) elements.push(copy(item[index], depth + 1));
      // Without the room to grow, which would stay with the copy.
      return Object.freeze(elements.slice());
    }
    const fields: Record<string, unknown> = {};
    for (const key of Object.keys(item)) {
      if (item[key] === undefined) continue;
      const field = copy(item[key], depth + 1);
      // Assigning to `__proto__` would set the prototype instead of a field.
      if (key === '__proto__') Object.defineProperty(fields, key, { value: field, enumerable: true });
      else fields[copyText(key)] = field;
    }
    return Object.freeze(fields);
  };

  const copied = copy(value, -(options.envelopeDepth ?? 0)) as T;
  return { value: copied, sizeBytes };
}

export function tooLarge(path: string): TansrSdkError {
  return new TansrSdkError('limit_exceeded', `${path} is over ${MAX_VALUE_BYTES / 2 ** 20} MiB. Shorten or split it.`);
}

/** By the prototype's depth, not its identity, so that objects from another realm pass. */
function isPlainObject(value: unknown): value is Record<string, unknown> {
  if (typeof value !== 'object' || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

function kindOf(value: unknown): string {
  if (value === undefined || typeof value === 'number') return String(value);
  return `a ${typeof value === 'object' ? (value?.constructor?.name ?? 'class instance') : typeof value}`;
}
