import { endUserIn } from '../header.js';
import type { Database } from './database.js';
import { bytesOf, endUserBytes, filedUnder, hex } from './schema.js';

// Files rows in the index by owner where their writer has not, and checks that index.

const BATCH_ROWS = 1000;

interface HeaderRow {
  readonly key: string;
  /** Hexadecimal. */
  readonly header: string | null;
}

/** What `journal_filing` takes. `null` for a damaged header, which leaves the row where every listing reads it. */
export function endUserOf(header: string): Buffer | null {
  const named = endUserIn(header);
  return named ? endUserBytes(named.endUserId) : null;
}

/** A row that is locked, or whose header has changed since, is left to its writer. */
export async function fileRows(database: Database, rows: readonly HeaderRow[]): Promise<void> {
  const { schema } = database;
  const readable = rows.filter((row) => endUserInRow(row));
  for (let start = 0; start < readable.length; start += BATCH_ROWS) {
    await database.query(
      `UPDATE ${schema}.journal_sessions AS s SET filed = ${schema}.journal_filing(s.header, free.end_user) FROM (
         SELECT key, end_user FROM ${asRead(schema)} FOR UPDATE OF journal_sessions SKIP LOCKED
       ) AS free WHERE s.key = free.key`,
      columnsOf(readable.slice(start, start + BATCH_ROWS)),
    );
  }
}

/** The keys of the rows that were filed under another end user than their header names. */
export async function verifyFiling(database: Database, owner: string): Promise<string[]> {
  const { schema } = database;
  const misfiled: string[] = [];
  for (let after: string | undefined; ;) {
    const rows = await database.read<HeaderRow>(
      `SELECT key::text, ${hex('header')} AS header FROM ${schema}.journal_sessions AS s
       WHERE owner = $1 AND log IS NOT NULL AND ($2::uuid IS NULL OR key > $2) ORDER BY s.key LIMIT ${BATCH_ROWS}`,
      [owner, after ?? null],
      2,
    );
    if (rows.length === 0) return misfiled;
    const found = await database.query<Pick<HeaderRow, 'key'>>(
      `SELECT key::text FROM ${asRead(schema)} WHERE ${filedUnder(schema)} NOT IN ('', ${schema}.journal_tag(end_user))`,
      columnsOf(rows),
    );
    const wrong = rows.filter((row) => found.some(({ key }) => key === row.key));
    await fileRows(database, wrong);
    misfiled.push(...wrong.map(({ key }) => key));
    after = rows.at(-1)?.key;
  }
}

/** The rows that still have the header that was read, each with its `end_user`. It takes `columnsOf`. */
function asRead(schema: string): string {
  return `${schema}.journal_sessions
    JOIN unnest($1::uuid[], $2::bytea[], $3::bytea[]) AS seen (key, header, end_user) USING (key, header)`;
}

function columnsOf(rows: readonly HeaderRow[]): unknown[] {
  return [rows.map(({ key }) => key), rows.map(({ header }) => bytesOf(header)), rows.map(endUserInRow)];
}

function endUserInRow({ header }: HeaderRow): Buffer | null {
  return endUserOf(bytesOf(header)?.toString() ?? '');
}
