import type { Json } from '../input/json.js';
import type { AppKeys } from '../keys/app-keys.js';
import { SealingKey } from '../keys/sealing-key.js';
import { pace } from '../lifecycle/pace.js';
import { Serial } from '../lifecycle/serial.js';
import { writeTimeMs } from './clock.js';
import { forgetDecoded } from './decoded-logs.js';
import type { DriverLease, StoredBlob } from './driver.js';
import { corrupted, guarded, leaseLost, sessionNotFound } from './faults.js';
import { dataKeyOf, detailsOf, keyContext, requireHeader, sealDetails } from './header.js';
import type { Attributes, Header, Intent, JournalEntry } from './header.js';
import { encodeDocument, encodeLine, START, type Link } from './line.js';
import { blobContext, LogReader, readBlob, type LogContext } from './log-reader.js';
import { recordContext, type LogRecord } from './log-record.js';

/** Its JSON text, which is dated now; or that, with the time at which the conversation changed by it. */
export type NewRecord = string | { readonly json: string; readonly atMs: number };

export type RecordBatches = Iterable<readonly NewRecord[]> | AsyncIterable<readonly NewRecord[]>;

export interface NewSession {
  readonly attributes?: Attributes;
  readonly details?: Json;
  readonly createdAt?: string;
}

/**
 * The lease on one session, which need not exist yet. Writes run in the order of their calls and are durable when they
 * resolve; a failed one leaves nothing that a later one would follow. It must be released.
 */
export class LogWriter {
  readonly sessionId: string;
  readonly #context: LogContext;
  readonly #lease: DriverLease;
  readonly #keys: AppKeys;
  readonly #writes = new Serial<string>();
  readonly #onRelease: (released: Promise<void>) => void;
  readonly #entry: JournalEntry | undefined;
  #exists: boolean;
  #header: Header | undefined;
  #dataKey: SealingKey | undefined;
  /** Unknown until the log has been checked, and again after a failed replace. */
  #tail: Link | undefined;
  #released = false;
  #writtenBytes = 0;

  constructor(
    context: LogContext,
    held: { sessionId: string; lease: DriverLease; keys: AppKeys; entry: JournalEntry | undefined },
    onRelease: (released: Promise<void>) => void,
  ) {
    this.sessionId = held.sessionId;
    this.#context = context;
    this.#lease = held.lease;
    this.#keys = held.keys;
    this.#entry = held.entry;
    this.#exists = held.entry?.exists ?? false;
    this.#header = held.entry?.header;
    this.#onRelease = onRelease;
  }

  /** The session as it was found when the lease was taken. */
  get found(): JournalEntry | undefined {
    return this.#entry;
  }

  get exists(): boolean {
    return this.#exists;
  }

  /** The last acknowledged record, once a write has found it. */
  get tail(): Link | undefined {
    return this.#tail;
  }

  /** What this lease has written of records and blobs: at least what it has added to the stored size. */
  get writtenBytes(): number {
    return this.#writtenBytes;
  }

