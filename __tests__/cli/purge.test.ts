import { once } from 'node:events';
import { cpSync, existsSync, rmSync, writeFileSync } from 'node:fs';
import { basename, dirname } from 'node:path';
import { expect, test } from '@jest/globals';
import { purge } from '../../src/extensions/index.js';
import { filesBelow, temporaryDirectory, user } from '../support/basics.js';
import { ALL, app, cli, cliJson, fixture, holdings, onTerminal, start, startBackend } from './operator.js';

const EVERYWHERE = 'archive,cache,store';
const env = { TANSR_BACKEND_TOKEN: 'operator-token' };

test('purge erases the cache unless more is asked for, and only what is selected', async () => {
  const { dir, add } = app();
  for (const id of ['a', 'b', 'kept']) await add(id);
  await add('old', { idleDays: 40, endUserId: 'ada' });
  await add('new', { endUserId: 'ada' });
  const run = (...args) => cliJson(['purge', '--dir', dir, '--yes', ...args]);

  expect(await run('a', 'nobody')).toMatchObject({ complete: true, deleted: ['a'], absent: ['nobody'] });
  await run('b', '--archive');
  await run('--end-user', 'ada', '--idle', '30d', '--cache-only');
  expect(await holdings(dir)).toEqual({
    a: 'archive,store',
    b: 'store',
    old: 'archive,store',
    new: EVERYWHERE,
    kept: EVERYWHERE,
  });
  await run('--end-user', 'ada', '--archive', '--history');
  expect(Object.keys(await holdings(dir)).sort()).toEqual(['a', 'b', 'kept']);
});

test('where there is no cache, purge erases nothing else in its place', async () => {
  const { dir, add } = app({ parts: ['archive'] });
  await add('a');
  expect(await cliJson(['purge', 'a', '--yes', '--dir', dir])).toMatchObject({ deleted: [], absent: ['a'] });
  expect(await holdings(dir)).toEqual({ a: 'archive,store' });
});

test('without a terminal, --yes or a selection nothing is erased, and a dry run changes no file', async () => {
  const { dir, add } = app();
  await add('a');
  const before = filesBelow(dir);
  expect(await cli(['purge', 'a', '--dir', dir], { input: 'y\n' })).toMatchObject({ status: 2 });
  expect(await cli(['purge', '--yes', '--archive', '--dir', dir])).toMatchObject({ status: 2 });
  const { status, stdout } = await cli(['purge', 'a', '--archive', '--history', '--dry-run', '--yes', '--dir', dir]);
  expect([status, stdout]).toEqual([0, expect.stringContaining('a  would erase  cache, archive and history')]);
  expect(filesBelow(dir)).toEqual(before);
});

test('on a terminal it asks first, and erases only what it asked about', async () => {
  const { dir, add } = app();
  await add('a', { endUserId: 'ada' });
  const args = ['purge', '--end-user', 'ada', '--cache-only', '--dir', dir];
  for (const answer of ['n\n', '\n', '\x04']) {
    const { status, stdout } = await onTerminal(args, { answer });
    expect([status, stdout]).toEqual([1, expect.stringContaining('erase the cache of 1 session')]);
  }
  expect(await holdings(dir)).toEqual({ a: EVERYWHERE });
  expect(
    (await onTerminal(args, { answer: 'y\n', beforeAnswer: () => add('later', { endUserId: 'ada' }) })).status,
  ).toBe(0);
  expect(await holdings(dir)).toEqual({ a: 'archive,store', later: EVERYWHERE });
});

test('with an app running in another process, idle sessions go and its open one is busy', async () => {
  const { dir, add, store } = app();
  await add('idle-1');
  await add('idle-2', { endUserId: 'ada' });
  const running = start(process.execPath, [fixture('cli-running-app.mjs'), dir]);
  try {
    await once(running.child.stdout, 'data');
    const args = ['purge', '--idle', '0s', '--archive', '--history', '--yes', '--dir', dir];
    const result = await cliJson(args, { status: 1 });
    expect(result).toMatchObject({ complete: false, busy: ['open'], failed: [] });
    expect(result.deleted.sort()).toEqual(['idle-1', 'idle-2']);
    const storeOnly = ['purge', 'open', '--history', '--yes', '--store-dir', `${dir}/store`];
    expect(await cliJson(storeOnly, { status: 1 })).toMatchObject({ busy: ['open'] });
    expect(await cliJson(['verify', '--dir', dir])).toMatchObject({ ok: true, sessions: 1 });
  } finally {
    running.child.stdin.end();
  }
  expect((await running.ended).status).toBe(0);
  expect((await store.get('open')).messages).toEqual([user('before'), user('after')]);
});

