import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { createHosts, createNodeCacheHost } from '../../src/extensions/index.js';
import { createFileSessionStore, createSession } from '../../src/index.js';
import { filesBelow, temporaryDirectory, testKey, user } from '../support/basics.js';
import { appOn, STORES } from '../support/handle.js';
import { media } from '../support/media.js';
import { echo, hooked, memoryStore, outcomeOf, textsOf, world } from '../support/world.js';

test('three statements give a sealed session on all parts, under the ordering rule', async () => {
  const directory = temporaryDirectory();
  const hosts = createHosts({ directory, key: testKey(), authorize: () => true });
  expect(readdirSync(directory)).toEqual([]);
  const session = await hosts.open({
    sessionId: 's',
    endUserId: 'ada',
    session: { client: echo(), system: 'A secret rule' },
  });
  await session.run('a secret');
  expect(hosts.sessions()).toEqual([session]);
  expect(await outcomeOf(hosts.archive.delete({ sessionId: 's', endUserId: 'ada' }))).toBe('sessions_active');
  expect(await hosts.shutdown()).toMatchObject({ status: 'completed', disposed: true });
  expect(readdirSync(directory)).toEqual(expect.arrayContaining(['archive', 'cache', 'store']));
  expect(Buffer.concat([...filesBelow(directory).values()]).toString()).not.toMatch(/secret/);
  expect(await outcomeOf(hosts.list())).toBe('host_disposed');
});

test('the handle goes around hosts that exist, and wherever hosts are taken', async () => {
  const app = world();
  const hosts = createHosts({ hosts: app.hosts });
  expect([hosts.store, hosts.archive, hosts.cache]).toEqual([app.store, app.archive, app.cache]);
  await (await createSession({ hosts, sessionId: 's', client: echo() })).closeAsync();
  expect((await hosts.list()).sessions).toMatchObject([{ sessionId: 's', heldIn: ['archive', 'cache', 'store'] }]);
  expect(() => createHosts({ hosts: app.hosts, authorize: () => true })).toThrow('cannot go with hosts');
  expect(() => createHosts({ hosts: [app.archive, world().cache] })).toThrow('one store object');
});

test('a handle around a store alone authorizes, erases and shuts down', async () => {
  const store = memoryStore();
  const hosts = createHosts({ store, authorize: ({ endUserId }) => endUserId !== 'eve' });
  expect(await outcomeOf(hosts.open({ endUserId: 'eve' }))).toBe('forbidden');
  const [ada, bob] = [await hosts.open({ endUserId: 'ada' }), await hosts.open({ endUserId: 'bob' })];
  expect(await hosts.erase({ endUserId: 'ada' })).toMatchObject({ complete: true, erased: [ada.sessionId] });
  expect(await hosts.shutdown()).toMatchObject({ status: 'completed', sessions: [{ sessionId: bob.sessionId }] });
  expect(await outcomeOf(createHosts({ store }).erase({ endUserId: 'bob' }))).toBe('authorization_not_configured');
});

test('conversations are plain text only where the app has said so', async () => {
  const directory = temporaryDirectory();
  const dir = join(directory, 'store');
  const key = testKey();
  expect(() => createFileSessionStore({ dir, key: undefined })).toThrow('failed to load');
  expect(() => createHosts({ directory, key: undefined })).toThrow('failed to load');
  const plain = createFileSessionStore({ dir });
  await plain.create({ sessionId: 'old' });
  await plain.commit('old', [user('from before')], { rewritten: false });
  for (const store of [plain, hooked(plain)]) {
    expect(() => createNodeCacheHost({ store, cache: { directory: join(directory, 'cache'), key } })).toThrow(
      "key: 'none'",
    );
    expect(() => createHosts({ store })).toThrow("key: 'none'");
  }
  const hosts = createHosts({ directory, key, store: createFileSessionStore({ dir, key: 'none' }) });
  expect(textsOf((await hosts.open({ sessionId: 'old' })).messages())).toEqual(['from before']);
  await hosts.shutdown();
});

describe.each(STORES)('with %s', (storeKind) => {
  test('a resume straight after close() waits for it', async () => {
    const app = appOn(storeKind);
    for (let turn = 0; turn < 10; turn += 1) {
      const session = await (turn % 2 ? app.restart() : app).open('s');
      expect(session.messages()).toHaveLength(turn * 2);
      await session.run(`turn ${turn}`);
      session.close();
    }
    await (await app.open('s')).closeAsync();
  });

  test("a store's own pending work keeps the receipt pending, until it ends or is forced", async () => {
    let pending = 1;
    const { open } = appOn(storeKind, { wrapStore: (store) => ({ ...store, settle: async () => ({ pending }) }) });
    const [patient, hurried] = [await open('patient'), await open('hurried')];
    expect(await patient.closeAsync({ timeoutMs: 60 })).toMatchObject({
      status: 'timeout',
      pendingWork: [{ name: 'store' }],
    });
    expect((await hurried.closeAsync({ timeoutMs: 60, force: true })).status).toBe('failed');
    expect((await hurried.drain()).pendingWork).toEqual([]);
    pending = 0;
    expect((await patient.drain()).status).toBe('completed');
  });
});

test.each([
  ['our store', (store) => store],
  ['a wrapper around it', hooked],
])("a rewrite through %s is refused while the session is open, and the session's own is not", async (_, wrapStore) => {
  const { hosts, open } = appOn(STORES[0], { wrapStore });
  const session = await open('s');
  await session.run('one');
  await session.drain();
  await expect(hosts.store.commit('s', [], { rewritten: true })).rejects.toMatchObject({
    code: 'session_busy',
    openIn: { pid: process.pid },
  });
  await session.rewind({ messageCount: 1 });
  expect((await session.closeAsync()).status).toBe('completed');
  await hosts.store.commit('s', [], { rewritten: true });
  expect((await hosts.store.get('s')).messages).toEqual([]);
});

test('a read waits for the writes that were submitted before it', async () => {
  const store = media.store(temporaryDirectory(), testKey());
  const reads = () => Promise.all([store.get('s'), store.getMeta('s'), store.getHistoryPage('s'), store.list()]);
  void store.create({ sessionId: 's' });
  expect(await reads()).toMatchObject([{ messages: [] }, { sessionId: 's' }, { total: 0 }, { length: 1 }]);
  void store.commit('s', [user('one')], { rewritten: false });
  expect(await reads()).toMatchObject([{ messages: { length: 1 } }, {}, { total: 1 }, {}]);
  void store.delete('s');
  expect(await reads()).toEqual([null, null, null, []]);
});
