import KeyvPostgres from '@keyv/postgres';
import KeyvRedis from '@keyv/redis';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { Keyv } from 'keyv';
import { entriesSuite } from '../support/entries-suite.js';
import { startPostgres, startRedis } from '../support/services.mjs';
import { outcomeOf, world } from '../support/world.js';

describe('on Redis', () => {
  let redis, adapter, keyv;

  beforeAll(async () => {
    redis = await startRedis();
    adapter = new KeyvRedis(redis.url);
    keyv = new Keyv({ store: adapter });
    keyv.on('error', () => {});
    await keyv.get('connect');
  });

  afterAll(async () => {
    await adapter?.disconnect(true);
    await redis?.stop();
  });

  entriesSuite(
    () => ({ keyv }),
    async () =>
      Promise.all((await adapter.client.keys('*')).map(async (key) => `${key} ${await adapter.client.get(key)}`)),
  );

  test('a write that a full Redis refuses is an error', async () => {
    const app = world({ cache: { keyv } });
    const session = await app.open('s');
    await adapter.client.configSet('maxmemory', '1');
    const outcome = await outcomeOf(app.cache.entries({ sessionId: 's' }).set('k', 'value'));
    await adapter.client.configSet('maxmemory', '0');
    expect(outcome).toBe('cache_unavailable');
    await session.closeAsync();
  });

  test('Redis stopped in the middle gives errors, not hangs, and the conversation goes on', async () => {
    const app = world({ cache: { keyv, keyvTimeoutMs: 500, maxMemoryBytes: 1 } });
    const session = await app.open('s');
    const entries = app.cache.entries({ sessionId: 's' });
    await entries.set('k', 'value');
    await redis.halt();
    for (const call of [() => entries.get('k'), () => entries.set('other', 1), () => entries.delete('k')]) {
      expect(await outcomeOf(call())).toBe('cache_unavailable');
    }
    expect((await session.run('hi')).reason).toBe('completed');
    expect((await session.closeAsync()).status).toBe('completed');
    expect(await outcomeOf(app.cache.delete({ sessionId: 's' }))).toBe('cache_unavailable');
    await redis.start();
    await keyv.get('reconnect');
    expect(
      (await world({ root: app.root, cache: { keyv, keyvTimeoutMs: 30_000 } }).cache.delete({ sessionId: 's' })).status,
    ).toBe('deleted');
  });
});

describe('on PostgreSQL', () => {
  let postgres, pool, keyv;

  beforeAll(async () => {
    postgres = await startPostgres();
    pool = postgres.pool();
    keyv = new Keyv({ store: new KeyvPostgres({ uri: postgres.url }) });
    await keyv.get('connect');
  });

  afterAll(async () => {
    await keyv?.disconnect();
    await postgres?.stop();
  });

  entriesSuite(
    () => ({ keyv }),
    async () => (await pool.query('SELECT key, value FROM keyv')).rows.map(({ key, value }) => `${key} ${value}`),
  );
});
