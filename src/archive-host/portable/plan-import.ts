import { isDeepStrictEqual } from 'node:util';
import { TansrSdkError } from '../../errors.js';
import type { HostCore } from '../../host/core.js';
import { deletePending, identityIn } from '../../host/recorded.js';
import type { LogReader } from '../../journal/log-reader.js';
import { ownMessage, type Message } from '../../model/messages.js';
import { incarnationOf, isSameOwner, ownerOf, type Owner } from '../../store/ownership.js';
import type { SessionMeta } from '../../store/session-store.js';
import type { StoredRecord } from '../record.js';
import { isImporting } from '../unfinished-import.js';
import type { StagedSession } from './check.js';
import { quoted } from './format.js';
import { openHistory, type StoredHistory } from './stored-history.js';

/** What is left to write of one session. */
export interface ImportPlan {
  /** `importing`: an earlier import of this session was cut short. */
  readonly archive: 'absent' | 'importing' | 'whole';
  readonly incarnation: string;
  /** The store's record, if it has one. */
  readonly stored: SessionMeta | undefined;
  /** How many of the exported messages the store has, if it needs more. */
  readonly commitFrom: number | undefined;
}

/** The stored history against the exported one. A number: it is only that many of its first messages. */
type Relation = 'equal' | 'ahead' | 'different' | number;

interface Archived {
  readonly incarnation: string;
  readonly isImporting: boolean;
  /** It has gone on since the export. */
  readonly isAhead: boolean;
}

/** Changes nothing. `session_exists` if the id is another session's; what it says holds only under the leases. */
export async function planImport(
  core: HostCore,
  session: StagedSession,
  owner: Owner,
): Promise<ImportPlan | 'unchanged'> {
  const { sessionId, hasHistory, tree, paths } = session;
  const entry = await core.journal.stat(sessionId);
  if (entry?.intent || entry?.intentDamaged) throw deletePending();
  const archived = entry && (await core.journal.read(sessionId, (log) => compareArchive(log, session, owner)));
  if (archived?.isAhead) return 'unchanged';
  const archive = archived ? (archived.isImporting ? 'importing' : 'whole') : 'absent';
  if (archive === 'whole' && !hasHistory) return 'unchanged';

  const { start, end } = tree.file(hasHistory ? paths.history : paths.records);
  const history = await openHistory(core, sessionId, end - start);
  const incarnation = archived?.incarnation ?? session.incarnation;
  if (!history) return { archive, incarnation, stored: undefined, commitFrom: hasHistory ? 0 : undefined };

  const stored = history.meta;
  const isSameIncarnation = incarnationOf(stored) === incarnation;
  // A record that the app made itself, or in a store that keeps no meta, has no stamp to tell by.
  const isUnstamped = stored.meta?.tansr === undefined;
  const storedOwner = ownerOf(stored) ?? (archived ? owner : core.access.defaultOwner);
  if (!isSameOwner(owner, storedOwner) || !(isSameIncarnation || isUnstamped)) throw sessionExists(sessionId);
  const relation = hasHistory ? await compareHistory(history, session) : 'ahead';
  const isBehind = typeof relation === 'number';
  const fits = {
    absent: relation === 'equal' || (isSameIncarnation && relation !== 'different'),
    importing: relation !== 'different',
    whole: isSameIncarnation && relation !== 'different' && !isBehind,
  };
  if (!fits[archive]) throw sessionExists(sessionId);
  if (archive === 'whole') return 'unchanged';
  const commitFrom = isBehind ? relation : undefined;
  return { archive, incarnation: archived ? incarnation : incarnationOf(stored), stored, commitFrom };
}

/** Throws unless the archive holds the exported records. A record's digest covers all before it. */
async function compareArchive(log: LogReader, session: StagedSession, owner: Owner): Promise<Archived> {
  const identity = identityIn(log.header);
  if (!isSameOwner(owner, identity)) throw sessionExists(session.sessionId);
  // "Unchanged" must not be said of a damaged copy.
  await log.verify();
  const isAhead = ((await log.last())?.sequence ?? 0) > session.records;
  const isSame =
    session.records > 0
      ? (await digestAt(log, session.records)) === session.lastRecordDigest
      : log.header.createdAt === session.createdAt;
  if (!isSame || (isAhead && isImporting(log))) throw sessionExists(session.sessionId);
  return { incarnation: identity.incarnation, isImporting: isImporting(log), isAhead };
}

async function digestAt(log: LogReader, sequence: number): Promise<string | undefined> {
  for await (const [stored] of log.forwards(sequence))
    return (stored?.value() as StoredRecord | undefined)?.record.recordDigest;
  return undefined;
}

async function compareHistory({ pages }: StoredHistory, { tree, paths }: StagedSession): Promise<Relation> {
  const exported = (async function* () {
    for await (const lines of tree.lines(paths.history)) for (const { text } of lines) yield text;
  })();
  let count = 0;
  for await (const page of pages) {
    if (page === 'rewritten') return 'different';
    for (const message of page) {
      const line = await exported.next();
      if (line.done) return 'ahead';
      if (!isSameMessage(message, line.value)) return 'different';
      count += 1;
    }
  }
  return (await exported.next()).done ? 'equal' : count;
}

/** A store on a database may give an object's keys in another order. */
function isSameMessage(stored: Message, line: string): boolean {
  if (JSON.stringify(stored) === line) return true;
  return isDeepStrictEqual(ownMessage(stored, 'message'), ownMessage(JSON.parse(line), 'message'));
}

export function sessionExists(sessionId: string): TansrSdkError {
  return new TansrSdkError(
    'session_exists',
    `The id ${quoted(sessionId)} is used by a different session, or by an earlier state of this one. ` +
      'Delete that one with its history first, or import elsewhere.',
  );
}
