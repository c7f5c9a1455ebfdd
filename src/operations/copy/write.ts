import { blobNameOf, readArtifact } from '../../archive-host/artifacts.js';
import type { StoredRecord } from '../../archive-host/record.js';
import { IMPORTED, IMPORTING, isImporting } from '../../archive-host/unfinished-import.js';
import type { RelationshipRecord } from '../../cache-host/relationship-log.js';
import { relationshipIdOf } from '../../cache-host/relationship.js';
import { TansrSdkError } from '../../errors.js';
import type { HostCore } from '../../host/core.js';
import type { LeasedSession } from '../../host/leased-session.js';
import type { Json } from '../../input/json.js';
import { corrupted, guarded } from '../../journal/faults.js';
import type { LogReader } from '../../journal/log-reader.js';
import type { LogWriter, NewRecord, NewSession } from '../../journal/log-writer.js';
import type { SealingKey } from '../../keys/sealing-key.js';
import { readMeta, type HistoryLease } from '../../store/borrowed.js';
import type { HistoryRecord } from '../../store/history-log.js';
import { attributesOf } from '../../store/ownership.js';
import type { SessionMeta } from '../../store/session-store.js';
import type { Plan, Step } from './plan.js';
import { detailsIn, digestOf, MARK_BLOB, type Details, type Side, type Snapshot } from './snapshot.js';

type Records = AsyncIterable<NewRecord[]>;

/** So that reading a page of the history costs about that page. */
const MESSAGES_IN_A_RECORD = 32;

/** Carries out a plan for one session, under the target's leases. */
export class SessionWriter {
  readonly #from: Snapshot;
  readonly #target: Side;
  readonly #leased: LeasedSession;
  readonly #plan: Plan;

  constructor(from: Snapshot, target: Side, leased: LeasedSession, plan: Plan) {
    this.#from = from;
    this.#target = target;
    this.#leased = leased;
    this.#plan = plan;
  }

