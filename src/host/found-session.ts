import type { LogOwner } from '../journal/driver.js';
import type { JournalEntry } from '../journal/header.js';
import type { HostKind } from '../session/hosts.js';
import { decideOwner, incarnationOf, isSameOwner, stampOf, type Owner } from '../store/ownership.js';
import type { SessionMeta } from '../store/session-store.js';
import { identityIn, intentIn, ownerIn } from './recorded.js';

/** What the store has under an id. */
export interface InStore {
  /** `undefined` where it is damaged. From a listing of our store, its `meta` holds only the stamp. */
  readonly meta: SessionMeta | undefined;
  /** Where the store is ours. */
  readonly entry: JournalEntry | undefined;
}

export type Holdings = { readonly store?: InStore } & { readonly [Kind in HostKind]?: JournalEntry };

export const PART_NAMES: readonly LogOwner[] = ['archive', 'cache', 'store'];

/** All that the parts have under one id, at one moment. It alone says whose that is, and when it was last used. */
export class FoundSession {
  /** For a stray, its location. */
  readonly sessionId: string;
  readonly holdings: Holdings;
  /** It lies in one part, where no id leads: its header is lost, or its directory was renamed. */
  readonly isStray: boolean;
  /** The history's owner, else the hosts'. `undefined` where damage has taken every record of it. */
  readonly owner: Owner | undefined;
  /** Each once. There are several where a host keeps an earlier session's data, and someone else has taken its id. */
  readonly owners: readonly Owner[];
  /** When the conversation last changed. */
  readonly lastUsedAtMs: number;
  readonly #hostsOwn: Owner;

  /** `hostsOwn` is the user that a history without any record of its owner belongs to. */
  constructor(sessionId: string, holdings: Holdings, hostsOwn: Owner, isStray = false) {
    this.sessionId = sessionId;
    this.holdings = holdings;
    this.isStray = isStray;
    this.#hostsOwn = hostsOwn;
    const { store, archive, cache } = holdings;
    const inHosts = [ownerIn(archive), ownerIn(cache)];
    this.owner = store?.meta ? decideOwner(store.meta, inHosts, hostsOwn) : inHosts.find(Boolean);
    const all = this.heldIn.map((part) => this.ownerIn(part)).filter((owner) => owner !== undefined);
    this.owners = all.filter((owner, index) => all.findIndex((other) => isSameOwner(owner, other)) === index);
    this.lastUsedAtMs = lastUseOf(holdings);
  }

  get heldIn(): LogOwner[] {
    return PART_NAMES.filter((part) => this.holdings[part]);
  }

  ownerIn(part: LogOwner): Owner | undefined {
    return (part === 'store' ? undefined : ownerIn(this.holdings[part])) ?? this.owner;
  }

  /** `undefined` where that part has nothing readable. */
  incarnationIn(part: LogOwner): string | undefined {
    if (part === 'store') return this.holdings.store?.meta && incarnationOf(this.holdings.store.meta);
    const entry = this.holdings[part];
    return entry?.header ? identityIn(entry.header).incarnation : (intentIn(entry)?.incarnation ?? undefined);
  }

  get incarnation(): string | undefined {
    return this.incarnationIn('store') ?? this.incarnationIn('archive') ?? this.incarnationIn('cache');
  }

  /** The hosts that the store says have been joined to it. */
  get joinedHosts(): readonly string[] {
    return stampOf(this.holdings.store?.meta ?? {}).hosts ?? [];
  }

  /** It has had a host, and its stamp does not say which, as in format 1. */
  get hasUnnamedHosts(): boolean {
    const { endUserId, hosts } = stampOf(this.holdings.store?.meta ?? {});
    return endUserId !== undefined && hosts === undefined;
  }

  /** The earliest that a part knows: an app's own store dates a session by its import. */
  get createdAtMs(): number {
    const { store, archive, cache } = this.holdings;
    const times = [store?.meta?.createdAt, archive?.header?.createdAt, cache?.header?.createdAt];
    return Math.min(...times.map((time) => millisecondsIn(time) ?? Infinity), this.lastUsedAtMs);
  }

  /** Without the history, where the store is the app's own. */
  get sizeBytes(): number {
    const { store, archive, cache } = this.holdings;
    return (store?.entry?.sizeBytes ?? 0) + (archive?.sizeBytes ?? 0) + (cache?.sizeBytes ?? 0);
  }

  get state(): 'ready' | 'deleting' | 'damaged' {
    const { store, archive, cache } = this.holdings;
    const entries = [archive, cache].filter((entry) => entry !== undefined);
    if (entries.some((entry) => entry.intent || entry.intentDamaged)) return 'deleting';
    return this.isStray || (store && !store.meta) || entries.some((entry) => !entry.header) ? 'damaged' : 'ready';
  }

  /** The same, with only the parts whose owner `keep` accepts. */
  narrowed(keep: (owner: Owner) => boolean): FoundSession {
    const kept = this.heldIn.filter((part) => {
      const owner = this.ownerIn(part);
      return !owner || keep(owner);
    });
    if (kept.length === this.heldIn.length) return this;
    const holdings = Object.fromEntries(kept.map((part) => [part, this.holdings[part]]));
    return new FoundSession(this.sessionId, holdings, this.#hostsOwn, this.isStray);
  }
}

function lastUseOf({ store, archive, cache }: Holdings): number {
  const updatedAt = store?.meta?.updatedAt;
  const importedAt = archive?.header?.importedAt;
  const isAsImported =
    updatedAt !== undefined && importedAt !== undefined && importedAt === new Date(updatedAt).toJSON();
  const inStore = isAsImported ? undefined : (store?.entry?.updatedAtMs ?? millisecondsIn(updatedAt));
  // An app's own store may keep no true time. A cache is also written to between turns, so it is the last resort.
  const isCacheNeeded = !archive && !store?.entry && (!store || cache?.sizeBytes);
  return Math.max(inStore ?? 0, archive?.updatedAtMs ?? 0, (isCacheNeeded && cache?.updatedAtMs) || 0);
}

function millisecondsIn(time: string | undefined): number | undefined {
  return time === undefined ? undefined : new Date(time).getTime() || undefined;
}
