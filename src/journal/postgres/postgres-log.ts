import { TansrSdkError } from '../../errors.js';
import { spentError } from '../../lifecycle/budget.js';
import type { StoredLine, StoredLog } from '../driver.js';
import type { Database } from './database.js';
import { bytesOf, epochMs, hex } from './schema.js';

/** A log up to this size comes with its header, in one statement, so nothing can change under its reader. */
const WHOLE_LOG_BYTES = 256 * 1024;
const BATCH_BYTES = 1024 * 1024;
const FIRST_BATCH_LINES = 16;
const MOST_BATCH_LINES = 1024;

/** Stands for a row that should be there and is not. It is no record, so it reads as damage at its position. */
const MISSING: StoredLine = { bytes: Buffer.alloc(0) };

interface LineRow {
  readonly sequence: string | null;
  readonly bytes: string | null;
}

interface LogRow {
  readonly header: string | null;
  readonly log: string;
  readonly log_version: string;
  readonly log_cuts: string;
  readonly log_lines: string;
  readonly log_bytes: string;
  readonly updated: string;
}

/** A log as it was when this was opened. It holds no connection: each batch checks that the log is still the same. */
export class PostgresLog implements StoredLog {
  readonly location: string;
  readonly header: string;
  readonly updatedAtMs: number | undefined;
  readonly version: string;
  readonly tornBytes: number = 0;
  readonly #database: Database;
  /** The session's key, its log's id, and how often lines were taken back from it. */
  readonly #identity: readonly string[];
  readonly #lineCount: number;
  readonly #wholeLog: ReadonlyMap<number, StoredLine> | undefined;
  #closed = false;

  private constructor(database: Database, key: string, location: string, row: LogRow, lines: readonly LineRow[]) {
    this.location = location;
    this.header = bytesOf(row.header)?.toString() ?? '';
    this.updatedAtMs = Number(row.log_lines) > 0 ? Number(row.updated) : undefined;
    this.version = row.log_version;
    this.#database = database;
    this.#identity = [key, row.log, row.log_cuts];
    this.#lineCount = Number(row.log_lines);
    this.#wholeLog = Number(row.log_bytes) <= WHOLE_LOG_BYTES ? bySequence(lines) : undefined;
  }

  static async open(database: Database, key: string, location: string): Promise<PostgresLog | undefined> {
    const { schema } = database;
    const rows = await database.read<LogRow & LineRow>(
      `SELECT ${hex('header')} AS header, log::text, log_version, log_cuts::text, log_lines::text, log_bytes::text,
         ${epochMs('updated_at')} AS updated, NULL::text AS sequence, NULL::text AS bytes
       FROM ${schema}.journal_sessions WHERE key = $1 AND log IS NOT NULL
       UNION ALL
       SELECT NULL, NULL, NULL, NULL, NULL, NULL, NULL, sequence::text, ${hex('bytes')} FROM ${schema}.journal_lines
       WHERE key = $1 AND log = (SELECT log FROM ${schema}.journal_sessions WHERE key = $1 AND log_bytes <= $2)`,
      [key, WHOLE_LOG_BYTES],
    );
    const row = rows.find(({ sequence }) => sequence === null);
    return row && new PostgresLog(database, key, location, row, rows);
  }

  forwards(firstSequence: number): AsyncGenerator<StoredLine[]> {
    return this.#walk(Math.max(1, firstSequence), 1);
  }

  backwards(beforeSequence: number): AsyncGenerator<StoredLine[]> {
    return this.#walk(Math.min(beforeSequence - 1, this.#lineCount), -1);
  }

  close(): void {
    this.#closed = true;
  }

  async *#walk(start: number, step: 1 | -1): AsyncGenerator<StoredLine[]> {
    let sequence = start;
    for (let most = FIRST_BATCH_LINES; sequence >= 1 && sequence <= this.#lineCount;) {
      if (this.#closed) throw spentError('Reading the log', 'cancelled');
      const end = Math.max(1, Math.min(this.#lineCount, sequence + step * (most - 1)));
      const found = this.#wholeLog ?? (await this.#fetch(sequence, end));
      const lines: StoredLine[] = [];
      for (; sequence !== end + step && found.has(sequence); sequence += step) {
        lines.push(found.get(sequence) as StoredLine);
      }
      // The size limit may end a batch early, but never before its first line.
      if (lines.length === 0) {
        lines.push(MISSING);
        sequence += step;
      }
      yield lines;
      most = Math.min(most * 8, MOST_BATCH_LINES);
    }
  }

  async #fetch(from: number, to: number): Promise<Map<number, StoredLine>> {
    const { schema } = this.#database;
    const rows = await this.#database.query<LineRow>(
      `SELECT sequence::text, ${hex('bytes')} AS bytes FROM ${schema}.journal_sessions LEFT JOIN (
         SELECT sequence, bytes,
           sum(octet_length(bytes)) OVER (ORDER BY sequence ${from <= to ? 'ASC' : 'DESC'}) - octet_length(bytes) AS start
         FROM ${schema}.journal_lines WHERE key = $1 AND log = $2 AND sequence BETWEEN $4 AND $5
       ) AS lines ON start < $6
       WHERE key = $1 AND log = $2 AND log_cuts = $3`,
      [...this.#identity, Math.min(from, to), Math.max(from, to), BATCH_BYTES],
    );
    if (rows.length > 0) return bySequence(rows);
    throw new TansrSdkError(
      'storage_failed',
      `The log of ${this.location} was rewritten or deleted while it was being read. Read it again.`,
    );
  }
}

function bySequence(rows: readonly LineRow[]): Map<number, StoredLine> {
  const lines = new Map<number, StoredLine>();
  for (const row of rows) {
    const bytes = bytesOf(row.bytes);
    if (bytes) lines.set(Number(row.sequence), { bytes });
  }
  return lines;
}
