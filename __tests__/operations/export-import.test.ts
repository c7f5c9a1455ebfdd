import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from '@jest/globals';
import { image, turn, untar } from '../support/archive.js';
import { assistant, user } from '../support/basics.js';
import { appOn, moment, STORES } from '../support/handle.js';
import { media } from '../support/media.js';
import { outcomeOf, textsOf } from '../support/world.js';

const FORMATS = ['tar', 'jsonl'];
const NO_HOSTS = { archive: false, cache: false };
const NOTHING = { imported: [], unchanged: [], erased: [] };

async function exportOf({ hosts }, request = { all: true }) {
  const stream = await hosts.export(request);
  const { result } = stream;
  return { bytes: await buffer(stream), ...(await result) };
}
const importInto = ({ hosts }, bytes, request = { all: true }) =>
  hosts.import({ source: Readable.from([Buffer.from(bytes)]), ...request });
const rowsOf = async ({ hosts }) =>
  (await hosts.list({ all: true })).sessions
    .map(({ sizeBytes: _size, heldIn: _parts, ...row }) => row)
    .sort((a, b) => a.sessionId.localeCompare(b.sessionId));
const historyIn = async ({ hosts }, sessionId) => (await hosts.store.get(sessionId)).messages;

/** A session of ada's whose first turn only the archive still has, with a cache entry. */
async function seedRewound(app) {
  const session = await app.open('s', 'ada', { title: 'Cats', system: 'Be brief.' });
  await session.append([
    { role: 'user', blocks: [{ t: 'text', text: 'dropped' }, image(Buffer.from('picture'))] },
    assistant('ok'),
  ]);
  await session.rewind({ messageCount: 0 });
  await session.append(turn('kept'));
  await app.hosts.cache.entries({ sessionId: 's', endUserId: 'ada' }).set('key', 'remembered');
  expect((await session.closeAsync()).status).toBe('completed');
}

