import fs from 'node:fs';
import { join } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { findAllSessions } from '../../src/host/find-sessions.js';
import { Parts } from '../../src/host/parts.js';
import { INDEX_DIRECTORY } from '../../src/journal/files/index-files.js';
import { assistant, testKey, user } from '../support/basics.js';
import { memoryStore, outcomeOf, world } from '../support/world.js';

async function app(options) {
  const made = world(options);
  for (const [sessionId, endUserId] of [
    ['a', 'ann'],
    ['b', 'bob'],
    ['anonymous', undefined],
  ])
    await made.seed(sessionId, { endUserId });
  const parts = new Parts(made.hosts, 'test');
  const index = () => parts.journals.forEach(({ location }) => fs.mkdirSync(join(location, INDEX_DIRECTORY)));
  const find = async (endUserId) => {
    const found = await findAllSessions(parts, { endUserId });
    return Object.fromEntries(
      found.map((one) => [one.sessionId, one.heldIn.map((part) => one.ownerIn(part)?.endUserId)]),
    );
  };
  return { ...made, parts, index, find };
}

test.each([
  ['our store', undefined],
  ["the app's own store", memoryStore],
])("with %s, a user's sessions are found in all their parts, with those that name nobody", async (_name, wrapStore) => {
  const { store, index, find } = await app({ wrapStore });
  await store.create({ sessionId: 'unstamped' });
  index();
  expect(await find('ann')).toEqual({ a: ['ann', 'ann', 'ann'], unstamped: [null] });
  expect(await find(null)).toEqual({ anonymous: [null, null, null], unstamped: [null] });
});

test("a host's data under an id that another user has taken since is found for both", async () => {
  const { store, index, find } = await app();
  index();
  await store.delete('a');
  await store.create({ sessionId: 'a', meta: { tansr: { incarnation: 'later', endUserId: 'cy', hosts: [] } } });
  for (const endUserId of ['ann', 'cy']) expect(await find(endUserId)).toEqual({ a: ['ann', 'ann', 'cy'] });
});

test('a session without a header is found, and is still known by its other parts', async () => {
  const { parts, index, find } = await app();
  fs.writeFileSync(join(parts.journal('archive').locationOf('b'), 'header.json'), '');
  index();
  expect(await find('ann')).toMatchObject({ a: ['ann', 'ann', 'ann'], b: ['bob', 'bob', 'bob'] });
});

test("a turn under an end user's quota reads none of their other sessions, and is refused exactly at the limit", async () => {
  const { root, parts } = await app();
  const journal = parts.journal('archive');
  const usedBytes = async () => (await journal.stat('a')).sizeBytes + (await journal.stat('s')).sizeBytes;
  const endUserBytes = 20_000;
  const { archive } = createHosts({ directory: root, key: testKey(), archive: { quota: { endUserBytes } } });
  const session = await archive.open({ mode: 'fresh', sessionId: 's', endUserId: 'ann' });
  const turn = async () => {
    const outcome = await outcomeOf(session.append([user('x'.repeat(500)), assistant('y')]));
    await session.drain();
    return outcome;
  };
  await turn();
  const clock = jest.spyOn(performance, 'now').mockReturnValue(0);
  const open = jest.spyOn(fs, 'openSync');
  await turn();
  expect(open.mock.calls.filter(([path]) => String(path).startsWith(journal.locationOf('a')))).toEqual([]);
  open.mockRestore();
  while ((await usedBytes()) < endUserBytes) expect(await turn()).toBe('ok');
  expect(await turn()).toBe('quota_exceeded');
  clock.mockRestore();
  expect(await outcomeOf(session.closeAsync())).toBe('ok');
});
