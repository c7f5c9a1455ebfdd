import { randomUUID } from 'node:crypto';
import type { DriverLease, LineBatches } from '../driver.js';
import { timeOf } from '../line.js';
import type { Database } from './database.js';
import type { KeptLease, LeaseKeeper } from './lease-keeper.js';

/** A new log is sent in statements of about this size. */
const STAGE_BYTES = 1024 * 1024;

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
  #writes = 0;
  /** The number of a write that would swap the log, and whose outcome is unknown. */
  #doubtfulWrite: number | undefined;

  private constructor(database: Database, keeper: LeaseKeeper, { key, holder, fence }: Held) {
    this.#database = database;
    this.#keeper = keeper;
    this.key = key;
    this.holder = holder;
    this.#fence = fence;
  }

  static async take(
    database: Database,
    keeper: LeaseKeeper,
    { key, owner }: { key: string; owner: string },
  ): Promise<PostgresLease | undefined> {
    await database.createSchema();
    const holder = randomUUID();
    const fence = await database.call<string>('take', [key, owner, holder, keeper.leaseMs]).catch(async (error) => {
      // Only the answer may have been lost. If this fails too, the lease runs out by itself.
      await database.call('release', [key, holder]).catch(() => {});
      throw error;
    });
    if (fence === undefined) return undefined;
    const lease = new PostgresLease(database, keeper, { key, holder, fence });
    keeper.keep(lease);
    return lease;
  }

  create(header: string, lines: LineBatches): Promise<void> {
    return this.#swapLog(Buffer.from(header), lines);
  }

  replace(lines: LineBatches): Promise<void> {
    return this.#swapLog(null, lines);
  }

  append(firstSequence: number, lines: readonly Buffer[]): Promise<void> {
    return this.#changeLog('append', packLines(firstSequence, lines), lines.at(-1));
  }

  writeHeader(header: string): Promise<void> {
    return this.#writeInOrder('write_header', [Buffer.from(header)]);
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
  async #swapLog(header: Buffer | null, batches: LineBatches): Promise<void> {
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
      await this.#changeLog('swap', [header, sizeBytes, log, ...takeUnsent()], last);
    } catch (error) {
      this.#doubtfulWrite = this.#writes;
      throw error;
    }
  }

  async #changeLog(name: string, values: unknown[], last: Buffer | undefined): Promise<void> {
    const version = randomUUID();
    this.version = undefined;
    await this.#writeInOrder(name, [version, ...values, (last && timeOf(last)) ?? null]);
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
  const starts: number[] = [];
  let end = 0;
  for (const line of lines) {
    starts.push(end);
    end += line.length;
  }
  return [firstSequence, Buffer.concat(lines), starts, lines.map((line) => line.length)];
}
