import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, jest, test } from '@jest/globals';
import { createPostgresStorage } from '../../src/postgres.js';
import { create, giveTo, idsOf, journalOn, remove } from '../journal/owned-sessions.js';
import { startPostgres } from '../support/services.mjs';

let postgres, admin;
let schemas = 0;

beforeAll(async () => {
  postgres = await startPostgres({ settings: { fsync: 'off' } });
  admin = postgres.pool();
});
afterAll(() => postgres?.stop());

const journalIn = (schema, pool) => journalOn(createPostgresStorage({ pool, schema }).driver('archive'));
const readOnlyPool = () => postgres.pool({ max: 1, options: '-c default_transaction_read_only=on' });
const keyOf = (journal, sessionId) => journal.locationOf(sessionId).split('/')[1];

describe.each([
  ['an ordinary pool', {}],
  ['a binary pool', { binary: true }],
])('on %s', (_name, poolOptions) => {
  let pool;
  beforeAll(() => {
    pool = postgres.pool(poolOptions);
  });

  async function filled(owners = { a1: 'ann', a2: 'ann', b1: 'bob', b2: 'bob' }) {
    const schema = `test_${(schemas += 1)}`;
    const journal = journalIn(schema, pool);
    for (const [sessionId, endUserId] of Object.entries(owners)) await create(journal, sessionId, endUserId);
    return { schema, journal, table: `${schema}.journal_sessions` };
  }

  test("a user's listing has theirs, nobody's and pending deletes, and no other's", async () => {
    const { journal } = await filled({ a1: 'ann', a2: 'ann', b1: 'bob', b2: 'bob', none: null, nobody: undefined });
    await remove(journal, 'a1');
    await giveTo(journal, 'b2', 'ann');
    await journal.write('going', (log) => log.setIntent({ sessionId: 'going' }));
    expect(await idsOf(journal, 'ann')).toEqual(['a2', 'b2', 'going', 'nobody']);
    expect(await idsOf(journal, null)).toEqual(['going', 'nobody', 'none']);
    expect((await journal.statEach(['a1', 'b1'])).map(({ sessionId }) => sessionId)).toEqual(['b1']);
    expect(await journal.verifyIndex()).toEqual([]);
  });

  test('a row that was copied in, rewritten by an older version or damaged is found, and then filed', async () => {
    const { schema, journal, table } = await filled();
    const other = await filled({ copied: 'ann', b1: 'ann' });
    await admin.query(
      `INSERT INTO ${table} SELECT * FROM ${other.table} ON CONFLICT (key) DO UPDATE SET header = excluded.header`,
    );
    await admin.query(`UPDATE ${table} SET header = header || 'x' WHERE key = $1`, [keyOf(journal, 'b2')]);
    expect(await idsOf(journalIn(schema, readOnlyPool()), 'ann')).toEqual(['a1', 'a2', 'b1', 'b2', 'copied']);
    expect(await idsOf(journal, 'cy')).toEqual(['b1', 'b2', 'copied']);
    expect(await idsOf(journal, 'cy')).toEqual(['b2']);
    expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2', 'b1', 'b2', 'copied']);
  });

  test('verifyIndex names and mends a row that is filed under another user', async () => {
    const { schema, journal, table } = await filled();
    await admin.query(`UPDATE ${table} SET filed = ${schema}.journal_filing(header, 'x') WHERE key = $1`, [
      keyOf(journal, 'a1'),
    ]);
    expect(await journal.verifyIndex()).toEqual([journal.locationOf('a1')]);
    expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2']);
  });

  test('a listing and a sweep use the index, and the planner keeps no header', async () => {
    const { schema, journal, table } = await filled();
    await admin.query(`INSERT INTO ${table} (key, owner, fence, expires_at, header, log, filed)
      SELECT gen_random_uuid(), owner, 1, now(), header, log, ${schema}.journal_filing(header, n::text::bytea)
      FROM ${table}, generate_series(1, 1000) AS n WHERE owner = 'archive'; ANALYZE ${table}`);
    const query = jest.spyOn(pool, 'query');
    expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2']);
    await journal.sweep();
    const statements = query.mock.calls.map(([statement]) => statement);
    query.mockRestore();
    expect(statements).toHaveLength(2);
    for (const { text, values } of statements)
      expect(JSON.stringify((await admin.query(`EXPLAIN ${text}`, values)).rows)).toContain(
        'journal_sessions_by_end_user',
      );
    const sampled = await admin.query('SELECT attname FROM pg_stats WHERE schemaname = $1', [schema]);
    expect(sampled.rows).toContainEqual({ attname: 'owner' });
    expect(sampled.rows).not.toContainEqual({ attname: 'header' });
  });
});

test('schema 1 lists where it cannot be written, and is filed after its migration', async () => {
  await postgres.pool().query(readFileSync(new URL('../fixtures/schemas/1.sql', import.meta.url), 'utf8'));
  const readOnly = journalIn('tansr', readOnlyPool());
  expect(await idsOf(readOnly, 'ada')).toContain('sealed');
  expect([await readOnly.verifyIndex(), await readOnly.sweep()]).toEqual([[], 0]);

  const journal = journalIn('tansr', admin);
  await create(journal, 'new', 'bob');
  expect(await idsOf(journal, 'bob')).toEqual(expect.arrayContaining(['new', 'sealed']));
  expect(await idsOf(journal, 'bob')).toEqual(['new']);
  expect(await idsOf(readOnly, 'ada')).toEqual(['sealed']);
});
