import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { filesBelow, temporaryDirectory } from '../support/basics.js';
import { ALL, app, cli, cliJson, fileWith, fixture, holdings, keyText, startBackend } from './operator.js';

const EVERYWHERE = 'archive,cache,store';
const config = ['--config', fixture('cli-config.mjs')];
const failing = (status, words) => ({ status, stderr: expect.stringContaining(words) });

test('the directories of a session whose headers are empty go, or the purge is not complete', async () => {
  const { dir, add, fileOf } = app();
  await add('a', { endUserId: 'ada' });
  for (const part of ALL) writeFileSync(fileOf(part, 'a', 'header.json'), '');
  const left = () => ALL.filter((part) => existsSync(dirname(fileOf(part, 'a'))));
  const everything = ['--archive', '--history', '--yes', '--dir', dir];

  expect(await cliJson(['purge', '--end-user', 'ada', ...everything], { status: 1 })).toMatchObject({
    complete: false,
  });
  expect(left()).toEqual(ALL);
  await cliJson(['purge', '--idle', '0s', ...everything]);
  expect(left()).toEqual([]);
});

test("a purge by idle time reaches named users' sessions, once it says what goes, and names what it kept", async () => {
  const { dir, add } = app();
  await add('a', { endUserId: 'ada', idleDays: 40 });
  const purge = (...args) => ['purge', '--yes', '--dir', dir, ...args];
  expect(await cli(purge('--end-user', 'ada'))).toMatchObject(failing(2, '--cache-only'));
  expect(await cli(purge('--idle', '30d'))).toMatchObject(failing(2, '--cache-only'));
  expect(await holdings(dir)).toEqual({ a: EVERYWHERE });

  const { stdout } = await cli(purge('--idle', '30d', '--cache-only'));
  expect(stdout).toContain('Erased the cache of 1 session; 0 busy, 0 failed.\nKept the archive and history.');
  expect(await cliJson(purge('a', '--archive'))).toMatchObject({ deleted: ['a'], kept: ['store'] });
  expect(await cliJson(purge('--idle', '30d', '--history'))).not.toHaveProperty('kept');
  expect(await holdings(dir)).toEqual({});
});

test('an archive that lives elsewhere is named by whatever needs it, until it is given or forgotten', async () => {
  const { dir, add } = app();
  for (const id of ['a', 'b', 'c', 'd']) await add(id, { endUserId: id });
  const elsewhere = join(temporaryDirectory(), 'archive');
  renameSync(join(dir, 'archive'), elsewhere);
  const rotate = ['rotate-key', '--key-file', fileWith(keyText(1)), '--new-key-file', fileWith(keyText(2))];
  const here = (...args) => [...args, '--dir', dir];

  await cliJson(here('purge', 'a', '--cache-only', '--yes'));
  for (const args of [['verify'], ['purge', 'b', '--archive', '--history', '--yes'], ['erase', 'c', '--yes'], rotate]) {
    const { status, stdout } = await cli(here(...args));
    expect([args, status, stdout]).toEqual([
      args,
      1,
      expect.stringContaining(`the archive at ${join(dir, 'archive')}`),
    ]);
    expect(stdout).toContain('`tansr-hosts forget-part');
    expect(stdout).not.toMatch(/Done|all intact|Complete/);
  }
  await cliJson(here(...rotate, '--archive-dir', elsewhere));
  const env = { TANSR_KEY: keyText(2) };
  expect(await cli(here('list'), { env })).toMatchObject(failing(0, 'Not reached: the archive'));
  expect(await cliJson(here('erase', 'c', '--yes', '--archive-dir', elsewhere), { env })).toMatchObject({
    erased: ['c'],
  });

  expect(await cli(here('forget-part', 'archive'), { env })).toMatchObject(failing(2, '--yes'));
  await cliJson(here('forget-part', 'cache', '--yes'), { env, status: 1 });
  await cliJson(here('forget-part', 'archive', '--yes'), { env });
  await cliJson(here('erase', '--end-user', 'd', '--yes'), { env });
});

test('a module whose path leads nowhere is not an app without sessions', async () => {
  const env = { APP_DIR: join(temporaryDirectory(), 'data'), APP_KEYS: '2,1' };
  const erase = ['erase', '--idle', '30d', '--yes'];
  for (const args of [['list'], ['verify'], ['rotate-key'], ['purge', 'a', '--yes'], erase, ['erasures'], ['holds']])
    expect([args, await cli([...args, ...config], { env })]).toMatchObject([args, failing(1, '[medium_not_found]')]);
  expect(existsSync(env.APP_DIR)).toBe(false);
});

test('a rotation that would change nothing is refused', async () => {
  const { dir, add } = app();
  await add('a');
  const [oldKey, newKey] = [1, 2].map((fill) => fileWith(keyText(fill)));
  for (const [args, env] of [
    [['--dir', dir, '--new-key-file', oldKey]],
    [['--dir', dir, '--key-file', oldKey, '--key-file', newKey]],
    [config, { APP_DIR: dir, APP_KEYS: '1' }],
    [config, { APP_DIR: dir, APP_KEYS: '1,2' }],
  ]) {
    expect([args, await cli(['rotate-key', ...args], { env })]).toMatchObject([
      args,
      failing(2, 'would change nothing'),
    ]);
  }
});

