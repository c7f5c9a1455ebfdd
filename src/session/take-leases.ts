import { hasCode, TansrSdkError } from '../errors.js';
import { isRecord } from '../input/options.js';
import { corrupted, guarded, sessionNotFound } from '../journal/faults.js';
import { whenFree } from '../journal/journal.js';
import { Budget, untilAborted } from '../lifecycle/budget.js';
import type { Scope } from '../lifecycle/scope.js';
import { leaseHistory, readMeta, type HistoryLease } from '../store/borrowed.js';
import { unwrapped } from '../store/built-in.js';
import { ANONYMOUS, decideOwner, incarnationOf, isSameOwner, notTheOwner, type Owner } from '../store/ownership.js';
import { ownStored } from '../store/recent-histories.js';
import type { SessionMeta, SessionRecord, SessionStore } from '../store/session-store.js';
import { ownerAcross, type HostLease, type SessionRequest } from './hosts.js';
import { awaitClosing } from './open-sessions.js';
import type { Plan } from './plan.js';

/** A session's leases, and what was found under them. */
export interface Leases {
  readonly historyLease: HistoryLease;
  readonly hostLeases: readonly HostLease[];
  /** `undefined` for a new session. */
  readonly record: SessionRecord | undefined;
}

/** Authorizes, takes the store's lease and then the hosts', and checks that all agree. `scope` owns what it took. */
export async function takeLeases(plan: Plan, store: SessionStore, scope: Scope, signal: AbortSignal): Promise<Leases> {
  const { sessionId, hosts, mode } = plan;
  const isAsked = hosts.some((host) => host.authorize);
  const operation =
    mode === 'resume' || (mode === 'auto' && isAsked && (await readMeta(store, sessionId))) ? 'resume' : 'open';
  const ask = (about: SessionRequest['operation']): Promise<void> =>
    untilAborted(signal).race('Authorization', authorize(plan, about));
  await ask(operation);

  const wait = new Budget({ timeoutMs: plan.waitMs, signal });
  const whenClosed = <T>(take: () => Promise<T>): Promise<T> =>
    whenFree(wait, take).catch(async (error: unknown) => {
      if (!hasCode(error, 'session_busy')) throw error;
      await awaitClosing(sessionId, signal);
      return take();
    });
  const historyLease = await whenClosed(() => leaseHistory(store, sessionId, 'session')).catch(
    async (error: unknown) => {
      // Someone else's session is forbidden, open or not.
      if (hasCode(error, 'session_busy')) checkOwner(plan, await readMeta(store, sessionId), []);
      throw error;
    },
  );
  scope.own({ name: 'store lease', phase: 'host', release: () => historyLease.release() });
  const hostLeases: HostLease[] = [];
  for (const { kind, lease: take } of hosts) {
    if (!take) continue;
    const lease = await whenClosed(() => take(sessionId));
    scope.own({ name: `${kind} lease`, phase: 'host', release: () => lease.release() });
    hostLeases.push(lease);
  }

  const get = (): Promise<SessionRecord | null> =>
    unwrapped(store, { toWrite: true })?.getFrozen(sessionId, true) ?? store.get(sessionId);
  const record = mode === 'fresh' ? undefined : await guarded('store', () => historyLease.call(get));
  if (record && !isRecord(record.meta)) throw corrupted('store', 'its get() gave neither { meta, messages } nor null');
  const meta = mode === 'fresh' ? await readMeta(store, sessionId) : record?.meta;
  checkOwner(plan, meta, hostLeases);
  for (const lease of hostLeases) lease.check(meta && incarnationOf(meta));
  if (mode === 'fresh' && meta) throw sessionExists();
  if (mode === 'resume' && !record) throw sessionNotFound();
  // Someone created or deleted it while we waited for the lease.
  if (Boolean(record) !== (operation === 'resume')) await ask(record ? 'resume' : 'open');
  return {
    historyLease,
    hostLeases,
    record: record ? { meta: record.meta, messages: ownStored(record.messages) } : undefined,
  };
}

export async function authorize(plan: Plan, operation: SessionRequest['operation']): Promise<void> {
  const { sessionId, hosts, owner, options } = plan;
  for (const host of hosts) {
    await host.authorize?.({ operation, sessionId, owner: owner as Owner, authorization: options.authorization });
  }
}

export function sessionExists(): TansrSdkError {
  return new TansrSdkError('session_exists', 'A session with this id exists. Resume it, or choose another id.');
}

function checkOwner({ owner, hosts }: Plan, meta: SessionMeta | undefined, hostLeases: readonly HostLease[]): void {
  if (!owner) return;
  const inHosts = hostLeases.map((lease) => lease.owner);
  const hostsOwn = ownerAcross(hosts, undefined) ?? ANONYMOUS;
  const recorded = [meta && decideOwner(meta, inHosts, hostsOwn), ...inHosts].filter((one) => one !== undefined);
  // Without a host there is no scope to be in.
  const owners = hosts.length > 0 ? recorded : recorded.map((one) => ({ ...one, applicationScopeId: null }));
  if (!owners.every((one) => isSameOwner(owner, one))) throw notTheOwner();
}
