import { randomUUID } from 'node:crypto';
import { TansrSdkError } from '../errors.js';
import type { FoundSession } from '../host/found-session.js';
import { toLedgerEntry, type LedgerEntry } from '../host/ledger-entry.js';
import { Ledger } from '../host/ledger.js';
import { callerRules, type Caller } from '../host/options.js';
import type { Parts } from '../host/parts.js';
import { selectionRules, type Selection } from '../host/selection.js';
import { anything, checkOptions, invalidOption, required, type Rules } from '../input/options.js';
import { sessionNotFound } from '../journal/faults.js';
import { linkParts, partMissing } from '../store/known-parts.js';
import { changeHolds, readHolds, type StoredHold } from '../store/legal-holds.js';
import { reasonText } from './reason.js';

/** Either `endUserId`, for all that the person has and will have, or `sessionIds`. */
export interface HoldRequest extends Caller, Pick<Selection, 'sessionIds'> {
  /** It also tells two holds on the same data apart. */
  readonly reason: string;
}

export type LegalHold = Omit<StoredHold, 'id'>;

export interface HoldResult {
  /** The holds that were placed, or lifted. */
  readonly holds: LegalHold[];
  /** Other holds on the same person or sessions, which still stand. */
  readonly others: LegalHold[];
  /** How many sessions that is about now. */
  readonly sessionCount: number;
  /** `null` if there was nothing to lift. */
  readonly entry: LedgerEntry | null;
}

type Target = Pick<StoredHold, 'endUserId' | 'applicationScopeId' | 'sessionId'>;

const holdRules: Rules<HoldRequest> = {
  ...callerRules,
  sessionIds: selectionRules.sessionIds,
  reason: required(reasonText),
};

/** When it resolves, every part refuses to delete or redact that data. Placing it again changes nothing. */
export async function placeHold(parts: Parts, request: HoldRequest): Promise<HoldResult> {
  checkOptions('placeHold', request, holdRules);
  return parts.runToItsEnd('placeHold', async () => {
    const { targets, sessions, standing } = await prepare(parts, 'placeHold', request);
    if (request.sessionIds && sessions.length < targets.length) throw sessionNotFound();
    const { reason } = request;
    const placedAt = new Date().toISOString();
    const placed = targets.map(
      (target) =>
        standing.find(
          (hold) =>
            isOn(target, hold) && hold.reason === reason && hold.applicationScopeId === target.applicationScopeId,
        ) ?? { id: randomUUID(), ...target, reason, placedAt },
    );
    await linkParts(parts.given);
    await changeHolds(parts.journals, { add: placed });
    return record(parts, 'hold', request, { changed: placed, standing, sessions });
  });
}

/** Of several holds on the same data, it lifts the one that was placed with this `reason`. */
export async function liftHold(parts: Parts, request: HoldRequest): Promise<HoldResult> {
  checkOptions('liftHold', request, holdRules);
  return parts.runToItsEnd('liftHold', async () => {
    const { targets, sessions, standing } = await prepare(parts, 'liftHold', request);
    const lifted = targets.flatMap((target) => {
      const holds = standing.filter((hold) => isOn(target, hold));
      const meant = holds.length > 1 ? holds.filter(({ reason }) => reason === request.reason) : holds;
      if (meant.length > 0 || holds.length === 0) return meant;
      throw invalidOption(
        'liftHold.reason',
        `must say which of ${holds.length} holds is meant. Give the reason that holds() shows`,
      );
    });
    if (lifted.length === 0) return { holds: [], others: [], sessionCount: sessions.length, entry: null };
    await changeHolds(parts.journals, { lift: lifted.map(({ id }) => id) });
    return record(parts, 'hold_lifted', request, { changed: lifted, standing, sessions });
  });
}

