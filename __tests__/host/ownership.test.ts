import { describe, expect, test } from '@jest/globals';
import { createNodeCacheHost, purge } from '../../src/extensions/index.js';
import { createSession } from '../../src/index.js';
import { collect, testKey } from '../support/basics.js';
import { echo, HOST_KINDS, memoryStore, outcomeOf, textsOf, world } from '../support/world.js';

const idsOf = (listed) => listed.map(({ sessionId }) => sessionId);

describe.each(HOST_KINDS)('the %s host', (kind) => {
  const read = (host, request) => (host.readArchiveRecords ?? host.readCacheContinuity)(request);

  test("a session is its creator's, also after the host has deleted its part", async () => {
    const app = world();
    await app.seed('s', { endUserId: 'ann' });
    const attempts = async (host, caller) => [
      await outcomeOf(host.open({ mode: 'auto', sessionId: 's', ...caller })),
      await outcomeOf(read(host, { sessionId: 's', ...caller })),
      await outcomeOf(host.delete({ sessionId: 's', history: true, ...caller })),
    ];
    const otherScope = world({ root: app.root, applicationScopeId: 'other' })[kind];
    for (let round = 0; round < 2; round += 1) {
      expect(await attempts(app[kind], { endUserId: 'bob' })).toEqual(Array(3).fill('forbidden'));
      expect(await attempts(app[kind], {})).toEqual(Array(3).fill('forbidden'));
      expect(await attempts(otherScope, { endUserId: 'ann' })).toEqual(Array(3).fill('forbidden'));
      await app[kind].delete({ sessionId: 's', endUserId: 'ann' });
    }
  });

  test("list gives one user's sessions unless asked for all, and a bound host cannot be widened", async () => {
    const app = world();
    await app.seed('anonymous');
    await app.seed('anns', { endUserId: 'ann' });
    expect(idsOf(await app[kind].list())).toEqual(['anonymous']);
    expect(idsOf(await app[kind].list({ endUserId: 'ann' }))).toEqual(['anns']);
    expect(idsOf(await app[kind].list({ all: true }))).toEqual(['anns', 'anonymous']);
    expect(await app[kind].list({ all: true, idleSince: new Date(0) })).toEqual([]);
    expect(await outcomeOf(app[kind].list({ idleSince: '30' }))).toBe('invalid_options');
    const bound = world({ root: app.root, endUserId: 'bob' })[kind];
    expect(await outcomeOf(bound.list({ endUserId: 'ann' }))).toBe('forbidden');
    expect(await outcomeOf(bound.list({ all: true }))).toBe('forbidden');
  });

  test.each([
    [true, 'ok'],
    [{ authorizationRevision: 'r1' }, 'ok'],
    [false, 'forbidden'],
    [undefined, 'forbidden'],
    ['true', 'forbidden'],
    [{}, 'forbidden'],
    [new Error('down'), 'forbidden'],
  ])('authorize answering %j is %s', async (answer, outcome) => {
    const app = world({ authorize: async () => (answer instanceof Error ? Promise.reject(answer) : answer) });
    expect(await outcomeOf(app[kind].open({ mode: 'fresh' }).then((session) => session.closeAsync()))).toBe(outcome);
    expect(await app.store.list()).toHaveLength(outcome === 'ok' ? 1 : 0);
    await app[kind].dispose();
  });

  test('authorize is asked before each operation, and can stop an open session at its next turn', async () => {
    const asked = [];
    let isAllowed = true;
    const app = world({
      authorize: ({ operation, authorization }) => asked.push([operation, authorization]) && isAllowed,
    });
    const host = app[kind];
    await (await host.open({ mode: 'auto', sessionId: 's' })).closeAsync();
    const resume = { sessionId: 's' };
    const session = await createSession({ hosts: [host], resume, client: echo(), authorization: 'badge' });
    await session.run('one');
    await host.list();
    await read(host, resume);
    expect(asked).toEqual([
      ['open', undefined],
      ['resume', 'badge'],
      ['run', 'badge'],
      ['list', undefined],
      ['read', undefined],
    ]);
    isAllowed = false;
    expect(await outcomeOf(session.run('two'))).toBe('forbidden');
    session.send('three');
    await session.idle();
    expect((await session.closeAsync()).status).toBe('completed');
    expect(textsOf(session.messages())).toEqual(['one', 're: one']);
    expect((await collect(session.events)).filter(({ code }) => code === 'forbidden')).toHaveLength(2);
  });

  test('data of a history that is gone, or of another incarnation, refuses open but can be read and deleted', async () => {
    const app = world();
    await app.seed('s');
    await app.store.delete('s');
    expect(await outcomeOf(app[kind].open({ mode: 'auto', sessionId: 's' }))).toBe('history_mismatch');
    await (await createSession({ store: app.store, sessionId: 's' })).closeAsync();
    expect(await outcomeOf(app[kind].open({ mode: 'resume', sessionId: 's' }))).toBe('history_mismatch');
    expect(await outcomeOf(read(app[kind], { sessionId: 's' }))).toBe('ok');
    await app[kind].delete({ sessionId: 's' });
    expect((await (await app[kind].open({ mode: 'resume', sessionId: 's' })).closeAsync()).status).toBe('completed');
  });

  test('a session made without a host does not go to the first user who names it', async () => {
    const app = world();
    await app.store.create({ sessionId: 's' });
    expect(await outcomeOf(app[kind].open({ mode: 'resume', sessionId: 's', endUserId: 'bob' }))).toBe('forbidden');
    await app.seed('s');
  });

  test('a failed open releases all it took, and leaves the id unused', async () => {
    const app = world();
    await app.seed('first');
    const wrong = world({ root: app.root, [kind]: { key: testKey(2) } });
    expect(await outcomeOf(wrong.open('s'))).toBe('key_mismatch');
    for (const host of wrong.hosts) await host.dispose();
    expect(await outcomeOf(app[kind].open({ mode: 'resume', sessionId: 's' }))).toBe('session_not_found');
    expect(await outcomeOf(app[kind].open({ mode: 'fresh', sessionId: 'first' }))).toBe('session_exists');
    expect(idsOf(await app[kind].list())).toEqual(['first']);
    await app[kind].dispose();
  });

  test('an abort ends an open whose second authorization hangs', async () => {
    const controller = new AbortController();
    const app = world({
      async authorize({ operation }) {
        if (operation === 'open')
          return world({ root: app.root })
            .seed('s')
            .then(() => true);
        controller.abort();
        return new Promise(() => {});
      },
    });
    const opening = app[kind].open({ mode: 'auto', sessionId: 's', session: { signal: controller.signal } });
    expect(await outcomeOf(opening)).toBe('cancelled');
    await app[kind].dispose();
  });

  test.each([[[2020]], [1n], ['30'], [true]])('idleSince %p is refused', async (idleSince) => {
    expect(await outcomeOf(world()[kind].list({ idleSince }))).toBe('invalid_options');
  });

  test('waitMs waits for a busy session', async () => {
    const app = world();
    const first = await app.open('s');
    const other = world({ root: app.root })[kind];
    expect(await outcomeOf(other.open({ mode: 'resume', sessionId: 's', waitMs: 30 }))).toBe('session_busy');
    const waiting = other.open({ mode: 'resume', sessionId: 's', waitMs: 30_000 });
    await first.closeAsync();
    expect((await (await waiting).closeAsync()).status).toBe('completed');
  });
});