test('verify does not pass a copy in which a history is missing or behind', async () => {
  const { dir, add, fileOf, archiveHost } = app();
  for (const id of ['whole', 'gone', 'behind']) await add(id);
  const earlier = temporaryDirectory();
  cpSync(dirname(fileOf('store', 'behind')), earlier, { recursive: true });
  const session = await archiveHost.open({ mode: 'resume', sessionId: 'behind' });
  await session.append([{ role: 'user', blocks: [{ t: 'text', text: 'later' }] }]);
  await session.closeAsync();
  cpSync(earlier, dirname(fileOf('store', 'behind')), { recursive: true });
  rmSync(dirname(fileOf('store', 'gone')), { recursive: true });

  const { problems } = await cliJson(['verify', '--dir', dir], { status: 1 });
  expect(new Set(problems.map(({ sessionId }) => sessionId))).toEqual(new Set(['gone', 'behind']));
});

test('one end user id in two scopes is two people, of whom the scope picks one', async () => {
  const dir = temporaryDirectory();
  for (const scope of ['shop', 'bank', undefined])
    await app({ dir, applicationScopeId: scope }).add(scope ?? 'plain', { endUserId: '42' });
  const env = { APP_DIR: dir };
  const rows = await cliJson(['list', '--dir', dir]);
  expect(rows.map(({ applicationScopeId }) => applicationScopeId)).toEqual([null, 'bank', 'shop']);
  for (const args of [
    ['purge', '--history', '--yes'],
    ['erase', '--yes'],
    ['export', '-o', '-'],
  ]) {
    const result = await cli([...args, '--end-user', '42', '--dir', dir]);
    expect([args, result]).toMatchObject([args, { ...failing(2, '--scope'), stdout: '' }]);
  }
  expect(await cliJson(['list', '--scope', 'bank', ...config], { env })).toMatchObject([{ sessionId: 'bank' }]);
  const hold = ['hold', '--end-user', '42', '--reason', 'case', '--scope', 'bank', ...config];
  expect(await cli(hold, { env })).toMatchObject(failing(2, 'every scope'));

  const erase = ['erase', '--end-user', '42', '--yes'];
  expect(await cliJson([...erase, '--default-scope', '--dir', dir])).toMatchObject({ erased: ['plain'] });
  expect(await cliJson([...erase, '--scope', 'shop', ...config], { env })).toMatchObject({ erased: ['shop'] });
  expect(await holdings(dir)).toEqual({ bank: EVERYWHERE });
  expect(await cliJson(['erasures', '--end-user', '42', '--scope', 'bank', '--dir', dir])).toEqual([]);
});

const asRoot = process.geteuid?.() === 0 ? test : test.skip;

asRoot("root reads another user's data, and writes nothing that its app could not open", async () => {
  const { dir, add } = app();
  await add('a', { endUserId: 'ada' });
  execFileSync('chown', ['-R', '12345', dir]);
  const before = filesBelow(dir);
  await cliJson(['verify', '--dir', dir]);
  for (const args of [
    ['rotate-key', '--new-key-file', fileWith(keyText(2))],
    ['erase', '--end-user', 'ada', '--yes'],
    ['purge', 'a', '--yes'],
    ['hold', 'a', '--reason', 'case'],
    ['import', fileWith('[{"role":"user","content":"hi"}]')],
  ]) {
    const { status, stdout, stderr } = await cli([...args, '--dir', dir]);
    expect([args, status, stdout + stderr]).toEqual([args, 1, expect.stringContaining('[storage_failed]')]);
  }
  expect((await cli(['purge', 'a', '--yes', '--dir', dir])).stdout).toContain("sudo -u '#12345'");
  expect(execFileSync('find', [dir, '-user', 'root']).toString()).toBe('');
  expect(filesBelow(dir)).toEqual(before);
});

test("the model's key never goes to the backend", async () => {
  const backend = await startBackend();
  const { dir, add } = app({ baseUrl: backend.url });
  await add('a');
  for (const command of ['purge', 'erase']) {
    const args = [command, 'a', '--yes', '--dir', dir, '--base-url', backend.url];
    expect(await cli(args, { env: { TANSR_TOKEN: 'model-key' } })).toMatchObject(failing(1, 'TANSR_BACKEND_TOKEN'));
  }
  expect(backend.requests).toEqual([]);
  backend.close();
});

test.each([['purge', '--archive', '--history'], ['erase']])('%s frees a disk that is full', async (...command) => {
  const { dir, add } = app();
  for (const id of ['a', 'b', 'c']) await add(id);
  const env = { NODE_OPTIONS: `--import ${JSON.stringify(fixture('cli-full-disk.mjs'))}` };
  expect(await cli(['hold', 'a', '--reason', 'case', '--dir', dir], { env })).toMatchObject(failing(1, 'ENOSPC'));
  await cliJson([...command, '--idle', '0s', '--yes', '--dir', dir], { env });
  expect(await holdings(dir)).toEqual({});
});

test.each([
  [['verify'], { ok: true, sessions: 1 }],
  [['export', '-o'], { exported: ['kept'], skipped: [] }],
])('a session that is purged during %j is left out', async (args, result) => {
  const { dir, add } = app();
  await add('kept');
  await add('doomed');
  const output = args.length > 1 ? [join(temporaryDirectory(), 'all.tar')] : [];
  const env = { APP_DIR: dir, APP_PURGES_ON_READ: 'doomed' };
  expect(await cliJson([...args, ...output, '--config', fixture('cli-handle-config.mjs')], { env })).toMatchObject(
    result,
  );
  expect(await holdings(dir)).toEqual({ kept: EVERYWHERE });
});
