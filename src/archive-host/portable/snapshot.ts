import { setImmediate, setTimeout } from 'node:timers/promises';
import { TansrSdkError } from '../../errors.js';
import type { Everyone, SessionAddress } from '../../host/options.js';
import { deletePending, identityIn, isCondemned } from '../../host/recorded.js';
import { sessionNotFound } from '../../journal/faults.js';
import type { LogReader } from '../../journal/log-reader.js';
import { incarnationOf } from '../../store/ownership.js';
import type { Archive } from '../archive.js';
import { LiveDigest } from '../live-digest.js';
import { flattenRecord, type ArchiveRecord, type Attachment, type StoredRecord } from '../record.js';
import { refuseUnfinishedImport } from '../unfinished-import.js';
import type { HistoryDescription, SessionDescription } from './format.js';
import { Spool } from './spool.js';
import { openHistory } from './stored-history.js';
import { transcriptHeading, transcriptOf } from './transcript.js';

/** A session that has been quiet for longer has no write on its way. */
const QUIET_MS = 2000;
const MOST_ATTEMPTS = 8;
const RETRY_MS = 25;
/** Short messages are encoded together. */
const WRITE_LENGTH = 64 * 1024;

/** One session's records and live history, from one point in time. It must be closed. */
export class Snapshot {
  readonly log: LogReader;
  readonly records: Spool = new Spool();
  readonly history: Spool = new Spool();
  readonly transcript: Spool = new Spool();
  /** The first attachment for each SHA-256. */
  readonly artifacts: Map<string, Attachment> = new Map();
  #history: HistoryDescription | null = null;
  #last: ArchiveRecord | undefined;

  private constructor(log: LogReader) {
    this.log = log;
  }

  /**
   * It takes no lease, so a live session's two logs may be a write apart. It reads the archive's end first, and tries
   * again until the store's history extends that. A store that stays behind is taken as it is, as after a crash.
   * `proceed` throws once the export has ended.
   */
  static async take(archive: Archive, request: SessionAddress & Everyone, proceed: () => void): Promise<Snapshot> {
    for (let attempt = 1; attempt <= MOST_ATTEMPTS; attempt += 1) {
      const { log, sizeBytes } = await openLog(archive, request);
      const snapshot = new Snapshot(log);
      try {
        const found = await snapshot.#readHistory(archive, sizeBytes, proceed);
        if (found === 'agrees' || (found === 'differs' && attempt === MOST_ATTEMPTS)) {
          await snapshot.#readRecords(proceed);
          log.close();
          return snapshot;
        }
      } catch (error) {
        snapshot.close();
        throw error;
      }
      snapshot.close();
      await setTimeout(RETRY_MS);
    }
    throw new TansrSdkError(
      'session_busy',
      "A session's history kept being rewritten while it was read. Export again.",
    );
  }

  get description(): SessionDescription {
    const { sessionId, createdAt } = this.log.header;
    return {
      sessionId,
      ...identityIn(this.log.header),
      createdAt,
      records: Number(this.#last?.sequence ?? 0),
      lastRecordDigest: this.#last?.recordDigest ?? null,
      history: this.#history,
    };
  }

  close(): void {
    this.log.close();
    for (const spool of [this.records, this.history, this.transcript]) spool.close();
  }

  async #readHistory(
    { core }: Archive,
    sizeBytes: number,
    proceed: () => void,
  ): Promise<'agrees' | 'differs' | 'rewritten'> {
    const { header, updatedAtMs } = this.log;
    const stored = await openHistory(core, header.sessionId, sizeBytes);
    // A later session under the same id may be someone else's.
    if (!stored || incarnationOf(stored.meta) !== identityIn(header).incarnation) return 'agrees';

    const isQuiet = Date.now() - Math.max(updatedAtMs, new Date(stored.meta.updatedAt).getTime() || 0) > QUIET_MS;
    const archived = isQuiet ? undefined : ((await this.log.last())?.value() as StoredRecord | undefined)?.live;
    const live = new LiveDigest();
    let messages = 0;
    for await (const page of stored.pages) {
      if (page === 'rewritten') return page;
      proceed();
      let lines = '';
      for (const message of page) {
        if (archived && live.total < archived.total) live.add(message);
        lines += `${JSON.stringify(message)}\n`;
        if (lines.length < WRITE_LENGTH) continue;
        this.history.write(lines);
        lines = '';
      }
      this.history.write(lines);
      messages += page.length;
    }
    const { tansr: _stamp, ...meta } = stored.meta.meta ?? {};
    this.#history = { messages, title: stored.meta.title ?? undefined, meta };
    return !archived || live.mark().digest === archived.digest ? 'agrees' : 'differs';
  }

  async #readRecords(proceed: () => void): Promise<void> {
    this.transcript.write(transcriptHeading(this.log.header.sessionId, this.#history?.title));
    for await (const batch of this.log.forwards()) {
      proceed();
      let lines = '';
      let transcript = '';
      for (const stored of batch) {
        const { json, value } = stored.open();
        const { record } = value as StoredRecord;
        for (const attachment of record.attachments) {
          if (!this.artifacts.has(attachment.sha256)) this.artifacts.set(attachment.sha256, attachment);
        }
        this.#last = record;
        lines += `${flattenRecord(json)}\n`;
        transcript += transcriptOf(record, this.artifacts);
      }
      this.records.write(lines);
      this.transcript.write(transcript);
    }
    // Small logs are read without ever leaving the event loop's turn.
    await setImmediate();
  }
}

/** `authorize` has been asked already, but the session may have been deleted, or its id taken, since. */
async function openLog(
  archive: Archive,
  request: SessionAddress & Everyone,
): Promise<{ log: LogReader; sizeBytes: number }> {
  const { journal, access } = archive.core;
  await archive.settled(request.sessionId);
  const entry = await journal.stat(request.sessionId);
  if (isCondemned(entry)) throw deletePending();
  const log = await journal.openReader(request.sessionId);
  if (!log) throw sessionNotFound();
  try {
    access.require(request, identityIn(log.header));
    refuseUnfinishedImport(log);
    return { log, sizeBytes: entry?.sizeBytes ?? 0 };
  } catch (error) {
    log.close();
    throw error;
  }
}