test("a medium's backend cannot be skipped, and its refusal erases nothing", async () => {
  const backend = await startBackend();
  const { dir, add } = app({ baseUrl: backend.url });
  await add('a', { endUserId: 'ada' });
  const args = ['purge', 'a', '--history', '--yes', '--dir', dir];
  expect(await cli(args, { env })).toMatchObject({ status: 1, stderr: expect.stringContaining('--base-url') });
  args.push('--base-url', backend.url);
  expect(await cli(args)).toMatchObject({ status: 1, stderr: expect.stringContaining('TANSR_BACKEND_TOKEN') });
  backend.status = 403;
  expect(await cliJson(args, { env, status: 1 })).toMatchObject({ failed: [{ code: 'forbidden' }] });
  expect(await holdings(dir)).toEqual({ a: EVERYWHERE });

  backend.status = 200;
  await cliJson(args, { env });
  const asked = { kind: 'cache', endUserId: 'ada', history: true, authorization: 'Bearer operator-token' };
  expect(backend.requests).toMatchObject([asked, asked]);
  expect(await holdings(dir)).toEqual({ a: 'archive' });
  backend.close();
});

test('--base-url is asked, but does not bind an app that has no backend to it', async () => {
  const backend = await startBackend();
  const { dir, add, cacheHost } = app();
  await add('a');
  await add('b');
  await cliJson(['purge', 'a', '--yes', '--dir', dir, '--base-url', backend.url], { env });
  expect(backend.requests).toMatchObject([{ sessionId: 'a' }]);
  expect(await cacheHost.delete({ sessionId: 'b' })).toMatchObject({ status: 'deleted' });
  backend.close();
});

