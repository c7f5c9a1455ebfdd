import { hasCode } from '../errors.js';
import type { Latest, LogOwner, Whose } from '../journal/driver.js';
import type { JournalEntry } from '../journal/header.js';
import type { Journal } from '../journal/journal.js';
import { mapPaced, pace } from '../lifecycle/pace.js';
import { listWholeStore, readMeta } from '../store/borrowed.js';
import { unwrapped } from '../store/built-in.js';
import { ownerOf, stampIn, type Owner } from '../store/ownership.js';
import type { SessionMeta, SessionStore } from '../store/session-store.js';
import type { HostCore } from './core.js';
import { FoundSession, type Holdings, type InStore } from './found-session.js';

/** The parts to look in. */
export interface Places {
  readonly store: SessionStore;
  readonly cores: readonly HostCore[];
  readonly hostsOwn: Owner;
}

interface Listing {
  readonly entries: Map<Journal, readonly JournalEntry[]>;
  /** From an app's own store. */
  readonly metas: readonly SessionMeta[];
}

type Gathering = { -readonly [Part in keyof Holdings]: Holdings[Part] };

/** It takes no lease. `inHost` gives a host's entry where the caller has it already. */
export async function findSession(
  { store, cores, hostsOwn }: Places,
  sessionId: string,
  inHost: (core: HostCore) => Promise<JournalEntry | undefined> = (core) => core.journal.stat(sessionId),
): Promise<FoundSession> {
  const holdings: Gathering = {};
  // The hosts first: an open creates the history before them, so a new session is never seen without it.
  for (const core of cores) holdings[core.kind] = await inHost(core);
  holdings.store = await findInStore(store, sessionId);
  return new FoundSession(sessionId, holdings, hostsOwn);
}

/**
 * In any order. With `whose`, at least every session of which that end user may own a part, at about the cost of those:
 * the caller still decides whose each is.
 */
export async function findAllSessions(places: Places, whose?: Whose): Promise<FoundSession[]> {
  const some = whose && (await listSome(places, (journal) => journal.listOf(whose), whose.endUserId));
  return gather(places, some ?? (await listAll(places)));
}

/** At least the `count` that were used last, of those that `findAllSessions` gives for a list of that end user, or of all. */
export async function findLatestSessions(
  places: Places,
  count: number,
  endUserId: string | null | undefined,
): Promise<Latest<FoundSession>> {
  const whose = endUserId === undefined ? undefined : { endUserId, exhaustive: false };
  // An app's own store is listed whole in any case.
  if (count === Infinity || !unwrapped(places.store))
    return { sessions: await findAllSessions(places, whose), afterMs: -Infinity };
  // A session was last used when one of its parts was, so that part names it.
  let afterMs = -Infinity;
  const list = async (journal: Journal): Promise<JournalEntry[]> => {
    const latest = await journal.listLatest(count, endUserId);
    afterMs = Math.max(afterMs, latest.afterMs);
    return latest.sessions;
  };
  const some = await listSome(places, list, endUserId);
  return { sessions: await gather(places, some ?? (await listAll(places))), afterMs: some ? afterMs : -Infinity };
}

