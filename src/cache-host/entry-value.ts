import { types } from 'node:util';
import { frozenJson, MAX_VALUE_BYTES, tooLarge, type Json } from '../input/json.js';

export type EntryValue = Json | Uint8Array;

/** A value that nobody else can change. */
export interface Entry {
  readonly value: EntryValue;
  /** Milliseconds since 1970, or `Infinity`. */
  readonly expiresAt: number;
}

// Stored: one byte for the kind, a double for `expiresAt`, then the bytes or the JSON.
const KIND = { json: 0, buffer: 1, uint8Array: 2 } as const;
const HEAD_BYTES = 9;

/** Refuses, naming `path`, what is neither JSON nor bytes, or is too large. */
export function toEntry(value: unknown, ttlMs: number | undefined, path: string): Entry {
  const expiresAt = ttlMs === undefined ? Infinity : Date.now() + ttlMs;
  if (!types.isUint8Array(value)) return { value: frozenJson(value as Json, path).value, expiresAt };
  if (value.length > MAX_VALUE_BYTES) throw tooLarge(path);
  return { value: copyBytes(value), expiresAt };
}

/** Bytes cannot be frozen, so each caller gets its own. */
export function handOut({ value }: Entry): EntryValue {
  return ArrayBuffer.isView(value) ? copyBytes(value) : value;
}

export function encodeEntry({ value, expiresAt }: Entry): Buffer {
  const isBytes = ArrayBuffer.isView(value);
  const head = Buffer.allocUnsafe(HEAD_BYTES);
  head[0] = isBytes ? (Buffer.isBuffer(value) ? KIND.buffer : KIND.uint8Array) : KIND.json;
  head.writeDoubleBE(expiresAt, 1);
  return Buffer.concat([head, isBytes ? value : Buffer.from(JSON.stringify(value))]);
}

/** For bytes whose seal has held. */
export function decodeEntry(stored: Buffer): Entry {
  const body = stored.subarray(HEAD_BYTES);
  const expiresAt = stored.readDoubleBE(1);
  if (stored[0] === KIND.json)
    return { value: frozenJson(JSON.parse(body.toString()) as Json, 'The entry').value, expiresAt };
  return { value: stored[0] === KIND.buffer ? body : new Uint8Array(body), expiresAt };
}

function copyBytes(bytes: Uint8Array): Uint8Array {
  // Not from the shared pool, which one small entry would keep alive.
  return Buffer.isBuffer(bytes) ? Buffer.from(new Uint8Array(bytes).buffer) : new Uint8Array(bytes);
}
