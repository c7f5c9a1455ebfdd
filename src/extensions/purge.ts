import { hasCode, type ErrorCode } from '../errors.js';
import type { HostCore } from '../host/core.js';
import {
  deleteSettingsRules,
  requireAuthority,
  requireHostsBackend,
  type DeleteSettings,
} from '../host/delete-request.js';
import { Deletion } from '../host/deletion.js';
import { entriesFor, idleTest } from '../host/list.js';
import { everyoneRules, moment, type Everyone, type Moment } from '../host/options.js';
import { coreOf } from '../host/registry.js';
import { hostDisposed } from '../host/state.js';
import {
  boolean,
  callback,
  checkOptions,
  identifier,
  invalidOption,
  listOf,
  required,
  type Rules,
} from '../input/options.js';
import { guarded, storageFailed } from '../journal/faults.js';
import { Budget } from '../lifecycle/budget.js';
import { notify } from '../lifecycle/notify.js';
import { portOf, sessionHost, type SessionHost } from '../session/hosts.js';
import { ownerAcross } from '../session/plan.js';
import { ownerOf } from '../store/ownership.js';
import type { SessionMeta, SessionStore } from '../store/session-store.js';

/** `sessionIds`, `endUserId`, `idleSince` and `pending` select, and narrow each other. `timeoutMs` is for each session. */
export interface PurgeOptions extends DeleteSettings, Everyone {
  readonly hosts: readonly SessionHost[];
  readonly sessionIds?: readonly string[];
  readonly endUserId?: string;
  readonly idleSince?: Moment;
  /** Only finish the deletes that have begun, each on the host where it did. */
  readonly pending?: boolean;
  /** Erase nothing and ask no backend; `deleted` lists what would go. */
  readonly dryRun?: boolean;
  /** Its failure is ignored: it must not cost the caller the list of what is already erased. */
  readonly onProgress?: (progress: { readonly done: number; readonly total: number }) => void;
}

export interface PurgeResult {
  /** Nothing was busy, and nothing failed. */
  readonly complete: boolean;
  readonly deleted: string[];
  readonly absent: string[];
  readonly busy: string[];
  readonly failed: { readonly sessionId: string; readonly code: ErrorCode; readonly message: string }[];
}

const purgeRules: Rules<PurgeOptions> = {
  hosts: required(listOf(sessionHost)),
  sessionIds: listOf(identifier),
  endUserId: identifier,
  idleSince: moment,
  pending: boolean,
  dryRun: boolean,
  onProgress: callback,
  ...everyoneRules,
  ...deleteSettingsRules,
};

/** After this many sessions in a row without an answer, the backend is down, and the rest are not left pending. */
const UNANSWERED_LIMIT = 3;
const STORE_PAGE = 100_000;

/** Erases sessions from all the given hosts, while other sessions stay open on them. An open one is `busy`. */
export async function purge(options: PurgeOptions): Promise<PurgeResult> {
  checkOptions('purge', options, purgeRules);
  const { hosts, sessionIds, endUserId, idleSince, authorization } = options;
  if (hosts.length === 0) throw invalidOption('purge.hosts', 'must list at least one host');
  if (!sessionIds && endUserId === undefined && idleSince === undefined && !options.pending) {
    throw invalidOption('purge', 'needs sessionIds, endUserId, idleSince or pending');
  }
  if (options.pending && options.history) {
    throw invalidOption('purge.history', 'cannot go with pending: each pending delete has recorded its own');
  }
  const cores = [...new Set(hosts)].map(coreOf);
  if (new Set(cores.map((core) => core.store)).size > 1)
    throw invalidOption('purge.hosts', 'must share one store object');
  const request = { ...options, endUserId: ownerAcross(hosts.map(portOf), endUserId, 'purge')?.endUserId ?? undefined };
  for (const core of cores) {
    if (core.state.disposed) throw hostDisposed('purge');
    core.access.ownerFor(request);
    requireHostsBackend(core, 'purge', authorization);
    requireAuthority(core);
  }
  return cores.reduce((work, core) => core.awaitBeforeDispose(work), purgeAll(cores, request));
}