test('it stops when the backend is down, and finishes those deletes first when it is back', async () => {
  const backend = await startBackend();
  const { dir, add, hosts } = app({ baseUrl: backend.url });
  for (let index = 0; index < 8; index += 1) await add(`s${index}`);
  const where = ['--yes', '--dir', dir, '--base-url', backend.url];
  const pendingIds = async () =>
    (await cliJson(['list', '--state', 'deleting', '--dir', dir])).map((one) => one.sessionId).sort();
  backend.status = 503;
  expect((await cliJson(['purge', '--idle', '0s', '--cache-only', ...where], { env, status: 1 })).failed).toHaveLength(
    8,
  );
  const pending = await pendingIds();
  expect(pending).toHaveLength(3);
  await cliJson(['purge', '--idle', '0s', '--cache-only', ...where], { env, status: 1 });
  expect(await pendingIds()).toEqual(pending);
  expect((await purge({ hosts, pending: true, dryRun: true })).deleted.sort()).toEqual(pending);
  await expect(purge({ hosts, pending: true, history: true })).rejects.toMatchObject({ code: 'invalid_options' });

  backend.status = 200;
  expect((await cliJson(['purge', ...where], { env })).finished.sort()).toEqual(pending);
  expect(new Set(backend.requests.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(3);
  const held = await holdings(dir);
  for (const id in held) expect(held[id]).toBe(pending.includes(id) ? 'archive,store' : EVERYWHERE);
  backend.close();
});

test('a delete killed at each step is finished by the next purge', async () => {
  const backend = await startBackend();
  const seed = app({ baseUrl: backend.url });
  await seed.add('doomed', { endUserId: 'ada' });
  await seed.add('kept');
  const dataFiles = (dir) => [...filesBelow(dir).keys()].filter((path) => !basename(path).endsWith('lock'));
  const doomed = basename(seed.store.directoryOf('doomed'));

  let killAt = 1;
  for (; ; killAt += 1) {
    const dir = temporaryDirectory();
    cpSync(seed.dir, dir, { recursive: true });
    const args = [
      'purge',
      '--end-user',
      'ada',
      '--archive',
      '--history',
      '--yes',
      '--dir',
      dir,
      '--base-url',
      backend.url,
    ];
    if ((await cli(args, { env, killAt })).signal !== 'SIGKILL') break;
    await cliJson(args, { env });
    expect([killAt, dataFiles(dir).filter((path) => path.includes(doomed))]).toEqual([killAt, []]);
    expect(await holdings(dir)).toEqual({ kept: EVERYWHERE });
    expect([killAt, [...filesBelow(dir).values()].join()]).toEqual([
      killAt,
      expect.not.stringMatching(/"(doomed|ada)"/),
    ]);
  }
  expect(killAt).toBeGreaterThan(12);
  backend.close();
}, 240_000);

test('a purge of histories alone, killed at each step, leaves nothing after the next', async () => {
  let killAt = 1;
  for (; ; killAt += 1) {
    const { dir, add } = app({ parts: [], plainStore: true });
    await add('doomed', { title: 'A private title' });
    const args = ['purge', '--idle', '0s', '--history', '--yes', '--dir', dir];
    if ((await cli(args, { killAt })).signal !== 'SIGKILL') break;
    await cliJson(args);
    expect([killAt, [...filesBelow(dir).values()].join()]).toEqual([killAt, expect.not.stringContaining('private')]);
  }
  expect(killAt).toBeGreaterThan(2);
}, 120_000);

test('what a crash left without a log is swept from every part, but not by a dry run', async () => {
  const { dir, add, fileOf, store } = app();
  await add('lost');
  await add('kept');
  for (const part of ALL) rmSync(fileOf(part, 'lost'));
  const remains = () =>
    [...filesBelow(dir).keys()].filter((path) => path.includes(basename(store.directoryOf('lost'))));
  const before = remains();
  await cliJson(['purge', 'nobody', '--dry-run', '--dir', dir]);
  expect(remains()).toEqual(before);
  await cliJson(['purge', 'nobody', '--yes', '--dir', dir]);
  expect([remains(), await holdings(dir)]).toEqual([[], { kept: EVERYWHERE }]);
});

test('an archive that was not named, or a backend that cannot be asked, is not passed over in silence', async () => {
  const backend = await startBackend();
  const { dir, add } = app();
  await add('a');
  for (const [named, ...args] of [
    ['--archive-dir', '--archive', '--cache-dir', `${dir}/cache`],
    ['--base-url', '--history', '--store-dir', `${dir}/store`, '--base-url', backend.url],
  ]) {
    const result = await cli(['purge', 'a', '--yes', ...args], { env });
    expect(result).toMatchObject({ status: 2, stderr: expect.stringContaining(named) });
  }
  expect(await holdings(dir)).toEqual({ a: EVERYWHERE });
  backend.close();
});

test('an unconfirmed delete keeps a session from opening, until abandon-delete withdraws it', async () => {
  const backend = await startBackend();
  const { dir, add, cacheHost } = app({ baseUrl: backend.url, applicationScopeId: 'shop' });
  await add('a', { endUserId: 'ada' });
  backend.status = 503;
  await cliJson(['purge', 'a', '--yes', '--dir', dir, '--base-url', backend.url], { env, status: 1 });
  const resume = () => cacheHost.open({ mode: 'resume', sessionId: 'a', endUserId: 'ada' });
  await expect(resume()).rejects.toMatchObject({ code: 'delete_pending' });

  const abandon = ['abandon-delete', 'a', '--dir', dir];
  expect(await cliJson(abandon)).toEqual({ sessionId: 'a', abandoned: ['cache'] });
  expect(await cliJson(abandon)).toEqual({ sessionId: 'a', abandoned: [] });
  const session = await resume();
  expect((await session.closeAsync()).status).toBe('completed');
  backend.close();
});

test('a confirmed delete cannot be abandoned', async () => {
  const { dir, add } = app();
  await add('a');
  await cli(['purge', 'a', '--yes', '--dir', dir], { killAt: 2 });
  const result = await cli(['abandon-delete', 'a', '--dir', dir]);
  expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining('Run `tansr-hosts purge` to finish it') });
  expect(await cliJson(['purge', '--yes', '--dir', dir])).toMatchObject({ finished: ['a'] });
});

test.each(ALL)('a session whose id is lost with its header in the %s goes by its location', async (part) => {
  const { dir, add, fileOf } = app({ parts: [part] });
  await add('a');
  if (part !== 'store') rmSync(dirname(fileOf('store', 'a')), { recursive: true });
  writeFileSync(fileOf(part, 'a', 'header.json'), 'damaged');
  const args = ['purge', '--idle', '0s', '--archive', '--history', '--yes', '--dir', dir];
  expect(await cliJson(args)).toMatchObject({ deleted: [dirname(fileOf(part, 'a'))] });
  expect(existsSync(dirname(fileOf(part, 'a')))).toBe(false);
});
