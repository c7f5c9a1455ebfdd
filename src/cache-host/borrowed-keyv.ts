import { TansrSdkError, toSdkError } from '../errors.js';
import type { SealingKey } from '../keys/sealing-key.js';
import { Budget } from '../lifecycle/budget.js';
import { relationshipIdOf, type Relationship } from './relationship.js';
import { SEAL_BYTES, type Shelf } from './shelf.js';

/** Keyv 5 or 6, by its shape. */
export interface KeyvLike {
  get(key: string): Promise<unknown>;
  set(key: string, value: string, ttl?: number): Promise<unknown>;
  delete(key: string): Promise<unknown>;
}

const NEXT_STEP = 'Check the server behind it, then try again.';
const PROBE = 'probe';
const PROBE_TTL_MS = 3_600_000;
/** We decide what has expired. The Keyv only has to forget it some time later. */
const TTL_SLACK_MS = 5000;
const DELETES_AT_ONCE = 32;

/**
 * One session's keys in the app's Keyv. As Keyv comes, a failed `get` looks like a miss, a refused `set` may answer
 * true, and a call to a stopped Redis never ends. It is borrowed, so its settings stay: each answer is checked instead.
 */
export class BorrowedKeyv {
  readonly #keyv: KeyvLike;
  readonly #timeoutMs: number;
  readonly #dataKey: SealingKey;
  readonly #prefix: string;

  constructor(keyv: KeyvLike, timeoutMs: number, dataKey: SealingKey) {
    this.#keyv = keyv;
    this.#timeoutMs = timeoutMs;
    this.#dataKey = dataKey;
    this.#prefix = `tansr:${relationshipIdOf(dataKey)}:`;
  }

  /** The Keyv knows nothing of leases, so `requireLease` comes before each change to it. */
  asShelf(relationship: Relationship, requireLease: () => Promise<void>): Shelf {
    return {
      found: relationship.entrySizes,
      get: async (name) => {
        if (relationship.entrySizes.has(name)) return this.read(name);
        await this.#requireAnswers();
        return undefined;
      },
      set: async (name, bytes, expiresAt) => {
        await Promise.all([requireLease(), relationship.entryComing(name, bytes.length + SEAL_BYTES)]);
        const ttlMs =
          expiresAt === Infinity ? undefined : Math.ceil(Math.max(0, expiresAt - Date.now())) + TTL_SLACK_MS;
        await this.#set(name, this.#dataKey.seal(`entry ${name}`, bytes).toString('base64'), ttlMs);
      },
      delete: async (name) => {
        await requireLease();
        if (!(await this.#delete(name))) await this.#requireAnswers();
        relationship.entryGone(name);
      },
    };
  }

  /** `undefined` if it is missing or changed. */
  async read(name: string): Promise<Buffer | undefined> {
    const stored = await this.#get(name);
    if (typeof stored === 'string') return this.#dataKey.unseal(`entry ${name}`, Buffer.from(stored, 'base64'));
    await this.#requireAnswers();
    return undefined;
  }

  /** Costs these entries, and never scans or clears the Keyv. */
  async erase(names: readonly string[]): Promise<void> {
    let isCertain = true;
    for (let start = 0; start < names.length; start += DELETES_AT_ONCE) {
      const deleted = await Promise.all(names.slice(start, start + DELETES_AT_ONCE).map((name) => this.#delete(name)));
      isCertain &&= deleted.every(Boolean);
    }
    if (!isCertain) await this.#requireAnswers();
    await this.#delete(PROBE);
  }

  /** Shows that the Keyv's "nothing there" can be believed, by reading something that is. */
  async #requireAnswers(): Promise<void> {
    if ((await this.#get(PROBE)) === undefined) await this.#set(PROBE, PROBE, PROBE_TTL_MS);
  }

  async #get(name: string): Promise<unknown> {
    return (await this.#call('read', () => this.#keyv.get(this.#prefix + name))) ?? undefined;
  }

  async #set(name: string, value: string, ttlMs: number | undefined): Promise<void> {
    const answer = await this.#call('write', () => this.#keyv.set(this.#prefix + name, value, ttlMs));
    if (answer === false || (await this.#get(name)) !== value) throw unavailable('did not keep what was written to it');
  }

  /** False if the Keyv says it had no such key, which it also says when it has failed. */
  async #delete(name: string): Promise<boolean> {
    const answer = await this.#call('delete', () => this.#keyv.delete(this.#prefix + name));
    if ((await this.#get(name)) !== undefined) throw unavailable('did not delete an entry');
    return answer !== false;
  }

  async #call(what: string, call: () => Promise<unknown>): Promise<unknown> {
    const answer = (async () => call())();
    const outcome = await new Budget({ timeoutMs: this.#timeoutMs }).wait(answer);
    if (outcome !== 'settled') throw unavailable(`did not answer a ${what} within ${this.#timeoutMs} ms`);
    return answer.catch((error: unknown) => {
      throw toSdkError(error, 'cache_unavailable', `The cache's Keyv failed a ${what}`, NEXT_STEP);
    });
  }
}

function unavailable(problem: string): TansrSdkError {
  return new TansrSdkError('cache_unavailable', `The cache's Keyv ${problem}. ${NEXT_STEP}`);
}
