import { LRUCache } from 'lru-cache';
import { TansrSdkError } from '../errors.js';
import type { SealingKey } from '../keys/sealing-key.js';
import { Serial } from '../lifecycle/serial.js';
import { decodeEntry, encodeEntry, type Entry } from './entry-value.js';
import { pace } from '../lifecycle/pace.js';
import { waitInLine } from './wait-in-line.js';
import type { Relationship } from './relationship.js';
import { SEAL_BYTES, type Shelf } from './shelf.js';

/** An entry in the memory tier, which all of a host's sessions share. */
export interface HotEntry extends Entry {
  readonly name: string;
  readonly deadline: number;
  /** Takes it out of its session's own maps. */
  forget(): void;
}

export type MemoryTier = LRUCache<HotEntry, true>;

/** What is remembered of an entry on the shelf. Not its key, which may be far larger than the entry. */
interface Shelved {
  /** When it expires by `performance.now()`, which never steps back. */
  readonly deadline: number;
  hot?: HotEntry | undefined;
}

/** What a hot entry costs beyond its value and its key. */
const HOT_ENTRY_BYTES = 256;
/** The least that a file takes on disk, and so the least that an entry counts for, unless `maxBytes` is tiny. */
const BLOCK_BYTES = 4096;
const FEWEST_ENTRIES = 16;
const REMOVALS_AT_ONCE = 32;

interface TierParts {
  readonly memory: MemoryTier;
  readonly shelf: Shelf;
  readonly relationship: Relationship;
  readonly dataKey: SealingKey;
  readonly maxBytes: number;
}

export function createMemoryTier(maxSize: number): MemoryTier {
  return new LRUCache<HotEntry, true>({ maxSize, dispose: (_, hot) => hot.forget() });
}

/** One session's entries in memory and on its shelf. Memory only ever holds what the shelf has taken. */
export class Tiers {
  readonly #parts: TierParts;
  readonly #hot = new Map<string, HotEntry>();
  readonly #shelved: LRUCache<string, Shelved>;
  /** Names that may still be on the shelf, and are read no more. */
  readonly #dropped = new Set<string>();
  /** Those of them that no call has yet set out to remove. */
  #toRemove: string[] = [];
  readonly #byName = new Serial<string>();
  readonly #writing = new Map<string, number>();
  #closed = false;

