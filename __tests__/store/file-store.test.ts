import fs, { copyFileSync, existsSync, readdirSync, renameSync, statSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, jest, test } from '@jest/globals';
import { createFileSessionStore, createSession } from '../../src/index.js';
import { filesBelow, temporaryDirectory, testKey, user } from '../support/basics.js';
import { echo, outcomeOf, textsOf, world } from '../support/world.js';

async function storeWith(sessionIds, key = 'none', dir = join(temporaryDirectory(), 'store')) {
  const store = createFileSessionStore({ dir, key });
  for (const sessionId of sessionIds) {
    await store.create({ sessionId, title: 'a private title' });
    await store.commit(sessionId, [user(`said in ${sessionId}`)], { rewritten: false });
  }
  return { dir, store };
}

const allBytes = (directory) => Buffer.concat([...filesBelow(directory).values()]);

test('2,000 turns take at most 2.2 times the bytes of 1,000', async () => {
  const app = world();
  const session = await app.open('s');
  const sizes = [];
  for (let turn = 1; turn <= 2000; turn += 1) {
    await session.run(`prompt ${turn}`);
    if (turn % 1000 === 0 && (await session.drain()).status === 'completed') sizes.push(allBytes(app.root).length);
  }
  await session.closeAsync();
  expect(sizes[1] / sizes[0]).toBeLessThanOrEqual(2.2);
});

test('one long commit is stored as short records, so that reading a page does not cost the whole', async () => {
  const { dir, store } = await storeWith(['s']);
  const history = Array.from({ length: 2000 }, (_, index) => user(`${index}`.padEnd(1000)));
  await store.commit('s', history, { rewritten: true });
  const log = filesBelow(dir).get(join(store.directoryOf('s'), 'log.jsonl'));
  expect(
    Math.max(
      ...log
        .toString()
        .split('\n')
        .map((line) => line.length),
    ),
  ).toBeLessThan(80 * 1024);
  expect((await store.getHistoryPage('s', { offset: 1900, limit: 70 })).messages).toEqual(history.slice(1900, 1970));
});

test('a short page of a long history reads under 2 MiB', async () => {
  const { store } = await storeWith(['s'], testKey());
  const history = Array.from({ length: 8000 }, (_, index) => user(`${index}`.padEnd(1000)));
  await store.commit('s', history, { rewritten: true });
  const spies = [jest.spyOn(fs, 'read'), jest.spyOn(fs, 'readSync')];
  try {
    expect((await store.getHistoryPage('s', { offset: 5000, limit: 20 })).messages).toEqual(history.slice(5000, 5020));
    const readBytes = spies.flatMap(({ mock }) => mock.calls).reduce((sum, [, , , length]) => sum + length, 0);
    expect(readBytes).toBeGreaterThan(20_000);
    expect(readBytes).toBeLessThan(2 * 2 ** 20);
  } finally {
    for (const spy of spies) spy.mockRestore();
  }
});

test('every page is right, however uneven the commits were', async () => {
  const { store } = await storeWith(['s']);
  const history = [user('said in s')];
  for (const count of [0, 90, 0, 0, ...Array(40).fill(1), 0, 3, 60, 0]) {
    for (let left = count; left > 0; left -= 1) history.push(user(`${history.length}`));
    await store.commit('s', history, { rewritten: false });
  }
  for (let offset = 0; offset <= history.length; offset += 1) {
    const page = { messages: history.slice(offset, offset + 2), total: history.length };
    expect(await store.getHistoryPage('s', { offset, limit: 2 })).toEqual(page);
  }
});

test('a plain store is readable JSON lines, and a sealed one shows neither text nor title', async () => {
  const [plain, sealed] = [await storeWith(['s']), await storeWith(['s'], testKey())];
  const log = filesBelow(plain.dir).get(join(plain.store.directoryOf('s'), 'log.jsonl'));
  const records = log
    .toString()
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line).data);
  expect(records.flatMap(({ messages }) => messages)).toEqual([user('said in s')]);
  expect(allBytes(sealed.dir).toString()).not.toMatch(/said in|private title/);
});

