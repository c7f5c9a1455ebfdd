import { expect, test } from '@jest/globals';
import { withoutSession, withSession, withStoredSession } from '../../src/adapters/shared/take-session.js';
import { temporaryDirectory } from '../support/basics.js';
import { failWith, hooked, memoryStore, outcomeOf, textsOf } from '../support/world.js';
import { handle } from './handles.js';

const ada = { sessionId: 'chat', endUserId: 'ada' };
const said = (...texts) => texts.map((text) => ({ role: 'user', blocks: [{ t: 'text', text }] }));
const add = (hosts, ...texts) => withSession(hosts, ada, (held) => held.append(said(...texts)));
const texts = (hosts, address = ada) => withStoredSession(hosts, address, (held) => textsOf(held.messages()));

test('a burst of calls runs in order on one open, and each is authorized', async () => {
  const asked = [];
  const hosts = handle({ archive: false, cache: false, authorize: ({ operation }) => asked.push(operation) > 0 });
  const [, , seen] = await Promise.all([add(hosts, 'a'), add(hosts, 'b'), texts(hosts)]);
  expect(seen).toEqual(['a', 'b']);
  expect(asked).toEqual(['open', 'run', 'run', 'run']);
});

test('an open session is of no use to another user, or to one who is allowed no longer', async () => {
  let isAllowed = true;
  const hosts = handle({ authorize: () => isAllowed });
  const calls = [
    add(hosts, 'a'),
    texts(hosts, { ...ada, endUserId: 'bob' }),
    withSession(hosts, ada, () => (isAllowed = false)),
    texts(hosts),
  ];
  expect(await Promise.all(calls.map(outcomeOf))).toEqual(['ok', 'forbidden', 'ok', 'forbidden']);
});

test('two replicas take turns', async () => {
  const directory = temporaryDirectory();
  const [one, two] = [handle({ directory }), handle({ directory })];
  await Promise.all([add(one, 'a'), add(two, 'b'), add(one, 'c'), add(two, 'd')]);
  expect((await texts(one)).sort()).toEqual(['a', 'b', 'c', 'd']);
});

test('looking for a session creates none', async () => {
  const hosts = handle();
  expect(await texts(hosts)).toBeUndefined();
  expect((await hosts.list({ all: true })).sessions).toEqual([]);
});

test('what was erased does not come back with the next call', async () => {
  const hosts = handle();
  await add(hosts, 'a');
  expect(await hosts.erase({ endUserId: 'ada' })).toMatchObject({ complete: true, erased: ['chat'] });
  await add(hosts, 'b');
  expect(await texts(hosts)).toEqual(['b']);
  const purged = await withoutSession(hosts, 'chat', () =>
    hosts.purge({ sessionIds: ['chat'], endUserId: 'ada', history: true }),
  );
  expect(purged.deleted).toEqual(['chat']);
});

test('only the difference is written', async () => {
  const store = memoryStore();
  const hosts = handle({ store });
  for (const list of ['a b', 'a b', 'a b c'])
    await withSession(hosts, ada, (held) => held.replace(said(...list.split(' '))));
  expect(store.commits).toEqual([2, 3].map((length) => ({ length, rewritten: false })));
  await withSession(hosts, ada, (held) => held.replace(said('x', 'y'), 1));
  expect(textsOf((await store.get('chat')).messages)).toEqual(['a', 'x', 'y']);
});

test('a write that fails rejects, and the next call sees what is stored', async () => {
  const store = hooked(memoryStore());
  const hosts = handle({ store });
  await add(hosts, 'a');
  store.beforeCommit = failWith('EIO');
  expect(await outcomeOf(add(hosts, 'b'))).toBe('storage_failed');
  store.beforeCommit = () => {};
  expect(await texts(hosts)).toEqual(['a']);
});

test('a replacement that is refused leaves the history as it was', async () => {
  const hosts = handle();
  await add(hosts, 'a', 'b');
  expect(await outcomeOf(withSession(hosts, ada, (held) => held.replace([{ role: 'nobody' }])))).toBe(
    'invalid_options',
  );
  expect(await texts(hosts)).toEqual(['a', 'b']);
});

test('a shutdown has the session in its receipt, and later calls are refused', async () => {
  const hosts = handle();
  const receipt = await add(hosts, 'a').then(() => hosts.shutdown());
  expect(receipt).toMatchObject({ status: 'completed', sessions: [{ sessionId: 'chat' }] });
  expect(await outcomeOf(add(hosts, 'b'))).toBe('host_disposed');
});

test('a replacement is one commit, so a kill leaves the old history or the new', async () => {
  const store = memoryStore();
  const hosts = handle({ store });
  await add(hosts, 'a', 'b');
  await withSession(hosts, ada, (held) => held.replace(said('x')));
  expect(store.commits.slice(1)).toEqual([{ length: 1, rewritten: true }]);
});

test('a purge right after a call does not find the session busy', async () => {
  const hosts = handle();
  await add(hosts, 'a');
  const purged = await hosts.purge({ sessionIds: ['chat'], endUserId: 'ada', history: true });
  expect(purged).toMatchObject({ complete: true, deleted: ['chat'] });
});