  /**
   * Where turns are only added, the history goes first, and every state on the way is one that the source has been in.
   * Otherwise the archive is marked first and cleared last, as by an import, and nothing opens the session in between.
   */
  async write(): Promise<void> {
    const { parts, journal } = this.#target;
    const { archive, store, details, isRedaction } = this.#plan;
    const [archiveLog, cacheLog] = (['archive', 'cache'] as const).map((kind) =>
      this.#leased.logOf(parts.core(kind) as HostCore),
    );
    const log = archiveLog?.exists || archive ? archiveLog : undefined;
    const isOnlyAdded = archive !== 'whole' && store !== 'whole' && !isRedaction && (journal || !(store || details));
    const isMarked = log && (!isOnlyAdded || isImporting(log));

    if (isMarked && log.exists) await log.setDetails(IMPORTING);
    if (isMarked) await this.#writeArchive(log);
    if (cacheLog && this.#plan.cache) await this.#writeCache(cacheLog);
    if (journal && (store || details)) await journal.write(this.#leased.sessionId, (one) => this.#writeOurStore(one));
    else if (store || details) await this.#writeOwnStore(log);
    if (isMarked) await log.setDetails(IMPORTED);
    else if (log) await this.#writeArchive(log);
  }

  async #writeArchive(log: LogWriter): Promise<void> {
    const from = this.#from.archive;
    const { archive: step, isRedaction } = this.#plan;
    if (!from || !step) return;
    const stored = new Set(isRedaction || !log.exists ? [] : (await log.listBlobs()).map(({ name }) => name));
    const needed = new Set<string>();
    const records = recordsOf(from, step, async ({ json, value }) => {
      for (const attachment of (value as StoredRecord).record.attachments) {
        const name = blobNameOf(log, attachment.sha256);
        if (needed.has(name)) continue;
        needed.add(name);
        if (stored.has(name)) continue;
        const bytes = await readArtifact(from, attachment);
        if (!bytes) throw corrupted('archive', `artifact ${attachment.sha256} is missing or damaged`);
        await log.writeBlob(name, bytes, { durable: true });
      }
      return json;
    });
    // An app's own store dates a session by its copy, so the archive says when it began.
    const createdAt = this.#target.journal
      ? from.header.createdAt
      : new Date(this.#from.found.createdAtMs).toISOString();
    await this.#put(log, step, { ...from.header, createdAt, details: IMPORTING }, records, needed);
  }

  /** Entries stay behind: they may be evicted at any time, and a stale one would be worse than a miss. */
  async #writeCache(log: LogWriter): Promise<void> {
    const from = this.#from.cache as LogReader;
    if (log.exists) await this.#target.parts.core('cache')?.parts.eraseEntries?.(log);
    if (log.exists && relationshipIdOf(log.dataKey) !== relationshipIdOf(from.dataKey)) await log.remove();
    // The source's names, of which the prompt cache key is one, with a sealing key that the source does not have.
    if (!log.exists) log.dataKey?.become((from.dataKey as SealingKey).renewed().newestAlone());
    const records = recordsOf(from, 'whole', ({ json, value }) =>
      ['entries', 'expiries'].includes((value as RelationshipRecord).t) ? '{"t":"entries","sizes":[]}' : json,
    );
    await this.#put(log, 'whole', { ...from.header, details: from.details }, records);
  }

  async #writeOurStore(log: LogWriter): Promise<void> {
    const from = this.#from;
    const { store: step, mark, isRedaction } = this.#plan;
    const details = from.log?.details ?? (detailsIn(from.meta as SessionMeta) as Json);
    const attributes = attributesOf(details as Details);
    const createdAt = from.log?.header.createdAt ?? new Date(from.found.createdAtMs).toISOString();
    await writeMark(log, mark);
    if (log.exists && this.#plan.details) await log.setDetails(details, attributes);
    const records = from.log ? recordsOf(from.log, step) : asRecords(from);
    await this.#put(log, step, { attributes, details, createdAt }, records, new Set([MARK_BLOB]), async () => {
      // A digest of the old title would let it be guessed.
      if (isRedaction) await writeMark(log, { ...mark, digests: await from.digests(true) });
    });
  }

  /** By the five methods. The archive, if there is one, keeps the mark and the times that this store cannot be told. */
  async #writeOwnStore(archive: LogWriter | undefined): Promise<void> {
    const { store } = this.#target.parts;
    const { sessionId } = this.#leased;
    const lease = this.#leased.history as HistoryLease;
    const call = (make: () => Promise<unknown> | undefined): Promise<unknown> =>
      guarded('store', () => lease.call(async () => make()));
    const details = detailsIn(this.#from.meta as SessionMeta);
    const messages = await this.#from.messages();
    const hasDetails = async (): Promise<boolean | undefined> => {
      const stored = await readMeta(store, sessionId);
      return stored && digestOf(detailsIn(stored)) === digestOf(details);
    };
    if (archive) await writeMark(archive, { ...this.#plan.mark, digests: await this.#from.digests(false) });

    if ((await hasDetails()) === false) await call(() => store.update?.(sessionId, details));
    const isSame = await hasDetails();
    // Behind an app's wrapper, only a new record takes our store's old key away.
    const isKept = isSame && !(this.#plan.isRedaction && this.#target.parts.journal('store'));
    if (isSame !== undefined && !isKept) await lease.deleteHistory();
    try {
      if (!isKept) await call(() => store.create({ sessionId, ...details }));
      if (!isKept && !(await hasDetails()))
        throw new TansrSdkError(
          'capability_disabled',
          "The target's store must keep the title and meta that create() is given.",
        );
      const rewritten = Boolean(isKept) && this.#plan.isRewrite;
      await call(() => store.commit(sessionId, messages, { rewritten, reason: 'copy' }));
    } catch (error) {
      // Without an archive, nothing would tell the empty record from a whole session.
      if (!isKept) await lease.deleteHistory().catch(() => {});
      throw error;
    }
    if ((await guarded('store', () => lease.flush({ timeoutMs: Infinity }))) === false)
      throw new TansrSdkError('storage_failed', "The store's flush answered false. Check the store, and copy again.");
    const updatedAt = new Date((await readMeta(store, sessionId))?.updatedAt ?? 0).toJSON();
    await archive?.setImportedAt(updatedAt);
  }

  /** `blobs` are those that a replaced log keeps. After a redaction, no key is left that opens the bytes from before. */
  async #put(
    log: LogWriter,
    step: Step,
    header: NewSession,
    records: Records,
    blobs?: ReadonlySet<string>,
    reseal?: () => Promise<void>,
  ): Promise<void> {
    if (!step) return;
    if (!log.exists) return log.create(header, records);
    if (step !== 'whole') {
      for await (const batch of records) await log.append(batch);
      return;
    }
    if (this.#plan.isRedaction) await log.renewKey();
    await log.replace(records);
    await reseal?.();
    for (const { name } of await log.listBlobs()) if (!blobs?.has(name)) await log.removeBlob(name);
    if (this.#plan.isRedaction) await log.dropOlderKeys();
  }
}

function writeMark(log: LogWriter, mark: Plan['mark']): Promise<void> {
  return log.writeBlob(MARK_BLOB, Buffer.from(JSON.stringify(mark)), { durable: true });
}

/** A record of format 1 has no time, and gets its log's. */
async function* recordsOf(
  log: LogReader,
  step: Step,
  change: (record: { json: string; value: unknown }) => string | Promise<string> = ({ json }) => json,
): Records {
  for await (const batch of log.forwards(typeof step === 'number' ? step : 1)) {
    const records: NewRecord[] = [];
    for (const record of batch)
      records.push({ json: await change(record.open()), atMs: record.atMs ?? log.updatedAtMs });
    yield records;
  }
}

async function* asRecords(from: Snapshot): Records {
  const [history, atMs] = [await from.messages(), await from.historyTimeMs()];
  let total = 0;
  do {
    const messages = history.slice(total, total + MESSAGES_IN_A_RECORD);
    total += messages.length;
    yield [{ json: JSON.stringify({ total, messages } satisfies HistoryRecord), atMs }];
  } while (total < history.length);
}
