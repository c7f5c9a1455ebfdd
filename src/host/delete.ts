import { checkOptions } from '../input/options.js';
import { Budget } from '../lifecycle/budget.js';
import type { HostKind, HostList } from '../session/hosts.js';
import { deleteRules, requireHostsBackend, type DeleteRequest, type DeleteResult } from './delete-request.js';
import { deleteAcross } from './deletion.js';
import { FoundSession, PART_NAMES } from './found-session.js';
import { LeasedSession } from './leased-session.js';
import { Ledger } from './ledger.js';
import { addressRules, everyoneRules, type Everyone, type SessionAddress } from './options.js';
import { Parts } from './parts.js';
import { deletePending, intentIn } from './recorded.js';

export interface AbandonResult {
  readonly sessionId: string;
  /** False if no delete was pending. */
  readonly abandoned: boolean;
}

/** One decision for these hosts, under the ordering rule. Gives each host's result, in the order of `Parts`. */
export async function deleteSession(hosts: HostList, request: DeleteRequest): Promise<DeleteResult[]> {
  checkOptions('delete', request, deleteRules);
  const parts = new Parts(hosts, 'delete');
  for (const base of parts.bases) {
    requireHostsBackend(base, 'delete', request.authorization);
    base.state.admit('delete');
  }
  const budget = new Budget(request);
  const { promise: started, resolve: start } = Promise.withResolvers<void>();
  let isStarted = false;
  const run = (): Promise<DeleteResult[]> => {
    isStarted = true;
    start();
    return deleteAndRecord(parts, request, budget);
  };
  const done = parts.bases.reduceRight(
    (inner, { state }) =>
      () =>
        state.delete(request.sessionId, inner),
    run,
  )();
  // If the budget goes on waiting for the same id, this one finds it spent when its turn comes, and does nothing.
  done.catch(() => {});
  if (!isStarted) await budget.race('An earlier delete of the session', started);
  return done;
}

async function deleteAndRecord(parts: Parts, request: DeleteRequest, budget: Budget): Promise<DeleteResult[]> {
  const { sessionId, history } = request;
  const selection = { ...request, sessionIds: [sessionId] };
  const from = [...parts.cores.map(({ kind }) => kind), ...(history ? ['store' as const] : [])];
  const ledger = new Ledger(parts);
  await ledger.requireWhole();
  const unknown = new FoundSession(sessionId, {}, parts.hostsOwn);
  const deleted = await deleteAcross(parts, unknown, { request: selection, from, isDirect: true, budget });
  const { session = unknown, erased = [], kept = [], isHistoryGone } = deleted ?? {};
  if (erased.length > 0) await ledger.append({ kind: 'delete', parts: erased, sessions: [ledger.subjectOf(session)] });
  const missing = session.heldIn.length > 0 ? await parts.missing(selection, [session]) : [];
  const others = PART_NAMES.filter((part) => kept.includes(part) || missing.some((one) => one.part === part));
  return parts.bases.map(({ kind }) => ({
    sessionId,
    status: erased.includes(kind) ? 'deleted' : 'absent',
    history: isHistoryGone ? 'deleted' : 'kept',
    ...(others.length > 0 && { kept: others }),
  }));
}

/** Withdraws a delete from all these hosts, or from none. Gives those that had one. */
export async function abandonDelete(parts: Parts, request: SessionAddress & Everyone): Promise<HostKind[]> {
  checkOptions('abandonDelete', request, { ...addressRules, ...everyoneRules });
  const { sessionId } = request;
  const selection = { ...request, sessionIds: [sessionId] };
  return parts.operate('abandonDelete', async () => {
    const listed = await parts.find(sessionId);
    await parts.admit('delete', selection, listed);
    if (listed.state !== 'deleting') return [];
    const leased = new LeasedSession(parts, sessionId, { toErase: true });
    try {
      await leased.takeHosts(parts.cores);
      const found = await leased.find();
      parts.requireReach(selection, found);
      const pending = parts.cores.filter(
        ({ kind }) => found.holdings[kind]?.intent || found.holdings[kind]?.intentDamaged,
      );
      if (pending.some(({ kind }) => intentIn(found.holdings[kind])?.confirmed)) throw deletePending();
      for (const core of pending) await leased.logOf(core)?.setIntent(undefined);
      return pending.map(({ kind }) => kind);
    } finally {
      await leased.release();
    }
  });
}
