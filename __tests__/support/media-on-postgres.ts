// Set up before a test file, it puts each `world()` in a schema of its own on a real PostgreSQL.
import { createHash } from 'node:crypto';
import { afterAll, beforeAll, expect } from '@jest/globals';
import { createSessionStore } from '../../src/index.js';
import { createPostgresStorage } from '../../src/postgres.js';
import { media } from './media.js';
import { startPostgres } from './services.mjs';

let postgres, pool;

beforeAll(async () => {
  postgres = await startPostgres({ settings: { fsync: 'off' } });
  pool = postgres.pool();
});
afterAll(async () => {
  const { rowCount } = await pool
    .query(`SELECT FROM pg_tables WHERE tablename = 'journal_format'`)
    .finally(postgres.stop);
  // On files the same tests would pass just as well.
  expect(rowCount).toBeGreaterThan(0);
});

const schemaOf = (root) => `app_${createHash('sha256').update(root).digest('hex').slice(0, 32)}`;
const storageOf = (root) => createPostgresStorage({ pool, schema: schemaOf(root) });

Object.assign(media, {
  store: (root, key) => createSessionStore({ storage: storageOf(root), key }),
  place: (root) => ({ storage: storageOf(root) }),
  driver: (root, kind) => storageOf(root).driver(kind),
  async contents(root) {
    const schema = schemaOf(root);
    if ((await pool.query('SELECT FROM pg_namespace WHERE nspname = $1', [schema])).rowCount === 0) return {};
    const rowsOf = async (selection) => (await pool.query(selection)).rows;
    const notLedger = `WHERE key NOT IN (SELECT key FROM ${schema}.journal_sessions WHERE owner = 'ledger')`;
    return {
      sessions: await rowsOf(
        `SELECT key, header, intent, log FROM ${schema}.journal_sessions ${notLedger} ORDER BY key`,
      ),
      lines: await rowsOf(`SELECT * FROM ${schema}.journal_lines ${notLedger} ORDER BY key, log, sequence`),
      blobs: await rowsOf(`SELECT * FROM ${schema}.journal_blobs ${notLedger} ORDER BY key, name`),
    };
  },
  async damage(root, kind) {
    const schema = schemaOf(root);
    await pool.query(
      `UPDATE ${schema}.journal_lines SET bytes = overlay(bytes PLACING $2 FROM 61)
       WHERE sequence = 1 AND key IN (SELECT key FROM ${schema}.journal_sessions WHERE owner = $1)`,
      [kind, Buffer.alloc(10)],
    );
  },
});
