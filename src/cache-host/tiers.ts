import type { LRUCache } from 'lru-cache';
import { TansrSdkError } from '../errors.js';
import type { SealingKey } from '../keys/sealing-key.js';
import { Serial } from '../lifecycle/serial.js';
import { decodeEntry, encodeEntry, isExpired, type Entry } from './entry-value.js';
import { SEAL_BYTES, type Shelf } from './shelf.js';

/** An entry in the memory tier, which all of a host's sessions share. */
export interface HotEntry extends Entry {
  readonly name: string;
  /** Takes it out of its session's own map. */
  forget(): void;
}

export type MemoryTier = LRUCache<HotEntry, true>;

/** What a hot entry costs beyond its value and its key. */
const HOT_ENTRY_BYTES = 256;

export async function createMemoryTier(maxSize: number): Promise<MemoryTier> {
  const { LRUCache: Cache } = await import('lru-cache');
  return new Cache<HotEntry, true>({ maxSize, dispose: (_, hot) => hot.forget() });
}

interface TierParts {
  readonly memory: MemoryTier;
  readonly shelf: Shelf;
  readonly dataKey: SealingKey;
  readonly maxBytes: number;
}

/** One session's entries in memory and on its shelf. Memory only ever holds what the shelf has taken. */
export class Tiers {
  readonly #parts: TierParts;
  readonly #hot = new Map<string, HotEntry>();
  /** By name, with the key where this process has used it. */
  readonly #shelved: LRUCache<string, { readonly key?: string }>;
  readonly #evicted = new Set<string>();
  readonly #byName = new Serial<string>();
  readonly #writing = new Map<string, number>();
  #closed = false;

  private constructor(parts: TierParts, Cache: typeof LRUCache) {
    this.#parts = parts;
    this.#shelved = new Cache<string, { readonly key?: string }>({
      maxSize: parts.maxBytes,
      dispose: ({ key }, name, reason) => {
        if (reason !== 'evict') return;
        this.#evicted.add(name);
        if (key !== undefined) this.#cool(key);
      },
    });
    for (const [name, size] of parts.shelf.found) {
      if (size > parts.maxBytes) this.#evicted.add(name);
      else this.#shelved.set(name, {}, { size: Math.max(size, 1) });
    }
  }

  static async open(parts: TierParts): Promise<Tiers> {
    return new Tiers(parts, (await import('lru-cache')).LRUCache);
  }

  fromMemory(key: string): Entry | undefined {
    const hot = this.#hot.get(key);
    if (!hot || isExpired(hot)) return undefined;
    this.#parts.memory.get(hot);
    this.#shelved.get(hot.name);
    return hot;
  }

  read(key: string): Promise<Entry | undefined> {
    const name = this.#nameOf(key);
    return this.#byName.run(name, async () => {
      const stored = this.#evicted.has(name) ? undefined : await this.#parts.shelf.get(name);
      const entry = stored && decodeEntry(stored);
      if (!stored || !entry || isExpired(entry)) {
        this.#cool(key);
        // Otherwise it would keep its room, and push out entries that are still good.
        if (this.#shelved.delete(name)) this.#evicted.add(name);
        return undefined;
      }
      if (this.#shelved.has(name)) this.#keep(key, name, entry, stored.length);
      return entry;
    });
  }

  async write(key: string, entry: Entry): Promise<void> {
    const { shelf, maxBytes } = this.#parts;
    const stored = encodeEntry(entry);
    if (stored.length + SEAL_BYTES > maxBytes) {
      throw new TansrSdkError('limit_exceeded', `The value is larger than cache.maxBytes, ${maxBytes}. Raise that.`);
    }
    await this.#change(key, async (name) => {
      try {
        await shelf.set(name, stored, entry.expiresAt);
      } catch (error) {
        // It may be there in part, or arrive late: it is read no more, and goes with the next eviction.
        this.#shelved.delete(name);
        this.#evicted.add(name);
        throw error;
      }
      this.#evicted.delete(name);
      return () => this.#keep(key, name, entry, stored.length);
    });
    if (this.#evicted.size > 0) await this.#clearEvicted();
  }

  delete(key: string): Promise<void> {
    return this.#change(key, async (name) => {
      await this.#parts.shelf.delete(name);
      this.#shelved.delete(name);
      return undefined;
    });
  }

  close(): void {
    this.#closed = true;
    for (const hot of this.#hot.values()) this.#parts.memory.delete(hot);
  }

  /** From the call until it ends, reads of the key queue behind it instead of finding the old value in memory. */
  #change(key: string, change: (name: string) => Promise<(() => void) | undefined>): Promise<void> {
    const name = this.#nameOf(key);
    this.#cool(key);
    this.#writing.set(key, (this.#writing.get(key) ?? 0) + 1);
    return this.#byName.run(name, async () => {
      let afterwards: (() => void) | undefined;
      try {
        afterwards = await change(name);
      } finally {
        const others = (this.#writing.get(key) as number) - 1;
        if (others === 0) this.#writing.delete(key);
        else this.#writing.set(key, others);
      }
      afterwards?.();
    });
  }

  async #clearEvicted(): Promise<void> {
    for (const name of this.#evicted) {
      await this.#byName.run(name, async () => {
        if (this.#evicted.has(name)) await this.#parts.shelf.delete(name);
        this.#evicted.delete(name);
      });
    }
  }

  #keep(key: string, name: string, entry: Entry, sizeBytes: number): void {
    const { memory } = this.#parts;
    this.#shelved.set(name, { key }, { size: sizeBytes + SEAL_BYTES });
    this.#cool(key);
    if (this.#closed || this.#writing.has(key)) return;
    // Field by field: reading from a spread copy would be most of a hit's cost.
    const hot: HotEntry = {
      value: entry.value,
      expiresAt: entry.expiresAt,
      name,
      forget: () => void this.#hot.delete(key),
    };
    memory.set(hot, true, { size: sizeBytes + key.length + HOT_ENTRY_BYTES });
    if (memory.has(hot)) this.#hot.set(key, hot);
  }

  #cool(key: string): void {
    const hot = this.#hot.get(key);
    if (hot) this.#parts.memory.delete(hot);
  }

  #nameOf(key: string): string {
    // As JSON, so that keys that differ only in a broken surrogate keep apart.
    return this.#parts.dataKey.nameOf(`entry ${JSON.stringify(key)}`);
  }
}