describe.each(STORES)('with %s', (storeKind) => {
  test.each(FORMATS)("a %s has all that is held of a person, and nothing of another's", async (format) => {
    const app = appOn(storeKind);
    await seedRewound(app);
    await app.restart(NO_HOSTS).seed('store-only', 'ada');
    await app.seed('other', 'bob');
    const { bytes, ...result } = await exportOf(app, { endUserId: 'ada', format });
    expect(result).toEqual({ complete: true, exported: ['s', 'store-only'], skipped: [] });
    for (const text of ['dropped', 'answer kept', 'remembered', 'hello store-only', 'Be brief.', '"ada"'])
      expect(bytes.toString()).toContain(text);
    expect(bytes.toString()).not.toMatch(/hello other|bob/);
  });

  test.each(FORMATS.flatMap((format) => STORES.map((target) => [format, target])))(
    'a %s keeps ids, owners, times and dropped turns in %s',
    async (format, targetKind) => {
      const [app, target] = [appOn(storeKind), appOn(targetKind)];
      await seedRewound(app);
      await app.restart(NO_HOSTS).seed('store-only', 'bob');
      const { bytes } = await exportOf(app, { all: true, format });
      await moment();
      expect(await importInto(target, bytes)).toEqual({ ...NOTHING, imported: ['s', 'store-only'] });
      expect(await rowsOf(target)).toEqual(await rowsOf(app));
      expect(await historyIn(target, 's')).toEqual(turn('kept'));
      const { records } = await target.hosts.archive.readArchiveRecords({ sessionId: 's', all: true });
      expect(records[0]).toMatchObject({
        messages: [{ blocks: [{ text: 'dropped' }, {}] }, {}],
        attachments: [{ sizeBytes: 7 }],
      });
      expect(await target.hosts.verify({ all: true })).toMatchObject({ ok: true, sessions: 2 });
      for (const one of [app, target])
        expect(await importInto(one, bytes)).toEqual({ ...NOTHING, unchanged: ['s', 'store-only'] });
      await target.seed('s', 'ada');
      expect((await importInto(target, bytes)).unchanged).toEqual(['s', 'store-only']);
    },
  );

  test('a store alone exports and imports, and refuses turns that it could not keep', async () => {
    const [app, target, full] = [appOn(storeKind, NO_HOSTS), appOn(storeKind, NO_HOSTS), appOn()];
    await app.seed('a', 'ada');
    const { bytes, complete } = await exportOf(app);
    expect(complete).toBe(true);
    expect(readFileSync(join(untar(bytes), 'sessions/00001-a/transcript.md'), 'utf8')).toContain('re: hello a');
    await seedRewound(full);
    expect(await outcomeOf(importInto(target, (await exportOf(full)).bytes))).toBe('part_missing');
    await full.hosts.store.delete('s');
    expect(await outcomeOf(importInto(target, (await exportOf(full)).bytes))).toBe('part_missing');
    expect((await importInto(target, bytes)).imported).toEqual(['a']);
    expect(await historyIn(target, 'a')).toEqual(await historyIn(app, 'a'));
    expect(await rowsOf(target)).toMatchObject([{ sessionId: 'a', endUserId: 'ada' }]);
    await app.seed('a', 'ada');
    expect(await outcomeOf(importInto(target, (await exportOf(app)).bytes))).toBe('session_exists');
  });

  test.each(FORMATS)('a damaged session is named, and a %s that is only piped fails', async (format) => {
    const app = appOn(storeKind);
    await app.seed('bad');
    await media.damage(app.root, 'archive');
    await app.seed('good');
    const { bytes, ...result } = await exportOf(app, { all: true, format });
    expect(result).toMatchObject({
      complete: false,
      exported: ['good'],
      skipped: [{ sessionId: 'bad', code: 'archive_corrupted' }],
    });
    expect((await importInto(appOn(), bytes)).imported).toEqual(['good']);
    const piped = await app.hosts.export({ all: true, format });
    await expect(buffer(piped)).rejects.toMatchObject({
      code: 'archive_corrupted',
      message: expect.stringContaining('"bad"'),
    });
    expect(await outcomeOf(piped.result)).toBe('archive_corrupted');
    expect(await outcomeOf(exportOf(app, { sessionIds: ['bad'], format }))).toBe('archive_corrupted');
  });

  test('an export without a part is not complete, and says so inside', async () => {
    const app = appOn(storeKind);
    await app.seed('s');
    const partial = app.restart({ archive: false });
    const { bytes, ...result } = await exportOf(partial);
    expect(result).toMatchObject({ complete: false, exported: ['s'], missing: [{ part: 'archive' }] });
    expect(JSON.parse(readFileSync(join(untar(bytes), 'manifest.json')))).toMatchObject({
      complete: false,
      missing: ['archive'],
    });
    expect(await outcomeOf(buffer(await partial.hosts.export({ all: true })))).toBe('part_missing');
  });

  test('a session that is purged meanwhile is left out', async () => {
    const app = appOn(storeKind);
    for (const sessionId of ['a', 'b']) await app.seed(sessionId);
    const onProgress = ({ done, sizeBytes }) =>
      done === 1 && sizeBytes === 0 && app.hosts.purge({ sessionIds: ['b'], history: true });
    expect(await exportOf(app, { all: true, onProgress })).toMatchObject({
      complete: true,
      exported: ['a'],
      skipped: [],
    });
  });

  test.each(FORMATS)('what erase took does not come back from a %s', async (format) => {
    const app = appOn(storeKind);
    for (const [sessionId, owner] of [
      ['purged', 'ada'],
      ['a', 'ada'],
      ['b', 'bob'],
    ])
      await app.seed(sessionId, owner);
    const { bytes } = await exportOf(app, { all: true, format });
    await app.hosts.purge({ sessionIds: ['purged', 'b'], all: true, history: true });
    await app.hosts.erase({ endUserId: 'ada' });
    expect(await importInto(app, bytes)).toEqual({ imported: ['b'], unchanged: [], erased: ['purged', 'a'] });
    expect((await app.stored()).store).toEqual(['b']);
  });

  test('an erased transcript stays erased, and its owner may import others', async () => {
    const app = appOn(storeKind);
    const [first, second] = ['one', 'two'].map((content) => JSON.stringify({ messages: [{ role: 'user', content }] }));
    const { imported } = await importInto(app, first, { endUserId: 'ada' });
    expect((await importInto(app, gzipSync(first), { endUserId: 'ada' })).unchanged).toEqual(imported);
    await app.hosts.erase({ endUserId: 'ada' });
    expect(await importInto(app, `${first}\n${second}`, { endUserId: 'ada' })).toEqual({
      imported: [expect.any(String)],
      unchanged: [],
      erased: imported,
    });
  });
});

test('an erasure during an import stops its later sessions', async () => {
  const [app, target] = [appOn(), appOn()];
  for (const sessionId of ['a', 'b']) await app.seed(sessionId, 'ada');
  const onProgress = ({ done }) => done === 1 && target.hosts.erase({ endUserId: 'ada' });
  expect((await importInto(target, (await exportOf(app)).bytes, { all: true, onProgress })).erased).toEqual(['b']);
  expect((await target.stored()).store).toEqual([]);
});

