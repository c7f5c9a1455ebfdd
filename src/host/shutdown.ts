import { hasCode, type ErrorCode } from '../errors.js';
import { checkOptions, invalidOption } from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import { storageFailed } from '../journal/faults.js';
import { Budget } from '../lifecycle/budget.js';
import { SdkLifecycleError } from '../lifecycle/lifecycle-error.js';
import { joinReceipts } from '../lifecycle/join-receipts.js';
import type { Receipt } from '../lifecycle/receipt.js';
import { runOutside } from '../lifecycle/reentrancy.js';
import { Scope } from '../lifecycle/scope.js';
import type { ActiveSession, HostList } from '../session/hosts.js';
import type { HostBase } from './base.js';
import type { DeleteResult } from './delete-request.js';
import { deleteSession } from './delete.js';
import { basesOf } from './registry.js';
import { sessionList, shutdownRules, type ShutdownDelete, type ShutdownOptions } from './shutdown-options.js';

/** One receipt for all of it. Pending work and failures are named after their session. */
export interface ShutdownReceipt extends Receipt {
  readonly sessions: readonly (Receipt & { readonly sessionId: string })[];
  readonly deletes: readonly ShutdownDeleteResult[];
  /** Every host and MCP host is disposed. */
  readonly disposed: boolean;
}

export type ShutdownDeleteResult = { readonly host: LogOwner } & (
  | DeleteResult
  | { readonly sessionId: string; readonly status: 'pending' }
  | { readonly sessionId: string; readonly status: 'failed'; readonly code: ErrorCode }
);

/** Of the time left. The rest is for deletes and disposal; a forced close waits twice. */
const SESSIONS_SHARE = 0.9;
const GRACE_SHARE = 2 / 3;

/** A later call finds its deletes under way or done, where the disposed host could not do them again. */
const deletesBegun = new WeakMap<object, Map<string, Promise<DeleteResult[]>>>();

/**
 * Refuses new sessions, closes and drains the open ones, runs or awaits deletes, and disposes what is no longer held.
 * Given valid options it resolves whatever happens, and can be called again.
 */
export async function shutdown(options: ShutdownOptions): Promise<ShutdownReceipt> {
  checkOptions('shutdown', options, shutdownRules);
  return runShutdown(options ?? {}, { keepHostsUnlessDrained: false });
}

export async function shutdownOrThrow(options: ShutdownOptions): Promise<void> {
  const receipt = await shutdown(options);
  if (receipt.status === 'completed') return;
  throw new SdkLifecycleError(receipt, {
    drain: ({ timeoutMs, force } = {}) => shutdown({ ...options, timeoutMs, force }),
  });
}

/**
 * With `keepHostsUnlessDrained`, nothing is deleted unless every session completes, and nothing is disposed unless every
 * delete succeeds too, so the app can go on.
 */
export async function runShutdown(
  options: ShutdownOptions,
  { keepHostsUnlessDrained }: { keepHostsUnlessDrained: boolean },
): Promise<ShutdownReceipt> {
  const budget = new Budget({ timeoutMs: options.timeoutMs });
  const cores = basesOf(options.hosts);
  // A tool or a callback may be what asks the app to quit.
  const sessions = await runOutside(() => closeSessions(cores, options, budget));

  const scope = new Scope();
  const deletes: ShutdownDeleteResult[] = [];
  const mcpHosts = [options.mcp ?? []].flat();
  let undisposed = cores.length + mcpHosts.length;
  const mayGoOn = !keepHostsUnlessDrained || sessions.every(isCompleted);
  const deleting = runDeletes(options.hosts ?? [], mayGoOn ? (options.deletes ?? []) : [], { scope, budget, deletes });
  const dispose = (name: string, phase: 'host' | 'mcp_close', start: () => Promise<unknown>): void => {
    const work = scope.begin(name, phase);
    (async () => {
      if (keepHostsUnlessDrained && !(await deleting)) return;
      await start();
      undisposed -= 1;
    })().then(
      () => work.end(),
      // A session's own receipt says why it still holds the host.
      (cause: unknown) =>
        hasCode(cause, 'sessions_active') && !sessions.every(isCompleted) ? work.end() : work.fail(cause),
    );
  };

  if (mayGoOn) {
    for (const mcp of mcpHosts) dispose('MCP host', 'mcp_close', () => mcp.dispose());
    for (const core of cores) {
      dispose(`${core.kind} host`, 'host', async () => {
        await deleting;
        while (core.state.deleting) await core.state.deletesEnded();
        return core.dispose();
      });
    }
  }
  scope.close();
  const own = await scope.drain({ timeoutMs: budget.remainingMs });
  const receipt = joinReceipts(
    own,
    sessions.map((session) => [session.sessionId, session]),
  );
  return { ...receipt, sessions, deletes: [...deletes], disposed: undisposed === 0 };
}

