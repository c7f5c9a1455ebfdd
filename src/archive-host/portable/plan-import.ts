import { TansrSdkError } from '../../errors.js';
import type { FoundSession } from '../../host/found-session.js';
import type { Parts } from '../../host/parts.js';
import { deletePending, identityIn } from '../../host/recorded.js';
import type { LogReader } from '../../journal/log-reader.js';
import type { Message } from '../../model/messages.js';
import { isSameOwner, stampOf } from '../../store/ownership.js';
import { LiveDigest } from '../live-digest.js';
import type { StoredRecord } from '../record.js';
import { isImporting } from '../unfinished-import.js';
import { quoted } from './format.js';
import type { Incoming, IncomingHistory } from './incoming.js';
import { openHistory } from './stored-history.js';

/** What is left to write of one session. */
export interface ImportPlan {
  readonly history: boolean;
  /** An earlier run was cut short, and has left its mark on the archive. */
  readonly isUnfinished: boolean;
}

/** Changes nothing. `undefined` if all of it is there, and `session_exists` if the id is another session's. */
export async function planImport(
  parts: Parts,
  session: Incoming,
  found: FoundSession,
  signal: AbortSignal,
): Promise<ImportPlan | undefined> {
  const { sessionId, origin, history, records } = session;
  const { holdings, heldIn } = found;
  if (found.state === 'deleting') throw deletePending();
  const taken = (): TansrSdkError => idTaken(session);
  if (!found.owners.every((owner) => isSameOwner(owner, session.owner))) throw taken();

  const core = parts.core('archive');
  const archive = holdings.archive && (await core?.journal.read(sessionId, (log) => compareArchive(log, session)));
  if (archive === 'ahead') return undefined;
  const isUnfinished = archive === 'unfinished';
  if (origin === 'copy' && heldIn.length > 0 && !isUnfinished) throw taken();

  const stored = holdings.store && (await compareHistory(parts, session, found, signal));
  // The records have shown which session it is. A store that keeps no meta gives it a new incarnation.
  const incarnation = records && archive ? found.incarnationIn('archive') : (session.incarnation ?? found.incarnation);
  const isUnstamped = stampOf(holdings.store?.meta ?? {}).incarnation === undefined;
  const isKnownByContent = isUnstamped && (isUnfinished || (stored === 'covers' && !!history?.total));
  const isSame = heldIn.every((part) => found.incarnationIn(part) === incarnation);
  if (!isSame && !(holdings.store && isKnownByContent)) throw taken();
  if (stored === 'differs' || (stored === 'begun' && !isUnfinished)) throw taken();

  const plan = { history: !!history && stored !== 'covers', isUnfinished };
  return plan.history || isUnfinished || (core && (records ?? session.archived) && !archive) ? plan : undefined;
}

/** Throws unless the archive holds the exported records. A record's digest covers all before it. */
async function compareArchive(log: LogReader, session: Incoming): Promise<'same' | 'ahead' | 'unfinished'> {
  const state = isImporting(log) ? 'unfinished' : 'same';
  const { records } = session;
  // "Unchanged" must not be said of a damaged copy.
  await log.verify();
  if (!records) return state;
  const isBornTheSame =
    identityIn(log.header).incarnation === session.incarnation || log.header.createdAt === session.createdAt;
  let isSame = records.count === 0 && isBornTheSame;
  for await (const [stored] of records.count > 0 ? log.forwards(records.count) : []) {
    isSame = (stored?.value() as StoredRecord | undefined)?.record.recordDigest === records.lastRecordDigest;
    break;
  }
  const isAhead = ((await log.last())?.sequence ?? 0) > records.count;
  if (!isSame || (isAhead && state === 'unfinished')) throw idTaken(session);
  return isAhead ? 'ahead' : state;
}

/** `begun`: the store has only the first of the messages. */
async function compareHistory(
  { store }: Parts,
  { sessionId, origin, history, lastUsedAt }: Incoming,
  found: FoundSession,
  signal: AbortSignal,
): Promise<'covers' | 'empty' | 'begun' | 'differs'> {
  const stored = await openHistory(store, sessionId, Math.max(found.sizeBytes, history?.sizeBytes ?? 0), signal);
  const has = await digestOfFirst(stored?.pages ?? [], history?.total ?? 0);
  if (!history?.total) return 'covers';
  if (has.total === 0) return 'empty';
  if (origin === 'transcript')
    return Math.round(found.lastUsedAtMs) < Date.parse(lastUsedAt ?? '') ? 'begun' : 'covers';
  if (has.mark().digest !== (await digestOfFirst(history.read(), has.total)).mark().digest) return 'differs';
  return has.total < history.total ? 'begun' : 'covers';
}

async function digestOfFirst(
  pages: ReturnType<IncomingHistory['read']> | AsyncIterable<readonly Message[] | 'rewritten'>,
  count: number,
): Promise<LiveDigest> {
  const live = new LiveDigest();
  for await (const page of pages) {
    if (page === 'rewritten' || live.total === count) break;
    for (const message of page.slice(0, count - live.total)) live.add(message);
  }
  return live;
}

export function idTaken({ sessionId, origin }: Incoming): TansrSdkError {
  const problem =
    origin === 'copy'
      ? 'is in use. Choose another with `as`'
      : 'is used by a different session, or by an earlier state of this one. Delete that one with its history first, or import elsewhere';
  return new TansrSdkError('session_exists', `The id ${quoted(sessionId)} ${problem}.`);
}
