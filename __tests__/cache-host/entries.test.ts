import { execFile } from 'node:child_process';
import fs, { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, jest, test } from '@jest/globals';
import { Keyv as Keyv6 } from 'keyv';
import { Keyv as Keyv5 } from 'keyv-5';
import { filesBelow } from '../support/basics.js';
import { contentsOf, entriesSuite } from '../support/entries-suite.js';
import { media } from '../support/media.js';
import { outcomeOf, world } from '../support/world.js';

describe('on the default medium', () => {
  entriesSuite(
    () => ({}),
    (app) => Array.from(filesBelow(join(app.root, 'cache')), ([path, bytes]) => `${path} ${bytes.toString('latin1')}`),
  );

  test('a torn entry is a miss', async () => {
    const app = world();
    const first = await app.open('s');
    await app.cache.entries({ sessionId: 's' }).set('k', 'value');
    await first.closeAsync();
    const [path] = [...filesBelow(app.root).keys()].filter((file) => file.includes('blobs'));
    writeFileSync(path, readFileSync(path).subarray(0, -1));
    const second = await app.open('s');
    expect(await app.cache.entries({ sessionId: 's' }).getOrCompute('k', () => 'again')).toBe('again');
    await second.closeAsync();
  });

  test('the old value is not served after an overwrite that failed, even if it could not be removed', async () => {
    const app = world();
    const first = await app.open('s');
    const entries = app.cache.entries({ sessionId: 's' });
    await entries.set('k', 'old');
    for (const call of ['writeFileSync', 'unlinkSync']) {
      const real = fs[call];
      jest.spyOn(fs, call).mockImplementation((path, ...rest) => {
        if (String(path).includes('blobs')) throw Object.assign(new Error('EIO'), { code: 'EIO' });
        return real(path, ...rest);
      });
    }
    expect(await outcomeOf(entries.set('k', 'new'))).toBe('storage_failed');
    expect((await first.closeAsync()).status).toBe('completed');
    jest.restoreAllMocks();
    const second = await app.open('s');
    expect(await app.cache.entries({ sessionId: 's' }).get('k')).toBeUndefined();
    await second.closeAsync();
  });

  test('damage to the log of an open session costs neither its turns nor its entries', async () => {
    const app = world();
    const session = await app.open('s');
    await app.cache.entries({ sessionId: 's' }).set('k', 'value');
    await session.run('hi');
    await session.drain();
    await media.damage(app.root, 'cache');
    for (let turn = 0; turn < 90; turn += 1) expect((await session.run('hi')).reason).toBe('completed');
    expect((await session.closeAsync()).status).toBe('completed');
    const again = await app.open('s');
    expect(await app.cache.entries({ sessionId: 's' }).get('k')).toBe('value');
    await again.closeAsync();
  });

  test.each([
    [
      'one after another',
      async (set) => {
        for (let index = 0; index < 2000; index += 1) await set(index);
      },
    ],
    ['all at once', (set) => Promise.all(Array.from({ length: 2000 }, (_, index) => set(index)))],
  ])('many sets, %s, let the event loop turn', async (_, setAll) => {
    const app = world();
    const session = await app.open('s');
    const entries = app.cache.entries({ sessionId: 's' });
    await entries.set('first', 1);
    let done = 0;
    const seen = [];
    const timer = setInterval(() => seen.push(done), 1);
    await setAll((index) => entries.set(`key ${index}`, index).then(() => (done += 1)));
    clearInterval(timer);
    expect(seen.some((count) => count > 0 && count < 2000)).toBe(true);
    await session.closeAsync();
  });

  test.each([
    [0, ['storage_failed', 'listen_failed', 'a miss']],
    [20, ['ok', 'ok', 'new']],
  ])('with %i descriptors free at the first set and the first server, the next ones work', async (spare, first) => {
    const app = world();
    const session = await app.open('s');
    await app.cache.entries({ sessionId: 's' }).set('k', 'old');
    await session.closeAsync();
    const script = [process.execPath, '__tests__/fixtures/cache-out-of-descriptors.mjs', app.root, String(spare)];
    const { stdout } = await promisify(execFile)('sh', ['-c', 'ulimit -n 256 && exec "$@"', 'sh', ...script]);
    expect(JSON.parse(stdout)).toEqual([...first, 'ok', 'ok', 'completed']);
  });

  test('entries are for the owner of a session that is open', async () => {
    const app = world();
    const session = await app.open('s', {}, { endUserId: 'ann' });
    expect(() => app.cache.entries({ sessionId: 's' })).toThrow(expect.objectContaining({ code: 'forbidden' }));
    await session.closeAsync();
    expect(() => app.cache.entries({ sessionId: 's', endUserId: 'ann' })).toThrow(
      expect.objectContaining({ code: 'session_closed' }),
    );
  });
});

