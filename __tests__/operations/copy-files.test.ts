import fs, { cpSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, jest, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { createFileSessionStore } from '../../src/index.js';
import { filesBelow, temporaryDirectory, testKey } from '../support/basics.js';
import { media } from '../support/media.js';
import { expectWhole } from '../support/stored-sample.js';
import { hooked, outcomeOf } from '../support/world.js';
import { app, codesOf } from './copy-app.js';

const SECRET = 'swordfish-4711';

function copyOf(directory) {
  const root = temporaryDirectory();
  cpSync(directory, root, { recursive: true, preserveTimestamps: true });
  return root;
}

test('format 1 is copied whole with its times, and is left as it was', async () => {
  const root = copyOf(fileURLToPath(new URL('../fixtures/formats/1', import.meta.url)));
  const [old, backup] = [app({ root }), app({ key: testKey(2) })];
  const before = filesBelow(root);
  const result = await old.copyTo(backup);
  expect([result.copied, codesOf(result)]).toEqual([['sealed'], { condemned: 'delete_pending' }]);
  await expectWhole(backup);
  expect(await backup.rows()).toEqual((await old.rows()).filter(({ state }) => state === 'ready'));
  expect(await backup.problems()).toEqual([]);
  expect((await old.copyTo(backup)).unchanged).toEqual(['sealed']);
  expect(filesBelow(root)).toEqual(before);
});

test('encrypting a plain store writes none of its text, at any moment', async () => {
  const root = temporaryDirectory();
  const plain = app({ root, store: media.store(root, 'none') });
  await plain.use('a', (session) => session.run(SECRET), 'ada', { title: SECRET });
  const writesOf = async (target) => {
    const spies = [jest.spyOn(fs, 'writeSync'), jest.spyOn(fs, 'writeFileSync')];
    expect((await plain.copyTo(target)).complete).toBe(true);
    const written = spies.flatMap(({ mock }) => mock.calls.map(([, bytes]) => Buffer.from(bytes)));
    jest.restoreAllMocks();
    return Buffer.concat(written);
  };
  const sealed = app();
  expect((await writesOf(sealed)).includes(SECRET)).toBe(false);
  expect(await sealed.texts('a')).toContain(SECRET);
  const other = temporaryDirectory();
  expect((await writesOf(app({ root: other, store: media.store(other, 'none') }))).includes(SECRET)).toBe(true);
});

test('a store that is plain only by default cannot be made a target', () => {
  const store = createFileSessionStore({ dir: temporaryDirectory() });
  expect(() => createHosts({ store })).toThrow(/key: 'none'/);
});

test('a symbolic link to the source is a copy onto itself, and a copy by other means is not', async () => {
  const live = app();
  await live.say('a', 'one');
  const link = join(temporaryDirectory(), 'link');
  symlinkSync(live.root, link);
  await expect(live.copyTo(app({ root: link }))).rejects.toThrow(/source's own store/);

  const byHand = app({ root: copyOf(live.root) });
  expect(await live.copyTo(byHand)).toMatchObject({ complete: true, unchanged: ['a'] });
  await live.say('a', 'two');
  expect(await live.copyTo(byHand)).toMatchObject({ complete: true, copied: ['a'] });
});

test.each(['source', 'target'])(
  'a damaged ledger in the %s stops the copy before it changes anything',
  async (side) => {
    const [source, target] = [app(), app()];
    await source.say('a', 'one');
    await source.placeHold({ endUserId: 'bob', reason: 'case 1' });
    await source.copyTo(target);
    await source.say('a', 'two');
    await source.placeHold({ endUserId: 'cy', reason: 'case 2' });
    const path = join({ source, target }[side].root, 'store', 'ledger', 'log.jsonl');
    writeFileSync(path, readFileSync(path).fill(0, 60, 70));
    const before = filesBelow(target.root);
    expect(await outcomeOf(source.copyTo(target))).toBe('ledger_corrupted');
    expect(filesBelow(target.root)).toEqual(before);
  },
);

test.each([
  ['our store', (store) => store],
  ['a wrapper of it', hooked],
])('after a redaction, no key in a backup on %s opens the earlier bytes', async (_name, wrap) => {
  const root = temporaryDirectory();
  const [live, backup] = [app(), app({ root, key: testKey(2), store: wrap(media.store(root, testKey(2))) })];
  await live.say('a', SECRET);
  await live.copyTo(backup);
  const oldLogs = [...filesBelow(backup.root)].filter(([path]) => path.endsWith('log.jsonl'));
  await live.redact({ all: true, text: SECRET });
  await live.copyTo(backup);
  for (const [path, bytes] of oldLogs) writeFileSync(path, bytes);
  const places = (await app({ root: backup.root, key: testKey(2) }).problems()).map(({ place }) => place);
  expect(new Set(places)).toEqual(new Set(['store', 'archive', 'cache']));
});
