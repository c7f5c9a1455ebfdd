import { randomBytes } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import { close, fiveMethods, image, machine, pathsIn, retar, sha256, turn, untar } from '../support/archive.js';
import { assistant, filesBelow, gate, testKey, user } from '../support/basics.js';

const picture = randomBytes(2000);
const turns = [turn('ü 😀'), [{ role: 'user', blocks: [image(picture)] }, assistant('a cat')]];
const elsewhere = (options) => machine({ key: testKey(2), ...options });

async function exported(request = {}) {
  const source = machine();
  await source.record('s', turns, { session: { title: 'Cats', meta: { systemPrompt: 'Be brief.' } }, ...request });
  return { source, tar: await source.export({ all: true }) };
}

const keepingNoMeta = (store) => ({
  ...fiveMethods(store),
  create: ({ sessionId, title }) => store.create({ sessionId, title }),
});

test.each([
  ['a file store', undefined],
  ['a five-method store', fiveMethods],
  ['a store that keeps no meta', keepingNoMeta],
])('a session moves to %s under another key, and resumes there', async (_, wrapStore) => {
  const { source, tar } = await exported();
  const target = elsewhere({ wrapStore });
  expect(await target.import(tar)).toEqual({ imported: ['s'], unchanged: [], erased: [] });
  expect(await target.import(tar)).toEqual({ imported: [], unchanged: ['s'], erased: [] });
  expect(await target.records('s')).toEqual(await source.records('s'));
  expect((await target.host.readArchiveArtifact({ sessionId: 's', artifact: sha256(picture) })).equals(picture)).toBe(
    true,
  );

  const session = await target.host.open({ mode: 'resume', sessionId: 's' });
  expect(session.messages()).toEqual(turns.flat());
  await session.append(turn(3));
  await close(session);
  expect((await target.records('s')).map(({ turnState }) => turnState)).toEqual([
    'completed',
    'completed',
    'completed',
  ]);
  expect(await target.host.verifyArchive({ sessionId: 's' })).toEqual({ ok: true, records: 3, problems: [] });
});

test('title and meta come along, and nothing lands in plaintext', async () => {
  const target = elsewhere();
  await target.import((await exported()).tar);
  expect((await target.store.get('s')).meta).toMatchObject({ title: 'Cats', meta: { systemPrompt: 'Be brief.' } });
  for (const bytes of filesBelow(target.directory).values())
    expect(bytes.toString('latin1')).not.toMatch(/a cat|Be brief/);
});

test('one host can be piped into another', async () => {
  const { source } = await exported();
  await source.record('empty', []);
  const target = elsewhere();
  const result = await target.host.importArchive({ source: await source.host.exportArchive() });
  expect(result.imported).toEqual(['s', 'empty']);
  expect((await target.import(await source.export())).unchanged).toEqual(['s', 'empty']);
});

test.each([
  ['with ./ and directory entries', (tree) => retar(tree)],
  ['in reverse order', (tree) => retar(tree, ...pathsIn(tree).reverse())],
  ['with gzip', (tree) => retar(tree, '-z', '.')],
  ['in pax format', (tree) => retar(tree, '--format=pax', '.')],
  ['inside its directory', (tree) => retar(dirname(tree), basename(tree))],
  [
    'with the files that macOS adds',
    (tree) => {
      for (const name of ['._SHA256SUMS', '.DS_Store', 'sessions/._00001-s']) writeFileSync(join(tree, name), 'litter');
      return retar(tree);
    },
  ],
])('an export that was packed again %s imports the same', async (_, repack) => {
  const { source, tar } = await exported();
  const target = elsewhere();
  expect((await target.import(repack(untar(tar)))).imported).toEqual(['s']);
  expect(await target.records('s')).toEqual(await source.records('s'));
  expect((await target.store.get('s')).messages).toEqual(turns.flat());
});

test('a source may come a byte at a time, in one reused buffer', async () => {
  const { tar } = await exported();
  const one = new Uint8Array(1);
  async function* source() {
    for (const byte of gzipSync(tar)) yield one.fill(byte);
  }
  expect((await elsewhere().host.importArchive({ source: source() })).imported).toEqual(['s']);
});

test('importing again changes no byte, even while the session is open and has gone on', async () => {
  const { tar } = await exported();
  const target = elsewhere();
  await target.import(tar);
  const session = await target.host.open({ mode: 'resume', sessionId: 's' });
  await session.append(turn(3));
  await session.drain();
  const before = filesBelow(target.directory);
  expect(await target.import(tar)).toEqual({ imported: [], unchanged: ['s'], erased: [] });
  expect(filesBelow(target.directory)).toEqual(before);
  await close(session);
});

test.each([
  ['another session', (target) => target.record('s', [turn('other')])],
  ['a record in the store alone', (target) => target.store.create({ sessionId: 's' })],
  ['an earlier state', (target, earlier) => target.import(earlier)],
])('an id that is used by %s is session_exists, and no session is stored', async (_, use) => {
  const { source, tar: earlier } = await exported();
  await source.record('first', [turn(1)]);
  await source.record('s', [turn(3)]);
  const target = elsewhere();
  await use(target, earlier);
  const before = filesBelow(target.directory);
  await expect(target.import(await source.export())).rejects.toMatchObject({
    code: 'session_exists',
    message: expect.stringContaining('"s"'),
  });
  expect(filesBelow(target.directory)).toEqual(before);
});

