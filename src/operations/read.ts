import type { ArchivedMessage, StoredRecord } from '../archive-host/record.js';
import { refuseUnfinishedImport } from '../archive-host/unfinished-import.js';
import type { FoundSession } from '../host/found-session.js';
import { addressRules, everyoneRules, type Everyone, type SessionAddress } from '../host/options.js';
import type { Parts } from '../host/parts.js';
import { identityIn } from '../host/recorded.js';
import { boolean, checkOptions, invalidOption, type Rules } from '../input/options.js';
import { guarded, sessionNotFound } from '../journal/faults.js';
import type { LogReader } from '../journal/log-reader.js';
import { pace } from '../lifecycle/pace.js';
import type { HostKind } from '../session/hosts.js';
import { unwrapped } from '../store/built-in.js';
import { incarnationOf } from '../store/ownership.js';
import type { SessionRecord } from '../store/session-store.js';
import { toRow, type SessionRow } from './list.js';

export interface ReadRequest extends SessionAddress, Everyone {
  /** Every archived turn, with those that were compacted or rewound, instead of the live history. */
  readonly archive?: boolean;
}

export interface Conversation extends SessionRow {
  /** Where `messages` are from. `null` if only the cache has the session, or a delete has begun. */
  readonly source: 'store' | 'archive' | null;
  /** From the store they are `Message`s. The archive's name their images and files by `artifact`. */
  readonly messages: readonly ArchivedMessage[];
}

const readRules: Rules<ReadRequest> = { ...addressRules, ...everyoneRules, archive: boolean };

/** It takes no lease, and does not count as a use. */
export async function read(parts: Parts, request: ReadRequest): Promise<Conversation> {
  checkOptions('read', request, readRules);
  if (request.archive && !parts.core('archive'))
    throw invalidOption('read.archive', 'needs an archive, and there is none here');
  const { sessionId } = request;
  return parts.operate('read', async (signal) => {
    const session = await parts.find(sessionId);
    await parts.admit('read', { ...request, sessionIds: [sessionId] }, session);
    if (session.heldIn.length === 0) throw sessionNotFound();
    const conversation = await parts.unlessGone(session, async () => ({
      ...(await toRow(parts, session)),
      ...(await messagesOf(parts, session, request, signal)),
    }));
    return conversation ?? Promise.reject(sessionNotFound());
  });
}

/** `session_not_found` unless the store still has the history that was found: its id may be someone else's by now. */
export async function storedRecord(
  { store }: Parts,
  session: FoundSession,
  get = (sessionId: string): Promise<SessionRecord | null> => store.get(sessionId),
): Promise<SessionRecord> {
  const record = await guarded('store', () => get(session.sessionId));
  if (!record || incarnationOf(record.meta) !== session.incarnationIn('store')) throw sessionNotFound();
  return record;
}

/** The same for a host's log, with the turns that have ended in this process. */
export async function readInHost<T>(
  parts: Parts,
  session: FoundSession,
  kind: HostKind,
  use: (log: LogReader) => Promise<T>,
): Promise<T> {
  const core = parts.core(kind);
  await core?.parts.settled?.(session.sessionId);
  const outcome = await core?.journal.read(session.sessionId, async (log) =>
    identityIn(log.header).incarnation === session.incarnationIn(kind) ? { result: await use(log) } : undefined,
  );
  return outcome ? outcome.result : Promise.reject(sessionNotFound());
}

async function messagesOf(
  parts: Parts,
  session: FoundSession,
  { archive }: ReadRequest,
  signal: AbortSignal,
): Promise<Pick<Conversation, 'source' | 'messages'>> {
  const { state, holdings } = session;
  if (state === 'deleting') return { source: null, messages: [] };
  const header = holdings.archive?.header;
  if (header?.details !== undefined)
    refuseUnfinishedImport({ header, details: await parts.journal('archive')?.detailsOf(header) });
  if (holdings.store && !archive) {
    const { messages } = await storedRecord(parts, session, unwrapped(parts.store)?.getFrozen);
    return { source: 'store', messages };
  }
  if (!holdings.archive) return { source: null, messages: [] };
  return { source: 'archive', messages: await readInHost(parts, session, 'archive', (log) => turnsIn(log, signal)) };
}

async function turnsIn(log: LogReader, signal: AbortSignal): Promise<ArchivedMessage[]> {
  const turns: (readonly ArchivedMessage[])[] = [];
  for await (const batch of log.forwards()) {
    signal.throwIfAborted();
    for (const stored of batch) {
      const { record } = stored.value() as StoredRecord;
      if (record.recordKind === 'turn') turns.push(record.messages);
    }
    await pace();
  }
  return turns.flat();
}
