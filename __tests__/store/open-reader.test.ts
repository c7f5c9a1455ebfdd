import fs from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, jest, test } from '@jest/globals';
import { createFileSessionStore } from '../../src/index.js';
import { filesBelow, temporaryDirectory, testKey, user } from '../support/basics.js';
import { textsOf, world } from '../support/world.js';

const { renameSync, unlinkSync } = fs;
const failure = (code) => Object.assign(new Error(code), { code });
const storeIn = (dir) => createFileSessionStore({ dir, key: 'none' });
const textsIn = async (dir) => textsOf((await storeIn(dir).get('s')).messages);
const allText = (dir) => Buffer.concat([...filesBelow(dir).values()]).toString();
const readers = [];

afterEach(() => {
  jest.restoreAllMocks();
  for (const fd of readers.splice(0)) fs.closeSync(fd);
});

/** Opens the log as a reader does. Windows then refuses to rename over it; elsewhere, this does. */
function openReader(store, beforeStep = () => {}) {
  const log = join(store.directoryOf('s'), 'log.jsonl');
  readers.push(fs.openSync(log, 'r'));
  jest.spyOn(fs, 'renameSync').mockImplementation((from, to) => {
    if (process.platform !== 'win32' && to === log && fs.existsSync(log)) throw failure('EPERM');
    beforeStep();
    renameSync(from, to);
  });
  jest.spyOn(fs, 'unlinkSync').mockImplementation((path) => {
    if (path.startsWith(log)) beforeStep();
    unlinkSync(path);
  });
  return readers.at(-1);
}

async function seeded() {
  const dir = temporaryDirectory();
  const store = storeIn(dir);
  await store.create({ sessionId: 's' });
  await store.commit('s', [user('old words')], { rewritten: false });
  return { dir, store, rewrite: (text = 'new words') => store.commit('s', [user(text)], { rewritten: true }) };
}

/** A copy of the store as a crash would leave it, before each step of a rewrite. */
async function crashes() {
  const { dir, store, rewrite } = await seeded();
  const copies = [];
  openReader(store, () => {
    copies.push(temporaryDirectory());
    for (const name of fs.readdirSync(dir, { recursive: true })) {
      const [from, to] = [join(dir, name), join(copies.at(-1), name)];
      if (fs.statSync(from).isDirectory()) fs.mkdirSync(to);
      // Windows lets nobody read a locked file.
      else fs.writeFileSync(to, name.endsWith('lock') ? '' : fs.readFileSync(from));
    }
  });
  await rewrite();
  jest.restoreAllMocks();
  expect(copies.length).toBeGreaterThanOrEqual(4);
  return copies;
}

test('a compaction completes while a reader has the log open', async () => {
  const app = world();
  const session = await app.open('s');
  for (const prompt of ['one', 'two', 'three']) await session.run(prompt);
  await session.drain();
  openReader(app.files);
  await session.compact({ keepTurns: 1 });
  await session.run('four');
  const messages = session.messages();
  expect((await session.closeAsync()).status).toBe('completed');
  expect(textsOf(messages)).not.toContain('one');
  expect((await app.files.get('s')).messages).toEqual(messages);
});

test('each reader keeps the log that it opened through later rewrites, and no copy outlives them', async () => {
  const { dir, store, rewrite } = await seeded();
  openReader(store);
  await rewrite('passing words');
  openReader(store);
  await rewrite();
  expect(await textsIn(dir)).toEqual(['new words']);
  expect(readers.map((fd) => fs.readFileSync(fd, 'utf8').match(/\w+ words/)[0])).toEqual([
    'old words',
    'passing words',
  ]);
  for (const fd of readers.splice(0)) fs.closeSync(fd);
  expect(allText(dir)).not.toMatch(/(old|passing) words/);
});

test('a session is deleted while a reader has its old log open', async () => {
  const { dir, store, rewrite } = await seeded();
  openReader(store);
  await rewrite();
  await store.delete('s');
  expect([await store.get('s'), await store.list()]).toEqual([null, []]);
  fs.closeSync(readers.pop());
  expect(allText(dir)).not.toContain('words');
});

test('after a crash at any step, the old history or the new one is read, listed and written to', async () => {
  const seen = new Set();
  for (const dir of await crashes()) {
    const [text] = await textsIn(dir);
    seen.add(text);
    expect(await storeIn(dir).list()).toMatchObject([{ sessionId: 's' }]);
    await storeIn(dir).commit('s', [user(text), user('more')], { rewritten: false });
    expect(await textsIn(dir)).toEqual([text, 'more']);
    if (text === 'new words') expect(allText(dir)).not.toContain('old words');
  }
  expect([...seen]).toEqual(['old words', 'new words']);
});

test('after a crash at any step, a delete leaves nothing to come back', async () => {
  for (const dir of await crashes()) {
    await storeIn(dir).delete('s');
    expect(await storeIn(dir).get('s')).toBeNull();
    expect(allText(dir)).not.toContain('words');
  }
});

test.each([1, 2, 3, 4])('a disk that fails from step %i on loses no history', async (firstFailing) => {
  const { dir, store, rewrite } = await seeded();
  let step = 0;
  openReader(store, () => {
    if (++step >= firstFailing) throw failure('EIO');
  });
  await expect(rewrite()).rejects.toMatchObject({ code: 'storage_failed' });
  jest.restoreAllMocks();
  expect((await textsIn(dir)).join()).toMatch(/^(old|new) words$/);
});

test('a header is replaced once another process has read it', async () => {
  const dir = temporaryDirectory();
  const [old, next] = [testKey(1), testKey(2)];
  const store = createFileSessionStore({ dir, key: old });
  await store.create({ sessionId: 's' });
  let refusals = 3;
  jest.spyOn(fs, 'renameSync').mockImplementation((from, to) => {
    if (to === join(store.directoryOf('s'), 'header.json') && refusals-- > 0) throw failure('EPERM');
    renameSync(from, to);
  });
  expect(await createFileSessionStore({ dir, key: [next, old] }).rotateKey()).toMatchObject({ complete: true });
  expect(refusals).toBeLessThan(0);
});