  /** Throws unless the session exists with a whole header. */
  get header(): Header {
    if (!this.#exists) throw sessionNotFound();
    return requireHeader(this.#context.owner, this.sessionId, this.#header, this.#entry?.location ?? 'the session');
  }

  /** `undefined` for a plain log. Before `create`, the key that it will use. */
  get dataKey(): SealingKey | undefined {
    if (this.#released) throw leaseLost();
    if (this.#exists) return (this.#dataKey ??= dataKeyOf(this.#context.owner, this.header, this.#keys));
    return (this.#dataKey ??= this.#keys.sealing ? SealingKey.random() : undefined);
  }

  get details(): Json | undefined {
    return detailsOf(this.#context.owner, this.header, this.dataKey);
  }

  /** Runs `read` on the log as it is now. */
  async read<T>(read: (log: LogReader) => Promise<T>): Promise<T> {
    const log = await LogReader.open(this.#context, this.sessionId, this.#keys);
    if (!log) throw sessionNotFound();
    try {
      return await read(log);
    } finally {
      log.close();
    }
  }

  /** The bytes of an unfinished append, which the next append cuts off. A log that cannot be read fails elsewhere. */
  async tornBytes(): Promise<number> {
    return this.#exists ? this.read(async (log) => log.tornBytes).catch(() => 0) : 0;
  }

  /** The last record, once the whole log is known to be undamaged: nothing may be added to a damaged one. */
  lastRecord(): Promise<LogRecord | undefined> {
    return this.#write(() => this.#findTail());
  }

  /** The session appears whole, with these records and the blobs written before, or not at all. */
  create({ attributes = {}, details, createdAt }: NewSession, records: RecordBatches = []): Promise<void> {
    return this.#write(async () => {
      const { sessionId, dataKey } = this;
      const header: Header = {
        sessionId,
        createdAt: createdAt ?? new Date().toISOString(),
        attributes,
        key: this.#keys.wrap(keyContext(this.#context.owner, { sessionId, attributes }), dataKey),
        details: sealDetails(details, dataKey),
      };
      await this.#writeWholeLog(records, (lines) => this.#lease.create(encodeDocument(header), lines));
      this.#exists = true;
      this.#header = header;
    });
  }

  /** `atMs` dates the records that bring no time of their own. */
  append(records: readonly NewRecord[], atMs?: number): Promise<void> {
    return this.#write(async () => {
      if (!this.#tail) await this.#findTail();
      const previous = this.#tail as Link;
      const { lines, tail } = await this.#encode(previous, records, atMs);
      await this.#lease.append(previous.sequence + 1, lines);
      this.#tail = tail;
      this.#count(lines);
    });
  }

  /** Swaps the whole log for these records, atomically. */
  replace(records: RecordBatches): Promise<void> {
    return this.#write(async () => {
      if (!this.#tail) await this.#findTail();
      await this.#writeWholeLog(records, (lines) => this.#dropping(this.#lease.replace(lines)));
    });
  }

  setDetails(details: Json, attributes?: Attributes): Promise<void> {
    return this.#write(() => this.#changeHeader({ ...(attributes && { attributes }) }, { details }));
  }

  setImportedAt(importedAt: string): Promise<void> {
    return this.#write(() => this.#changeHeader({ importedAt }));
  }

  /**
   * Gives the data key a new generation, wrapped with the current app key. Whatever is written from here on is closed
   * to an earlier copy of the header.
   */
  renewKey(): Promise<void> {
    return this.#write(() => this.#changeHeader({}, { dataKey: this.dataKey?.renewed() }));
  }

  /** After `renewKey`, and after the log and each blob were written again: makes the bytes from before unreadable. */
  dropOlderKeys(): Promise<void> {
    return this.#write(() => this.#changeHeader({}, { dataKey: this.dataKey?.newestAlone() }));
  }

  /** The intent that was found with the lease. One that cannot be read is an error, since it may be confirmed. */
  foundIntent(): Intent | undefined {
    const entry = this.#entry;
    if (entry?.intentDamaged)
      throw corrupted(this.#context.owner, `the pending delete of ${entry.location} is unreadable`);
    return entry?.intent;
  }

  setIntent(intent: Intent | undefined): Promise<void> {
    return this.#write(() => this.#lease.writeIntent(intent && encodeDocument(intent)));
  }

  /** Sealed with the data key. `name` is stored as it is: see `SealingKey.nameOf`. */
  writeBlob(name: string, bytes: Uint8Array, { durable }: { durable: boolean }): Promise<void> {
    const context = blobContext(name);
    return this.#write(async () => {
      const stored = this.dataKey?.seal(context, bytes) ?? bytes;
      await this.#lease.writeBlob(name, stored, durable);
      this.#writtenBytes += stored.length;
    }, context);
  }

  /** `undefined` if the blob is missing, torn or changed. */
  async readBlob(name: string): Promise<Buffer | undefined> {
    return readBlob(this.#context, this.sessionId, this.dataKey, name);
  }

  removeBlob(name: string): Promise<void> {
    return this.#write(() => this.#lease.removeBlob(name), blobContext(name));
  }

  listBlobs(): Promise<StoredBlob[]> {
    return this.#write(() => this.#context.driver.listBlobs(this.sessionId));
  }

  /** Says who holds the session, to whoever finds it busy. */
  announce(holder: string): Promise<void> {
    return this.#write(() => this.#lease.announce(holder), 'holder');
  }

  /** `lease_lost` unless the lease is still held. */
  touch(): Promise<void> {
    return this.#write(() => this.#lease.touch());
  }

  /** Erases the data key, the log and the blobs, however damaged. The intent and the lease stay. */
  remove(): Promise<void> {
    return this.#write(async () => {
      await this.#dropping(this.#lease.remove());
      this.#exists = false;
      this.#header = this.#dataKey = this.#tail = undefined;
    });
  }

  /** Writes that have not begun are refused from this call on; it waits for those that have. */
  release(): Promise<void> {
    this.#released = true;
    const released = guarded(this.#context.owner, async () => {
      await this.#writes.settled();
      try {
        const version = this.#tail && this.#lease.version;
        if (version) this.#context.wholeVersions.set(this.sessionId, version);
      } finally {
        this.#dataKey = this.#tail = undefined;
        await this.#lease.release();
      }
    });
    this.#onRelease(released);
    return released;
  }