/** Oldest first. */
export async function listHolds(parts: Parts, request: Pick<Caller, 'authorization'> = {}): Promise<LegalHold[]> {
  checkOptions('holds', request, { authorization: anything });
  const { endUserId, applicationScopeId } = parts.hostsOwn;
  const selection = { ...request, all: endUserId === null };
  return parts.operate('holds', async () => {
    await parts.authorize('hold', selection);
    const reached: LegalHold[] = [];
    for (const hold of await readHolds(parts.journals)) {
      const scope = hold.applicationScopeId ?? applicationScopeId;
      const owners = hold.endUserId
        ? [{ applicationScopeId: scope, endUserId: hold.endUserId }]
        : (await parts.find(hold.sessionId as string)).owners;
      if (owners.every((owner) => parts.covers(selection, owner))) reached.push(withoutId(hold));
    }
    return reached.sort((a, b) => a.placedAt.localeCompare(b.placedAt));
  });
}

async function prepare(
  parts: Parts,
  call: string,
  request: HoldRequest,
): Promise<{ targets: Target[]; sessions: FoundSession[]; standing: StoredHold[] }> {
  const { endUserId, sessionIds } = request;
  if (sessionIds ? sessionIds.length === 0 : endUserId === undefined)
    throw invalidOption(call, 'needs endUserId or sessionIds');
  if (parts.journals.length === 0) {
    throw new TansrSdkError(
      'capability_disabled',
      "An app's own store cannot keep a hold. Give createHosts an archive too.",
    );
  }
  await new Ledger(parts).read();
  const selection = { ...request, all: parts.hostsOwn.endUserId === null };
  const sessions = await parts.select('hold', selection);
  for (const session of sessions) await parts.admit('hold', selection, session);
  if (sessionIds && sessions.length === 0) await parts.authorize('hold', selection);
  // A part that never hears of the hold would go on deleting.
  const missing = await parts.missing(selection, sessions);
  if (missing.length > 0) throw partMissing(missing);

  const applicationScopeId = parts.hostsOwn.applicationScopeId ?? undefined;
  const targets: Target[] = sessionIds
    ? Array.from(new Set(sessionIds), (sessionId) => ({ sessionId }))
    : [{ endUserId, ...(applicationScopeId && { applicationScopeId }) }];
  const standing = (await readHolds(parts.journals)).filter((hold) => targets.some((target) => isOn(target, hold)));
  return { targets, sessions, standing };
}

async function record(
  parts: Parts,
  kind: 'hold' | 'hold_lifted',
  { endUserId, sessionIds, reason }: HoldRequest,
  {
    changed,
    standing,
    sessions,
  }: { changed: readonly StoredHold[]; standing: readonly StoredHold[]; sessions: readonly FoundSession[] },
): Promise<HoldResult> {
  const ledger = new Ledger(parts);
  const holdIds = changed.map(({ id }) => id);
  const earlier = (await ledger.read()).find(
    ({ body }) => body.kind === kind && holdIds.every((id) => body.holdIds?.includes(id)),
  );
  const about = sessionIds
    ? undefined
    : { endUserId: endUserId as string, applicationScopeId: changed[0]?.applicationScopeId };
  const subjects = sessions.map((session) => ledger.subjectOf(session));
  const entry = earlier
    ? toLedgerEntry(earlier)
    : await ledger.append({
        kind,
        reason,
        parts: parts.journals.map(({ owner }) => owner),
        sessions: subjects,
        about,
        holdIds,
      });
  return {
    holds: changed.map(withoutId),
    others: standing.filter(({ id }) => !holdIds.includes(id)).map(withoutId),
    sessionCount: sessions.length,
    entry: entry ?? null,
  };
}

/** Hosts without a scope reach a person's holds in every scope. */
function isOn(target: Target, hold: StoredHold): boolean {
  const { applicationScopeId = hold.applicationScopeId } = target;
  return (
    target.sessionId === hold.sessionId &&
    target.endUserId === hold.endUserId &&
    applicationScopeId === hold.applicationScopeId
  );
}

function withoutId({ id: _id, ...hold }: StoredHold): LegalHold {
  return hold;
}
