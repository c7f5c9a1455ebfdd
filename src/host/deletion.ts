import { TansrSdkError } from '../errors.js';
import type { LogOwner } from '../journal/driver.js';
import type { Journal } from '../journal/journal.js';
import type { LogWriter } from '../journal/log-writer.js';
import { Budget } from '../lifecycle/budget.js';
import { observe } from '../lifecycle/observe.js';
import { partMissing } from '../store/known-parts.js';
import { refuseIfHeld as refuseHeld } from '../store/legal-holds.js';
import { isSameOwner, type Owner } from '../store/ownership.js';
import type { HostCore } from './core.js';
import { Decision, requireBackend } from './decision.js';
import { requireAuthority, type DeleteSettings } from './delete-request.js';
import { FoundSession } from './found-session.js';
import { LeasedSession } from './leased-session.js';
import { NO_STORE } from './no-store.js';
import type { Parts } from './parts.js';
import { intentIn } from './recorded.js';
import { idleTest, type Selection } from './selection.js';

export interface DeletePlan {
  /** The selection that the session is one of. Unless that names it, other owners' data under its id is left alone. */
  readonly request: Omit<Selection, 'authorization'> & DeleteSettings;
  /** The parts to erase from. `pending`: those that a delete which has begun names. */
  readonly from: readonly LogOwner[] | 'pending';
  readonly dryRun?: boolean;
  /** As `host.delete` does: the backend is asked even where the host has nothing, and only these hosts are finished. */
  readonly isDirect?: boolean;
  /** The caller has passed the listed session to `admit`. */
  readonly isAdmitted?: boolean;
  readonly budget?: Budget;
}

export interface Deleted {
  /** As it was. */
  readonly session: FoundSession;
  /** The parts that had data, or a delete to finish, and have neither now. */
  readonly erased: readonly LogOwner[];
  /** The parts that still have data. */
  readonly kept: readonly LogOwner[];
  /** The store was asked to erase the history, and has none. */
  readonly isHistoryGone: boolean;
}

/**
 * The one way in which a session is deleted: authorize, take the leases, check owner and holds, then decide. `listed` is
 * what a selection has found. `undefined` if the session has been used since it was selected as idle.
 */
export function deleteAcross(parts: Parts, listed: FoundSession, plan: DeletePlan): Promise<Deleted | undefined> {
  const work = (): Promise<Deleted | undefined> => deleteUnderLeases(parts, listed, plan);
  return plan.dryRun ? work() : observe('delete', work, (deleted) => (deleted?.erased.length ? 'deleted' : 'absent'));
}

async function deleteUnderLeases(parts: Parts, listed: FoundSession, plan: DeletePlan): Promise<Deleted | undefined> {
  const { request, from, dryRun } = plan;
  const { sessionId } = listed;
  const budget = plan.budget ?? new Budget(request);
  const leased = new LeasedSession(parts, sessionId, { toErase: true, budget });
  const admit = (session: FoundSession): Promise<void> =>
    leased.step('Authorization', () => parts.admit('delete', request, concerning(session, parts, plan)));
  for (const base of parts.bases) requireAuthority(base);
  if (!plan.isAdmitted) await admit(listed);
  if (listed.isStray) return deleteStray(parts, listed, plan);

  try {
    const isInvolved = (part: LogOwner): boolean =>
      (from === 'pending' || from.includes(part)) && (!dryRun || !!listed.holdings[part]);
    if (from !== 'pending' && isInvolved('store')) await leased.takeHistory();
    await leased.takeHosts(parts.cores.filter(({ kind }) => isInvolved(kind)));
    const intents = parts.cores.flatMap((core) => intentIn(leased.logOf(core)?.found) ?? []);
    const named = intents.flatMap(({ hosts = [] }) => hosts);
    if (intents.some(({ history }) => history)) await leased.takeHistory();
    await leased.takeHosts(parts.cores.filter(({ kind }) => named.includes(kind)));

    const whole = await leased.find();
    if (!idleTest(request.idleSince)(whole.lastUsedAtMs)) return undefined;
    const found = request.sessionIds ? whole : whole.narrowed((owner) => parts.covers(request, owner));
    const concerned = concerning(found, parts, plan);
    parts.requireReach(request, concerned);
    // Without `all`, the owner can only be the caller, about whom `authorize` was asked.
    const isAsked = (owner: Owner): boolean => listed.owners.some((one) => isSameOwner(one, owner));
    if (request.all && !concerned.owners.every(isAsked)) await admit(found);
    if (concerned.heldIn.length > 0) await refuseIfHeld(parts, found);
    if (!plan.isDirect) await requireWholeDecision(parts, found, named, plan);
    return await decide(parts, leased, { whole, found }, { ...plan, budget });
  } finally {
    await leased.release();
  }
}

export function refuseIfHeld(parts: Parts, session: FoundSession): Promise<void> {
  return refuseHeld(parts.journals, session);
}

/**
 * A delete that has begun is finished only with all the hosts that it names. And a history stays while its stamp is
 * the only record of a host that was not given, or the next call could not tell that it is incomplete.
 */
async function requireWholeDecision(
  parts: Parts,
  found: FoundSession,
  named: readonly string[],
  { request, from }: DeletePlan,
): Promise<void> {
  const stamped = from !== 'pending' && from.includes('store') ? found.joinedHosts : [];
  if ([...named, ...stamped].every((kind) => parts.cores.some((core) => core.kind === kind))) return;
  const missing = (await parts.missing(request, [found])).filter(
    ({ part, location }) =>
      named.includes(part) || (stamped.includes(part) && location === undefined && from.includes(part)),
  );
  if (missing.length > 0) throw partMissing(missing);
}