function isCompleted({ status }: Receipt): boolean {
  return status === 'completed';
}

async function closeSessions(
  cores: readonly HostBase[],
  { sessions = [], graceMs = 0, force }: ShutdownOptions,
  budget: Budget,
): Promise<ShutdownReceipt['sessions']> {
  const given = [...(typeof sessions === 'function' ? sessions() : sessions)];
  sessionList(given, 'shutdown.sessions');
  const active = cores.flatMap((core) => core.state.beginClosing());
  const closable = new Set<Pick<ActiveSession, 'sessionId' | 'closeAsync'>>([
    ...active.map((one) => one.session ?? one),
    ...given,
  ]);

  if (graceMs > 0) {
    const open = [...active.flatMap((one) => one.session ?? []), ...given];
    const grace = new Budget({ timeoutMs: Math.min(graceMs, budget.remainingMs * GRACE_SHARE) });
    await grace.wait(Promise.all(open.map((session) => session.idle())));
  }
  const timeoutMs = (budget.remainingMs * SESSIONS_SHARE) / (force ? 2 : 1);
  const drain = { timeoutMs, force, flushStore: true, retryPersistence: true };
  return Promise.all(
    Array.from(closable, async (one) => ({ sessionId: one.sessionId, ...(await one.closeAsync(drain)) })),
  );
}

/** Resolves with whether all have succeeded. */
async function runDeletes(
  hosts: HostList,
  requests: readonly ShutdownDelete[],
  { scope, budget, deletes }: { scope: Scope; budget: Budget; deletes: ShutdownDeleteResult[] },
): Promise<boolean> {
  // Not thrown: at a signal, that would keep the sessions from being saved.
  if (basesOf(hosts).length === 0 && requests.some(({ host }) => !host)) {
    const problem = 'names no host to delete from. Give hosts, or a host for each delete';
    scope.begin('deletes', 'host').fail(invalidOption('shutdown.deletes', problem));
    return false;
  }
  const planned = requests.map(({ host, ...request }) => {
    const { sessionId } = request;
    const from = host ? [host] : hosts;
    const shares = basesOf(from).map(({ kind }) => ({
      kind,
      index: deletes.push({ host: kind, sessionId, status: 'pending' }) - 1,
      work: scope.begin(`${sessionId}/delete from the ${kind}`, 'host'),
    }));
    return { from, request, shares };
  });
  for (const { from, request, shares } of planned) {
    const { sessionId } = request;
    try {
      const timeoutMs = Math.min(request.timeoutMs ?? Infinity, budget.remainingMs);
      const results = await deleteOnce(from, { ...request, timeoutMs });
      for (const [place, { kind, index, work }] of shares.entries()) {
        deletes[index] = { host: kind, ...(results[place] as DeleteResult) };
        work.end();
      }
    } catch (error) {
      for (const { kind, index, work } of shares) {
        deletes[index] = { host: kind, sessionId, status: 'failed', code: storageFailed(kind, error).code };
        work.fail(error);
      }
    }
  }
  return deletes.every(({ status }) => status !== 'failed');
}

function deleteOnce(hosts: HostList, request: ShutdownDelete): Promise<DeleteResult[]> {
  const bases = basesOf(hosts);
  // A host that has been open in between may have the session again.
  const closing = bases[0]?.state.closing;
  if (!closing) return deleteSession(hosts, request);
  const begun = deletesBegun.get(closing) ?? new Map<string, Promise<DeleteResult[]>>();
  deletesBegun.set(closing, begun);
  const key = JSON.stringify([request.sessionId, request.endUserId, request.history ?? false, bases.length]);
  const deleted = begun.get(key) ?? deleteSession(hosts, request);
  begun.set(key, deleted);
  deleted.catch(() => begun.delete(key));
  return deleted;
}
