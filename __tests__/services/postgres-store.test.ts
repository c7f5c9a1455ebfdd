import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { createPostgresStorage } from '../../src/postgres.js';
import { createSessionStore } from '../../src/store/create-store.js';
import { storeConformance } from '../../src/testing/store-conformance.js';
import { testKey, user } from '../support/basics.js';
import { startPostgres } from '../support/services.mjs';

let postgres;
let schemas = 0;

beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.stop());

describe.each([
  ['plain, on a pool of one connection', 'none', { max: 1 }],
  ['sealed', testKey(), {}],
  ['on a pool whose type parsers give text', testKey(), { types: { getTypeParser: () => (text) => text } }],
  ['on a pool whose type parsers give anything', testKey(), { types: { getTypeParser: () => () => 7 } }],
  ['on a binary pool', testKey(), { binary: true }],
  [
    'sealed, where transactions are serializable',
    testKey(),
    { options: '-c default_transaction_isolation=serializable' },
  ],
])('%s', (_name, key, poolOptions) => {
  let pool;
  beforeAll(() => {
    pool = postgres.pool(poolOptions);
  });
  const storeIn = (schema) => ({
    ...createSessionStore({ storage: createPostgresStorage({ pool, schema }), key }),
    schema,
  });
  const cases = storeConformance({
    createStore: () => storeIn(`test_${(schemas += 1)}`),
    reopen: ({ schema }) => storeIn(schema),
    optionalMethods: ['flush', 'getHistoryPage', 'getMeta', 'update', 'lease'],
  });
  for (const { name, run } of cases) test(name, run);
});

test.each([1, 3])('a history that has lost row %i is corrupted, never shorter', async (sequence) => {
  const pool = postgres.pool();
  const schema = `damaged_${sequence}`;
  const store = createSessionStore({ storage: createPostgresStorage({ pool, schema }) });
  await store.create({ sessionId: 's' });
  const history = ['a', 'b', 'c'].map(user);
  for (const count of [1, 2, 3]) await store.commit('s', history.slice(0, count), { rewritten: false });
  await pool.query(`DELETE FROM ${schema}.journal_lines WHERE sequence = $1`, [sequence]);
  await expect(store.get('s')).rejects.toMatchObject({
    code: 'session_store_corrupted',
    message: expect.stringContaining(`record ${sequence}`),
  });
});

test('a history is known from one lease to the next, until its log changes or its handle is shut down', async () => {
  const handle = (schema) =>
    createHosts({ storage: createPostgresStorage({ pool: postgres.pool(), schema }), key: testKey() });
  const hosts = handle('recent');
  const append = async (messages) => {
    const session = await hosts.open({ sessionId: 'a' });
    await session.append(messages);
    expect((await session.closeAsync()).status).toBe('completed');
  };
  const read = async (from) => (await from.read({ sessionId: 'a' })).messages;
  await append(Array.from({ length: 40 }, () => user('early')));
  const before = await read(hosts);
  await append([user('late')]);
  expect((await read(hosts))[0]).toBe(before[0]);

  await hosts.store.commit('a', [...(await read(hosts)), user('from elsewhere')], { rewritten: false });
  const after = await read(hosts);
  expect(after.slice(-2)).toEqual([user('late'), user('from elsewhere')]);
  expect((await read(hosts))[0]).toBe(after[0]);

  await hosts.shutdown();
  expect((await read(handle('recent')))[0]).not.toBe(after[0]);
});
