import { setTimeout } from 'node:timers/promises';
import { afterEach, expect, jest, test } from '@jest/globals';
import { coreOf } from './core-of.js';
import { assistant, gate } from './basics.js';
import { media } from './media.js';
import { outcomeOf, textsOf, world } from './world.js';

/** The files that an export gets from the cache. */
export async function contentsOf(host, sessionId) {
  const { journal, parts } = coreOf(host);
  return journal.read(sessionId, async (log) => {
    const files = [];
    for await (const file of parts.contents(log)) files.push(file);
    return files;
  });
}

/** What entries promise on every medium. `medium()` gives the cache options; `dump(app)` all that the medium holds. */
export function entriesSuite(medium, dump) {
  afterEach(() => jest.restoreAllMocks());
  const stepClock = (byMs) => {
    jest.restoreAllMocks();
    const now = Date.now;
    jest.spyOn(Date, 'now').mockImplementation(() => now() + byMs);
  };
  const entryCount = async (app) => (await contentsOf(app.cache, 's')).length - 1;

  async function open(cache = {}, root) {
    const app = world({ root, cache: { ...medium(), ...cache } });
    const session = await app.open('s');
    const restart = async () => {
      expect((await session.closeAsync()).status).toBe('completed');
      return open(cache, app.root);
    };
    return { app, session, entries: app.cache.entries({ sessionId: 's' }), restart };
  }

  test('a memory hit and a cold read give equal values, which no caller can change', async () => {
    const values = {
      text: 'naïve \ud83d',
      'keyv:text': ':base64:AAAA',
      ['k'.repeat(1000)]: { list: [1, null, { deep: true }], value: 'v', expires: 1 },
      null: null,
      zero: 0,
      buffer: Buffer.from([0, 255]),
      bytes: Uint8Array.of(1, 2),
      empty: new Uint8Array(),
    };
    const first = await open();
    for (const [key, value] of Object.entries(values)) await first.entries.set(key, value);
    const check = async ({ entries }) => {
      (await entries.get('bytes')).fill(9);
      for (const [key, value] of Object.entries(values)) expect(await entries.get(key)).toEqual(value);
      expect(Object.isFrozen((await entries.get('k'.repeat(1000))).list[2])).toBe(true);
      expect(await entries.get('never set')).toBeUndefined();
    };
    await check(first);
    const second = await first.restart();
    await check(second);
    await second.session.closeAsync();
  });

  test('an export gets the cached answers and every entry, of an open session or a closed one', async () => {
    const { app, session, entries } = await open();
    await session.run('hi');
    await entries.set('json', { note: 'kept' });
    await entries.set('bytes', Buffer.from('raw'));
    await entries.set('gone', 1);
    await entries.delete('gone');
    for (const settle of [() => session.drain(), () => session.closeAsync()]) {
      await settle();
      const [requests, ...values] = await contentsOf(app.cache, 's');
      expect(requests.name).toBe('requests.json');
      expect(JSON.parse(requests.bytes)).toMatchObject([
        { state: 'completed', result: { message: assistant('re: hi') } },
      ]);
      expect(values.map(({ name, bytes }) => `${name.replace(/^\w+\/[\da-f]{32}/, '')} ${bytes}`).sort()).toEqual([
        '.bin raw',
        '.json {"note":"kept"}\n',
      ]);
    }
  });

  test('calls on one key take effect in order, and the receipt waits for them', async () => {
    const first = await open();
    void first.entries.set('k', 1);
    void first.entries.set('k', 2);
    expect(await first.entries.get('k')).toBe(2);
    void first.entries.set('k', 3);
    void first.entries.set('gone', 1);
    void first.entries.delete('gone');
    expect((await first.session.drain({ timeoutMs: 0 })).pendingWork[0].name).toBe('cache set');
    const { entries, session } = await first.restart();
    expect([await entries.get('k'), await entries.get('gone')]).toEqual([3, undefined]);
    await session.closeAsync();
    expect(await outcomeOf(entries.get('k'))).toBe('session_closed');
    expect(await outcomeOf(first.entries.set('k', 4))).toBe('session_closed');
  });

  test('an entry expires in both tiers', async () => {
    const first = await open();
    await first.entries.set('short', 1, { ttlMs: 20 });
    await first.entries.set('long', 1, { ttlMs: 600_000 });
    await setTimeout(30);
    expect(await first.entries.get('short')).toBeUndefined();
    const { entries, session } = await first.restart();
    expect([await entries.get('short'), await entries.get('long')]).toEqual([undefined, 1]);
    await session.closeAsync();
  });

  test('an entry that has expired stays so when the clock steps back', async () => {
    const first = await open();
    await first.entries.set('seen', 1, { ttlMs: 600_000 });
    await first.entries.set('unseen', 1, { ttlMs: 20 });
    stepClock(700_000);
    expect(await first.entries.get('seen')).toBeUndefined();
    stepClock(-700_000);
    await setTimeout(30);
    expect([await first.entries.get('seen'), await first.entries.get('unseen')]).toEqual([undefined, undefined]);
    const { entries, session } = await first.restart();
    expect([await entries.get('seen'), await entries.get('unseen')]).toEqual([undefined, undefined]);
    await session.closeAsync();
  });

  test('expired entries leave the medium by the close, even of an opening that uses none', async () => {
    const first = await open();
    await first.entries.set('short', 1, { ttlMs: 1 });
    await first.entries.set('long', 2, { ttlMs: 600_000 });
    await first.entries.set('renewed', 0, { ttlMs: 1 });
    await first.entries.set('renewed', 3);
    await setTimeout(5);
    const second = await first.restart();
    expect(await entryCount(second.app)).toBe(2);
    stepClock(700_000);
    const { app, entries, session } = await second.restart();
    expect([await entryCount(app), await entries.get('renewed')]).toEqual([1, 3]);
    await session.closeAsync();
  });

  test('a damaged log gives a warning and a cold cache, whose key opens no earlier entry', async () => {
    const first = await open();
    await first.session.run('one');
    await first.entries.set('k', 'old');
    await first.session.closeAsync();
    const before = await first.app.cache.readCacheContinuity('s');
    await media.damage(first.app.root, 'cache');

    const second = await open({}, first.app.root);
    expect(await second.entries.get('k')).toBeUndefined();
    expect((await second.app.cache.readCacheContinuity('s')).relationshipId).not.toBe(before.relationshipId);
    await second.session.run('two');
    await second.entries.set('k', 'new');
    const { entries, session } = await second.restart();
    const warnings = [];
    for await (const { type, code } of second.session.events) if (type === 'session.warning') warnings.push(code);
    expect(warnings).toEqual(['cache_corrupted']);
    expect(await entries.get('k')).toBe('new');
    expect(textsOf(session.messages())).toEqual(['one', 're: one', 'two', 're: two']);
    await session.closeAsync();
  });

  test('a compute that waits for its own key is refused, directly or through another', async () => {
    const { entries, session } = await open();
    const through = (key, next, ready) =>
      entries.getOrCompute(key, async () => (await ready(), entries.getOrCompute(next, () => 1)));
    expect(await outcomeOf(through('self', 'self', () => {}))).toBe('drain_reentrant');
    const [a, b] = [gate(), gate()];
    const circle = [through('a', 'b', a.pass), through('b', 'a', b.pass)].map(outcomeOf);
    await Promise.all([a.reached, b.reached]);
    for (const held of [a, b]) held.open();
    expect(await Promise.all(circle)).toEqual(['drain_reentrant', 'drain_reentrant']);
    expect(await Promise.all([through('x', 'shared', () => {}), through('y', 'shared', () => {})])).toEqual([1, 1]);
    expect((await session.closeAsync()).status).toBe('completed');
  });

  test('a small entry counts as a block of the disk, also in a burst', async () => {
    const { app, entries, session } = await open({ maxBytes: 20 * 4096 });
    await Promise.all(Array.from({ length: 100 }, (_, index) => entries.set(`key ${index}`, index)));
    await session.closeAsync();
    expect(await entryCount(app)).toBe(20);
  });

  test('overlapping getOrCompute calls compute once, and a failure is not remembered', async () => {
    const { entries, session } = await open();
    await expect(entries.getOrCompute('k', () => Promise.reject(new Error('no')))).rejects.toThrow('no');
    const held = gate();
    let computed = 0;
    const results = Array.from({ length: 20 }, () =>
      entries.getOrCompute('k', () => held.pass().then(() => (computed += 1))),
    );
    held.open();
    expect(await Promise.all(results)).toEqual(Array(20).fill(1));
    expect((await session.closeAsync()).status).toBe('completed');
  });

  test.each([
    ['set', 'newer'],
    ['delete', undefined],
  ])('a %s during a compute is not undone by its stale result', async (change, expected) => {
    const { entries, session } = await open();
    const held = gate();
    const stale = entries.getOrCompute('k', () => held.pass().then(() => 'stale'));
    await held.reached;
    await entries[change]('k', expected);
    held.open();
    expect(await stale).toBe('stale');
    expect(await entries.get('k')).toBe(expected);
    await session.closeAsync();
  });

  test('a getOrCompute after a delete does not join the compute from before it', async () => {
    const { entries, session } = await open();
    const held = gate();
    const stale = entries.getOrCompute('k', () => held.pass().then(() => 'stale'));
    await held.reached;
    await entries.delete('k');
    const fresh = entries.getOrCompute('k', () => stale.then(() => 'fresh'));
    held.open();
    expect([await fresh, await entries.get('k')]).toEqual(['fresh', 'fresh']);
    await session.closeAsync();
  });

  test('an entry that was found expired gives up its room', async () => {
    const { entries, session } = await open({ maxBytes: 2500 });
    await entries.set('good', 'g'.repeat(1000));
    await entries.set('short', 's'.repeat(1000), { ttlMs: 1 });
    await setTimeout(5);
    expect(await entries.get('short')).toBeUndefined();
    await entries.set('next', 'n'.repeat(1000));
    expect(await entries.get('good')).toBe('g'.repeat(1000));
    await session.closeAsync();
  });

  test('beyond maxBytes the least recently used goes, also with a memory tier too small to help', async () => {
    for (const maxMemoryBytes of [2 ** 20, 1]) {
      const first = await open({ maxBytes: 3500, maxMemoryBytes });
      for (const key of ['a', 'b', 'c']) await first.entries.set(key, key.repeat(1000));
      await first.entries.get('a');
      await first.entries.set('d', 'd'.repeat(1000));
      expect(await first.entries.get('b')).toBeUndefined();
      expect(await outcomeOf(first.entries.set('e', 'e'.repeat(4000)))).toBe('limit_exceeded');
      const { entries, session } = await first.restart();
      const found = await Promise.all(['a', 'b', 'c', 'd'].map(async (key) => (await entries.get(key))?.[0]));
      expect(found).toEqual(['a', undefined, 'c', 'd']);
      await session.closeAsync();
    }
  });

  test('a value that is neither JSON nor bytes, or too large, is refused by name', async () => {
    const { entries, session } = await open();
    await entries.set('k', 'kept');
    for (const [value, name] of [
      [new Map(), 'Map'],
      [{ at: new Date() }, 'Date'],
      [undefined, 'undefined'],
      [NaN, 'NaN'],
      [1n, 'bigint'],
    ]) {
      await expect(entries.set('k', value)).rejects.toMatchObject({
        code: 'invalid_options',
        message: expect.stringContaining(name),
      });
    }
    expect(await outcomeOf(entries.set('k', Buffer.alloc(32 * 2 ** 20 + 1)))).toBe('limit_exceeded');
    expect(await entries.get('k')).toBe('kept');
    expect((await session.closeAsync()).status).toBe('completed');
  });

  test("the medium shows no name, value or conversation, and a delete takes one session's entries alone", async () => {
    const app = world({ cache: medium() });
    const neighbour = await app.open('neighbour');
    await app.cache.entries({ sessionId: 'neighbour' }).set('secret-name', 'theirs');
    await neighbour.closeAsync();
    const before = await dump(app);

    const session = await app.open('s');
    const entries = app.cache.entries({ sessionId: 's' });
    await session.run('secret-prompt');
    await entries.get('a miss');
    await entries.set('secret-name', 'secret-value');
    await session.closeAsync();
    const held = await dump(app);
    expect(held.length).toBeGreaterThan(before.length);
    const decoded = held
      .flatMap((text) => text.match(/[\w+/]{16,}/g) ?? [])
      .map((run) => Buffer.from(run, 'base64').toString());
    expect([...held, ...decoded].join()).not.toContain('secret');

    await world({ root: app.root, cache: medium() }).cache.delete({ sessionId: 's' });
    expect(new Set(await dump(app))).toEqual(new Set(before));
    const reopened = [await app.open('s'), await app.open('neighbour')];
    const values = reopened.map(({ sessionId }) => app.cache.entries({ sessionId }).get('secret-name'));
    expect(await Promise.all(values)).toEqual([undefined, 'theirs']);
    for (const one of reopened) await one.closeAsync();
  });
}
