import { setTimeout } from 'node:timers/promises';
import { hasCode, TansrSdkError } from '../../errors.js';
import type { FoundSession } from '../../host/found-session.js';
import type { Parts } from '../../host/parts.js';
import { deletePending, identityIn, isCondemned } from '../../host/recorded.js';
import type { LogOwner } from '../../journal/driver.js';
import { corrupted, sessionNotFound, storageFailed } from '../../journal/faults.js';
import type { LogReader } from '../../journal/log-reader.js';
import { pace } from '../../lifecycle/pace.js';
import type { HostKind } from '../../session/hosts.js';
import { incarnationOf, isSameOwner, stampOf, withoutStamp, type Owner } from '../../store/ownership.js';
import { readArtifact } from '../artifacts.js';
import { LiveDigest } from '../live-digest.js';
import { flattenRecord, type Attachment, type StoredRecord } from '../record.js';
import { refuseUnfinishedImport } from '../unfinished-import.js';
import { artifactPathOf, SESSION_FILES, type SessionDescription } from './format.js';
import type { TarFile } from './pack.js';
import { Spool, type Span } from './spool.js';
import { openHistory } from './stored-history.js';
import { messagesText, transcriptHeading, transcriptOf } from './transcript.js';

/** A session that has been quiet for longer has no write on its way. */
const QUIET_MS = 2000;
const MOST_ATTEMPTS = 8;
const RETRY_MS = 25;
/** Short messages are encoded together. */
const WRITE_LENGTH = 64 * 1024;

/** Where a snapshot keeps its files. One export's snapshots take turns in the same memory. */
export class Spools {
  readonly files: Spool = new Spool();
  /** It is written alongside the other files. */
  readonly transcript: Spool = new Spool();

  async clear(): Promise<void> {
    await Promise.all([this.files.clear(), this.transcript.clear()]);
  }
}

/** All that is held of one session, read whole before any of it is given out. Its spools must be cleared after it. */
export class Snapshot {
  /** The first attachment for each SHA-256. */
  readonly artifacts: Map<string, Attachment> = new Map();
  /** Why it lacks a part that is held under its id. */
  shortfall: TansrSdkError | undefined;
  readonly #parts: Parts;
  readonly #found: FoundSession;
  readonly #signal: AbortSignal;
  /** The part that says which session this is. Another may hold an earlier or a later one under the same id. */
  readonly #main: LogOwner;
  readonly #spool: Spool;
  readonly #spans = new Map<string, Span>();
  readonly #transcript: Spool;
  #history: SessionDescription['history'] = null;
  #last: StoredRecord | undefined;
  #lastUsedAtMs: number;

  private constructor(parts: Parts, found: FoundSession, spools: Spools, signal: AbortSignal) {
    this.#parts = parts;
    this.#found = found;
    this.#spool = spools.files;
    this.#transcript = spools.transcript;
    this.#signal = signal;
    this.#main = found.holdings.archive?.exists ? 'archive' : found.holdings.store ? 'store' : 'cache';
    this.#lastUsedAtMs = found.lastUsedAtMs;
  }

