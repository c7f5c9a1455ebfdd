import { cpSync, mkdirSync } from 'node:fs';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { describe, expect, jest, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { INDEX_DIRECTORY } from '../../src/journal/files/index-files.js';
import { temporaryDirectory, testKey } from '../support/basics.js';
import { appOn, moment, STORES } from '../support/handle.js';
import { seededRandom } from '../support/seeded.js';
import { echo, outcomeOf } from '../support/world.js';

const idsOf = ({ sessions }) => sessions.map(({ sessionId }) => sessionId);

describe.each(STORES)('with %s', (storeKind) => {
  test("a user's sessions come latest first, in pages, with their titles", async () => {
    const { hosts, open, seed } = appOn(storeKind);
    for (const sessionId of ['a', 'b', 'c', 'a']) await seed(sessionId, 'ada', `at ${await moment()}`);
    await seed('other', 'bob');
    const session = await open('d', 'ada', { title: 'Refund', meta: { pinned: true } });
    const first = await hosts.list({ endUserId: 'ada', limit: 3 });
    expect(idsOf(first)).toEqual(['d', 'a', 'c']);
    expect(first.sessions[0]).toMatchObject({
      endUserId: 'ada',
      title: 'Refund',
      state: 'ready',
      openIn: { hostname: hostname(), pid: process.pid },
    });
    expect([first.sessions[0].meta, first.sessions[1].openIn]).toEqual([{ pinned: true }, undefined]);
    const second = await hosts.list({ endUserId: 'ada', limit: 3, cursor: first.cursor });
    expect([idsOf(second), second.cursor]).toEqual([['b'], undefined]);
    expect(idsOf(await hosts.list())).toEqual([]);
    expect(await outcomeOf(hosts.list({ cursor: 'made up' }))).toBe('invalid_options');
    await session.closeAsync();
  });

  test('opening, and catching up an archive, are no use of a session', async () => {
    const { hosts, open, seed } = appOn(storeKind);
    await seed('s', 'ada');
    const idleSince = await moment();
    await (await open('s', 'ada')).closeAsync();
    await hosts.purge({ sessionIds: ['s'], endUserId: 'ada' });
    await (await open('s', 'ada')).closeAsync();
    expect(idsOf(await hosts.list({ all: true, idleSince }))).toEqual(['s']);
    await seed('s', 'ada', 'a new turn');
    expect(idsOf(await hosts.list({ all: true, idleSince }))).toEqual([]);
  });
});

test('pages by the index are the whole list in pieces, whatever has been done to the sessions', async () => {
  const { root, hosts, open, seed } = appOn(STORES[0], {
    authorize: ({ sessionId }) => !/[1-6]$/.test(hidden ? sessionId : ''),
  });
  let hidden = false;
  const random = seededRandom('pages');
  const userOf = (index) => ['ada', 'ada', 'bob', undefined][index % 4];
  for (let index = 0; index < 40; index += 1) await seed(`s${index}`, userOf(index));
  for (const part of ['store', 'archive', 'cache']) mkdirSync(join(root, part, INDEX_DIRECTORY), { recursive: true });
  const held = new Map();
  const changes = [
    (id, user) => seed(id, user),
    async (id, user) => (await open(id, user)).closeAsync(),
    async (id, user) => held.set(id, await open(id, user)),
    (id) => hosts.purge({ sessionIds: [id], all: true, history: true }),
    (id) => hosts.purge({ sessionIds: [id], all: true }),
    (id) => hosts.store.delete(id),
    async (id) => (await hosts.store.get(id)) && hosts.store.update(id, { title: 'Renamed' }),
  ];
  for (let round = 0; round < 12; round += 1) {
    for (let step = 0; step < 5; step += 1) {
      const index = random(48);
      const session = held.get(`s${index}`);
      if (session) await session.run('more').then(() => session.drain());
      else await outcomeOf(changes[random(changes.length)](`s${index}`, userOf(index)));
    }
    hidden = round % 3 === 0;
    for (const selection of [
      { all: true },
      { endUserId: 'ada' },
      {},
      { all: true, idleSince: Date.now() - random(400) },
    ]) {
      const paged = [];
      const limit = 1 + random(6);
      for (let cursor = null; cursor !== undefined;) {
        const page = await hosts.list({ ...selection, limit, cursor });
        paged.push(...idsOf(page));
        cursor = page.cursor;
      }
      expect(paged).toEqual(idsOf(await hosts.list(selection)));
    }
    hidden = false;
    const offset = random(30);
    expect(await hosts.store.list({ offset, limit: 3 })).toEqual((await hosts.store.list()).slice(offset, offset + 3));
  }
  expect((await hosts.verify({ all: true })).problems.filter(({ message }) => message.includes('index'))).toEqual([]);
  await hosts.shutdown();
}, 120_000);

test('a session that was moved in from under another key hides no other', async () => {
  const [directory, other] = [temporaryDirectory(), temporaryDirectory()];
  const [hosts, foreign] = [
    createHosts({ directory, key: testKey(1) }),
    createHosts({ directory: other, key: testKey(2) }),
  ];
  await (await hosts.open({ sessionId: 'ours', session: { title: 'Ours' } })).closeAsync();
  await (await foreign.open({ sessionId: 'theirs', session: { title: 'Theirs' } })).closeAsync();
  cpSync(foreign.store.directoryOf('theirs'), hosts.store.directoryOf('theirs'), { recursive: true });
  expect((await hosts.list()).sessions).toMatchObject([
    { sessionId: 'theirs', title: undefined, state: 'damaged' },
    { sessionId: 'ours', title: 'Ours', state: 'ready' },
  ]);
  expect((await hosts.store.list()).map(({ title }) => title)).toEqual([undefined, 'Ours']);
});

test('one write with the clock a year ahead dates no other', async () => {
  const { hosts, seed } = appOn();
  const clock = jest.spyOn(Date, 'now').mockReturnValue(Date.now() + 365 * 86_400_000);
  await seed('ahead').finally(() => clock.mockRestore());
  await seed('later');
  await seed('ahead', undefined, 'again');
  expect(idsOf(await hosts.list({ idleSince: await moment() }))).toEqual(['ahead', 'later']);
});

test('a copy of the files keeps their last use', async () => {
  const [directory, copy] = [temporaryDirectory(), temporaryDirectory()];
  const hosts = createHosts({ directory, key: testKey() });
  await (await hosts.open({ sessionId: 'empty' })).closeAsync();
  await (await hosts.open({ sessionId: 's', session: { client: echo() } })).run('hello');
  await hosts.shutdown();
  const idleSince = await moment();
  cpSync(directory, copy, { recursive: true });
  expect(idsOf(await createHosts({ directory: copy, key: testKey() }).list({ idleSince }))).toEqual(['s', 'empty']);
});

test('update changes the title and the named fields, and neither the owner nor the last use', async () => {
  const { hosts, open } = appOn();
  const session = await open('s', 'ada', { system: 'Be brief.', meta: { a: 1, b: 2 } });
  const [before] = (await hosts.list({ all: true })).sessions;
  const ada = { sessionId: 's', endUserId: 'ada' };
  await Promise.all([
    hosts.update({ ...ada, title: 'New', meta: { b: undefined } }),
    hosts.update({ ...ada, meta: { c: 3 } }),
  ]);
  expect((await hosts.list({ all: true })).sessions).toEqual([
    { ...before, title: 'New', meta: { a: 1, c: 3, systemPrompt: 'Be brief.' } },
  ]);
  expect(await outcomeOf(hosts.update({ ...ada, endUserId: 'bob', title: 'x' }))).toBe('forbidden');
  expect(await outcomeOf(hosts.update({ ...ada, meta: { tansr: {} } }))).toBe('invalid_options');
  expect(await outcomeOf(hosts.update({ ...ada, sessionId: 'typo', title: 'x' }))).toBe('session_not_found');
  await session.closeAsync();
});

test('update says so where the store cannot keep it', async () => {
  const { hosts, seed } = appOn(STORES[1]);
  await seed('s');
  expect(await outcomeOf(hosts.update({ sessionId: 's', title: 'New' }))).toBe('capability_disabled');
});
