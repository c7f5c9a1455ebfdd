import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { filesBelow, temporaryDirectory, testKey } from '../support/basics.js';
import { app, cli, cliJson, fileWith, fixture, holdings, keyText, MAIN, start } from './operator.js';

const COMMANDS = [
  'list',
  'show',
  'verify',
  'repair',
  'export',
  'import',
  'purge',
  'abandon-delete',
  'rotate-key',
  'keygen',
  'erase',
  'erasures',
  'hold',
  'lift-hold',
  'holds',
  'forget-part',
  'search',
  'redact',
  'copy',
];

test.each(COMMANDS)('%s --help has examples', async (command) => {
  const { status, stdout } = await cli([command, '--help']);
  expect(status).toBe(0);
  expect(stdout).toContain(`Examples:\n  tansr-hosts ${command} `);
});

test.each([
  [[], 'Usage:'],
  [['lst'], 'Did you mean list?'],
  [['list'], '--dir'],
  [['list', '--dir', ''], 'empty'],
  [['list', '--dir', 'x', '--idle', '30'], '30d'],
  [['list', '--dir', 'x', '--state', 'open'], 'ready'],
  [['list', '--dir', 'x', '--config', 'y'], 'cannot be used with'],
  [['list', '--dir', 'x', '--base-url', 'backend'], '--base-url'],
  [['list', '--config', 'no-such-module.mjs'], 'cannot be loaded'],
  [['export', '--dir', 'x'], '--output'],
  [['erase', '--dir', 'x', '--yes'], '--end-user'],
  [['erase', '--dir', 'x', '--end-user', 'ada'], '--yes'],
  [['hold', '--dir', 'x', '--end-user', 'ada'], '--reason'],
  [['hold', '--dir', 'x', '--reason', 'case'], '--end-user'],
  [['purge', 'a', '--dir', 'x', '--cache-only', '--history'], 'cannot be used with'],
  [['erase', '--dir', 'x', '--yes', '--end-user', 'bob', '--end-user', 'dee'], 'only once'],
  [['export', '--dir', 'x', '-o', 'a', '--output=b'], 'only once'],
  [['list', '--dir', 'x', '--dir', 'y'], 'only once'],
  [['run', 'Hello', '--dir', 'x', '--session', 'a', '--session', 'b'], 'only once'],
])('wrong usage exits with 2 and says why: %j', async (args, reason) => {
  expect(await cli(args)).toMatchObject({ status: 2, stdout: '', stderr: expect.stringContaining(reason) });
});

test('a mistyped directory is an error, and is not created', async () => {
  const { dir, add } = app();
  await add('a');
  const typo = join(dir, 'typo');
  const mistakes = [
    ['--dir', typo],
    ['--dir', dir, '--cache-dir', typo],
    ['--store-dir', dir],
    ['--dir', join(dir, 'store')],
  ];
  for (const where of mistakes) {
    const { status, stderr } = await cli(['purge', 'a', '--yes', ...where]);
    expect([status, stderr]).toEqual([1, expect.stringContaining('[medium_not_found]')]);
  }
  expect(readdirSync(dir).sort()).toEqual(['archive', 'cache', 'store']);
  expect(await holdings(dir)).toEqual({ a: 'archive,cache,store' });
});

test.each([
  ['a plain store beside sealed hosts', { plainStore: true }, 'archive,cache,store'],
  ['only an archive host', { parts: ['archive'] }, 'archive,store'],
  ['only a cache host', { parts: ['cache'] }, 'cache,store'],
  ['only a sealed store', { parts: [] }, 'store'],
  ['only a plain store', { parts: [], plainStore: true }, 'store'],
])('an app with %s is read, imported into and erased, and gains no host', async (_name, options, places) => {
  const { dir, add } = app(options);
  await add('a', { endUserId: 'ada' });
  const directories = readdirSync(dir);
  const { imported } = await cliJson(['import', '-', '--dir', dir], { input: '[{"role":"user","content":"hi"}]' });
  expect(await cliJson(['verify', '--dir', dir])).toEqual({ ok: true, sessions: 2, problems: [] });
  expect(await cliJson(['show', 'a', '--dir', dir])).toMatchObject({ endUserId: 'ada', heldIn: places.split(',') });
  await cliJson(['purge', '--end-user', 'ada', '--archive', '--history', '--yes', '--dir', dir]);
  expect(Object.keys(await holdings(dir))).toEqual(imported);
  expect(readdirSync(dir)).toEqual(directories);
});

test('an archive is read without its store, but no history is erased without one', async () => {
  const { dir, add } = app();
  await add('a');
  const where = ['--archive-dir', join(dir, 'archive')];
  expect(await cliJson(['show', 'a', ...where])).toMatchObject({ source: 'archive', messages: [{}, {}] });
  expect((await cli(['purge', 'a', '--archive', '--history', '--yes', ...where])).status).toBe(2);
});

test('a key is taken as base64 or hex, from a file before TANSR_KEY, as editors save it', async () => {
  const key = testKey(0xfb, 'whatever the app calls it');
  const { dir, add } = app({ key });
  await add('a');
  const hex = key.bytes.toString('hex');
  const forms = [
    keyText(0xfb),
    key.bytes.toString('base64url'),
    `\ufeff${hex.toUpperCase()}\r\n`,
    `${hex.slice(0, 60)}\n${hex.slice(60)}\n`,
  ];
  for (const form of forms) expect(await cliJson(['list', '--dir', dir, '--key-file', fileWith(form)])).toHaveLength(1);
  expect(await holdings(dir, { env: { TANSR_KEY: hex } })).toHaveProperty('a');
});