/** First what an earlier call began, then what is left of this one's. */
async function decide(
  parts: Parts,
  leased: LeasedSession,
  { whole, found }: { whole: FoundSession; found: FoundSession },
  { request, from, dryRun, isDirect, budget }: DeletePlan & { budget: Budget },
): Promise<Deleted> {
  const isOthers = (part: LogOwner): boolean => Boolean(whole.holdings[part] && !found.holdings[part]);
  const logsOf = (cores: readonly HostCore[]): Map<HostCore, LogWriter> =>
    new Map(
      cores.flatMap((core) =>
        leased.logOf(core) && !isOthers(core.kind) ? [[core, leased.logOf(core) as LogWriter]] : [],
      ),
    );
  const done = new Set<LogOwner>();
  const carryOut = async (decision: Decision): Promise<void> => {
    const takesHistory = decision.takesHistory(whole) && !isOthers('store');
    // Also where the record is gone already: an earlier attempt may have died half-way through erasing it.
    const eraseHistory = async (): Promise<void> => (takesHistory ? leased.history?.deleteHistory() : undefined);
    if (!dryRun) await decision.carryOut({ authorization: request.authorization, budget }, eraseHistory);
    for (const part of [...decision.cores.map(({ kind }) => kind), ...(takesHistory ? ['store' as const] : [])])
      done.add(part);
  };

  const pending = Decision.pending(logsOf(parts.cores));
  if (pending) await carryOut(pending);

  // An intent that cannot be read says only that its own host was being erased.
  const wanted =
    from === 'pending'
      ? parts.cores.filter(({ kind }) => found.holdings[kind]?.intentDamaged).map(({ kind }) => kind)
      : from;
  const hasStore = parts.store !== NO_STORE;
  const history = hasStore && wanted.includes('store') && !done.has('store') && !isOthers('store');
  const candidates = parts.cores.filter(({ kind }) => wanted.includes(kind));
  const cores = candidates.filter(({ kind }) => !done.has(kind) && (isDirect || found.holdings[kind]));
  const hasHistory = history && Boolean(found.holdings.store);
  if (hasHistory && !cores.some(({ baseUrl }) => baseUrl !== undefined)) {
    // A history is confirmed through a host that has a backend, if any has.
    for (const core of cores.length > 0 ? [] : parts.cores) await requireBackend(core);
    const confirming = candidates.find(({ baseUrl }) => baseUrl !== undefined);
    if (confirming) cores.push(confirming);
    else if (cores.length === 0) refuseUnconfirmable(parts);
  }
  if (cores.length > 0 || history) {
    const caller = { ...parts.hostsOwn, ...(request.endUserId !== undefined && { endUserId: request.endUserId }) };
    await carryOut(Decision.begin(logsOf(cores), found, history, caller));
  }

  const hadData = (part: LogOwner): boolean => {
    const entry = part === 'store' ? undefined : found.holdings[part];
    return entry ? entry.exists || !isDirect || Boolean(intentIn(entry)?.confirmed) : Boolean(found.holdings[part]);
  };
  return {
    session: found,
    erased: [...done].filter(hadData),
    kept: found.heldIn.filter((part) => !done.has(part)),
    isHistoryGone: done.has('store'),
  };
}

function refuseUnconfirmable({ cores }: Parts): void {
  const confirming = cores.find(({ baseUrl }) => baseUrl !== undefined);
  if (!confirming) return;
  const message = `The ${confirming.kind}'s backend confirms deletes here, so the history can go only with the ${confirming.kind}.`;
  throw new TansrSdkError('authorization_not_configured', message);
}

/** The parts whose owner decides: those to be erased; where they have nothing, the history, which outlives a host's delete. */
function concerning(session: FoundSession, parts: Parts, { from }: DeletePlan): FoundSession {
  const isTarget = (part: LogOwner): boolean => (from === 'pending' ? part !== 'store' : from.includes(part));
  const targets = session.heldIn.filter(isTarget);
  const isOwnerKnown = targets.some((part) => part === 'store' || session.incarnationIn(part) !== undefined);
  if (!isOwnerKnown || targets.length === session.heldIn.length || targets.includes('store')) return session;
  const holdings = Object.fromEntries(targets.map((part) => [part, session.holdings[part]]));
  return new FoundSession(session.sessionId, holdings, parts.hostsOwn, session.isStray);
}

/** It has no id that a backend could confirm, or another part could know. */
async function deleteStray(parts: Parts, session: FoundSession, { from, dryRun }: DeletePlan): Promise<Deleted> {
  const [part] = session.heldIn as [LogOwner];
  if (from === 'pending' ? session.state !== 'deleting' : !from.includes(part)) {
    return { session, erased: [], kept: [part], isHistoryGone: false };
  }
  const journal = parts.journal(part) as Journal;
  if ((await journal.medium.openToRead()).document?.requiresConfirmation) {
    const message = `No backend can confirm the delete of ${session.sessionId}, which has no id. Remove it by hand.`;
    throw new TansrSdkError('authorization_not_configured', message);
  }
  await refuseIfHeld(parts, session);
  if (!dryRun) await journal.removeAt(session.sessionId);
  return { session, erased: [part], kept: [], isHistoryGone: part === 'store' };
}
