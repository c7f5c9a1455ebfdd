import { hasCode, TansrSdkError } from '../errors.js';
import { HostCore } from '../host/core.js';
import type { Everyone, HostMedium, HostOptions, SessionAddress } from '../host/options.js';
import { hostDisposed } from '../host/state.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import type { SealingKey } from '../keys/sealing-key.js';
import type { HostLink, JoiningSession } from '../session/host-link.js';
import type { Owner } from '../store/ownership.js';
import { BorrowedKeyv, type KeyvLike } from './borrowed-keyv.js';
import { contentFiles, type ContentFile } from './contents.js';
import { notOpen, SessionEntries, type Entries } from './entries.js';
import { emptyState, readState, salvageState, type RelationshipState } from './relationship-log.js';
import { Relationship, relationshipIdOf } from './relationship.js';
import { shelfInJournal } from './shelf.js';
import { createMemoryTier, entryNameOf, Tiers, type MemoryTier } from './tiers.js';

export interface CacheMedium extends HostMedium {
  /** Borrowed: where entries go instead of the session's own files. */
  readonly keyv?: KeyvLike;
  /** How long one call to `keyv` may take. Default 5,000. */
  readonly keyvTimeoutMs?: number;
  /** The memory tier of the whole host. Default 64 MiB. */
  readonly maxMemoryBytes?: number;
  /** Each session's stored entries. Default 256 MiB. */
  readonly maxBytes?: number;
}

export interface CacheHostOptions extends HostOptions {
  readonly cache: CacheMedium;
}

interface OpenSession {
  readonly owner: Owner;
  readonly relationship: Relationship;
  readonly entries: SessionEntries;
}

export interface RelationshipView {
  /** `null` if the host has nothing of the session. */
  readonly relationshipId: string | null;
  readonly state: RelationshipState;
  /** Requests that were under way on this host at some moment of the reading. */
  readonly underWay: ReadonlySet<string>;
}

/** The inside of a cache host: the shared core, the memory tier, and what each open session has of them. */
export class Cache {
  readonly core: HostCore;
  readonly #medium: CacheMedium;
  readonly #open = new Map<string, OpenSession>();
  #memory: MemoryTier | undefined;

  constructor(options: CacheHostOptions) {
    this.#medium = options.cache;
    this.core = new HostCore('cache', options, options.cache, {
      join: (log, session) => this.#join(log, session),
      eraseEntries: (log) => this.#eraseEntries(log),
      contents: (log) => this.#contents(log),
    });
  }

  entries(request: Omit<SessionAddress, 'authorization'>): Entries {
    if (this.core.state.disposed) throw hostDisposed('use entries');
    const open = this.#open.get(request.sessionId);
    if (!open) throw notOpen();
    this.core.access.require(request, open.owner);
    return open.entries;
  }

  /** Authorized, and with every request that has ended on this host. */
  async view(request: SessionAddress & Everyone): Promise<RelationshipView> {
    const relationship = this.#open.get(request.sessionId)?.relationship;
    const before = [...(relationship?.underWay ?? [])];
    await relationship?.writes.settled();
    const log = await this.core.openReader(request);
    const underWay = new Set([...before, ...(relationship?.underWay ?? [])]);
    if (!log) return { relationshipId: null, state: emptyState(), underWay };
    try {
      return { relationshipId: relationshipIdOf(log.dataKey), state: await readState(log), underWay };
    } finally {
      log.close();
    }
  }

