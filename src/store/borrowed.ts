import { processWide } from '../input/process-wide.js';
import { guarded, leaseLost, sessionBusy } from '../journal/faults.js';
import { thisProcess } from '../journal/presence.js';
import type { BudgetOptions } from '../lifecycle/budget.js';
import { builtInOf } from './built-in.js';
import type { SessionMeta, SessionStore, StoreLease } from './session-store.js';

/** One session of a borrowed store, held against every other writer. */
export interface HistoryLease {
  readonly tornBytes: number;
  /** Makes a call on the store. The session stays busy until the call has settled, even after `release`. */
  call<T>(call: (store: SessionStore) => Promise<T>): Promise<T>;
  /** The store's own `flush`, if it has one. It writes nothing new, so it may follow `release`. */
  flush(options: BudgetOptions): Promise<boolean | undefined>;
  deleteHistory(): Promise<void>;
  /** `legal_hold` if the session is held now. Set for an open session. */
  refuseIfHeld?(): Promise<void>;
  release(): Promise<void>;
}

interface Holder {
  readonly purpose: 'session' | 'delete';
  readonly gone: Promise<void>;
  released: boolean;
  calls: number;
}

const holders = processWide('history holders', () => new WeakMap<SessionStore, Map<string, Holder>>());

/** Excludes other leases on this store object, and through the store's `lease`, if it has one, everyone else. */
export async function leaseHistory(
  store: SessionStore,
  sessionId: string,
  purpose: Holder['purpose'],
): Promise<HistoryLease> {
  const held = holders.getOrInsertComputed(store, () => new Map());
  for (let other = held.get(sessionId); other; other = held.get(sessionId)) {
    const isLeaving = other.released ? other.calls === 0 : other.purpose === 'delete' && purpose === 'delete';
    if (!isLeaving) throw sessionBusy(thisProcess());
    await other.gone;
  }

  const { promise: gone, resolve: leave } = Promise.withResolvers<void>();
  const holder: Holder = { purpose, gone, released: false, calls: 0 };
  held.set(sessionId, holder);
  let lease: StoreLease | undefined;
  let leaseEnded = false;
  let isCalling = false;

  const leaveIfDone = (): void => {
    if (!leaseEnded || holder.calls > 0) return;
    if (held.get(sessionId) === holder) held.delete(sessionId);
    leave();
  };

  const release = async (): Promise<void> => {
    holder.released = true;
    try {
      if (lease) await guarded('store', async () => lease?.release());
    } finally {
      leaseEnded = true;
      leaveIfDone();
    }
  };

  const call = async <T>(makeCall: (store: SessionStore) => Promise<T>): Promise<T> => {
    if (holder.released) throw leaseLost();
    holder.calls += 1;
    try {
      isCalling = true;
      const result = (async () => makeCall(store))();
      isCalling = false;
      return await result;
    } finally {
      holder.calls -= 1;
      leaveIfDone();
    }
  };

  try {
    lease = await guarded('store', async () => store.lease?.(sessionId));
  } catch (error) {
    await release();
    throw error;
  }
  // The holder's next commit would undo anyone else's. Behind an app's wrapper, which may delay a commit or drop its
  // signal, only a rewrite that comes out of the blue is surely not the holder's.
  const isWrapped = store.commit !== builtInOf(store)?.methods.commit;
  lease?.restrictCommits?.(
    ({ rewritten, signal }) => isCalling || (isWrapped && (!rewritten || holder.calls > 0 || !!signal)),
  );
  return {
    tornBytes: lease?.tornBytes ?? 0,
    call,
    flush: async (options) => (holder.released ? store.flush?.(options) : call(async () => store.flush?.(options))),
    release,
    async deleteHistory() {
      lease?.permitDelete?.();
      await guarded('store', () => call(() => store.delete(sessionId)));
    },
  };
}

/** `session_busy` while a call of a forced session may still reach the store. */
export function refuseIfStranded(store: SessionStore, sessionId: string): void {
  const holder = holders.get(store)?.get(sessionId);
  if (holder?.released && holder.calls > 0) throw sessionBusy();
}

/** Without the history, where the store can. */
export function readMeta(store: SessionStore, sessionId: string): Promise<SessionMeta | undefined> {
  return guarded('store', async () => {
    return (store.getMeta ? await store.getMeta(sessionId) : (await store.get(sessionId))?.meta) ?? undefined;
  });
}

const STORE_PAGE = 100_000;

/** An app's store may cap a page, or ignore paging, so this reads until a page brings nothing new. */
export async function listWholeStore(store: SessionStore): Promise<SessionMeta[]> {
  const found = new Map<string, SessionMeta>();
  for (let offset = 0, known = -1; found.size > known;) {
    known = found.size;
    const page = await guarded('store', async () => store.list({ offset, limit: STORE_PAGE }));
    for (const meta of page) found.set(meta.sessionId, meta);
    offset += page.length;
  }
  return [...found.values()];
}
