import { cpSync, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { filesBelow, temporaryDirectory } from '../support/basics.js';
import { app, cli, cliJson, fileWith, fixture, holdings, keyText, onTerminal, startBackend } from './operator.js';

const EVERYWHERE = 'archive,cache,store';
const newPlace = () => join(temporaryDirectory(), 'copy');

async function adaAndBob(options = {}) {
  const made = app(options);
  for (const id of ['ada', 'bob']) await made.add(id, { endUserId: id });
  return made;
}

test('a backup takes what has changed, and loses whoever has been erased', async () => {
  const { dir, add } = await adaAndBob();
  const backup = newPlace();
  const copy = ['copy', '--dir', dir, '--to-dir', backup];
  expect((await cliJson([...copy, '--dry-run'])).copied).toHaveLength(2);
  expect(existsSync(backup)).toBe(false);
  await cliJson(copy);
  await add('eve');
  await cliJson(['erase', '--end-user', 'ada', '--yes', '--dir', dir]);

  expect((await onTerminal(copy, { answer: 'n\n' })).status).toBe(1);
  expect(await holdings(backup)).toEqual({ ada: EVERYWHERE, bob: EVERYWHERE });
  expect(await cliJson(copy)).toMatchObject({ complete: true, copied: ['eve'], unchanged: ['bob'], erased: ['ada'] });
  expect(await cliJson(['verify', '--dir', backup])).toEqual({ ok: true, sessions: 2, problems: [] });
});

test('after a restore by other means, --ledger-only erases again what a newer ledger names', async () => {
  const { dir, add } = await adaAndBob();
  const restored = newPlace();
  cpSync(dir, restored, { recursive: true });
  await add('eve');
  await cliJson(['erase', '--end-user', 'ada', '--yes', '--dir', dir]);
  const apply = (to) => ['copy', '--ledger-only', '--dir', dir, '--to-dir', to];
  expect(await cli(apply(`${restored}-typo`))).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('--to-dir'),
  });
  expect(await cliJson(apply(restored))).toMatchObject({ erased: ['ada'], copied: [] });
  expect(await holdings(restored)).toEqual({ bob: EVERYWHERE });
});

test('a copy seals a plain store, and gains no host that the app lacks', async () => {
  const { dir } = await adaAndBob({ parts: [], plainStore: true });
  const sealed = newPlace();
  const copy = ['copy', '--dir', dir, '--to-dir', sealed, '--to-key-file', fileWith(keyText(2))];
  await cliJson(copy, { env: { TANSR_KEY: undefined } });
  expect([...filesBelow(sealed).values()].join()).not.toContain('ask ada');
  expect(readdirSync(sealed)).toEqual(['store']);
  expect(await holdings(sealed, { env: { TANSR_KEY: keyText(2) } })).toEqual({ ada: 'store', bob: 'store' });
});

test('a sealed store is not copied onto a plain one', async () => {
  const [sealed, plain] = [await adaAndBob(), await adaAndBob({ plainStore: true })];
  expect(await cli(['copy', '--dir', sealed.dir, '--to-dir', plain.dir])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('not encrypted'),
  });
});

test('a copy goes from one module to another, and ends although one holds a handle', async () => {
  const { dir } = await adaAndBob();
  const there = newPlace();
  const module = fileWith(
    `import { createHosts } from ${JSON.stringify(new URL('../../dist/extensions/index.js', import.meta.url).href)};
    const key = { id: 'app', bytes: Buffer.alloc(32, 1) };
    export const hosts = createHosts({ directory: ${JSON.stringify(there)}, key, authorize: () => true });`,
    'there.mjs',
  );
  await cliJson(['copy', '--config', fixture('cli-config.mjs'), '--to-config', module], { env: { APP_DIR: dir } });
  expect(await holdings(there)).toEqual({ ada: EVERYWHERE, bob: EVERYWHERE });
});

test('a copy onto itself, or to nowhere, is wrong usage', async () => {
  const { dir } = await adaAndBob();
  const before = filesBelow(dir);
  for (const to of [[], ['--to-dir', `${dir}/.`], ['--to-dir', '']])
    expect([to, (await cli(['copy', '--dir', dir, ...to])).status]).toEqual([to, 2]);
  expect(filesBelow(dir)).toEqual(before);
});

test('--base-url binds neither a backup nor an app that is imported into', async () => {
  const backend = await startBackend();
  const { dir } = await adaAndBob();
  const [backup, named] = [newPlace(), ['--dir', dir, '--base-url', backend.url]];
  await cliJson(['import', fileWith('[{"role":"user","content":"hi"}]'), ...named]);
  await cliJson(['copy', '--to-dir', backup, ...named]);
  for (const place of [dir, backup]) await cliJson(['erase', 'ada', '--yes', '--dir', place]);
  backend.close();
});

test('an import leaves out whoever has been erased since the export, and says so', async () => {
  const { dir } = await adaAndBob();
  const { bytes } = await cli(['export', '-o', '-', '--dir', dir]);
  await cliJson(['erase', '--end-user', 'ada', '--yes', '--dir', dir]);
  const result = await cliJson(['import', '-', '--dir', dir], { input: bytes, status: 1 });
  expect([result, await holdings(dir)]).toEqual([
    { imported: [], unchanged: ['bob'], erased: ['ada'] },
    { bob: EVERYWHERE },
  ]);
});
