import { setTimeout } from 'node:timers/promises';
import { refuseUnfinishedImport } from '../../archive-host/unfinished-import.js';
import { hasCode, TansrSdkError } from '../../errors.js';
import type { DeleteSettings } from '../../host/delete-request.js';
import { deleteAcross } from '../../host/deletion.js';
import type { FoundSession } from '../../host/found-session.js';
import { LeasedSession } from '../../host/leased-session.js';
import type { Parts } from '../../host/parts.js';
import { deletePending } from '../../host/recorded.js';
import type { LogOwner } from '../../journal/driver.js';
import { corrupted, sessionBusy } from '../../journal/faults.js';
import { isHeld, legalHold, type StoredHold } from '../../store/legal-holds.js';
import type { Ledgers } from './ledgers.js';
import { isAnother, looksUnchanged, planCopy, type Plan } from './plan.js';
import { Snapshot, type Side } from './snapshot.js';
import { SessionWriter } from './write.js';

/** What the sessions of one pass share. */
export interface Copying {
  readonly source: Side;
  readonly target: Side;
  readonly ledgers: Ledgers;
  readonly holds: readonly StoredHold[];
  readonly request: Pick<DeleteSettings, 'authorization'> & { readonly all: true };
  readonly dryRun: boolean | undefined;
}

export type Copied = 'copied' | 'unchanged' | 'dropped';

/** The source is read without a lease, so it may be caught between two writes. */
const SECOND_LOOK_MS = [10, 50, 250, 1000, 3000];

/** `undefined` if the session has left the source since it was listed. */
export async function copySession(
  copying: Copying,
  listed: FoundSession,
  there: FoundSession | undefined,
): Promise<Copied | undefined> {
  const { source, target } = copying;
  for (let here = listed, tries = 0; ; tries += 1) {
    try {
      return await copyFound(copying, here, there);
    } catch (error) {
      if (here.isStray || tries === 2 || hasCode(error, 'forbidden', 'legal_hold', 'session_busy')) throw error;
      if (hasCode(error, 'delete_pending')) await setTimeout(250);
      const now = await source.parts.find(here.sessionId);
      if (now.heldIn.length === 0) return undefined;
      const hasMoved =
        now.incarnation !== here.incarnation || now.state !== here.state || now.sizeBytes !== here.sizeBytes;
      if (!hasMoved) throw error;
      [here, there] = [now, await target.parts.find(here.sessionId)];
    }
  }
}

async function copyFound(copying: Copying, here: FoundSession, there: FoundSession | undefined): Promise<Copied> {
  const { source, target, ledgers, request, dryRun } = copying;
  const { sessionId } = here;
  await source.parts.admit('export', request, here);
  const erased = ledgers.erasedParts(here);
  if (erased.length === here.heldIn.length) return 'dropped';
  if (erased.length > 0)
    throw new TansrSdkError('session_erased', 'A part of it was erased. Erase or purge that part in the source.');
  requireReady(here, 'source');
  await target.parts.admit('import', request, here);
  // Where each side was redacted by itself, the contents can show that it came to the same.
  const isRedactedApart = ledgers.redactionsLackedBy('source', here).length > 0;
  const canCompare = target.journal && here.heldIn.every((part) => there?.holdings[part]);
  if (isRedactedApart && !(canCompare && ledgers.isRedactedInSource(here))) {
    const message =
      "The target's ledger has a redaction of it that the source lacks. Apply that ledger to the source first.";
    throw new TansrSdkError('history_mismatch', message);
  }
  const isRedaction =
    !isRedactedApart && !!there?.heldIn.length && ledgers.redactionsLackedBy('target', here).length > 0;
  if (
    there?.state === 'ready' &&
    !isRedaction &&
    !isRedactedApart &&
    (await looksUnchanged(source, here, target, there))
  )
    return 'unchanged';
  if (there && isRedaction && isHeld(copying.holds, sessionId, there.owners)) throw legalHold();

  const from = new Snapshot(source, here);
  const planAgainst = async (found: FoundSession): Promise<Plan | undefined> => {
    requireReady(found, 'target');
    const to = new Snapshot(target, found);
    try {
      await to.open();
      return await planCopy(from, to, target, { isRedaction: isRedaction && found.heldIn.length > 0, isRedactedApart });
    } finally {
      to.close();
    }
  };
  try {
    await openConsistently(from, source.parts);
    const superseded = there ? supersededParts(copying, here, there, isRedaction) : [];
    if (there && superseded.length > 0) {
      await deleteAcross(target.parts, there, { request, from: superseded, dryRun });
      if (dryRun) return 'copied';
    } else if (there && (dryRun || !source.journal || !target.journal) && !(await planAgainst(there)))
      return 'unchanged';
    if (dryRun) return 'copied';
    return await LeasedSession.during(target.parts, sessionId, async (leased, found) => {
      const plan = await planAgainst(found);
      if (plan) await new SessionWriter(from, target, leased, plan).write();
      return plan ? 'copied' : 'unchanged';
    });
  } finally {
    from.close();
  }
}

/** A backup keeps what the source has purged, until that stands in the way of what the source has now. */
function supersededParts(
  { ledgers }: Copying,
  here: FoundSession,
  there: FoundSession,
  isRedaction: boolean,
): LogOwner[] {
  const archiveBeganAt = ({ holdings }: FoundSession): string | undefined => holdings.archive?.header?.createdAt;
  const isInTheWay = (part: LogOwner): boolean =>
    isAnother(here, there, part) ||
    (here.holdings[part] ? part === 'archive' && archiveBeganAt(here) !== archiveBeganAt(there) : isRedaction);
  // A redaction that was killed may have taken the source's cache without a record. The target's may hide the text.
  const isOwed = (part: LogOwner): boolean =>
    part === 'cache' && isRedaction && !here.holdings.cache && !isAnother(here, there, part);
  return there.heldIn.filter((part) => isOwed(part) || (isInTheWay(part) && ledgers.wasPurged(there, part)));
}

/** What a crash has left uneven is copied as it is: `repair` can mend it on either side. */
async function openConsistently(from: Snapshot, source: Parts): Promise<void> {
  const { found } = from;
  await from.open();
  if (from.archive) refuseUnfinishedImport(from.archive);
  for (let look = 0; await from.isArchiveAhead(); look += 1) {
    const isOpen = await source.journal('archive')?.isLeased(found.sessionId);
    if (isOpen && look === SECOND_LOOK_MS.length) throw sessionBusy();
    if (isOpen) await setTimeout(SECOND_LOOK_MS[look]);
    await from.openHistory();
    if (!isOpen) break;
  }
  // Otherwise a part that a delete has just taken would be missed, or one of a later session taken for this one's.
  const now = await source.find(found.sessionId);
  if (now.state !== 'ready' || now.incarnation !== found.incarnation || String(now.heldIn) !== String(found.heldIn))
    throw new TansrSdkError(
      'storage_failed',
      'The session was being created or deleted while it was read. Copy again.',
    );
}

export function requireReady({ state, heldIn }: FoundSession, side: 'source' | 'target'): void {
  if (state === 'deleting') throw deletePending();
  if (state === 'damaged')
    throw corrupted(heldIn.at(-1) as LogOwner, `a header of this session in the ${side} is unreadable`);
}
