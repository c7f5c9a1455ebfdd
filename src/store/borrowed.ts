import { guarded, leaseLost, sessionBusy } from '../journal/faults.js';
import type { BudgetOptions } from '../lifecycle/budget.js';
import type { SessionMeta, SessionStore, StoreLease } from './session-store.js';

/** One session of a borrowed store, held against every other writer. */
export interface HistoryLease {
  readonly tornBytes: number;
  /** Makes a call on the store. The session stays busy until the call has settled, even after `release`. */
  call<T>(call: (store: SessionStore) => Promise<T>): Promise<T>;
  /** The store's own `flush`, if it has one. It writes nothing new, so it may follow `release`. */
  flush(options: BudgetOptions): Promise<boolean | undefined>;
  deleteHistory(): Promise<void>;
  release(): Promise<void>;
}

interface Holder {
  readonly purpose: 'session' | 'delete';
  readonly gone: Promise<void>;
  released: boolean;
  calls: number;
}

const holders = new WeakMap<SessionStore, Map<string, Holder>>();

/** Excludes other claims on this store object, and through the store's `lease`, if it has one, everyone else. */
export async function leaseHistory(
  store: SessionStore,
  sessionId: string,
  purpose: Holder['purpose'],
): Promise<HistoryLease> {
  const held = holders.get(store) ?? new Map<string, Holder>();
  holders.set(store, held);
  for (let other = held.get(sessionId); other; other = held.get(sessionId)) {
    const isLeaving = other.released ? other.calls === 0 : other.purpose === 'delete' && purpose === 'delete';
    if (!isLeaving) throw sessionBusy();
    await other.gone;
  }

  let leave!: () => void;
  const holder: Holder = { purpose, gone: new Promise((resolve) => (leave = resolve)), released: false, calls: 0 };
  held.set(sessionId, holder);
  let lease: StoreLease | undefined;
  let leaseEnded = false;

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
      return await makeCall(store);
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