  constructor(parts: TierParts) {
    const { shelf, relationship, maxBytes } = parts;
    this.#parts = parts;
    this.#shelved = new LRUCache<string, Shelved>({
      maxSize: maxBytes,
      dispose: ({ hot }, name, reason) => {
        if (hot) parts.memory.delete(hot);
        if (reason === 'evict') this.#markDropped(name);
      },
    });
    for (const [name, sizeBytes] of shelf.found) {
      const expiresAt = relationship.expiries.get(name) ?? Infinity;
      if (sizeBytes > maxBytes || expiresAt <= Date.now()) this.#markDropped(name);
      else this.#shelve(name, expiresAt, sizeBytes);
    }
  }

  fromMemory(key: string): Entry | undefined {
    const hot = this.#hot.get(key);
    if (!hot || isExpired(hot.expiresAt, hot.deadline)) return undefined;
    this.#parts.memory.get(hot);
    this.#shelved.get(hot.name);
    return hot;
  }

  async read(key: string): Promise<Entry | undefined> {
    const name = entryNameOf(this.#parts.dataKey, key);
    const found = await this.#inTurn(name, async () => {
      const stored = this.#dropped.has(name) ? undefined : await this.#parts.shelf.get(name);
      const entry = stored && decodeEntry(stored);
      const shelved = this.#shelved.get(name);
      if (!shelved) return undefined;
      if (!stored || !entry || isExpired(entry.expiresAt, shelved.deadline)) return this.#drop(name);
      this.#warm(key, name, entry, stored.length);
      return entry;
    });
    // It is a miss either way, and the close tries again.
    if (!found) await this.#removeDropped().catch(() => {});
    return found;
  }

  async write(key: string, entry: Entry): Promise<void> {
    const { shelf, relationship, maxBytes } = this.#parts;
    const stored = encodeEntry(entry);
    if (stored.length + SEAL_BYTES > maxBytes) {
      throw new TansrSdkError('limit_exceeded', `The value is larger than cache.maxBytes, ${maxBytes}. Raise that.`);
    }
    await this.#change(key, async (name) => {
      await shelf.set(name, stored, entry.expiresAt);
      this.#dropped.delete(name);
      this.#shelve(name, entry.expiresAt, stored.length + SEAL_BYTES);
      relationship.noteExpiry(name, entry.expiresAt);
      return () => this.#warm(key, name, entry, stored.length);
    });
    await this.#removeDropped();
  }

  delete(key: string): Promise<void> {
    return this.#change(key, (name) => this.#remove(name));
  }

  /** Removes all that has expired, or that an earlier call could not remove. */
  async sweep(): Promise<void> {
    this.#toRemove = [...this.#dropped];
    for (const [name, expiresAt] of this.#parts.relationship.expiries) {
      if (isExpired(expiresAt, this.#shelved.peek(name)?.deadline ?? Infinity)) this.#drop(name);
    }
    await this.#removeDropped();
  }

  close(): void {
    this.#closed = true;
    for (const hot of this.#hot.values()) this.#parts.memory.delete(hot);
  }

  /** From the call until it ends, reads of the key queue behind it instead of finding the old value in memory. */
  #change(key: string, change: (name: string) => Promise<(() => void) | void>): Promise<void> {
    const name = entryNameOf(this.#parts.dataKey, key);
    this.#cool(key);
    this.#writing.set(key, (this.#writing.get(key) ?? 0) + 1);
    return this.#inTurn(name, async () => {
      let afterwards: (() => void) | void;
      try {
        afterwards = await change(name);
      } catch (error) {
        // The old value may still be there, or the new one in part, or late. No later opening may serve it.
        this.#drop(name);
        await this.#parts.relationship.saveExpiries();
        throw error;
      } finally {
        const others = (this.#writing.get(key) as number) - 1;
        if (others === 0) this.#writing.delete(key);
        else this.#writing.set(key, others);
      }
      afterwards?.();
    });
  }

  #inTurn<T>(name: string, use: () => Promise<T>): Promise<T> {
    return this.#byName.run(name, () => waitInLine().then(use));
  }

  #shelve(name: string, expiresAt: number, sizeBytes: number): void {
    const leastBytes = Math.min(BLOCK_BYTES, Math.ceil(this.#parts.maxBytes / FEWEST_ENTRIES));
    const deadline = performance.now() + expiresAt - Date.now();
    this.#shelved.set(name, { deadline }, { size: Math.max(sizeBytes, leastBytes) });
  }

  /** It gives up its room, and has expired whatever the clock says later. */
  #drop(name: string): undefined {
    this.#shelved.delete(name);
    this.#markDropped(name);
    this.#parts.relationship.noteExpiry(name, 0);
  }

  #markDropped(name: string): void {
    this.#dropped.add(name);
    this.#toRemove.push(name);
  }

  /** Each name is taken by one call, so a burst of writes costs no more than its evictions. */
  async #removeDropped(): Promise<void> {
    const names = this.#toRemove.splice(0);
    const remove = (name: string): Promise<void> =>
      this.#byName.run(name, async () => (this.#dropped.has(name) ? this.#remove(name) : undefined));
    for (let start = 0; start < names.length; start += REMOVALS_AT_ONCE) {
      if (start > 0) await pace();
      const outcomes = await Promise.allSettled(names.slice(start, start + REMOVALS_AT_ONCE).map(remove));
      for (const outcome of outcomes) if (outcome.status === 'rejected') throw outcome.reason;
    }
  }

  async #remove(name: string): Promise<void> {
    await this.#parts.shelf.delete(name);
    this.#shelved.delete(name);
    this.#dropped.delete(name);
    this.#parts.relationship.noteExpiry(name, Infinity);
  }

  #warm(key: string, name: string, entry: Entry, sizeBytes: number): void {
    const { memory } = this.#parts;
    const shelved = this.#shelved.peek(name);
    this.#cool(key);
    if (!shelved || this.#closed || this.#writing.has(key)) return;
    // Field by field: reading from a spread copy would be most of a hit's cost.
    const hot: HotEntry = {
      value: entry.value,
      expiresAt: entry.expiresAt,
      deadline: shelved.deadline,
      name,
      forget: () => {
        this.#hot.delete(key);
        shelved.hot = undefined;
      },
    };
    memory.set(hot, true, { size: sizeBytes + key.length + HOT_ENTRY_BYTES });
    if (memory.has(hot)) this.#hot.set(key, (shelved.hot = hot));
  }

  #cool(key: string): void {
    const hot = this.#hot.get(key);
    if (hot) this.#parts.memory.delete(hot);
  }
}

export function entryNameOf(dataKey: SealingKey, key: string): string {
  // As JSON, so that keys that differ only in a broken surrogate keep apart.
  return dataKey.nameOf(`entry ${JSON.stringify(key)}`);
}

/** By either clock: the wall's may step back, and the other may stand still while the machine sleeps. */
function isExpired(expiresAt: number, deadline: number): boolean {
  return expiresAt !== Infinity && (expiresAt <= Date.now() || deadline <= performance.now());
}
