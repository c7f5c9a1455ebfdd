import { createHash } from 'node:crypto';
import { TansrSdkError } from '../../errors.js';
import { Budget } from '../../lifecycle/budget.js';
import {
  LEDGER_ID,
  type DriverLease,
  type JournalDriver,
  type Latest,
  type LogOwner,
  type StoredBlob,
  type StoredLog,
  type StoredSession,
  type Whose,
} from '../driver.js';

import type { Database } from './database.js';
import { fileRows, verifyFiling } from './filing.js';
import type { LeaseKeeper } from './lease-keeper.js';
import { PostgresLease, type LeaseContext } from './postgres-lease.js';
import { PostgresLog } from './postgres-log.js';
import { bytesOf, endUserBytes, epochMs, filedUnder, hex } from './schema.js';

const MEDIUM_POLL_MS = 20;
/** Long enough for the holder to wait out a keyring. */
const MEDIUM_WAIT_MS = 60_000;

const IS_HELD = 'holder IS NOT NULL AND expires_at > clock_timestamp()';
/** A log without lines is dated by its header, and so by another clock than the row is. */
const USED_BY = "CASE WHEN log_lines > 0 THEN updated_at ELSE updated_at + interval '1 minute' END";

interface SessionRow {
  readonly key: string;
  readonly header: string | null;
  readonly intent: string | null;
  readonly size: string;
  readonly updated: string | null;
  readonly used_by: string;
  readonly unfiled?: string;
}

/** One owner's journal in a PostgreSQL schema. */
export class PostgresDriver implements JournalDriver {
  readonly location: string;
  readonly #owner: LogOwner;
  readonly #database: Database;
  readonly #keeper: LeaseKeeper;
  readonly #shared: LeaseContext;
  /**
   * The medium's document is the header of a row of its own, guarded by a lease. A lock would hold a connection while
   * `change` runs, which needs another to list the sessions.
   */
  readonly #medium: { readonly key: string; readonly owner: string };

  constructor(owner: LogOwner, shared: LeaseContext) {
    const { database, keeper } = shared;
    this.location = `PostgreSQL schema ${database.name}`;
    this.#owner = owner;
    this.#database = database;
    this.#keeper = keeper;
    this.#shared = shared;
    this.#medium = { key: keyOf('medium', owner), owner: 'medium' };
  }

  locationOf(sessionId: string): string {
    return this.#locationOf(keyOf(this.#owner, sessionId));
  }

  async readMedium(): Promise<string | undefined> {
    const [row] = await this.#database.read<Pick<SessionRow, 'header'>>(
      `SELECT ${hex('header')} AS header FROM ${this.#database.schema}.journal_sessions WHERE key = $1`,
      [this.#medium.key],
    );
    return bytesOf(row?.header)?.toString();
  }

  async updateMedium(change: (current: string | undefined) => Promise<string>): Promise<void> {
    const lease = await this.#leaseMedium();
    try {
      const current = await this.readMedium();
      const next = await change(current);
      if (next !== current) await lease.writeHeader(next);
    } finally {
      // It runs out by itself, and the outcome of the change is what the caller needs to hear.
      await lease.release().catch(() => {});
    }
  }

  list(): Promise<StoredSession[]> {
    return this.#describe('owner = $1', [this.#owner]);
  }

