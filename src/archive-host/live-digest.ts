import { createHash } from 'node:crypto';
import { isRecord } from '../input/options.js';
import type { Message } from '../model/messages.js';
import type { LiveMark } from './record.js';

/** A running digest of a live history, at the cost of each new message. */
export class LiveDigest {
  readonly #hash = createHash('sha256');
  #total = 0;

  constructor(history: readonly Message[] = []) {
    for (const message of history) this.add(message);
  }

  get total(): number {
    return this.#total;
  }

  /** Gives about the message's size. */
  add(message: Message): number {
    const text = canonical(message);
    this.#hash.update(text);
    this.#total += 1;
    return text.length;
  }

  mark(): LiveMark {
    return { total: this.#total, digest: this.#hash.copy().digest().toString('base64url', 0, 18) };
  }
}

/** The same whatever the order of an object's keys, which a store on a database may not keep. */
function canonical(value: unknown): string {
  if (typeof value === 'string') return `${value.length}"${value}`;
  if (Array.isArray(value)) return `[${value.map(canonical).join()}]`;
  if (!isRecord(value)) return String(value);
  const keys = Object.keys(value).sort();
  return `{${keys.map((key) => canonical(key) + canonical(value[key])).join()}}`;
}
