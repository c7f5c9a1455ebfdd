import type { HostCore } from '../../host/core.js';
import { guarded, sessionNotFound } from '../../journal/faults.js';
import type { LogWriter, NewSession } from '../../journal/log-writer.js';
import { leaseHistory, readMeta, type HistoryLease } from '../../store/borrowed.js';
import { incarnationOf, stamp, type Owner } from '../../store/ownership.js';
import type { SessionMeta } from '../../store/session-store.js';
import { blobNameOf } from '../artifacts.js';
import { encodeRecord } from '../record.js';
import { IMPORTED, IMPORTING } from '../unfinished-import.js';
import { checkDescription, type StagedSession } from './check.js';
import { commitHistory } from './commit-history.js';
import type { ExportedRecord } from './format.js';
import { planImport, sessionExists, type ImportPlan } from './plan-import.js';

interface Storing {
  readonly core: HostCore;
  readonly historyLease: HistoryLease;
  readonly log: LogWriter;
  readonly session: StagedSession;
  readonly owner: Owner;
}

/** Stores one checked session under both leases. False if it has turned out to be there already. */
export async function storeSession(core: HostCore, session: StagedSession, owner: Owner): Promise<boolean> {
  const historyLease = await leaseHistory(core.store, session.sessionId, 'session');
  try {
    const log = await core.lease(session.sessionId);
    try {
      const plan = await planImport(core, session, owner);
      if (plan === 'unchanged') return false;
      await carryOut({ core, historyLease, log, session, owner }, plan);
      return true;
    } finally {
      await core.release(log);
    }
  } finally {
    await historyLease.release();
  }
}

/**
 * The archive comes first, marked as importing, and loses the mark last. So whatever a crash leaves is refused by
 * `open`, and is known for what it is by the next import, even in a store that can do no two things at once.
 */
async function carryOut(storing: Storing, plan: ImportPlan): Promise<void> {
  const { core, historyLease, log, session } = storing;
  const { archive, incarnation, commitFrom } = plan;
  if (archive === 'absent' && commitFrom === undefined) return writeArchive(storing, incarnation);

  let created: SessionMeta | undefined;
  try {
    if (archive === 'absent') await writeArchive(storing, incarnation, IMPORTING);
    if (archive === 'whole') await log.setDetails(IMPORTING);
    if (!plan.stored && session.hasHistory) created = await createRecord(storing, incarnation);
    if (commitFrom !== undefined) await commitHistory(core.store, historyLease, session, commitFrom);
  } catch (error) {
    // If this fails too, the mark stays, and the next import goes on from there.
    if (!plan.stored) await undo(storing, plan, created !== undefined).catch(() => {});
    throw error;
  }

  const stored = plan.stored ?? created;
  if (!stored || incarnationOf(stored) === incarnation) return log.setDetails(IMPORTED);
  // The store keeps no meta, so its record is told apart by its age, which is known only now.
  await log.remove();
  await writeArchive(storing, incarnationOf(stored));
}

async function undo(
  { core, historyLease, log, session }: Storing,
  plan: ImportPlan,
  isCreated: boolean,
): Promise<void> {
  if (isCreated) await historyLease.deleteHistory();
  // A `create` that failed may still have left a record, which only the mark would explain.
  const left = await readMeta(core.store, session.sessionId);
  if (left && (!left.meta?.tansr || incarnationOf(left) === plan.incarnation)) return;
  await (plan.archive === 'whole' ? log.setDetails(IMPORTED) : log.remove());
}

async function writeArchive(
  { log, session, owner }: Storing,
  incarnation: string,
  details?: NewSession['details'],
): Promise<void> {
  const { tree, paths, createdAt } = session;
  async function* records(): AsyncGenerator<string[]> {
    for await (const lines of tree.lines(paths.records)) {
      yield lines.map(({ text }) => {
        const record = JSON.parse(text) as ExportedRecord;
        return encodeRecord(record, { total: record.live.total, digest: record.live.digest }).json;
      });
    }
  }
  try {
    for (const { sha256, path } of session.artifacts) {
      await log.writeBlob(blobNameOf(log, sha256), tree.spool.read(tree.file(path)), { durable: true });
      await tree.pause();
    }
    await log.create({ attributes: { ...owner, incarnation }, details, createdAt }, records());
  } catch (error) {
    await log.remove().catch(() => {});
    throw error;
  }
}

async function createRecord(
  { core, historyLease, session, owner }: Storing,
  incarnation: string,
): Promise<SessionMeta> {
  const { sessionId, tree, paths } = session;
  const { title, meta } = tree.json(paths.description, checkDescription).history ?? {};
  const record = { sessionId, ...(title !== undefined && { title }), meta: stamp(meta, incarnation, owner) };
  await guarded('store', () => historyLease.call((store) => store.create(record)));
  const created = await readMeta(core.store, sessionId);
  if (!created) throw sessionNotFound();
  // A store without leases may have let another process create it first.
  if (created.meta?.tansr && incarnationOf(created) !== incarnation) throw sessionExists(sessionId);
  return created;
}