test.each(FORMATS)('a %s from before a redaction is left out, and one from after it imports', async (format) => {
  const app = appOn();
  await app.seed('s', 'ada', 'my card is 4111');
  const before = await exportOf(app, { all: true, format });
  await app.hosts.redact({ endUserId: 'ada', text: '4111' });
  const after = await exportOf(app, { all: true, format });
  await app.hosts.purge({ endUserId: 'ada', history: true });
  expect(await importInto(app, before.bytes)).toEqual({ ...NOTHING, erased: ['s'] });
  expect(await importInto(app, after.bytes)).toEqual({ ...NOTHING, imported: ['s'] });
  expect(textsOf(await historyIn(app, 's')).join()).not.toContain('4111');
});

test('a damaged cache does not cost the conversation', async () => {
  const app = appOn();
  const session = await app.open('s');
  await app.hosts.cache.entries({ sessionId: 's' }).set('key', 'value', { ttlMs: 60_000 });
  await session.closeAsync();
  await media.damage(app.root, 'cache');
  expect(await exportOf(app)).toMatchObject({
    complete: false,
    exported: ['s'],
    skipped: [{ sessionId: 's', code: 'cache_corrupted' }],
  });
});

test('authorize is asked with each real owner, and an id in two scopes is two people', async () => {
  const app = appOn();
  for (const scope of ['x', 'y']) await app.restart({ applicationScopeId: scope }).seed(scope, '42');
  await app.seed('b', 'bob');
  expect(await outcomeOf(app.hosts.export({ all: true, endUserId: '42' }))).toBe('invalid_options');
  expect(await outcomeOf(app.hosts.export())).toBe('invalid_options');
  expect((await exportOf(app, { all: true, endUserId: '42', applicationScopeId: 'y' })).exported).toEqual(['y']);
  const guarded = app.restart({ authorize: ({ endUserId }) => endUserId !== 'bob' });
  expect(await exportOf(guarded)).toMatchObject({
    complete: false,
    exported: ['x', 'y'],
    skipped: [{ sessionId: 'b', code: 'forbidden' }],
  });
});

test('a destroyed stream rejects its result', async () => {
  const app = appOn();
  await app.seed('s');
  const stream = await app.hosts.export();
  expect(await outcomeOf(stream.destroy().result)).toBe('cancelled');
});

const call = { t: 'tool_call', id: 'c', name: 'look', args: {} };
test.each([
  [
    'Anthropic messages',
    {
      system: 'Be brief.',
      messages: [
        { role: 'user', content: 'hi' },
        { role: 'assistant', content: [{ type: 'tool_use', id: 'c', name: 'look', input: {} }] },
      ],
    },
  ],
  [
    'Responses items',
    [
      { role: 'system', content: 'Be brief.' },
      { role: 'user', content: 'hi' },
      { type: 'function_call', call_id: 'c', name: 'look', arguments: '{}' },
    ],
  ],
  [
    'UI messages',
    [
      { id: '0', role: 'system', parts: [{ type: 'text', text: 'Be brief.' }] },
      { id: '1', role: 'user', parts: [{ type: 'text', text: 'hi' }] },
      {
        id: '2',
        role: 'assistant',
        parts: [{ type: 'tool-look', toolCallId: 'c', state: 'input-available', input: {} }],
      },
    ],
  ],
])('%s are imported with their calls and system prompt, and archived', async (_, conversation) => {
  const app = appOn();
  const [sessionId] = (await importInto(app, JSON.stringify(conversation), {})).imported;
  const expected = [user('hi'), { role: 'assistant', blocks: [call] }];
  expect(await app.hosts.store.get(sessionId)).toMatchObject({
    meta: { meta: { systemPrompt: 'Be brief.' } },
    messages: expected,
  });
  expect((await app.hosts.archive.readArchiveRecords({ sessionId })).records).toMatchObject([{ messages: expected }]);
});

test.each([
  ['a ChatGPT export', JSON.stringify([{ title: 'x', mapping: {} }])],
  ['a zip', 'PK\x03\x04rest'],
  ['Line 3', '{"role":"user","content":"a"}\n\n{"role":"robot","content":"b"}'],
])('a file that cannot be read is refused, naming %s', async (naming, text) => {
  const app = appOn();
  await expect(importInto(app, text)).rejects.toMatchObject({
    code: 'transcript_invalid',
    message: expect.stringContaining(naming),
  });
  expect(await media.contents(app.root)).toEqual({});
});
