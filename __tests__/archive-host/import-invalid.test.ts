import { randomBytes } from 'node:crypto';
import { createReadStream, linkSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import { beforeAll, expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { digestOf } from '../../src/archive-host/record.js';
import { image, machine, retar, rewriteChecksums, sha256, turn, untar } from '../support/archive.js';
import { assistant } from '../support/basics.js';
import { IS_SOAK, SEED } from '../support/seeded.js';

const picture = randomBytes(700);
const B = 'sessions/00002-b';
const ARTIFACT = `${B}/artifacts/${sha256(picture)}.png`;
let source, tar;

beforeAll(async () => {
  source = machine();
  await source.record('a', [turn(1)]);
  await source.record('b', [turn(2), [{ role: 'user', blocks: [image(picture)] }, assistant('a cat')]]);
  tar = await source.export();
});

async function expectRefused(bytes, { code = 'archive_invalid', naming = '', ...request } = {}) {
  const target = machine();
  const error = await target.import(bytes, request).catch((refusal) => refusal);
  expect([error.code, error.message]).toEqual([code, expect.stringContaining(naming)]);
  expect(error.message).not.toMatch(/answer|\p{Cc}/u);
  expect(readdirSync(target.directory)).toEqual([]);
}

const edit = (path, change) => (tree) =>
  writeFileSync(join(tree, path), change(readFileSync(join(tree, path), 'utf8')));
const editJson = (path, change) => edit(path, (text) => JSON.stringify(change(JSON.parse(text))));
const editLines = (path, change) => edit(path, (text) => `${change(text.trimEnd().split('\n')).join('\n')}\n`);

/** Changes the last record and gives it a matching digest. */
const forge = (change) => (tree) => {
  let recordDigest;
  editLines(`${B}/records.jsonl`, ([first, last]) => {
    const record = change(JSON.parse(last));
    recordDigest = digestOf(record);
    return [first, JSON.stringify({ ...record, recordDigest })];
  })(tree);
  editJson(`${B}/session.json`, (session) => ({ ...session, lastRecordDigest: recordDigest }))(tree);
};

test('an export that is cut at any block, or within one, is refused and stores nothing', async () => {
  for (let length = 0; length < tar.length; length += 256) await expectRefused(tar.subarray(0, length));
});

test('so is a cut gzip, even if only its last byte is missing', async () => {
  const zipped = gzipSync(tar);
  for (let length = zipped.length - 1; length > 0; length -= 97) await expectRefused(zipped.subarray(0, length));
});

test('a cut names the entry that it hit', async () => {
  await expectRefused(tar.subarray(0, tar.indexOf(picture) + 100), { naming: ARTIFACT });
});

test.each([
  [`${B}/records.jsonl`, edit(`${B}/records.jsonl`, (text) => text.replace('answer', 'Answer'))],
  [`${B}/transcript.md`, edit(`${B}/transcript.md`, (text) => `${text} `)],
  [ARTIFACT, (tree) => rmSync(join(tree, ARTIFACT))],
  ['SHA256SUMS', (tree) => rmSync(join(tree, 'SHA256SUMS'))],
  ['notes.txt', (tree) => writeFileSync(join(tree, 'notes.txt'), '')],
  ['soft', (tree) => symlinkSync('manifest.json', join(tree, 'soft'))],
  ['is a link', (tree) => linkSync(join(tree, 'manifest.json'), join(tree, 'hard'))],
  ['\\u001b[2J', (tree) => writeFileSync(join(tree, '\x1b[2J\x9b'), '')],
])('an altered tree is refused, naming %s', async (naming, alter) => {
  const tree = untar(tar);
  alter(tree);
  await expectRefused(retar(tree), { naming });
});

test.each(['../manifest.json', '/manifest.json', 'a/../../manifest.json', 'C:manifest.json'])(
  'the path %s leaves the tree',
  async (name) => {
    await expectRefused(retar(untar(tar), '-P', `--transform=s|^./manifest.json|${name}|`, '.'), {
      naming: `"${name}" leaves the tree`,
    });
  },
);

test('an entry that is there twice is refused', async () => {
  await expectRefused(retar(untar(tar), '--hard-dereference', '.', 'manifest.json'), { naming: 'twice' });
});

test.each([
  ['a changed record', 'records.jsonl', edit(`${B}/records.jsonl`, (text) => text.replace('answer', 'Answer'))],
  ['reordered records', 'records.jsonl', editLines(`${B}/records.jsonl`, (lines) => lines.reverse())],
  ['a dropped last record', 'records.jsonl', editLines(`${B}/records.jsonl`, (lines) => lines.slice(0, 1))],
  ['markup for a time', 'createdAt', forge((record) => ({ ...record, createdAt: '<img>' }))],
  ['an image without its attachment', 'not attached', forge((record) => ({ ...record, attachments: [] }))],
  ['an absent field', 'record.turnState', forge((record) => ({ ...record, turnState: undefined }))],
  ['a null for an absent field', 'record.usage', forge((record) => ({ ...record, usage: null }))],
  [
    'an attachment with another field',
    'record.attachments[0]',
    forge((record) => ({ ...record, attachments: [{ ...record.attachments[0], path: '..' }] })),
  ],
  ['another artifact', ARTIFACT, edit(ARTIFACT, () => 'other')],
  ['a dropped message', 'history.jsonl', editLines(`${B}/history.jsonl`, (lines) => lines.slice(1))],
  ['a message that is none', 'on line 1', edit(`${B}/history.jsonl`, (text) => text.replace('user', 'answer'))],
  ['broken JSON', 'on line 2', edit(`${B}/history.jsonl`, (text) => text.replace('"answer', 'answer'))],
  [
    'deep nesting',
    'history.jsonl',
    edit(`${B}/history.jsonl`, (text) => text.replace('{', `{"x":${'['.repeat(1e5)}${']'.repeat(1e5)},`)),
  ],
  ['an owner that is no id', 'endUserId', editJson(`${B}/session.json`, (session) => ({ ...session, endUserId: 7 }))],
  [
    'a session listed twice',
    'twice',
    editJson('manifest.json', (all) => ({ ...all, sessions: [...all.sessions, all.sessions[0]] })),
  ],
])('fresh checksums do not make %s pass', async (_, naming, alter) => {
  const tree = untar(tar);
  alter(tree);
  rewriteChecksums(tree);
  await expectRefused(retar(tree), { naming });
});

test("a later version's fields are passed over", async () => {
  const tree = untar(tar);
  for (const path of ['manifest.json', `${B}/session.json`]) editJson(path, (json) => ({ ...json, later: 1 }))(tree);
  forge((record) => ({ ...record, later: 1 }))(tree);
  rewriteChecksums(tree);
  expect((await machine().import(retar(tree))).imported).toEqual(['a', 'b']);
});

test('a newer format is refused as such', async () => {
  const tree = untar(tar);
  editJson('manifest.json', (manifest) => ({ ...manifest, version: 3 }))(tree);
  rewriteChecksums(tree);
  await expectRefused(retar(tree), { code: 'format_unsupported' });
});

test('the limits refuse, and an endless source is not read on', async () => {
  await expectRefused(tar, { maxEntries: 5, code: 'limit_exceeded', naming: 'maxEntries' });
  await expectRefused(gzipSync(tar), { maxBytes: tar.length - 1, code: 'limit_exceeded', naming: 'maxBytes' });
  expect((await machine().import(tar, { maxBytes: tar.length, maxEntries: 11 })).imported).toEqual(['a', 'b']);
  const zeros = new Readable({ read: () => zeros.push(Buffer.alloc(65_536)) });
  await expectRefused(undefined, { source: zeros, maxBytes: 2 ** 22, code: 'limit_exceeded' });
  expect(zeros.destroyed).toBe(true);
});

test('a source that is no tar, no bytes or no file is named for what it is', async () => {
  await expectRefused(Buffer.from('not a tar\n'.repeat(200)), { naming: 'not a tar' });
  await expectRefused('text', { code: 'invalid_options', naming: 'source' });
  await expectRefused(undefined, { source: tar, code: 'invalid_options', naming: 'source' });
  await expectRefused(undefined, { source: createReadStream(join(source.directory, 'none')), naming: 'ENOENT' });
});

test.each(['tar', 'gzip'])(
  'a %s with mutated bytes is refused, or imports exactly what was exported',
  async (kind) => {
    const whole = kind === 'tar' ? tar : gzipSync(tar);
    const mutations = fc.array(fc.tuple(fc.nat(whole.length - 1), fc.integer({ min: 1, max: 255 })), {
      minLength: 1,
      maxLength: 3,
    });
    const holds = fc.property(fc.noBias(mutations), async (changes) => {
      const bytes = Buffer.from(whole);
      for (const [position, mask] of changes) bytes[position] ^= mask;
      const target = machine();
      const result = await target.import(bytes).catch((error) => error);
      if (!result.imported)
        return expect([result.code, readdirSync(target.directory)]).toEqual(['archive_invalid', []]);
      for (const id of ['a', 'b']) {
        expect(await target.records(id)).toEqual(await source.records(id));
        expect((await target.store.get(id)).messages).toEqual((await source.store.get(id)).messages);
      }
    });
    await fc.assert(holds, { seed: SEED, numRuns: IS_SOAK ? 5000 : 200 });
  },
  IS_SOAK ? 600_000 : 60_000,
);
