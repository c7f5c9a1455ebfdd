import { LRUCache } from 'lru-cache';
import type { Link } from './line.js';

/** What a whole log held when `tail` was its last record. */
export interface Decoded<Value = unknown> {
  readonly tail: Link;
  readonly value: Value;
}

/** Longer than most models take to answer. It also bounds how long an erasure in another process is unknown here. */
const KEPT_MS = 60_000;
const MOST_BYTES = 32 * 1024 * 1024;

/** By location, for the whole process, so that an erasure through any handle reaches it. */
const logs = new LRUCache<string, Decoded>({ maxSize: MOST_BYTES, ttl: KEPT_MS, ttlAutopurge: true });
let forgotten = 0;

/** The log may have changed since: the caller compares `tail`. */
export function findDecoded(location: string): Decoded | undefined {
  return logs.get(location);
}

/** Call it before reading. What it gives keeps the result, unless a log has been removed or replaced in between. */
export function beginDecoding(location: string): (decoded: Decoded, sizeBytes: number) => void {
  const before = forgotten;
  return (decoded, size) => {
    if (forgotten === before) logs.set(location, decoded, { size });
  };
}

/** After the log has been removed or replaced, or an attempt at that. */
export function forgetDecoded(location: string): void {
  forgotten += 1;
  logs.delete(location);
}
