import { TansrSdkError } from '../errors.js';
import { callback, checkOptions, rule, type Rules } from '../input/options.js';
import type { Scope } from '../lifecycle/scope.js';
import { failUnlessHeard } from '../lifecycle/unless-heard.js';
import { Computation } from './computation.js';
import { handOut, toEntry, type Entry, type EntryValue } from './entry-value.js';
import type { Tiers } from './tiers.js';

export interface EntryOptions {
  /** Default: for as long as there is room. */
  readonly ttlMs?: number;
}

/** One open session's cache. Values are JSON, given back frozen, or bytes. Any entry may be evicted. */
export interface Entries {
  get<T = EntryValue>(key: string): Promise<T | undefined>;
  /** Pending in the session's receipt until the medium has taken it. */
  set(key: string, value: unknown, options?: EntryOptions): Promise<void>;
  delete(key: string): Promise<void>;
  /** Calls that overlap for one key share one `compute`. A `set` or `delete` made meanwhile wins over its result. */
  getOrCompute<T>(key: string, compute: () => T | PromiseLike<T>, options?: EntryOptions): Promise<T>;
}

const MAX_KEY_LENGTH = 65_536;
const entryKey = rule(
  `a string of 1 to ${MAX_KEY_LENGTH} characters`,
  (value) => typeof value === 'string' && value.length > 0 && value.length <= MAX_KEY_LENGTH,
);
const entryRules: Rules<EntryOptions> = {
  ttlMs: rule('a number of milliseconds above 0', (value) => typeof value === 'number' && value > 0),
};

export interface TierSource {
  open(): Promise<Tiers>;
  /** Keeps the key's stored value from being served, without the tiers. */
  expire(key: string): void;
}

export class SessionEntries implements Entries {
  readonly #scope: Scope;
  readonly #source: TierSource;
  /** A `set` or `delete` takes its key out of here: a result from before it is stale, and is not stored. */
  readonly #computing = new Map<string, Computation>();
  #opening: Promise<Tiers> | undefined;
  #tiers: Tiers | undefined;
  #closed = false;

  constructor(scope: Scope, source: TierSource) {
    this.#scope = scope;
    this.#source = source;
  }

  async get<T = EntryValue>(key: string): Promise<T | undefined> {
    const entry = this.#tiers?.fromMemory(key) ?? (await this.#read('get', key));
    return entry && (handOut(entry) as T);
  }

  set(key: string, value: unknown, options: EntryOptions = {}): Promise<void> {
    return this.#change('set', key, () => {
      checkOptions('entries.set', options, entryRules);
      const entry = toEntry(value, options.ttlMs, 'entries.set.value');
      this.#computing.delete(key);
      return this.#withTiers((tiers) => tiers.write(key, entry), key);
    });
  }

  delete(key: string): Promise<void> {
    return this.#change('delete', key, () => {
      this.#computing.delete(key);
      return this.#withTiers((tiers) => tiers.delete(key), key);
    });
  }

  async getOrCompute<T>(key: string, compute: () => T | PromiseLike<T>, options: EntryOptions = {}): Promise<T> {
    callback(compute, 'entries.getOrCompute.compute');
    checkOptions('entries.getOrCompute', options, entryRules);
    const entry =
      this.#tiers?.fromMemory(key) ?? (await (this.#computing.get(key) ?? this.#compute(key, compute, options)).join());
    return handOut(entry) as T;
  }

  /** What cannot be removed now is never served, and the next close tries again. */
  sweep(): void {
    void this.#scope.include('cache sweep', 'host', () => this.#withTiers((tiers) => tiers.sweep()));
  }

  get wasUsed(): boolean {
    return this.#opening !== undefined;
  }

  /** Memory entries and the data key go with the lease. */
  close(): void {
    this.#closed = true;
    this.#tiers?.close();
    this.#tiers = this.#opening = undefined;
  }

  #compute(key: string, compute: () => unknown, { ttlMs }: EntryOptions): Computation {
    this.#check('getOrCompute', key);
    const isCurrent = (): boolean => this.#computing.get(key) === computing;
    const run = async (): Promise<Entry> => {
      try {
        const stored = await this.#read('getOrCompute', key);
        if (stored) return stored;
        const entry = toEntry(await compute(), ttlMs, "entries.getOrCompute's result");
        if (isCurrent()) await this.#withTiers((tiers) => tiers.write(key, entry));
        return entry;
      } finally {
        if (isCurrent()) this.#computing.delete(key);
      }
    };
    const computing: Computation = new Computation(() => this.#scope.include('cache compute', 'host', run));
    this.#computing.set(key, computing);
    return computing;
  }

  async #read(call: string, key: string): Promise<Entry | undefined> {
    this.#check(call, key);
    return this.#scope.include('cache read', 'host', () => this.#withTiers((tiers) => tiers.read(key)));
  }

  #change(call: string, key: string, change: () => Promise<void>): Promise<void> {
    if (this.#closed) return Promise.reject(notOpen());
    return failUnlessHeard(this.#scope, `cache ${call}`, 'host', async () => {
      this.#check(call, key);
      await change();
    });
  }

  /** Calls reach the tiers in the order in which they were made, also while those are opening. */
  async #withTiers<T>(use: (tiers: Tiers) => Promise<T>, changedKey?: string): Promise<T> {
    if (this.#closed) throw notOpen();
    if (this.#tiers) return use(this.#tiers);
    const opening = (this.#opening ??= this.#source.open());
    let tiers: Tiers;
    try {
      tiers = await opening;
    } catch (error) {
      this.#opening = undefined;
      if (changedKey !== undefined && !this.#closed) this.#source.expire(changedKey);
      throw error;
    }
    if (this.#closed) throw notOpen();
    this.#tiers = tiers;
    return use(tiers);
  }

  #check(call: string, key: string): void {
    entryKey(key, `entries.${call}.key`);
    if (this.#closed) throw notOpen();
  }
}

export function notOpen(): TansrSdkError {
  return new TansrSdkError('session_closed', 'Entries need the session to be open on this host. Open it first.');
}