test('the caller becomes the owner, unless all keeps the recorded one', async () => {
  const { tar } = await exported({ endUserId: 'ann' });
  const target = elsewhere();
  await target.import(tar, { endUserId: 'bob' });
  await expect(target.host.open({ mode: 'resume', sessionId: 's', endUserId: 'ann' })).rejects.toMatchObject({
    code: 'forbidden',
  });
  await expect(target.import(tar, { endUserId: 'ann' })).rejects.toMatchObject({ code: 'session_exists' });
  await target.record('s', [turn(3)], { endUserId: 'bob' });

  const operator = elsewhere();
  await operator.import(tar, { all: true });
  expect(await operator.host.list({ all: true })).toMatchObject([{ sessionId: 's', endUserId: 'ann' }]);
  await expect(elsewhere({ endUserId: 'bob' }).import(tar, { all: true })).rejects.toMatchObject({ code: 'forbidden' });
  await expect(elsewhere({ applicationScopeId: 'other' }).import(tar, { all: true })).rejects.toMatchObject({
    code: 'forbidden',
  });
});

test('authorize is asked before the source is read, and about each session before any is stored', async () => {
  const { tar } = await exported();
  const source = Readable.from([tar]);
  await expect(elsewhere({ authorize: () => false }).host.importArchive({ source })).rejects.toMatchObject({
    code: 'forbidden',
  });
  expect([source.readableDidRead, source.destroyed]).toEqual([false, true]);
  const target = elsewhere({ authorize: ({ sessionId }) => sessionId !== 's' });
  await expect(target.import(tar)).rejects.toMatchObject({ code: 'forbidden' });
  expect(filesBelow(target.directory).size).toBe(0);
});

test.each([
  ['the archive', ({ host }) => host.delete({ sessionId: 's' })],
  ['the history', ({ store }) => store.delete('s')],
  ['both', ({ host }) => host.delete({ sessionId: 's', history: true })],
])('an import restores %s after a delete', async (_, remove) => {
  const { source, tar } = await exported();
  const records = await source.records('s');
  await remove(source);
  expect((await source.import(tar)).imported).toEqual(['s']);
  await source.record('s', []);
  expect(await source.records('s')).toEqual(records);
  expect((await source.store.get('s')).messages).toEqual(turns.flat());
});

test('an archive whose history is gone stays readable, and gets no empty history', async () => {
  const { source } = await exported();
  await source.store.delete('s');
  const target = elsewhere();
  expect((await target.import(await source.export())).imported).toEqual(['s']);
  expect(await target.records('s')).toEqual(await source.records('s'));
  expect(await target.store.get('s')).toBeNull();
});

test('a store that fails leaves nothing of the session, and the next import succeeds', async () => {
  let isFull = true;
  const commit =
    (store) =>
    (...args) =>
      isFull ? Promise.reject(new Error('full')) : store.commit(...args);
  const target = elsewhere({ wrapStore: (store) => ({ ...store, commit: commit(store) }) });
  const { tar } = await exported();
  await expect(target.import(tar)).rejects.toMatchObject({ code: 'storage_failed' });
  expect([await target.store.list(), await target.host.list({ all: true })]).toEqual([[], []]);
  isFull = false;
  expect((await target.import(tar)).imported).toEqual(['s']);
});

test('a damaged copy is not called unchanged', async () => {
  const { source, tar } = await exported();
  const log = join(source.archiveFiles('s'), 'log.jsonl');
  writeFileSync(log, readFileSync(log).fill(0, 100, 110));
  await expect(source.import(tar)).rejects.toMatchObject({ code: 'archive_corrupted' });
});

test('a wrapper around our store may keep the messages of a large history', async () => {
  const source = machine();
  const big = [1, 2, 3, 4].map((n) => [user(String(n).repeat(5 * 2 ** 20)), assistant(`ok ${n}`)]);
  await source.record('s', big);
  const kept = [];
  const commit = (store) => (id, history, options) => (kept.push(history), store.commit(id, history, options));
  const target = elsewhere({ wrapStore: (store) => ({ ...store, commit: commit(store) }) });
  await target.host.importArchive({ source: await source.host.exportArchive() });
  const digestOf = (history) => sha256(JSON.stringify(history));
  expect(kept.map(digestOf)).toEqual([digestOf(big.flat())]);
  expect(digestOf((await target.store.get('s')).messages)).toBe(digestOf(big.flat()));
});

test('dispose ends an import whose source hangs', async () => {
  const target = elsewhere();
  const source = new PassThrough();
  source.write((await exported()).tar.subarray(0, 2000));
  const reading = gate();
  const importing = target.host.importArchive({ source, onProgress: () => reading.open() }).catch((error) => error);
  await reading.opened;
  await target.host.dispose();
  expect(await importing).toMatchObject({ code: 'host_disposed' });
  expect(source.destroyed).toBe(true);
});

test('onProgress counts bytes, then sessions', async () => {
  const { tar } = await exported();
  const seen = [];
  await elsewhere().import(tar, { onProgress: (progress) => void seen.push(progress) });
  expect(seen[0]).toMatchObject({ done: 0, total: undefined });
  expect(seen.at(-1)).toEqual({ done: 1, total: 1, sizeBytes: tar.length });
});
