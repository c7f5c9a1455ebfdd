import { hasCode } from '../errors.js';
import type { LogOwner, Whose } from '../journal/driver.js';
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
  readonly entries: ReadonlyMap<Journal, readonly JournalEntry[]>;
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
export async function findAllSessions({ store, cores, hostsOwn }: Places, whose?: Whose): Promise<FoundSession[]> {
  const storeJournal = unwrapped(store)?.journal;
  const journals = [...cores.map((core) => core.journal), ...(storeJournal ? [storeJournal] : [])];
  const listOwnStore = async (): Promise<SessionMeta[]> => (storeJournal ? [] : listWholeStore(store));
  const { entries, metas } =
    (whose && (await listSome(journals, listOwnStore, whose))) ?? (await listAll(journals, listOwnStore));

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

async function listAll(journals: readonly Journal[], listOwnStore: () => Promise<SessionMeta[]>): Promise<Listing> {
  const entries = new Map<Journal, JournalEntry[]>();
  for (const journal of journals) entries.set(journal, await journal.list());
  return { entries, metas: await listOwnStore() };
}

/** `undefined` where it meets a stray: any session of another part may be the one that says whose that is. */
async function listSome(
  journals: readonly Journal[],
  listOwnStore: () => Promise<SessionMeta[]>,
  whose: Whose,
): Promise<Listing | undefined> {
  const entries = new Map<Journal, JournalEntry[]>();
  for (const journal of journals) entries.set(journal, await journal.listOf(whose));
  const metas = await listOwnStore();
  const mayOwn = (meta: SessionMeta): boolean => (ownerOf(meta) ?? whose).endUserId === whose.endUserId;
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
  try {
    return { meta: { ...known, ...((await journal.detailsOf(header)) as Partial<SessionMeta>) }, entry };
  } catch (error) {
    // One session that was moved in from under another key must not hide all the others.
    if (hasCode(error, 'session_store_corrupted', 'key_mismatch', 'key_missing')) return { meta: undefined, entry };
    throw error;
  }
}