test("an app's five-method store works under both hosts, and is never closed", async () => {
  const store = memoryStore();
  const app = world({ wrapStore: () => store });
  for (const sessionId of ['a', 'b', 'c', 'a']) await app.seed(sessionId, { endUserId: 'ann' });
  const session = await app.open('a', {}, { endUserId: 'ann' });
  expect(session.messages()).toHaveLength(4);
  expect(await outcomeOf(createSession({ resume: { sessionId: 'a', store } }))).toBe('session_busy');
  await session.closeAsync();
  const { records } = await app.archive.readArchiveRecords({ sessionId: 'a', endUserId: 'ann' });
  expect(records.map(({ recordKind }) => recordKind)).toEqual(['turn', 'turn']);
  for (const host of app.hosts) await host.delete({ sessionId: 'c', endUserId: 'ann' });
  expect((await purge({ hosts: app.hosts, endUserId: 'ann', history: true })).deleted.sort()).toEqual(['a', 'b', 'c']);
  for (const host of app.hosts) await host.dispose();
  expect(await store.list()).toEqual([]);
  expect(store.closed).toBe(false);
});

test.each([[{ messages: [] }], [[]], ['text']])("a store's get that answers %j is reported as such", async (answer) => {
  const store = { ...memoryStore(), get: async () => answer };
  expect(await outcomeOf(createSession({ resume: { sessionId: 's', store } }))).toBe('session_store_corrupted');
});

test.each([
  [{}, 'store is required'],
  [{ store: memoryStore() }, 'cache is required'],
  [{ store: memoryStore(), cache: {} }, 'directory or storage'],
  [{ store: memoryStore(), cache: { dir: 'x' } }, 'cache.dir is not an option'],
  [{ store: memoryStore(), cache: { directory: 'x', key: { id: 'k', bytes: Buffer.alloc(16) } } }, 'cache.key.bytes'],
  [{ store: memoryStore(), cache: { directory: 'x' }, baseUrl: 'backend' }, 'baseUrl'],
])('a wrong host option is refused by name: %#', (options, text) => {
  expect(() => createNodeCacheHost(options)).toThrow(
    expect.objectContaining({ code: 'invalid_options', message: expect.stringContaining(text) }),
  );
});