  async listOf({ endUserId }: Whose): Promise<StoredSession[]> {
    return (await this.#rowsOf(endUserId)).map((row) => this.#toSession(row));
  }

  /** The server sorts. An index on the time would be written at every append, which now touches no index of this table. */
  async listLatest(count: number, endUserId: string | null | undefined): Promise<Latest<StoredSession>> {
    const limit = Number.isSafeInteger(count) ? count + 1 : 'ALL';
    const rows = await this.#rowsOf(endUserId, `ORDER BY ${USED_BY} DESC LIMIT ${limit}`);
    const afterMs = rows.length > count ? Number(rows.at(-1)?.used_by) : -Infinity;
    return { sessions: rows.map((row) => this.#toSession(row)), afterMs };
  }

  async verifyIndex(): Promise<string[]> {
    return (await verifyFiling(this.#database, this.#owner)).map((key) => this.#locationOf(key));
  }

  async stat(sessionId: string): Promise<StoredSession | undefined> {
    return (await this.#describe('key = $1', [keyOf(this.#owner, sessionId)]))[0];
  }

  async statEach(sessionIds: readonly string[]): Promise<StoredSession[]> {
    const keys = sessionIds.map((sessionId) => keyOf(this.#owner, sessionId));
    return keys.length === 0 ? [] : this.#describe('key = ANY($1::uuid[])', [keys]);
  }

  async read(sessionId: string): Promise<StoredLog | undefined> {
    const key = keyOf(this.#owner, sessionId);
    // After a failed replace the writer reads to learn which log is there, and that answer must stay true.
    await this.#keeper.get(key)?.settle();
    return PostgresLog.open(this.#database, key, this.#locationOf(key));
  }

  async readBlob(sessionId: string, name: string): Promise<Buffer | undefined> {
    const [row] = await this.#database.read<{ bytes: string }>(
      `SELECT ${hex('bytes')} AS bytes FROM ${this.#database.schema}.journal_blobs WHERE key = $1 AND name = $2`,
      [keyOf(this.#owner, sessionId), name],
    );
    return bytesOf(row?.bytes);
  }

  async listBlobs(sessionId: string): Promise<StoredBlob[]> {
    const rows = await this.#database.read<{ name: string; size: string; updated: string }>(
      `SELECT name, octet_length(bytes)::text AS size, ${epochMs('updated_at')} AS updated
       FROM ${this.#database.schema}.journal_blobs WHERE key = $1`,
      [keyOf(this.#owner, sessionId)],
    );
    return rows.map(({ name, size, updated }) => ({ name, sizeBytes: Number(size), updatedAtMs: Number(updated) }));
  }

  lease(sessionId: string): Promise<DriverLease | undefined> {
    const owner = sessionId === LEDGER_ID ? 'ledger' : this.#owner;
    return PostgresLease.take(this.#shared, { key: keyOf(this.#owner, sessionId), owner });
  }

  leaseAt(location: string): Promise<DriverLease | undefined> {
    const key = location.slice(location.lastIndexOf('/') + 1);
    return PostgresLease.take(this.#shared, { key, owner: this.#owner });
  }

  async listRemains(): Promise<string[]> {
    const { schema } = this.#database;
    const byIndex = (await this.#database.has(2)) ? `AND ${filedUnder(schema)} = ''` : '';
    const rows = await this.#database.read<Pick<SessionRow, 'key'>>(
      `SELECT key::text FROM ${schema}.journal_sessions
       WHERE owner = $1 ${byIndex} AND log IS NULL AND intent IS NULL AND NOT (${IS_HELD})`,
      [this.#owner],
    );
    return rows.map(({ key }) => this.#locationOf(key));
  }

  async isLeased(sessionId: string): Promise<boolean> {
    const text = `SELECT FROM ${this.#database.schema}.journal_sessions WHERE key = $1 AND ${IS_HELD}`;
    return (await this.#database.read(text, [keyOf(this.#owner, sessionId)])).length > 0;
  }

  async holderOf(sessionId: string): Promise<string | undefined> {
    const [row] = await this.#database.read<{ announced: string | null }>(
      `SELECT announced FROM ${this.#database.schema}.journal_sessions WHERE key = $1 AND ${IS_HELD}`,
      [keyOf(this.#owner, sessionId)],
      2,
    );
    return row?.announced ?? undefined;
  }

  async askToClose(sessionId: string): Promise<void> {
    await this.#database.read(
      `UPDATE ${this.#database.schema}.journal_sessions SET asked_to_close = true
       WHERE key = $1 AND announced IS NOT NULL AND ${IS_HELD}`,
      [keyOf(this.#owner, sessionId)],
      2,
    );
  }

  async askedToClose(sessionIds: readonly string[]): Promise<string[]> {
    const rows = await this.#database.query<{ number: string }>(
      `SELECT number::text FROM ${this.#database.schema}.journal_sessions
       JOIN unnest($1::uuid[]) WITH ORDINALITY AS held (key, number) USING (key) WHERE asked_to_close`,
      [sessionIds.map((sessionId) => keyOf(this.#owner, sessionId))],
    );
    return rows.map(({ number }) => sessionIds[Number(number) - 1] as string);
  }

  async #describe(condition: string, values: unknown[]): Promise<StoredSession[]> {
    return (await this.#select(condition, values)).map((row) => this.#toSession(row));
  }

  /** Without an end user, everyone's. */
  async #rowsOf(endUserId: string | null | undefined, order = ''): Promise<SessionRow[]> {
    const { schema } = this.#database;
    if (endUserId === undefined || !(await this.#database.has(2)))
      return this.#select('owner = $1', [this.#owner], { order });
    const tags = `'', ${schema}.journal_tag($2), ${schema}.journal_tag($3)`;
    const rows = await this.#select(
      `owner = $1 AND ${filedUnder(schema)} IN (${tags})`,
      [this.#owner, endUserBytes(endUserId), endUserBytes(undefined)],
      { moreColumns: `, (${filedUnder(schema)} = '')::text AS unfiled`, order },
    );
    // Only the next listing's speed depends on it, and the database may be read-only.
    await fileRows(
      this.#database,
      rows.filter(({ unfiled }) => unfiled === 'true'),
    ).catch(() => {});
    return rows;
  }

  #select(condition: string, values: unknown[], { moreColumns = '', order = '' } = {}): Promise<SessionRow[]> {
    const { schema } = this.#database;
    const blobBytes = `SELECT coalesce(sum(octet_length(bytes)), 0) FROM ${schema}.journal_blobs WHERE key = s.key`;
    return this.#database.read<SessionRow>(
      `SELECT key::text, ${hex('intent')} AS intent,
         CASE WHEN log IS NOT NULL THEN coalesce(${hex('header')}, '') END AS header,
         CASE WHEN log_lines > 0 THEN ${epochMs('updated_at')} END AS updated, ${epochMs(USED_BY)} AS used_by,
         (log_bytes + (${blobBytes}))::text AS size ${moreColumns}
       FROM ${schema}.journal_sessions AS s WHERE ${condition} AND (log IS NOT NULL OR intent IS NOT NULL) ${order}`,
      values,
    );
  }

  #toSession({ key, header, intent, size, updated }: SessionRow): StoredSession {
    return {
      location: this.#locationOf(key),
      header: bytesOf(header)?.toString(),
      intent: bytesOf(intent)?.toString(),
      sizeBytes: Number(size),
      updatedAtMs: updated === null ? undefined : Number(updated),
    };
  }

  async #leaseMedium(): Promise<DriverLease> {
    const wait = new Budget({ timeoutMs: MEDIUM_WAIT_MS + this.#keeper.leaseMs });
    while (!wait.spent) {
      const lease = await PostgresLease.take(this.#shared, this.#medium);
      if (lease) return lease;
      await wait.sleep(MEDIUM_POLL_MS);
    }
    throw new TansrSdkError('timeout', `Another process has been setting up ${this.location} for a minute. End it.`);
  }

  #locationOf(key: string): string {
    return `${this.#database.name}.journal_sessions/${key.replaceAll('-', '')}`;
  }
}

/** By a hash, so that an id may hold anything, NUL included, whatever the database's encoding. */
function keyOf(owner: string, sessionId: string): string {
  return createHash('sha256').update(`${owner} ${sessionId}`).digest('hex').slice(0, 32);
}