test('any id is a session of its own, in a private directory below the store', async () => {
  const ids = ['..', '../../x', '/etc', 'a/b', 'CON', 'a', 'A', 'é', 'e\u0301', ' ', '\n', 'x'.repeat(256)];
  const { dir, store } = await storeWith(ids);
  for (const id of ids) expect(textsOf((await store.get(id)).messages)).toEqual([`said in ${id}`]);
  expect(readdirSync(join(dir, '..'))).toEqual(['store']);
  for (const name of ['.', ...readdirSync(dir, { recursive: true })]) {
    const stats = statSync(join(dir, name));
    // Windows has no modes: there, a file takes the access rules of the app's directory.
    if (process.platform !== 'win32') expect(stats.mode & 0o777).toBe(stats.isDirectory() ? 0o700 : 0o600);
  }
  for (const id of ['', 'x'.repeat(257), '\ud83d']) expect(await outcomeOf(store.get(id))).toBe('invalid_options');
});

test('reading, and writing to a session that is not there, create nothing', async () => {
  const { dir, store } = await storeWith([], testKey());
  expect([await store.get('s'), await store.list(), await store.getHistoryPage('s')]).toEqual([null, [], null]);
  expect(await outcomeOf(store.commit('s', [], { rewritten: false }))).toBe('session_not_found');
  await store.delete('s');
  expect(existsSync(dir)).toBe(false);
});

test.each([
  ['another key', testKey(), testKey(2), 'key_mismatch'],
  ['no key', testKey(), 'none', 'key_missing'],
  ['a key, where it had none', undefined, testKey(), 'key_mismatch'],
])('opened with %s, a store neither reads nor writes', async (_name, first, second, code) => {
  const { dir } = await storeWith(['s'], first);
  const before = filesBelow(dir);
  const store = createFileSessionStore({ dir, key: second });
  expect(await outcomeOf(store.get('s'))).toBe(code);
  expect(await outcomeOf(store.create({ sessionId: 'new' }))).toBe(code);
  expect(filesBelow(dir)).toEqual(before);
});

test("a sealed log does not open in another session's place", async () => {
  const { store } = await storeWith(['a', 'b'], testKey());
  const logOf = (id) => join(store.directoryOf(id), 'log.jsonl');
  copyFileSync(logOf('a'), logOf('b'));
  expect(await outcomeOf(store.get('b'))).toBe('session_store_corrupted');
});

test("a closed session's directory can be moved to another store", async () => {
  const [from, to] = [await storeWith(['s'], testKey()), await storeWith(['other'], testKey())];
  renameSync(from.store.directoryOf('s'), to.store.directoryOf('s'));
  expect(await from.store.list()).toEqual([]);
  expect(textsOf((await to.store.get('s')).messages)).toEqual(['said in s']);
});

test('a writer whose directory was replaced under it has lost its lease, and cannot write', async () => {
  const { dir, store } = await storeWith(['s']);
  const session = await createSession({ resume: { sessionId: 's', store }, client: echo() });
  renameSync(store.directoryOf('s'), join(dir, '..', basename(store.directoryOf('s'))));
  const successor = await storeWith(['s'], undefined, dir);

  await session.run('too late');
  const receipt = await session.closeAsync({ force: true });
  expect(receipt).toMatchObject({ status: 'failed' });
  expect(receipt.failures[0].code).toBe('lease_lost');
  expect(textsOf((await successor.store.get('s')).messages)).toEqual(['said in s']);
});

test('key rotation rewrites no log, skips a session that is open elsewhere, and ends on the next run', async () => {
  const { dir, store } = await storeWith(['a', 'b'], testKey());
  const logs = () => [...filesBelow(dir)].filter(([path]) => path.endsWith('log.jsonl'));
  const before = logs();
  const rotating = createFileSessionStore({ dir, key: [testKey(2), testKey()] });
  const newKeyAlone = () => createFileSessionStore({ dir, key: testKey(2) });

  const lease = await store.lease('b');
  expect(await rotating.rotateKey()).toEqual({ complete: false, rewrapped: ['a'], busy: ['b'], failed: [] });
  expect(await outcomeOf(newKeyAlone().get('a'))).toBe('key_mismatch');
  await lease.release();
  expect(await rotating.rotateKey()).toEqual({ complete: true, rewrapped: ['b'], busy: [], failed: [] });

  expect(textsOf((await newKeyAlone().get('b')).messages)).toEqual(['said in b']);
  expect(await outcomeOf(store.create({ sessionId: 'under the old key' }))).toBe('key_mismatch');
  expect(logs()).toEqual(before);
});
