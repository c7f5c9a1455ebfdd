import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { createPostgresStorage } from '../../src/postgres.js';
import { app } from '../operations/copy-app.js';
import { temporaryDirectory, testKey } from '../support/basics.js';
import { startPostgres } from '../support/services.mjs';

let postgres;

beforeAll(async () => {
  postgres = await startPostgres({ settings: { fsync: 'off' } });
});
afterAll(() => postgres?.stop());

const inSchema = (schema, connectionString = postgres.url) =>
  createHosts({
    storage: createPostgresStorage({ pool: postgres.pool({ connectionString }), schema }),
    key: testKey(2),
  });

test('a move from files to PostgreSQL and back keeps the sessions as they were', async () => {
  const [files, database] = [app(), inSchema('moved')];
  const back = app({ root: join(temporaryDirectory(), 'back') });
  for (const id of ['a', 'b']) await files.say(id, 'one');
  await files.copyTo(database);
  await files.say('a', 'two');
  expect(await files.copyTo(database)).toMatchObject({ complete: true, copied: ['a'], unchanged: ['b'] });
  expect((await database.verify({ all: true })).problems).toEqual([]);
  await database.copyTo(back);
  expect(await back.rows()).toEqual(await files.rows());
  expect(await back.store.get('a')).toEqual(await files.store.get('a'));
});

test('the same schema through another pool and host name is a copy onto itself', async () => {
  const files = app();
  await files.say('a', 'one');
  await files.copyTo(inSchema('same'));
  const rows = async () => (await postgres.pool().query('SELECT * FROM same.journal_sessions ORDER BY key')).rows;
  const before = await rows();
  const again = inSchema('same', postgres.url.replace('127.0.0.1', 'localhost'));
  await expect(inSchema('same').copyTo(again)).rejects.toThrow(/source's own store/);
  expect(await rows()).toEqual(before);
});
