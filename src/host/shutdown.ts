import { hasCode, type ErrorCode } from '../errors.js';
import { checkOptions, invalidOption } from '../input/options.js';
import { processWide } from '../input/process-wide.js';
import type { LogOwner } from '../journal/driver.js';
import { storageFailed } from '../journal/faults.js';
import { Budget, untilAborted } from '../lifecycle/budget.js';
import { describeReceipt, SdkLifecycleError } from '../lifecycle/lifecycle-error.js';
import { joinReceipts } from '../lifecycle/join-receipts.js';
import type { Receipt } from '../lifecycle/receipt.js';
import { runOutside } from '../lifecycle/reentrancy.js';
import { Scope } from '../lifecycle/scope.js';
import type { ActiveSession, HostList } from '../session/hosts.js';
import type { HostBase } from './base.js';
import type { DeleteResult } from './delete-request.js';
import { deleteSession } from './delete.js';
import { keepSessions } from './keep-sessions.js';
import { basesOf } from './registry.js';
import {
  FORCED_SHUTDOWN,
  sessionList,
  shutdownRules,
  type ShutdownDelete,
  type ShutdownOptions,
} from './shutdown-options.js';
import { withoutRepeats } from './shutdown-servers.js';
import { requireSomethingToClose } from './something-to-close.js';

/** One receipt for all of it. Pending work and failures are named after their session. */
export interface ShutdownReceipt extends Receipt {
  readonly sessions: readonly (Receipt & { readonly sessionId: string })[];
  /** `interrupted` names the sessions whose turn outlasted the grace. */
  readonly servers: readonly (Receipt & { readonly interrupted: readonly string[] })[];
  readonly deletes: readonly ShutdownDeleteResult[];
  /** Every host and MCP host is disposed. */
  readonly disposed: boolean;
  /** One line for a log: the status, and what is pending or has failed. */
  readonly summary: string;
}

export type ShutdownDeleteResult = { readonly host: LogOwner } & (
  | DeleteResult
  | { readonly sessionId: string; readonly status: 'pending' }
  | { readonly sessionId: string; readonly status: 'failed'; readonly code: ErrorCode }
);

/** Of the time left. The rest is for deletes and disposal; a forced close waits twice. */
const SESSIONS_SHARE = 0.9;
const GRACE_SHARE = 2 / 3;
/** Of the time left: a forced MCP host waits twice too, and must answer before the receipt is made. */
const FORCED_MCP_SHARE = 1 / 3;

/** A later call finds its deletes under way or done, where the disposed host could not do them again. */
const deletesBegun = processWide('deletes begun', () => new WeakMap<object, Map<string, Promise<DeleteResult[]>>>());

/**
 * Refuses new work, stops servers, closes and drains sessions, runs or awaits deletes, and disposes what is no longer held.
 * Given valid options it resolves whatever happens, and can be called again.
 */
export async function shutdown(options: ShutdownOptions): Promise<ShutdownReceipt> {
  checkOptions('shutdown', options, shutdownRules);
  requireSomethingToClose('shutdown', options);
  const settings = keepSessions(options);
  const orderly = runShutdown(settings);
  if ((await untilAborted(settings.forceSignal).wait(orderly)) === 'settled') return orderly;
  return runShutdown({ ...settings, ...FORCED_SHUTDOWN });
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
  { keepHostsUnlessDrained = false } = {},
): Promise<ShutdownReceipt> {
  const budget = new Budget({ timeoutMs: options.timeoutMs });
  const cores = basesOf(options.hosts);
  // A tool or a callback may be what asks the app to quit.
  const { sessions, servers } = await runOutside(() => closeSessions(cores, options, budget));
  const isDrained = [...sessions, ...servers].every(({ status }) => status === 'completed');

  const scope = new Scope();
  const deletes: ShutdownDeleteResult[] = [];
  const mcpHosts = [options.mcp ?? []].flat();
  let undisposed = cores.length + mcpHosts.length;
  const mayGoOn = !keepHostsUnlessDrained || isDrained;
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
      (cause: unknown) => (hasCode(cause, 'sessions_active') && !isDrained ? work.end() : work.fail(cause)),
    );
  };

  if (mayGoOn) {
    for (const mcp of mcpHosts) {
      const forced = { force: true, timeoutMs: budget.remainingMs * FORCED_MCP_SHARE };
      dispose('MCP host', 'mcp_close', () => Promise.all([mcp.dispose(), options.force && mcp.drain?.(forced)]));
    }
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
  const hosted = joinReceipts(
    own,
    sessions.map((session) => [session.sessionId, session]),
  );
  const receipt = joinReceipts(
    hosted,
    servers.map((server) => ['server', withoutRepeats(server, hosted)]),
  );
  // Names come from users: a session's id may hold a line break.
  const summary = describeReceipt(receipt).replace(/[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu, ' ');
  return { ...receipt, sessions, servers, deletes: [...deletes], disposed: undisposed === 0, summary };
}

async function closeSessions(
  cores: readonly HostBase[],
  { sessions = [], servers: oneOrMore = [], graceMs: wantedMs = 0, force }: ShutdownOptions,
  budget: Budget,
): Promise<Pick<ShutdownReceipt, 'sessions' | 'servers'>> {
  const given = [...(typeof sessions === 'function' ? sessions() : sessions)];
  sessionList(given, 'shutdown.sessions');
  const servers = [oneOrMore].flat();
  const active = cores.flatMap((core) => core.state.beginClosing());
  const closable = new Set<Pick<ActiveSession, 'sessionId' | 'closeAsync'>>([
    ...active.map((one) => one.session ?? one),
    ...given,
  ]);

  const graceMs = Math.min(wantedMs, budget.remainingMs * GRACE_SHARE);
  const draining = Promise.all(servers.map((server) => server.drain({ timeoutMs: graceMs })));
  if (graceMs > 0) {
    const open = [...active.flatMap((one) => one.session ?? []), ...given];
    await new Budget({ timeoutMs: graceMs }).wait(Promise.all(open.map((session) => session.idle())));
  }
  // A server takes a close by anyone else for an erasure, and would keep the last events from its clients.
  const drained = servers.length > 0 ? await draining : [];

  // Side by side, so that a server's session that hangs takes no time from the others.
  const timeoutMs = budget.remainingMs * SESSIONS_SHARE;
  const drain = { timeoutMs: timeoutMs / (force ? 2 : 1), force, flushStore: true, retryPersistence: true };
  const stopping = servers.map(async (server, index) => ({
    ...(await server.stop({ graceMs: 0, timeoutMs, force })),
    interrupted: drained[index]?.interrupted ?? [],
  }));
  const closing = Array.from(closable, async (one) => ({ sessionId: one.sessionId, ...(await one.closeAsync(drain)) }));
  const [stopped, closed] = await Promise.all([Promise.all(stopping), Promise.all(closing)]);
  return { servers: stopped, sessions: closed };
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
  const begun = deletesBegun.getOrInsertComputed(closing, () => new Map());
  const key = JSON.stringify([request.sessionId, request.endUserId, request.history ?? false, bases.length]);
  const deleted = begun.getOrInsertComputed(key, () => deleteSession(hosts, request));
  deleted.catch(() => begun.delete(key));
  return deleted;
}
