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
const logs = new LRUCache<string, Decoded & { readonly medium: string }>({
  maxSize: MOST_BYTES,
  ttl: KEPT_MS,
  ttlAutopurge: true,
});
let forgotten = 0;

/** What is known of the log, if it still ends with `tail`. Without one it is gone. What is out of date is dropped. */
export function recallDecoded(location: string, tail: Link | undefined): Decoded | undefined {
  const known = logs.get(location);
  if (known && isCurrent(known, tail)) return known;
  if (known) logs.delete(location);
  return undefined;
}

/** A record's checksum covers the one before it, and so the whole log. */
export function isCurrent(known: Decoded, tail: Link | undefined): boolean {
  return known.tail.sequence === tail?.sequence && known.tail.checksum === tail.checksum;
}

/** Call it before reading. What it gives keeps the result, unless a log has been removed or replaced in between. */
export function beginDecoding(medium: string, location: string): (decoded: Decoded, sizeBytes: number) => void {
  const before = forgotten;
  return (decoded, size) => {
    if (forgotten === before) logs.set(location, { ...decoded, medium }, { size });
  };
}

/** After the log has been removed or replaced, or an attempt at that. */
export function forgetDecoded(location: string): void {
  forgotten += 1;
  logs.delete(location);
}

/** Those of a whole medium. */
export function forgetAllDecoded(medium: string): void {
  for (const [location, known] of Array.from(logs.entries())) if (known.medium === medium) forgetDecoded(location);
}
