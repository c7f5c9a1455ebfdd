import { utimesSync } from 'node:fs';
import { expect, test } from '@jest/globals';
import { purge } from '../../src/extensions/index.js';
import { filesBelow, gate } from '../support/basics.js';
import { outcomeOf, world } from '../support/world.js';

const idsIn = async ({ store, archive, cache }) => {
  const lists = [await store.list(), await archive.list({ all: true }), await cache.list({ all: true })];
  return lists.map((list) => list.map(({ sessionId }) => sessionId).sort((a, b) => a.localeCompare(b)));
};

test('one chat is purged while another stays open', async () => {
  const app = world();
  await app.seed('old');
  const session = await app.open('open');
  expect(await purge({ hosts: app.hosts, sessionIds: ['old', 'open', 'never'], history: true })).toEqual({
    complete: false,
    deleted: ['old'],
    absent: ['never'],
    busy: ['open'],
    failed: [],
  });
  await session.run('still here');
  expect((await session.closeAsync()).status).toBe('completed');
  expect(await idsIn(app)).toEqual(Array(3).fill(['open']));
});

test("one call erases all of an end user's sessions from the store, the archive and the cache", async () => {
  const app = world();
  for (const sessionId of ['a1', 'a2']) await app.seed(sessionId, { endUserId: 'ann' });
  await app.seed('b', { endUserId: 'bob' });
  const denied = await purge({ hosts: app.hosts, sessionIds: ['b'], endUserId: 'ann', history: true });
  expect(denied.failed).toMatchObject([{ sessionId: 'b', code: 'forbidden' }]);
  const before = filesBelow(app.root);
  expect((await purge({ hosts: app.hosts, endUserId: 'ann', history: true, dryRun: true })).deleted).toHaveLength(2);
  expect(filesBelow(app.root)).toEqual(before);
  expect((await purge({ hosts: app.hosts, endUserId: 'ann', history: true })).complete).toBe(true);
  expect(await idsIn(app)).toEqual(Array(3).fill(['b']));
});

test('a session that is used between the listing and the lease is not idle', async () => {
  const held = gate();
  const app = world({ authorize: async ({ operation }) => operation !== 'delete' || held.pass().then(() => true) });
  for (const sessionId of ['idle', 'revived']) await app.seed(sessionId);
  for (const path of filesBelow(app.root).keys()) utimesSync(path, 1000, 1000);
  const idleSince = Date.now();
  const purging = purge({ hosts: app.hosts, idleSince, history: true });
  await held.reached;
  await new Promise((resolve) => setTimeout(resolve, 5));
  await app.seed('revived');
  held.open();
  expect(await purging).toMatchObject({ complete: true, deleted: ['idle'] });
  expect(await idsIn(app)).toEqual(Array(3).fill(['revived']));
});

test("the hosts' dispose waits for it", async () => {
  const held = gate();
  const app = world({ authorize: async ({ operation }) => operation !== 'delete' || held.pass().then(() => true) });
  await app.seed('s');
  const purging = purge({ hosts: app.hosts, sessionIds: ['s'] });
  const disposed = Promise.all(app.hosts.map((host) => host.dispose())).then(() => idsIn(world({ root: app.root })));
  await held.reached;
  held.open();
  expect(await disposed).toEqual([['s'], [], []]);
  expect((await purging).complete).toBe(true);
  expect(await outcomeOf(purge({ hosts: app.hosts, sessionIds: ['s'] }))).toBe('host_disposed');
});

test('it stops asking a backend that is down', async () => {
  const app = world({ baseUrl: 'http://127.0.0.1:9' });
  const sessionIds = ['a', 'b', 'c', 'd', 'e'];
  for (const sessionId of sessionIds) await app.seed(sessionId);
  let requests = 0;
  const fetchImpl = async () => new Response(null, { status: 503, headers: { count: String((requests += 1)) } });
  const { failed } = await purge({
    hosts: app.hosts,
    sessionIds,
    history: true,
    authorization: { token: 't', fetchImpl },
  });
  expect([failed.length, requests]).toEqual([5, 3]);
  expect(await idsIn(app)).toEqual(Array(3).fill(sessionIds));
});

test('it needs to be told what to erase', async () => {
  expect(await outcomeOf(purge({ hosts: world().hosts, all: true }))).toBe('invalid_options');
});

test('an onProgress that throws or rejects neither stops it nor loses its result', async () => {
  const app = world();
  await app.seed('a');
  await app.seed('b');
  const onProgress = ({ done }) => {
    if (done === 1) throw new Error('the window is gone');
    return Promise.reject(new Error('the window is gone'));
  };
  expect((await purge({ hosts: app.hosts, sessionIds: ['a', 'b'], onProgress })).deleted).toEqual(['a', 'b']);
});