test('a wrong, malformed or misplaced key is refused without being printed, and changes nothing', async () => {
  const { dir, add } = app();
  await add('a');
  const before = filesBelow(dir);
  const purge = ['purge', 'a', '--yes', '--dir', dir];
  const results = [
    await cli(purge, { env: { TANSR_KEY: keyText(2) } }),
    await cli(purge, { env: { TANSR_KEY: keyText(2).slice(4) } }),
    await cli(purge, { env: { TANSR_KEY: '' } }),
    await cli([...purge, '--key-file', keyText(2)]),
  ];
  expect(results.map(({ status }) => status)).toEqual([1, 2, 2, 2]);
  expect(results[0].stderr).toContain('[key_mismatch]');
  for (const { stderr } of results) expect(stderr).not.toContain(keyText(2).slice(4, 20));
  expect(filesBelow(dir)).toEqual(before);
});

test("--config uses the app's own hosts, and ends although the module holds a handle", async () => {
  const { dir, add } = app();
  await add('a', { endUserId: 'ada' });
  await add('b', { endUserId: 'bob' });
  const config = ['--config', fixture('cli-config.mjs')];
  const env = { APP_DIR: dir, TANSR_KEY: undefined };
  expect(await cliJson(['list', ...config], { env })).toHaveLength(2);
  expect(await cliJson(['list', ...config], { env: { ...env, APP_END_USER: 'ada' } })).toMatchObject([
    { sessionId: 'a' },
  ]);
  expect(await cli(['show', 'c', ...config], { env })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('"c"'),
  });
  await cliJson(['purge', 'a', '--archive', '--history', '--yes', ...config], { env });
  expect(await holdings(dir)).toEqual({ b: 'archive,cache,store' });
  expect((await cli(['list', '--config', fileWith('export default {};', 'empty.mjs')])).status).toBe(2);
});

test('a closed pipe is quiet', async () => {
  const { dir, add } = app();
  await add('a');
  for (const args of [['list'], ['export', '-o', '-']]) {
    const { child, ended } = start(process.execPath, [MAIN, ...args, '--dir', dir]);
    child.stdout.destroy();
    expect(await ended).toMatchObject({ status: 0, stderr: '' });
  }
});

test('keygen makes a private file, and never replaces one', async () => {
  const file = join(temporaryDirectory(), 'app.key');
  await cliJson(['keygen', '-o', file]);
  const key = readFileSync(file, 'utf8');
  expect(Buffer.from(key, 'base64')).toHaveLength(32);
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect((await cli(['keygen', '-o', file])).status).toBe(1);
  expect(readFileSync(file, 'utf8')).toBe(key);
  const { stdout } = await cli(['keygen']);
  expect(stdout).toMatch(/^[\w+/]{43}=\n$/);
  expect(stdout).not.toBe(key);
});

test('rotate-key leaves the new key alone able to open everything, once no session is busy', async () => {
  const { dir, add, cacheHost } = app();
  await add('a');
  const open = await cacheHost.open({ mode: 'fresh', sessionId: 'open' });
  const rotate = ['rotate-key', '--dir', dir, '--new-key-file', fileWith(keyText(2))];
  const newKey = { env: { TANSR_KEY: keyText(2) } };
  expect(await cliJson(rotate, { status: 1 })).toMatchObject({
    complete: false,
    cache: { rewrapped: ['a'], busy: ['open'] },
  });
  await open.closeAsync();
  expect(await cliJson(rotate)).toMatchObject({ complete: true, store: { rewrapped: ['open'] } });
  expect(await cliJson(['verify', '--dir', dir], newKey)).toMatchObject({ ok: true, sessions: 2 });
  expect((await cli(['list', '--dir', dir])).stderr).toContain('[key_mismatch]');
});

test('rotate-key leaves a plain store plain, and takes the key list of a config', async () => {
  const plain = app({ plainStore: true });
  await plain.add('a');
  const result = await cliJson(['rotate-key', '--dir', plain.dir, '--new-key-file', fileWith(keyText(2))]);
  expect(Object.keys(result)).toEqual(['complete', 'archive', 'cache']);
  expect(readFileSync(plain.fileOf('store', 'a'), 'utf8')).toContain('ask a');

  const { dir, add } = app();
  await add('a');
  await cliJson(['rotate-key', '--config', fixture('cli-config.mjs')], { env: { APP_DIR: dir, APP_KEYS: '3,1' } });
  expect(await cliJson(['verify', '--dir', dir], { env: { TANSR_KEY: keyText(3) } })).toMatchObject({ ok: true });
});

test("with --config, the app's authorize also guards what only the store is asked for", async () => {
  const { dir, add } = app({ parts: ['archive'] });
  await add('a');
  const where = ['--config', fixture('cli-list-only-config.mjs')];
  for (const args of [
    ['show', 'a'],
    ['export', '--format', 'jsonl', '-o', '-'],
    ['purge', 'a', '--history', '--yes'],
  ]) {
    const { status, stdout, stderr } = await cli([...args, ...where], { env: { DATA: dir } });
    expect([args, status, stdout + stderr]).toEqual([args, 1, expect.stringContaining('[forbidden]')]);
  }
  expect(await holdings(dir)).toEqual({ a: 'archive,store' });
});
