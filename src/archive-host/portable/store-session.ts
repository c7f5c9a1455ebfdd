import { randomUUID } from 'node:crypto';
import { TansrSdkError } from '../../errors.js';
import type { HostCore } from '../../host/core.js';
import type { FoundSession } from '../../host/found-session.js';
import { LeasedSession } from '../../host/leased-session.js';
import type { Parts } from '../../host/parts.js';
import { frozenJson } from '../../input/json.js';
import { processWide } from '../../input/process-wide.js';
import { writeTimeMs } from '../../journal/clock.js';
import { guarded, sessionNotFound } from '../../journal/faults.js';
import type { LogWriter, NewRecord } from '../../journal/log-writer.js';
import { Scope } from '../../lifecycle/scope.js';
import type { Message } from '../../model/messages.js';
import { readMeta, type HistoryLease } from '../../store/borrowed.js';
import { unwrapped } from '../../store/built-in.js';
import { linkParts } from '../../store/known-parts.js';
import { attributesOf, incarnationOf, stamp, stampOf, type Identity } from '../../store/ownership.js';
import type { SessionMeta } from '../../store/session-store.js';
import { blobNameOf } from '../artifacts.js';
import type { Quota } from '../quota.js';
import { encodeRecord } from '../record.js';
import { Recorder } from '../recorder.js';
import { IMPORTED, IMPORTING } from '../unfinished-import.js';
import type { Incoming, IncomingHistory } from './incoming.js';
import { idTaken, planImport, type ImportPlan } from './plan-import.js';

/** As the store splits a large commit, so that reading a page costs about that page. */
const RECORD_LENGTH = 64 * 1024;

export const quotaOf: WeakMap<HostCore, Quota | undefined> = processWide('quotas', () => new WeakMap());

interface Storing {
  readonly parts: Parts;
  readonly session: Incoming;
  readonly lease: HistoryLease;
  readonly identity: Identity;
  readonly atMs: number;
  readonly createdAt: string;
}

/** Stores a session durably, for an import, a repair or a fork. False if it has turned out to be there already. */
export async function storeSession(parts: Parts, session: Incoming, signal: AbortSignal): Promise<boolean> {
  await linkParts(parts.given);
  return LeasedSession.during(parts, session.sessionId, async (leased, found) => {
    const plan = await planImport(parts, session, found, signal);
    if (!plan) return false;
    const incarnation = found.incarnationIn('archive') ?? found.incarnation ?? session.incarnation ?? randomUUID();
    // A time in the future would put it out of retention's reach.
    const atMs = Math.min(Date.parse(session.lastUsedAt ?? '') || Infinity, writeTimeMs());
    const createdAt = session.createdAt ?? new Date(atMs).toISOString();
    const storing = {
      parts,
      session,
      lease: leased.history as HistoryLease,
      identity: { ...session.owner, incarnation },
      atMs,
      createdAt,
    };
    const core = parts.core('archive');
    // A large history that never had an archive need not be held in memory for one: its next open catches up.
    const staysUnarchived = session.origin === 'tar' && !session.records && unwrapped(parts.store, { toWrite: true });
    await carryOut(
      storing,
      plan,
      found,
      core && (found.holdings.archive || !staysUnarchived) ? leased.logOf(core) : undefined,
    );
    if (core) quotaOf.get(core)?.count(session.sessionId, session.owner);
    return true;
  });
}

/**
 * The archive comes first, marked as importing, and loses the mark last. So whatever a crash leaves is refused by
 * `open`, and is known for what it is by the next run, even in a store that can do no two things at once.
 */
async function carryOut(
  storing: Storing,
  plan: ImportPlan,
  found: FoundSession,
  log: LogWriter | undefined,
): Promise<void> {
  const { parts, session, lease, identity } = storing;
  const hadArchive = log?.exists;
  let stored = found.holdings.store?.meta;
  try {
    if (log) await (hadArchive ? log.setDetails(IMPORTING) : createArchive(storing, log));
    if (plan.history) {
      // It is empty, or is what a killed run had begun.
      if (stored) await lease.deleteHistory();
      const hosts = [...(log ? ['archive'] : []), ...(found.holdings.cache ? ['cache'] : [])];
      stored = await createHistory(storing, session.history as IncomingHistory, hosts);
    }
    if (log && !session.records) await catchUp(storing, log, !hadArchive || plan.isUnfinished);
  } catch (error) {
    // If this fails too, the mark stays, and the next run goes on from there.
    await (async () => {
      const left = plan.history ? await readMeta(parts.store, session.sessionId) : undefined;
      if (left && !isAnothers(left, identity)) await lease.deleteHistory();
      if (!plan.isUnfinished) await (hadArchive ? log?.setDetails(IMPORTED) : log?.remove());
    })().catch(() => {});
    throw error;
  }
  const isDatedByImport = plan.history || plan.isUnfinished;
  const updatedAt = stored && new Date(stored.updatedAt).toJSON();
  if (updatedAt && isDatedByImport && !unwrapped(parts.store, { toWrite: true })) await log?.setImportedAt(updatedAt);
  // In a store that keeps no meta, a record is told apart by its age, which is known only now.
  await log?.setDetails(IMPORTED, { ...identity, ...(stored && { incarnation: incarnationOf(stored) }) });
}

