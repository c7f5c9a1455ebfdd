import { randomUUID } from 'node:crypto';
import type { DriverLease, LineBatches } from '../driver.js';
import { timeOf } from '../line.js';
import { spansOf, type AppendQueue } from './append-queue.js';
import type { Database } from './database.js';
import { endUserOf } from './filing.js';
import type { KeptLease, LeaseKeeper } from './lease-keeper.js';

/** A new log is sent in statements of about this size. */
const STAGE_BYTES = 1024 * 1024;

/** What the leases of one storage share. */
export interface LeaseContext {
  readonly database: Database;
  readonly keeper: LeaseKeeper;
  readonly appends: AppendQueue;
}

interface Held {
  readonly key: string;
  /** Random, because the fence starts again when a session's row has been removed. */
  readonly holder: string;
  readonly fence: string;
}

/** One session's row, leased. Each write is one statement that checks the fence. */
export class PostgresLease implements DriverLease, KeptLease {
  readonly key: string;
  readonly holder: string;
  version: string | undefined;
  readonly #fence: string;
  readonly #database: Database;
  readonly #keeper: LeaseKeeper;
  readonly #appends: AppendQueue;
  #writes = 0;
  /** The last append has failed, and may have left lines that only an append of its own takes back. */
  #mayHaveLeftLines = false;
  /** The number of a write that would swap the log, and whose outcome is unknown. */
  #doubtfulWrite: number | undefined;

  private constructor({ database, keeper, appends }: LeaseContext, { key, holder, fence }: Held) {
    this.#database = database;
    this.#keeper = keeper;
    this.#appends = appends;
    this.key = key;
    this.holder = holder;
    this.#fence = fence;
  }

  static async take(
    shared: LeaseContext,
    { key, owner }: { key: string; owner: string },
  ): Promise<PostgresLease | undefined> {
    const { database, keeper } = shared;
    await database.createSchema();
    const holder = randomUUID();
    const fence = await database.call('take', [key, owner, holder, keeper.leaseMs]).catch(async (error) => {
      // Only the answer may have been lost. If this fails too, the lease runs out by itself.
      await database.call('release', [key, holder]).catch(() => {});
      throw error;
    });
    if (fence === undefined) return undefined;
    const lease = new PostgresLease(shared, { key, holder, fence });
    keeper.keep(lease);
    return lease;
  }

  create(header: string, lines: LineBatches): Promise<void> {
    return this.#swapLog(header, lines);
  }

  replace(lines: LineBatches): Promise<void> {
    return this.#swapLog(undefined, lines);
  }

  append(firstSequence: number, lines: readonly Buffer[]): Promise<void> {
    return this.#changeLog(async (version) => {
      const { key, holder } = this;
      const atMs = timeIn(lines.at(-1));
      this.#writes += 1;
      const claim = { key, holder, fence: this.#fence, write: this.#writes };
      const mayShare = !this.#mayHaveLeftLines;
      this.#mayHaveLeftLines = true;
      if (!(mayShare && (await this.#appends.add({ ...claim, version, first: firstSequence, at_ms: atMs }, lines))))
        await this.#writeInOrder('append', [version, ...packLines(firstSequence, lines), atMs]);
      this.#mayHaveLeftLines = false;
    });
  }

  writeHeader(header: string): Promise<void> {
    return this.#writeInOrder('write_header', [Buffer.from(header), endUserOf(header)]);
  }

  writeIntent(intent: string | undefined): Promise<void> {
    return this.#writeInOrder('write_intent', [intent === undefined ? null : Buffer.from(intent)]);
  }

  writeBlob(name: string, bytes: Uint8Array, durable: boolean): Promise<void> {
    return this.#write('write_blob', null, [name, Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length), durable]);
  }

  removeBlob(name: string): Promise<void> {
    return this.#write('remove_blob', null, [name]);
  }

  announce(holder: string): Promise<void> {
    return this.#write('announce', null, [holder]);
  }

  touch(): Promise<void> {
    return this.#write('touch', null, []);
  }

  remove(): Promise<void> {
    this.version = undefined;
    return this.#writeInOrder('remove', []);
  }

  async release(): Promise<void> {
    // First, so that a lease which cannot be released runs out.
    this.#keeper.drop(this);
    await this.#database.call('release', [this.key, this.holder]);
  }

  async settle(): Promise<void> {
    const write = this.#doubtfulWrite;
    if (write === undefined) return;
    await this.#database.query(
      `UPDATE ${this.#database.schema}.journal_sessions SET last_write = greatest(last_write, $3)
       WHERE key = $1 AND holder = $2`,
      [this.key, this.holder, write],
    );
    if (this.#doubtfulWrite === write) this.#doubtfulWrite = undefined;
  }

  /** Not in a transaction: `batches` may itself read through the pool, which may have a single connection. */
  async #swapLog(header: string | undefined, batches: LineBatches): Promise<void> {
    const log = randomUUID();
    const unsent: Buffer[] = [];
    let lineCount = 0;
    let sizeBytes = 0;
    let sentBytes = 0;
    let last: Buffer | undefined;
    const takeUnsent = (): unknown[] => packLines(lineCount - unsent.length + 1, unsent.splice(0));
    for await (const batch of batches) {
      for (const line of batch) {
        unsent.push((last = line));
        lineCount += 1;
        sizeBytes += line.length;
        if (sizeBytes - sentBytes < STAGE_BYTES) continue;
        sentBytes = sizeBytes;
        await this.#writeInOrder('stage', [log, ...takeUnsent()]);
      }
    }
    try {
      const [bytes, endUser] = header === undefined ? [null, null] : [Buffer.from(header), endUserOf(header)];
      await this.#changeLog((version) =>
        this.#writeInOrder('swap', [version, bytes, sizeBytes, log, ...takeUnsent(), timeIn(last), endUser]),
      );
    } catch (error) {
      this.#doubtfulWrite = this.#writes;
      throw error;
    }
  }

  async #changeLog(write: (version: string) => Promise<void>): Promise<void> {
    const version = randomUUID();
    this.version = undefined;
    await write(version);
    this.version = version;
  }

  /** Numbered, so that a write that was given up on cannot land after a later one. */
  #writeInOrder(name: string, values: unknown[]): Promise<void> {
    this.#writes += 1;
    return this.#write(name, this.#writes, values);
  }

  async #write(name: string, write: number | null, values: unknown[]): Promise<void> {
    await this.#database.call(name, [this.key, this.holder, this.#fence, write, this.#keeper.leaseMs, ...values]);
  }
}

function packLines(firstSequence: number, lines: readonly Buffer[]): unknown[] {
  const { starts, lengths } = spansOf(lines, 0);
  return [firstSequence, Buffer.concat(lines), starts, lengths];
}

function timeIn(line: Buffer | undefined): number | null {
  return (line && timeOf(line)) ?? null;
}
