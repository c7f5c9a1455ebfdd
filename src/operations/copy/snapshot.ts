import { LiveDigest } from '../../archive-host/live-digest.js';
import { sha256, type StoredRecord } from '../../archive-host/record.js';
import type { FoundSession } from '../../host/found-session.js';
import type { Parts } from '../../host/parts.js';
import { isRecord } from '../../input/options.js';
import { guarded } from '../../journal/faults.js';
import type { Journal } from '../../journal/journal.js';
import type { LogReader } from '../../journal/log-reader.js';
import type { LogRecord } from '../../journal/log-record.js';
import type { Message } from '../../model/messages.js';
import { ownStored } from '../../store/recent-histories.js';
import { countMessages, readHistory } from '../../store/history-log.js';
import { incarnationOf, stampOf } from '../../store/ownership.js';
import type { SessionMeta } from '../../store/session-store.js';

export type Details = Pick<SessionMeta, 'title' | 'meta'>;

/** One side of a copy. */
export interface Side {
  readonly parts: Parts;
  /** The store's, where its records can be copied as they are. */
  readonly journal: Journal | undefined;
}

/**
 * What copies have written of a session, kept beside it. A title has no time and a rewrite leaves no trail, so only this
 * tells a backup that may be brought up to date from a session that has been changed where it lies.
 */
export interface CopyMark {
  /** When it was read from the place where it was in use. */
  readonly asOfMs: number;
  /** Digests of the details and the history. It is written first, so it has those from before a copy too. */
  readonly digests: readonly string[];
}

export const MARK_BLOB: string = 'copied';

/** One session's parts, each as it was when it was opened. It takes no lease, and must be closed. */
export class Snapshot {
  readonly found: FoundSession;
  archive: LogReader | undefined;
  cache: LogReader | undefined;
  /** The history's, where the side has a journal. */
  log: LogReader | undefined;
  /** `undefined` without a history. */
  meta: Omit<SessionMeta, 'updatedAt'> | undefined;
  readonly #side: Side;
  #messages: readonly Message[] | undefined;

  constructor(side: Side, found: FoundSession) {
    this.#side = side;
    this.found = found;
  }

  /** The hosts first, so that a turn in between leaves the history ahead, which an open catches up with. */
  async open(): Promise<void> {
    for (const { kind, journal } of this.#side.parts.cores)
      if (this.found.holdings[kind]) this[kind] = await journal.openReader(this.found.sessionId);
    await this.openHistory();
  }

  async openHistory(): Promise<void> {
    const { parts, journal } = this.#side;
    const { sessionId, holdings } = this.found;
    if (!holdings.store) return;
    this.log?.close();
    this.log = await journal?.openReader(sessionId);
    const record = journal ? undefined : await guarded('store', async () => parts.store.get(sessionId));
    this.#messages = record ? ownStored(record.messages) : undefined;
    this.meta = this.log
      ? { sessionId, createdAt: this.log.header.createdAt, ...(this.log.details as Details) }
      : record?.meta;
  }

  async messages(): Promise<readonly Message[]> {
    return (this.#messages ??= this.log ? await readHistory(this.log) : []);
  }

  /** When the history last changed, as its copy will say. */
  async historyTimeMs(): Promise<number> {
    return (await this.log?.last())?.atMs ?? this.log?.updatedAtMs ?? this.found.lastUsedAtMs;
  }

  /** A turn's end is written to the parts side by side, so the archive may have it first. */
  async isArchiveAhead(): Promise<boolean> {
    const last = (await this.archive?.last())?.value() as StoredRecord | undefined;
    if (!this.meta || last?.record.recordKind !== 'turn') return false;
    const { log, archive } = this;
    if (log && (log.updatedAtMs > (archive as LogReader).updatedAtMs || (await countMessages(log)) === last.live.total))
      return false;
    return new LiveDigest((await this.messages()).slice(0, last.live.total)).mark().digest !== last.live.digest;
  }

  /** Of the details and of the history, as a store with or without a journal would hold them. */
  async digests(inJournal: boolean = Boolean(this.log)): Promise<[details: string, history: string]> {
    const history = inJournal ? Math.round((await this.historyTimeMs()) * 1000) : (await this.messages()).map(digestOf);
    return [digestOf(this.meta && detailsIn(this.meta)), digestOf(history)];
  }

  async mark(): Promise<CopyMark | undefined> {
    const bytes = await (this.log ?? this.archive)?.readBlob(MARK_BLOB);
    return bytes && (JSON.parse(bytes.toString()) as CopyMark);
  }

  close(): void {
    for (const log of [this.archive, this.cache, this.log]) log?.close();
  }
}

/** With the incarnation spelled out, since a store that dates its own records would give an unstamped one another. */
export function detailsIn(stored: Omit<SessionMeta, 'updatedAt'>): Details {
  const tansr = { ...stampOf(stored), incarnation: incarnationOf(stored) };
  return { ...(typeof stored.title === 'string' && { title: stored.title }), meta: { ...stored.meta, tansr } };
}

/** Whatever the order of the keys, which a database may not keep. */
export function digestOf(value: unknown): string {
  const sorted = (_name: string, one: unknown): unknown =>
    isRecord(one) ? Object.fromEntries(Object.entries(one).sort(([a], [b]) => (a < b ? -1 : 1))) : one;
  return sha256(JSON.stringify(value ?? null, sorted));
}

export async function recordAt(log: LogReader, sequence: number): Promise<LogRecord | undefined> {
  if (sequence > ((await log.last())?.sequence ?? 0)) return undefined;
  for await (const [record] of log.forwards(sequence)) return record;
  return undefined;
}