async function gather({ hostsOwn }: Places, { entries, metas }: Listing): Promise<FoundSession[]> {
  const byId = new Map<string, Gathering>();
  const add = (sessionId: string, holdings: Holdings): void =>
    void Object.assign(byId.getOrInsert(sessionId, {}), holdings);
  const strays: { journal: Journal; entry: JournalEntry }[] = [];
  const holdingOf = async (journal: Journal, entry: JournalEntry): Promise<Holdings> =>
    journal.owner === 'store' ? { store: await inOurStore(journal, entry) } : { [journal.owner]: entry };

  for (const [journal, listed] of entries) {
    for (const entry of listed) {
      if (journal.isInPlace(entry)) add(entry.sessionId, await holdingOf(journal, entry));
      else strays.push({ journal, entry });
      await pace();
    }
  }
  for (const meta of metas) add(meta.sessionId, { store: { meta, entry: undefined } });

  const nameless: FoundSession[] = [];
  const idsByLocation = new Map<LogOwner, Map<string, string>>();
  for (const { journal, entry } of strays) {
    // Another part may still know the id that leads here.
    const ids = idsByLocation.getOrInsertComputed(
      journal.owner,
      () => new Map(byId.keys().map((id) => [journal.locationOf(id), id])),
    );
    const sessionId = ids.get(entry.location);
    if (sessionId !== undefined) add(sessionId, await holdingOf(journal, { ...entry, sessionId, header: undefined }));
    else nameless.push(new FoundSession(entry.location, await holdingOf(journal, entry), hostsOwn, true));
  }
  const named = await mapPaced(byId, ([sessionId, holdings]) => new FoundSession(sessionId, holdings, hostsOwn));
  return [...named, ...nameless];
}

/** The store last, as in `findSession`. */
async function listAll(places: Places): Promise<Listing> {
  const entries = new Map<Journal, JournalEntry[]>();
  for (const journal of journalsOf(places)) entries.set(journal, await journal.list());
  return { entries, metas: await listOwnStore(places) };
}

function journalsOf({ store, cores }: Places): Journal[] {
  return [...cores, unwrapped(store)].flatMap((part) => part?.journal ?? []);
}

async function listOwnStore({ store }: Places): Promise<SessionMeta[]> {
  return unwrapped(store) ? [] : listWholeStore(store);
}

/** `undefined` where it meets a stray: any session of another part may be the one that says whose that is. */
async function listSome(
  places: Places,
  list: (journal: Journal) => Promise<JournalEntry[]>,
  endUserId: string | null | undefined,
): Promise<Listing | undefined> {
  // In no order, since each part is asked below about the ids that only another has given.
  const listings = journalsOf(places).map(async (journal) => [journal, await list(journal)] as const);
  await Promise.allSettled(listings);
  const entries = new Map(await Promise.all(listings));
  const metas = await listOwnStore(places);
  const mayOwn = (meta: SessionMeta): boolean => (ownerOf(meta) ?? { endUserId }).endUserId === endUserId;
  const ids = new Set([...[...entries.values()].flat(), ...metas.filter(mayOwn)].map(({ sessionId }) => sessionId));

  // Under one id, another part may hold another's data.
  for (const [journal, listed] of entries) {
    const known = new Set(listed.map(({ sessionId }) => sessionId));
    const all = [...listed, ...(await journal.statEach([...ids].filter((id) => !known.has(id))))];
    if (!all.every((entry) => journal.isInPlace(entry))) return undefined;
    entries.set(journal, all);
  }
  return { entries, metas: metas.filter(({ sessionId }) => ids.has(sessionId)) };
}

async function findInStore(store: SessionStore, sessionId: string): Promise<InStore | undefined> {
  const journal = unwrapped(store)?.journal;
  if (journal) {
    const entry = await journal.stat(sessionId);
    if (!entry?.exists) return undefined;
    return inOurStore(journal, entry.header?.sessionId === sessionId ? entry : { ...entry, header: undefined });
  }
  try {
    const meta = await readMeta(store, sessionId);
    return meta && { meta, entry: undefined };
  } catch (error) {
    if (hasCode(error, 'session_store_corrupted')) return { meta: undefined, entry: undefined };
    throw error;
  }
}

async function inOurStore(journal: Journal, entry: JournalEntry): Promise<InStore> {
  const { header, updatedAtMs } = entry;
  if (!header) return { meta: undefined, entry };
  const { sessionId, createdAt } = header;
  const known = { sessionId, createdAt, updatedAt: new Date(Math.round(updatedAtMs)).toISOString() };
  const tansr = stampIn(header.attributes);
  if (tansr) return { meta: { ...known, meta: { tansr } }, entry };
  const details = (await journal.readableDetailsOf(header)) as Partial<SessionMeta> | undefined;
  return { meta: details && { ...known, ...details }, entry };
}
