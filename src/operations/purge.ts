import { deleteSettingsRules, type DeleteSettings } from '../host/delete-request.js';
import { deleteAcross } from '../host/deletion.js';
import { FoundSession, PART_NAMES } from '../host/found-session.js';
import { Ledger } from '../host/ledger.js';
import { Parts } from '../host/parts.js';
import { deletingSelectionRules, type Selection } from '../host/selection.js';
import { boolean, checkOptions, invalidOption, required, type Rules } from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import { Budget } from '../lifecycle/budget.js';
import { hostList, type HostList } from '../session/hosts.js';
import type { MissingPart } from '../store/known-parts.js';
import { legalHold } from '../store/legal-holds.js';
import { deleteEach, requireDeleteAuthority } from './delete-each.js';
import { progressRules, whenReleased, type Progressing, type SessionFailure } from './each-session.js';

/** The selection and `pending` narrow each other. `timeoutMs` is for each session. */
export interface PurgeRequest extends Omit<Selection, 'authorization'>, DeleteSettings, Progressing {
  /** `false` keeps the archive. */
  readonly archive?: boolean;
  /** `false` keeps the cache. */
  readonly cache?: boolean;
  /** Only finish the deletes that have begun, each in all the parts that it names. */
  readonly pending?: boolean;
  /** Erase nothing and ask no backend; `deleted` lists what would go. */
  readonly dryRun?: boolean;
}

export interface PurgeOptions extends PurgeRequest {
  readonly hosts: HostList;
}

export interface PurgeResult {
  /** Nothing was busy, nothing failed, and no part was missing. */
  readonly complete: boolean;
  readonly deleted: string[];
  readonly absent: string[];
  readonly busy: string[];
  readonly failed: SessionFailure[];
  /** The parts that were not to be erased, and have or may have data of these sessions. Absent if there are none. */
  readonly kept?: LogOwner[];
  /** The parts that were to be erased, and were not given. Absent if there are none. */
  readonly missing?: MissingPart[];
  /** How many remains of interrupted writes went too. Absent if there were none. */
  readonly swept?: number;
}

const requestRules: Rules<PurgeRequest> = {
  ...deletingSelectionRules,
  archive: boolean,
  cache: boolean,
  pending: boolean,
  dryRun: boolean,
  ...progressRules,
  ...deleteSettingsRules,
};

/** Erases sessions from all the given hosts, while other sessions stay open on them. An open one is `busy`. */
export async function purge(options: PurgeOptions): Promise<PurgeResult> {
  checkOptions('purge', options, { hosts: required(hostList), ...requestRules });
  const { hosts, ...request } = options;
  return purgeFrom(new Parts(hosts, 'purge'), request);
}

export async function purgeFrom(parts: Parts, request: PurgeRequest): Promise<PurgeResult> {
  checkOptions('purge', request, requestRules);
  const { sessionIds, endUserId, idleSince, pending, history } = request;
  if (!sessionIds && endUserId === undefined && idleSince === undefined && !pending) {
    throw invalidOption('purge', 'needs sessionIds, endUserId, idleSince or pending');
  }
  if (pending && history)
    throw invalidOption('purge.history', 'cannot go with pending: each pending delete has recorded its own');
  if (!sessionIds && !pending && history === undefined) {
    throw invalidOption(
      'purge.history',
      'is required without sessionIds: true erases the conversations too, and false keeps them',
    );
  }
  requireDeleteAuthority(parts, 'purge', request);
  return parts.runToItsEnd('purge', () => purgeSelected(parts, { ...request }));
}

async function purgeSelected(parts: Parts, request: PurgeRequest): Promise<PurgeResult> {
  const { sessionIds, pending, history, dryRun } = request;
  const isAsked = (part: LogOwner): boolean =>
    (part === 'store' ? history : (request[part] ?? (history || !!parts.core(part)))) ?? false;
  const ledger = new Ledger(parts);
  await ledger.requireWhole();
  const only = ({ state, heldIn }: FoundSession): boolean => (pending ? state === 'deleting' : heldIn.some(isAsked));
  // A named session is looked at under its lease, idle or not, there or not: a failed create may have left something.
  const selecting = sessionIds
    ? parts.select('list', { ...request, idleSince: undefined })
    : parts.select('list', request, { exhaustive: true, onePerson: true, only });
  const found = await new Budget({ ...request, timeoutMs: Infinity }).race('The purge', selecting);
  const byId = new Map(found.map((session) => [session.sessionId, session]));
  const sessions = sessionIds
    ? Array.from(new Set(sessionIds), (id) => byId.get(id) ?? new FoundSession(id, {}, parts.hostsOwn))
    : found;

  const from = pending ? 'pending' : PART_NAMES.filter(isAsked);
  const { results, busy, held, failed } = await deleteEach(parts, sessions, request, (session) =>
    whenReleased(() => deleteAcross(parts, session, { request, from, dryRun })),
  );
  const deleted = results.filter(({ erased }) => erased.length > 0);
  if (deleted.length > 0 && !dryRun) {
    const subjects = deleted.map(({ session }) => ledger.subjectOf(session));
    await ledger.append({ kind: 'delete', parts: deleted.flatMap(({ erased }) => erased), sessions: subjects });
  }
  const swept = dryRun ? 0 : await sweep(parts);

  const { code, message } = legalHold();
  failed.push(...held.map((sessionId) => ({ sessionId, code, message })));
  const notGiven = await parts.missing(request, found);
  const missing = pending ? [] : notGiven.filter(({ part }) => isAsked(part));
  const mayKeep = deleted.length > 0 ? notGiven.filter((part) => !missing.includes(part)) : [];
  const kept = PART_NAMES.filter(
    (part) => results.some((one) => one.kept.includes(part)) || mayKeep.some((one) => one.part === part),
  );
  return {
    complete: busy.length + failed.length + missing.length === 0,
    deleted: deleted.map(({ session }) => session.sessionId),
    absent: results.filter(({ erased }) => erased.length === 0).map(({ session }) => session.sessionId),
    busy,
    failed,
    ...(kept.length > 0 && { kept }),
    ...(missing.length > 0 && { missing }),
    ...(swept > 0 && { swept }),
  };
}

/** Remains have no owner to select them by, yet they may hold a title, an image or a data key. */
export async function sweep({ journals }: Parts): Promise<number> {
  let swept = 0;
  for (const journal of journals) swept += await journal.sweep();
  return swept;
}