async function purgeAll(cores: readonly HostCore[], options: PurgeOptions): Promise<PurgeResult> {
  const sessionIds = [...new Set(options.sessionIds ?? (await select(cores, options)))];
  const result: Omit<PurgeResult, 'complete'> = { deleted: [], absent: [], busy: [], failed: [] };
  let unanswered = 0;
  for (const [index, sessionId] of sessionIds.entries()) {
    if (unanswered === UNANSWERED_LIMIT) {
      const message = 'Not tried, because the backend is not answering. Purge again when it is back.';
      result.failed.push({ sessionId, code: 'authority_unavailable', message });
      continue;
    }
    try {
      const outcome = await purgeOne(cores, sessionId, options);
      if (outcome !== 'in_use') result[outcome].push(sessionId);
      if (outcome === 'deleted') unanswered = 0;
    } catch (error) {
      const { code, message } = storageFailed('store', error);
      if (code === 'session_busy') result.busy.push(sessionId);
      else result.failed.push({ sessionId, code, message });
      if (hasCode(error, 'authority_unavailable', 'delete_unconfirmed')) unanswered += 1;
    }
    notify(options.onProgress, { done: index + 1, total: sessionIds.length });
  }
  return { complete: result.busy.length === 0 && result.failed.length === 0, ...result };
}

async function purgeOne(
  cores: readonly HostCore[],
  sessionId: string,
  options: PurgeOptions,
): Promise<'deleted' | 'absent' | 'in_use'> {
  const deletion = new Deletion(cores, { ...options, sessionId });
  try {
    await deletion.authorize();
    // A lease would create a medium that is not there, and a dry run creates nothing.
    const entries = options.dryRun && (await Promise.all(cores.map((core) => core.journal.stat(sessionId))));
    await deletion.lease(entries ? cores.filter((_, index) => entries[index]) : cores);
    if (!idleTest(options.idleSince)(deletion.lastUsedAtMs)) return 'in_use';

    const targets = cores.filter((core) => (options.pending ? deletion.isPendingIn(core) : deletion.isIn(core)));
    // A history alone is confirmed through a host that has a backend, if any has.
    if (targets.length === 0 && options.history && deletion.hasHistory) {
      targets.push(cores.find((core) => core.baseUrl !== undefined) ?? (cores[0] as HostCore));
    }
    // Hosts with a backend go first, so that its refusal finds the history whole.
    targets.sort((a, b) => Number(a.baseUrl === undefined) - Number(b.baseUrl === undefined));
    if (!options.dryRun) for (const core of targets) await deletion.erase(core);
    return targets.length > 0 ? 'deleted' : 'absent';
  } finally {
    await deletion.release();
  }
}

async function select(cores: readonly HostCore[], options: PurgeOptions): Promise<string[]> {
  const selected: string[] = [];
  for (const core of cores) {
    await new Budget(options).race('Authorization', core.access.authorize('list', options));
    for (const entry of await entriesFor(core, options)) {
      if (!options.pending || entry.intent || entry.intentDamaged) selected.push(entry.sessionId);
    }
  }
  if (!options.history) return selected;
  // The store may have histories of which no host has anything.
  const { store, access } = cores[0] as HostCore;
  const isIdle = idleTest(options.idleSince);
  for (const meta of await listWholeStore(store)) {
    const isCovered = access.covers(options, ownerOf(meta) ?? access.defaultOwner);
    if (isCovered && isIdle(new Date(meta.updatedAt).getTime())) selected.push(meta.sessionId);
  }
  return selected;
}

/** An app's store may cap a page, or ignore paging, so this reads until a page brings nothing new. */
export async function listWholeStore(store: SessionStore): Promise<Iterable<SessionMeta>> {
  const found = new Map<string, SessionMeta>();
  for (let offset = 0, known = -1; found.size > known;) {
    known = found.size;
    const page = await guarded('store', async () => store.list({ offset, limit: STORE_PAGE }));
    for (const meta of page) found.set(meta.sessionId, meta);
    offset += page.length;
  }
  return found.values();
}