async function createArchive(
  { session: { records }, identity, createdAt, atMs }: Storing,
  log: LogWriter,
): Promise<void> {
  for (const { sha256, bytes } of records?.artifacts() ?? [])
    await log.writeBlob(blobNameOf(log, sha256), bytes, { durable: true });
  async function* encoded(): AsyncGenerator<NewRecord[]> {
    for await (const batch of records?.read() ?? [])
      yield batch.map(({ live: { total, digest }, ...record }) => ({
        json: encodeRecord(record, { total, digest }).json,
        atMs,
      }));
  }
  await log.create({ attributes: identity, details: IMPORTING, createdAt }, encoded());
}

/** Our own store's journal takes it in one step, in flat memory and with its times. Any other gets one commit. */
async function createHistory(storing: Storing, history: IncomingHistory, hosts: string[]): Promise<SessionMeta> {
  const { parts, session, lease, identity, atMs, createdAt } = storing;
  const { sessionId, owner } = session;
  const { title, meta, promptCacheKey } = history.details();
  const more = { hosts, ...(promptCacheKey !== undefined && { promptCacheKey }) };
  const stamped = { title, meta: stamp(meta, identity.incarnation, owner, more) };
  const details = frozenJson(stamped, 'The title and meta', { envelopeDepth: 1 }).value;
  const readBack = async (): Promise<SessionMeta> => {
    const created = await readMeta(parts.store, sessionId);
    // A store without leases may have let another process create it first.
    if (created && isAnothers(created, identity)) throw idTaken(session);
    return created ?? Promise.reject(sessionNotFound());
  };

  const journal = unwrapped(parts.store, { toWrite: true })?.journal;
  if (journal) {
    const header = { details, attributes: attributesOf(details), createdAt };
    await journal.write(sessionId, (log) => log.create(header, historyRecords(history, atMs)));
    return readBack();
  }
  const messages = await allOf(history);
  await guarded('store', () => lease.call((store) => store.create({ sessionId, ...details })));
  await readBack();
  const reason = session.origin === 'copy' ? 'copy' : 'import';
  await guarded('store', () => lease.call((store) => store.commit(sessionId, messages, { rewritten: false, reason })));
  if ((await guarded('store', () => lease.flush({ timeoutMs: Infinity }))) === false)
    throw new TansrSdkError('storage_failed', "The store's flush answered false. Check the store, and try again.");
  return readBack();
}

async function* historyRecords(history: IncomingHistory, atMs: number): AsyncGenerator<NewRecord[]> {
  const texts: string[] = [];
  let [total, length] = [0, 0];
  const record = (): NewRecord[] => [{ json: `{"total":${total},"messages":[${texts.splice(0).join()}]}`, atMs }];
  for await (const batch of history.read()) {
    for (const message of batch) {
      if (length >= RECORD_LENGTH) yield record();
      const text = JSON.stringify(message);
      length = (texts.length > 0 ? length : 0) + text.length;
      texts.push(text);
      total += 1;
    }
  }
  yield record();
}

/** Makes the records of a session that brings none, as an open would. */
async function catchUp({ session, identity, atMs }: Storing, log: LogWriter, isOurs: boolean): Promise<void> {
  const messages = session.history ? await allOf(session.history) : [];
  const archived = isOurs ? session.archived : undefined;
  const scope = new Scope();
  try {
    const recorder = await Recorder.join(log, {
      sessionId: session.sessionId,
      identity,
      scope,
      history: archived ?? messages,
      lastUsedAtMs: atMs,
      promptCacheKey: undefined,
      warn() {},
      // `flush` throws it.
      report() {},
    });
    if (archived) recorder.rewritten(messages, atMs);
    await recorder.writes.flush();
  } finally {
    scope.close();
  }
}

async function allOf(history: IncomingHistory): Promise<Message[]> {
  const batches: (readonly Message[])[] = [];
  for await (const batch of history.read()) batches.push(batch);
  return batches.flat();
}

function isAnothers(stored: SessionMeta, { incarnation }: Identity): boolean {
  return (stampOf(stored).incarnation ?? incarnation) !== incarnation;
}
