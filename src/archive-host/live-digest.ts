import { createHash } from 'node:crypto';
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
  if (typeof value !== 'object' || value === null) return String(value);
  let text = '';
  if (Array.isArray(value)) {
    for (let index = 0; index < value.length; index += 1) text += (index > 0 ? ',' : '') + canonical(value[index]);
    return `[${text}]`;
  }
  for (const key of Object.keys(value).sort())
    text += (text && ',') + canonical(key) + canonical((value as Record<string, unknown>)[key]);
  return `{${text}}`;
}
