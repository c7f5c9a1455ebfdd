import type { LRUCache } from 'lru-cache';
import type { TansrSdkError } from '../errors.js';
import type { Json } from '../input/json.js';
import type { AppKeys } from '../keys/app-keys.js';
import type { SealingKey } from '../keys/sealing-key.js';
import type { JournalDriver, LogOwner, StoredBlob, StoredLine, StoredLog } from './driver.js';
import { corrupted, guarded, storageFailed } from './faults.js';
import { dataKeyOf, detailsOf, lastChangeOf, requireHeader, type Header } from './header.js';
import { decodeDocument, decodeLine, START, type Line } from './line.js';
import { LogRecord } from './log-record.js';

/** What the readers and writers of one journal share. */
export interface LogContext {
  readonly owner: LogOwner;
  readonly driver: JournalDriver;
  /** For recent sessions, the version of the log that this process last found whole. */
  readonly wholeVersions: LRUCache<string, string>;
}

export function blobContext(name: string): string {
  return `blob ${name}`;
}

/** One session's log as it was when this was opened. It takes no lease. It must be closed. */
export class LogReader {
  readonly header: Header;
  /** `undefined` for a plain log. */
  readonly dataKey: SealingKey | undefined;
  readonly #context: LogContext;
  readonly #log: StoredLog;

  private constructor(context: LogContext, log: StoredLog, sessionId: string, keys: AppKeys) {
    this.#context = context;
    this.#log = log;
    this.header = requireHeader(context.owner, sessionId, decodeDocument<Header>(log.header), log.location);
    this.dataKey = dataKeyOf(context.owner, this.header, keys);
  }

  /** `undefined` unless the session exists. */
  static async open(context: LogContext, sessionId: string, keys: AppKeys): Promise<LogReader | undefined> {
    const log = await guarded(context.owner, () => context.driver.read(sessionId));
    try {
      return log && new LogReader(context, log, sessionId, keys);
    } catch (error) {
      log?.close();
      throw error;
    }
  }

  get details(): Json | undefined {
    return detailsOf(this.#context.owner, this.header, this.dataKey);
  }

  get updatedAtMs(): number {
    return lastChangeOf(this.#log, this.header);
  }

  /** The bytes of an unfinished append, which the next writer cuts off. */
  get tornBytes(): number {
    return this.#log.tornBytes;
  }

  /** Whether this process has already found these very bytes whole. */
  get knownWhole(): boolean {
    return this.#context.wholeVersions.get(this.header.sessionId) === this.#log.version;
  }

  /** Batches of bounded size. At damage it gives the whole records before it, then throws. */
  async *forwards(firstSequence = 1): AsyncGenerator<LogRecord[]> {
    let sequence = firstSequence;
    let checksum = firstSequence === 1 ? START.checksum : undefined;
    yield* this.#check(
      this.#log.forwards(firstSequence),
      (line) => {
        if (line.sequence !== sequence || line.previousChecksum !== (checksum ?? line.previousChecksum)) return false;
        sequence += 1;
        checksum = line.checksum;
        return true;
      },
      () => `record ${sequence}`,
    );
    if (firstSequence === 1) this.#context.wholeVersions.set(this.header.sessionId, this.#log.version);
  }

  /** Newest first, from the record before `beforeSequence`. */
  async *backwards(beforeSequence = Infinity): AsyncGenerator<LogRecord[]> {
    if (beforeSequence <= 1) return;
    let later: Line | undefined;
    const position = (): string => (later ? `record ${later.sequence - 1}` : 'the last record');
    // A page that starts short of where it was asked to is right only if the log ends there.
    const first =
      beforeSequence === Infinity ? undefined : Math.min(beforeSequence - 1, (await this.last())?.sequence ?? 0);
    yield* this.#check(
      this.#log.backwards(beforeSequence),
      (line) => {
        if (later && (line.sequence !== later.sequence - 1 || line.checksum !== later.previousChecksum)) return false;
        if (!later && line.sequence !== (first ?? line.sequence)) return false;
        later = line;
        return true;
      },
      position,
    );
    if (later ? later.sequence !== 1 : first) throw this.#damage(position(), undefined);
  }

  async last(): Promise<LogRecord | undefined> {
    for await (const [record] of this.backwards()) return record;
    return undefined;
  }

  /** Checks every record's checksum and the chain, without unsealing any. */
  async verify(): Promise<void> {
    const batches = this.forwards();
    while (!(await batches.next()).done);
  }

  readBlob(name: string): Promise<Buffer | undefined> {
    return readBlob(this.#context, this.header.sessionId, this.dataKey, name);
  }

  listBlobs(): Promise<StoredBlob[]> {
    return guarded(this.#context.owner, () => this.#context.driver.listBlobs(this.header.sessionId));
  }

  close(): void {
    this.#log.close();
  }

  async *#check(
    batches: AsyncIterable<StoredLine[]>,
    follows: (line: Line) => boolean,
    position: () => string,
  ): AsyncGenerator<LogRecord[]> {
    const source = { sessionId: this.header.sessionId, dataKey: this.dataKey, damage: this.#damage.bind(this) };
    try {
      for await (const batch of batches) {
        const records: LogRecord[] = [];
        for (const { bytes, offset } of batch) {
          const line = decodeLine(bytes);
          if (!line || line.sealed !== Boolean(this.dataKey) || !follows(line)) {
            if (records.length > 0) yield records;
            throw this.#damage(position(), offset);
          }
          records.push(new LogRecord(source, line, offset));
        }
        if (records.length > 0) yield records;
      }
    } catch (error) {
      throw storageFailed(this.#context.owner, error);
    }
  }

  #damage(record: string, offset: number | undefined): TansrSdkError {
    const atByte = offset === undefined ? '' : ` at byte ${offset}`;
    return corrupted(
      this.#context.owner,
      `${record}${atByte} of ${this.#log.location} is changed, missing or misplaced`,
    );
  }
}

/** `undefined` if the blob is missing, torn or changed. */
export async function readBlob(
  { owner, driver }: LogContext,
  sessionId: string,
  dataKey: SealingKey | undefined,
  name: string,
): Promise<Buffer | undefined> {
  const stored = await guarded(owner, () => driver.readBlob(sessionId, name));
  return stored && dataKey ? dataKey.unseal(blobContext(name), stored) : stored;
}