describe.each([
  [5, Keyv5],
  [6, Keyv6],
])("on the app's Keyv %i", (_major, Keyv) => {
  const map = new Map();
  const keyv = new Keyv({ store: map });
  entriesSuite(
    () => ({ keyv }),
    () => Array.from(map, (entry) => entry.join(' ')),
  );

  /** A Keyv as it comes, over a store whose calls can be broken. */
  async function openBreakable(cache = {}) {
    const data = new Map();
    const broken = {};
    const calls = [];
    const via = (name) => async (key, value) =>
      calls.push(name) && (broken[name] ? broken[name]() : data[name](key, value));
    const store = { get: via('get'), set: via('set'), delete: via('delete'), clear: via('clear') };
    const app = world({ cache: { keyv: new Keyv({ store }), keyvTimeoutMs: 50, ...cache } });
    const session = await app.open('s');
    return { app, session, entries: app.cache.entries({ sessionId: 's' }), data, broken, calls };
  }

  const FAULTS = [
    ['answers false', () => false],
    ['answers true and does nothing', () => true],
    ['throws', () => Promise.reject(new Error('down'))],
    ['hangs', () => new Promise(() => {})],
  ];

  test.each(FAULTS)('a set that %s is an error, and memory does not hide it', async (_, fault) => {
    const { entries, broken, session } = await openBreakable();
    await entries.set('k', 'old');
    broken.set = fault;
    expect(await outcomeOf(entries.set('k', 'new'))).toBe('cache_unavailable');
    expect(await entries.get('k')).toBeUndefined();
    void entries.set('k', 'unheard');
    expect(await session.closeAsync()).toMatchObject({ status: 'failed', failures: [{ code: 'cache_unavailable' }] });
  });

  test.each(FAULTS)('after an overwrite that %s, no later opening serves the old value', async (_, fault) => {
    const { app, entries, broken, session } = await openBreakable();
    await entries.set('k', 'old');
    broken.set = broken.delete = fault;
    expect(await outcomeOf(entries.set('k', 'new'))).toBe('cache_unavailable');
    expect((await session.closeAsync()).status).toBe('completed');
    broken.set = broken.delete = undefined;
    const again = await app.open('s');
    expect(await app.cache.entries({ sessionId: 's' }).get('k')).toBeUndefined();
    await again.closeAsync();
    expect(await contentsOf(app.cache, 's')).toHaveLength(1);
  });

  test.each(FAULTS.slice(2))('a get that %s is an error, not a miss', async (_, fault) => {
    const { entries, broken } = await openBreakable({ maxMemoryBytes: 1 });
    await entries.set('k', 'value');
    broken.get = fault;
    expect(await outcomeOf(entries.get('k'))).toBe('cache_unavailable');
    expect(await outcomeOf(entries.get('never set'))).toBe('cache_unavailable');
  });

  test.each(FAULTS)('a delete that %s is never a success, and can be finished later', async (_, fault) => {
    const { app, entries, broken, session, data, calls } = await openBreakable();
    await entries.set('k', 'value');
    broken.delete = fault;
    expect(await outcomeOf(entries.delete('k'))).toBe('cache_unavailable');
    await session.closeAsync();
    expect(await outcomeOf(app.cache.delete({ sessionId: 's' }))).toBe('cache_unavailable');
    expect((await app.cache.readCacheContinuity({ sessionId: 's' })).state).toBe('deleting');
    broken.delete = undefined;
    expect((await app.cache.delete({ sessionId: 's' })).status).toBe('deleted');
    expect(data.size).toBe(0);
    expect(calls).not.toContain('clear');
  });

  test('a host without the Keyv neither exports nor erases a session that has entries there', async () => {
    const { app, entries, session, data } = await openBreakable();
    await entries.set('k', 'value');
    await session.closeAsync();
    const { cache } = world({ root: app.root });
    expect(await outcomeOf(contentsOf(cache, 's'))).toBe('part_missing');
    expect(await outcomeOf(cache.delete({ sessionId: 's' }))).toBe('part_missing');
    expect((await app.cache.delete({ sessionId: 's' })).status).toBe('deleted');
    expect(data.size).toBe(0);
  });

  test('an empty Keyv stands in for one that is gone for good', async () => {
    const { app, entries, session } = await openBreakable();
    await entries.set('k', 'value');
    await session.closeAsync();
    const { cache } = world({ root: app.root, cache: { keyv: new Keyv() } });
    expect((await cache.delete({ sessionId: 's' })).status).toBe('deleted');
  });

  test('an entry that the Keyv has evicted is a miss', async () => {
    const { entries, data } = await openBreakable({ maxMemoryBytes: 1 });
    await entries.set('k', 'value');
    data.clear();
    expect(await entries.get('k')).toBeUndefined();
  });

  test('the memory tier is bounded for the whole host', async () => {
    const { app, entries, calls } = await openBreakable({ maxMemoryBytes: 15_000 });
    await app.open('other');
    await entries.set('k', 'x'.repeat(10_000));
    calls.length = 0;
    await entries.get('k');
    expect(calls).toEqual([]);
    await app.cache.entries({ sessionId: 'other' }).set('k', 'y'.repeat(10_000));
    calls.length = 0;
    await entries.get('k');
    expect(calls).toEqual(['get']);
  });
});