  async #join(log: LogWriter, session: JoiningSession): Promise<HostLink> {
    const relationship = new Relationship(log, session, await this.#stateToJoin(log, session));
    const entries = new SessionEntries(session.scope, {
      open: () => this.#openTiers(log, relationship),
      expire: (key) => relationship.noteExpiry(entryNameOf(log.dataKey as SealingKey, key), 0),
    });
    session.scope.own({
      name: 'cache entries',
      phase: 'host',
      // It only starts work, which the leases wait for and nothing else need.
      usedBy: [],
      release: (forced) => {
        if (forced.aborted) return;
        if (entries.wasUsed || [...relationship.expiries.values()].some((time) => time <= Date.now())) entries.sweep();
        void relationship.saveExpiries();
      },
    });
    this.#open.set(session.sessionId, { owner: session.identity, relationship, entries });
    return {
      promptCache: relationship.promptCache,
      requestLeaving: (requestId) => relationship.requestLeaving(requestId),
      requestEnded: (requestId, answer) => relationship.requestEnded(requestId, answer),
      leave: () => {
        this.#open.delete(session.sessionId);
        entries.close();
      },
    };
  }

  /** A damaged cache starts again under a new data key, so that no entry that its log can no longer name is readable. */
  async #stateToJoin(log: LogWriter, session: JoiningSession): Promise<RelationshipState> {
    if (!log.found?.exists) return emptyState();
    const { state, isDamaged } = await log.read(salvageState);
    if (!isDamaged) return state;
    const { attributes, createdAt } = log.header;
    // A Keyv that is down must not keep the session shut.
    await this.#borrowedKeyv(log)
      ?.erase([...state.entrySizes.keys()])
      .catch(() => {});
    await log.remove();
    await log.create({ attributes, createdAt });
    session.warn(
      'cache_corrupted',
      "The cache's log was damaged, so the cache starts empty. The history is not affected.",
    );
    return emptyState();
  }

  async #openTiers(log: LogWriter, relationship: Relationship): Promise<Tiers> {
    const { maxMemoryBytes = 64 * 2 ** 20, maxBytes = 256 * 2 ** 20 } = this.#medium;
    const memory = (this.#memory ??= createMemoryTier(maxMemoryBytes));
    const shelf = this.#borrowedKeyv(log)?.asShelf(relationship, () => log.touch()) ?? (await shelfInJournal(log));
    return new Tiers({ memory, shelf, relationship, dataKey: log.dataKey as SealingKey, maxBytes });
  }

  async *#contents(log: LogReader): AsyncGenerator<ContentFile> {
    const state = await readState(log);
    const keyv = state.entrySizes.size > 0 ? this.#requireKeyv(log, 'exported') : undefined;
    const blobs = await log.listBlobs();
    yield* contentFiles(state, {
      entries: { names: blobs.map(({ name }) => name), get: (name) => log.readBlob(name) },
      ...(keyv && { keyv: { names: state.entrySizes.keys(), get: (name: string) => keyv.read(name) } }),
    });
  }

  async #eraseEntries(log: LogWriter): Promise<void> {
    if (!log.found?.header) return;
    let state: RelationshipState;
    // Neither damage nor a lost key may make a session undeletable. What they hide is erased with the data key.
    try {
      ({ state } = await log.read(salvageState));
    } catch (error) {
      if (hasCode(error, 'cache_corrupted')) return;
      if (!this.#medium.keyv && hasCode(error, 'key_missing', 'key_mismatch')) return;
      throw error;
    }
    // The log is the only list of them, so once it is gone nobody could remove them.
    const keyv = state.entrySizes.size > 0 ? this.#requireKeyv(log, 'erased') : this.#borrowedKeyv(log);
    await keyv?.erase([...state.entrySizes.keys()]);
  }

  #requireKeyv(log: LogReader | LogWriter, purpose: string): BorrowedKeyv {
    const keyv = this.#borrowedKeyv(log);
    if (keyv) return keyv;
    throw new TansrSdkError(
      'part_missing',
      `The session has cache entries in a Keyv that this host was not given, so they cannot be ${purpose}. ` +
        'Pass it as cache.keyv. If it is gone for good, pass an empty one.',
    );
  }

  #borrowedKeyv(log: LogReader | LogWriter): BorrowedKeyv | undefined {
    const { keyv, keyvTimeoutMs = 5000 } = this.#medium;
    return keyv && new BorrowedKeyv(keyv, keyvTimeoutMs, log.dataKey as SealingKey);
  }
}