  #write<T>(write: () => Promise<T>, queue = 'log'): Promise<T> {
    return this.#writes.run(queue, () =>
      this.#released ? Promise.reject(leaseLost()) : guarded(this.#context.owner, write),
    );
  }

  /** What leaves the log leaves this process's memory too. */
  #dropping(write: Promise<void>): Promise<void> {
    return write.finally(() => forgetDecoded(this.#context.driver.locationOf(this.sessionId)));
  }

  #findTail(): Promise<LogRecord | undefined> {
    return this.read(async (log) => {
      if (!log.knownWhole) await log.verify();
      const last = await log.last();
      // Once known, the tail is the last acknowledged record, whatever a failed append may have left after it.
      this.#tail ??= last ? { sequence: last.sequence, checksum: last.checksum } : START;
      return last;
    });
  }

  async #writeWholeLog(
    records: RecordBatches,
    write: (lines: AsyncIterable<Buffer[]>) => Promise<void>,
  ): Promise<void> {
    let tail = START;
    const encode = async (batch: readonly NewRecord[]): Promise<Buffer[]> => {
      const encoded = await this.#encode(tail, batch);
      tail = encoded.tail;
      this.#count(encoded.lines);
      return encoded.lines;
    };
    this.#tail = undefined;
    await write(
      (async function* () {
        for await (const batch of records) yield encode(batch);
      })(),
    );
    this.#tail = tail;
  }

  #count(lines: readonly Buffer[]): void {
    for (const line of lines) this.#writtenBytes += line.length + 1;
  }

  async #encode(
    previous: Link,
    records: readonly NewRecord[],
    atMs = writeTimeMs(),
  ): Promise<{ lines: Buffer[]; tail: Link }> {
    const dataKey = this.dataKey;
    const lines: Buffer[] = [];
    let tail = previous;
    for (const record of records) {
      if (lines.length > 0) await pace();
      const [json, at] = typeof record === 'string' ? [record, atMs] : [record.json, record.atMs];
      const sealed = dataKey?.seal(recordContext(this.sessionId, tail), json).toString('base64');
      const { bytes, sequence, checksum } = encodeLine(tail, sealed ?? json, sealed !== undefined, at);
      tail = { sequence, checksum };
      lines.push(bytes);
    }
    return { lines, tail };
  }

  async #changeHeader(
    fields: Partial<Header>,
    { details = this.details, dataKey = this.dataKey }: { details?: Json; dataKey?: SealingKey } = {},
  ): Promise<void> {
    const changed = { ...this.header, ...fields };
    const context = keyContext(this.#context.owner, changed);
    let { key } = changed;
    if (key && (fields.attributes || dataKey !== this.dataKey)) {
      // An earlier copy of the header, under an older app key, must not open what follows.
      if (dataKey === this.dataKey && !this.#keys.isWrappedByCurrent(keyContext(this.#context.owner, this.header), key))
        dataKey = dataKey?.renewed();
      key = this.#keys.wrap(context, dataKey);
    }
    const header = { ...changed, key, details: sealDetails(details, dataKey) };
    await this.#lease.writeHeader(encodeDocument(header));
    this.#header = header;
    if (dataKey) this.#dataKey?.become(dataKey);
  }
}