  /**
   * `undefined` if the session has been deleted since it was listed. It takes no lease, so a live session's two logs
   * may be a write apart. It reads the archive first, and tries again until the store's history extends that. A store
   * that stays behind is taken as it is, as after a crash.
   */
  static async take(
    parts: Parts,
    listed: FoundSession,
    spools: Spools,
    signal: AbortSignal,
  ): Promise<Snapshot | undefined> {
    if (listed.isStray)
      throw corrupted(listed.heldIn[0] as LogOwner, `the header of ${listed.sessionId} is unreadable`);
    const { store, archive, cache } = listed.holdings;
    if (isCondemned(archive) || isCondemned(cache) || !(store || archive?.exists || cache?.exists))
      throw deletePending();
    for (let found = listed, attempt = 1; ; attempt += 1) {
      const snapshot = new Snapshot(parts, found, spools, signal);
      let failure: unknown;
      try {
        if (await snapshot.#read(attempt === MOST_ATTEMPTS)) return snapshot;
      } catch (error) {
        failure = error;
      }
      await spools.clear();
      signal.throwIfAborted();
      const before = found;
      found = (await parts.find(listed.sessionId)).narrowed((owner) =>
        listed.owners.some((one) => isSameOwner(one, owner)),
      );
      const isLeft = found.heldIn.some(
        (part) => before.holdings[part] && found.incarnationIn(part) === before.incarnationIn(part),
      );
      if (!isLeft || (found.state === 'deleting' && listed.state !== 'deleting')) return undefined;
      // One part may have been deleted on its own.
      if (failure && found.heldIn.length >= before.heldIn.length) throw failure;
      if (attempt >= MOST_ATTEMPTS)
        throw new TansrSdkError(
          'session_busy',
          "The session's history kept being rewritten while it was read. Export again.",
        );
      await setTimeout(RETRY_MS);
    }
  }

  get description(): SessionDescription {
    const found = this.#found;
    return {
      sessionId: found.sessionId,
      ...(found.ownerIn(this.#main) as Owner),
      incarnation: found.incarnationIn(this.#main) as string,
      createdAt: new Date(found.createdAtMs).toISOString(),
      lastUsedAt: new Date(Math.round(this.#lastUsedAtMs)).toISOString(),
      records: this.#main === 'archive' ? Number(this.#last?.record.sequence ?? 0) : null,
      lastRecordDigest: this.#last?.record.recordDigest ?? null,
      history: this.#history,
    };
  }

  /** All but the description, by their names in the session's directory. */
  *files(): Generator<TarFile> {
    for (const [name, span] of this.#spans)
      yield { name, size: span.end - span.start, chunks: this.#spool.chunks(span) };
    const heading = Buffer.from(transcriptHeading(this.#found.sessionId, this.#history?.title));
    const transcript = this.#transcript;
    const chunks = (function* () {
      yield heading;
      yield* transcript.chunks();
    })();
    yield { name: SESSION_FILES.transcript, size: heading.length + transcript.sizeBytes, chunks };
  }

  /** False if it must be read again. */
  async #read(takeAsItIs: boolean): Promise<boolean> {
    await this.#inHost('archive', (log) => this.#readArchive(log));
    if (this.#isOfThisSession('store') && !(await this.#readHistory(takeAsItIs))) return false;
    const cache = this.#parts.core('cache')?.parts;
    await this.#inHost('cache', async (log) => {
      for await (const { name, bytes } of cache?.contents?.(log) ?? []) await this.#addFile(`cache/${name}`, bytes);
    }).catch((error: unknown) => {
      // A cache that cannot be read must not cost the conversation.
      if (this.#main === 'cache' || hasCode(error, 'session_not_found')) throw error;
      this.shortfall = storageFailed('cache', error);
    });
    return true;
  }

  #isOfThisSession(part: LogOwner): boolean {
    const found = this.#found;
    const [incarnation, main] = [found.incarnationIn(part), found.incarnationIn(this.#main)];
    if (!incarnation || incarnation === main) return !!found.holdings[part];
    const message = `The ${part} holds another session under this id. Delete the exported one from the ${this.#main}, and export again.`;
    this.shortfall = new TansrSdkError('history_mismatch', message);
    return false;
  }

  async #inHost(kind: HostKind, read: (log: LogReader) => Promise<void>): Promise<void> {
    const core = this.#parts.core(kind);
    const { sessionId, holdings } = this.#found;
    if (!core || !holdings[kind]?.exists || !this.#isOfThisSession(kind)) return;
    await core.parts.settled?.(sessionId);
    const log = await core.journal.openReader(sessionId);
    try {
      // It may have been deleted, and its id taken by someone else, since it was authorized.
      if (!log || identityIn(log.header).incarnation !== this.#found.incarnationIn(kind)) throw sessionNotFound();
      await read(log);
    } finally {
      log?.close();
    }
  }

  async #readArchive(log: LogReader): Promise<void> {
    refuseUnfinishedImport(log);
    this.#lastUsedAtMs = Math.max(this.#lastUsedAtMs, log.updatedAtMs);
    for await (const batch of log.forwards()) {
      this.#signal.throwIfAborted();
      // One record may have 32 MiB, so it pauses between the steps too.
      await pace();
      let lines = '';
      let transcript = '';
      for (const stored of batch) {
        const { json, value } = stored.open();
        if (json.length >= WRITE_LENGTH) await pace();
        const { record } = (this.#last = value as StoredRecord);
        for (const attachment of record.attachments) {
          if (!this.artifacts.has(attachment.sha256)) this.artifacts.set(attachment.sha256, attachment);
        }
        lines += `${flattenRecord(json)}\n`;
        transcript += transcriptOf(record, this.artifacts);
      }
      await pace();
      await this.#addFile(SESSION_FILES.records, lines);
      await pace();
      await this.#transcript.write(transcript);
    }
    await this.#addFile(SESSION_FILES.records, '');
    for (const attachment of this.artifacts.values()) {
      const bytes = await readArtifact(log, attachment);
      if (!bytes) throw corrupted('archive', `artifact ${attachment.sha256} is missing or changed`);
      await this.#addFile(artifactPathOf(attachment), bytes);
    }
  }

  async #readHistory(takeAsItIs: boolean): Promise<boolean> {
    const found = this.#found;
    const stored = await openHistory(this.#parts.store, found.sessionId, found.sizeBytes, this.#signal);
    if (!stored || incarnationOf(stored.meta) !== found.incarnationIn('store')) throw sessionNotFound();
    const [updatedAtMs = 0, listedAtMs] = [stored.meta, found.holdings.store?.meta].map(
      (meta) => new Date(meta?.updatedAt ?? 0).getTime() || 0,
    );
    if (updatedAtMs !== listedAtMs) this.#lastUsedAtMs = Math.max(this.#lastUsedAtMs, updatedAtMs);

    const archived = this.#last?.live.total ?? 0;
    const mustAgree = !takeAsItIs && Date.now() - this.#lastUsedAtMs < QUIET_MS && this.#last;
    const live = new LiveDigest();
    let messages = 0;
    let lines = '';
    for await (const page of stored.pages) {
      if (page === 'rewritten') return false;
      await pace();
      for (const message of page) {
        if (messages === archived) await this.#transcript.write('## The live history, where no record has it\n\n');
        if (messages >= archived) await this.#transcript.write(messagesText([message], this.artifacts));
        else if (mustAgree && live.add(message) >= WRITE_LENGTH) await pace();
        messages += 1;
        lines += `${JSON.stringify(message)}\n`;
        if (lines.length < WRITE_LENGTH) continue;
        await pace();
        await this.#addFile(SESSION_FILES.history, lines);
        lines = '';
      }
    }
    await this.#addFile(SESSION_FILES.history, lines);
    const { promptCacheKey } = stampOf(stored.meta);
    this.#history = {
      messages,
      title: stored.meta.title ?? undefined,
      meta: withoutStamp(stored.meta),
      promptCacheKey,
    };
    return !mustAgree || live.mark().digest === mustAgree.live.digest;
  }

  /** The file that was added to last may be added to again. */
  async #addFile(name: string, content: string | Buffer): Promise<void> {
    const start = this.#spans.get(name)?.start ?? this.#spool.sizeBytes;
    await this.#spool.write(content);
    this.#spans.set(name, { start, end: this.#spool.sizeBytes });
  }
}
