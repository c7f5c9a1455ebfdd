import { once } from 'node:events';
import { hostname } from 'node:os';
import { expect, test } from '@jest/globals';
import { filesBelow } from '../support/basics.js';
import { app, cli, cliJson, fixture, holdings, onTerminal, start, startBackend } from './operator.js';

const EVERYWHERE = 'archive,cache,store';

async function adaAndBob(options = {}) {
  const made = app(options);
  await made.add('ada-1', { endUserId: 'ada' });
  await made.add('ada-2', { endUserId: 'ada', idleDays: 40 });
  await made.add('bob-1', { endUserId: 'bob' });
  return { ...made, erase: (...args) => ['erase', '--yes', '--dir', made.dir, ...args] };
}

test('erase takes every part of a person, leaves their id in no file, and gives a record for an auditor', async () => {
  const { dir, erase } = await adaAndBob();
  const before = filesBelow(dir);
  const planned = await cliJson(erase('--end-user', 'ada', '--dry-run'));
  expect([planned.erased.sort(), planned.entry, filesBelow(dir)]).toEqual([['ada-1', 'ada-2'], null, before]);

  const { complete, entry } = await cliJson(erase('--end-user', 'ada', '--reason', 'request 81'));
  expect([complete, await holdings(dir)]).toEqual([true, { 'bob-1': EVERYWHERE }]);
  expect([...filesBelow(dir).values()].join()).not.toMatch(/"ada("|-\d)/);
  expect(await cliJson(['erasures', '--end-user', 'ada', '--dir', dir])).toEqual([entry]);
  expect(await cliJson(['erasures', '--session', 'ada-1', '--dir', dir])).toMatchObject([{ sessionCount: 1 }]);
  expect(await cliJson(['erasures', '--end-user', 'bob', '--dir', dir])).toEqual([]);
  const { stdout } = await cli(['erasures', '--end-user', 'ada', '--dir', dir]);
  for (const fact of [entry.at, entry.digest, 'request 81', 'cache, archive and history', 'does not reach', 'backups'])
    expect(stdout).toContain(fact);
  expect(stdout).toMatch(/Stored now +0 sessions\n[^]*Sessions +2\n +Complete +yes/);
});

test('an id of which there is nothing and no earlier erasure is status 1; a second erasure is not', async () => {
  const { dir, erase } = await adaAndBob();
  for (const more of [[], ['--dry-run'], ['--idle', '30d']]) {
    const result = await cliJson(erase('--end-user', 'adda', ...more), { status: 1 });
    expect(result).toMatchObject({ complete: false, unknown: ['adda'], entry: null });
  }
  const { status, stdout } = await cli(erase('bob-1', 'bob-2'));
  expect([status, stdout]).toEqual([1, expect.stringMatching(/bob-2 +unknown[^]*Not complete/)]);
  await cliJson(erase('bob-1'));
  const { entry } = await cliJson(erase('--end-user', 'ada'));
  expect(await cliJson(erase('--end-user', 'ada'))).toMatchObject({ erased: [], entry });
  expect(await holdings(dir)).toEqual({});
});

test('erase --idle takes only what is idle, and a night with nothing to do is no failure', async () => {
  const { dir, erase } = await adaAndBob();
  expect(await cliJson(erase('--idle', '30d'))).toMatchObject({ erased: ['ada-2'] });
  expect(await cliJson(erase('--idle', '30d'))).toMatchObject({ erased: [] });
  expect(Object.keys(await holdings(dir)).sort()).toEqual(['ada-1', 'bob-1']);
});

test('erase asks again about a session that began during its question, and records the whole person', async () => {
  const { dir, add } = await adaAndBob();
  const args = ['erase', '--end-user', 'ada', '--dir', dir];
  const beforeAnswer = (id) => () => add(id, { endUserId: 'ada' });
  const refused = await onTerminal(args, { answer: ['y\n', 'n\n'], beforeAnswer: beforeAnswer('ada-3') });
  expect([refused.status, refused.stdout]).toEqual([
    1,
    expect.stringMatching(/of 2 sessions[^]*ada-3[^]*of 3 sessions/),
  ]);
  expect(Object.keys(await holdings(dir))).toHaveLength(4);

  expect((await onTerminal(args, { answer: 'y\n' })).status).toBe(0);
  expect(await holdings(dir)).toEqual({ 'bob-1': EVERYWHERE });
  // Only the erasure of a whole person is given back by a later one.
  const again = await cliJson([...args, '--yes']);
  expect(again.entry).toMatchObject({ sequence: 1, kind: 'erasure', sessionCount: 3, complete: true });
});

test('list names the process that has a session, and erase closes it there', async () => {
  const { dir } = app();
  const running = start(process.execPath, [fixture('cli-running-app.mjs'), dir]);
  try {
    await once(running.child.stdout, 'data');
    const openIn = { hostname: hostname(), pid: running.child.pid };
    expect(await cliJson(['list', '--dir', dir])).toMatchObject([{ sessionId: 'open', openIn }]);
    expect((await cli(['list', '--dir', dir])).stdout).toContain(`process ${openIn.pid} on ${openIn.hostname}`);
    expect(await cliJson(['erase', 'open', '--yes', '--dir', dir])).toMatchObject({ complete: true, erased: ['open'] });
  } finally {
    running.child.stdin.end();
  }
  await running.ended;
  expect(await holdings(dir)).toEqual({});
});

test('erase needs the backend that the app has, and asks it', async () => {
  const backend = await startBackend();
  const { dir, erase } = await adaAndBob({ baseUrl: backend.url });
  const env = { TANSR_BACKEND_TOKEN: 'operator-token' };
  expect(await cli(erase('bob-1'), { env })).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('--base-url'),
  });
  await cliJson(erase('bob-1', '--base-url', backend.url), { env });
  expect(backend.requests).toMatchObject([{ kind: 'archive' }, { kind: 'cache' }]);
  expect(await holdings(dir)).not.toHaveProperty('bob-1');
  backend.close();
});

test('a hold stops erase and purge until it is lifted', async () => {
  const { dir, erase } = await adaAndBob();
  const onAda = ['--end-user', 'ada', '--reason', 'case 12', '--dir', dir];
  expect(await cliJson(['hold', ...onAda])).toMatchObject({ sessionCount: 2 });
  await cliJson(['hold', 'bob-1', '--reason', 'case 13', '--dir', dir]);
  expect(await cliJson(['holds', '--dir', dir])).toMatchObject([{ endUserId: 'ada' }, { sessionId: 'bob-1' }]);
  expect((await cliJson(erase('--idle', '0s'), { status: 1 })).held).toHaveLength(3);
  const purged = await cli(['purge', 'ada-1', '--yes', '--dir', dir]);
  expect([purged.status, purged.stdout]).toEqual([1, expect.stringContaining('`tansr-hosts holds`')]);
  expect(Object.values(await holdings(dir))).toEqual([EVERYWHERE, EVERYWHERE, EVERYWHERE]);

  expect((await cli(['lift-hold', 'ada-1', '--reason', 'case 12', '--dir', dir])).status).toBe(1);
  await cliJson(['lift-hold', ...onAda]);
  await cliJson(['lift-hold', ...onAda], { status: 1 });
  expect(await cliJson(erase('--idle', '0s'), { status: 1 })).toMatchObject({ held: ['bob-1'] });
  expect(await holdings(dir)).toEqual({ 'bob-1': EVERYWHERE });
  const kinds = (await cliJson(['erasures', '--end-user', 'ada', '--dir', dir])).map(({ kind }) => kind);
  expect(kinds).toEqual(['hold', 'hold_lifted', 'erasure']);
});

test('a hold on a mistyped id does not pass for protection', async () => {
  const { dir } = await adaAndBob();
  const hold = (...args) => cli(['hold', '--reason', 'case 12', '--dir', dir, ...args]);
  expect(await hold('ada-9')).toMatchObject({ status: 1, stderr: expect.stringContaining('"ada-9"') });
  expect(await hold('--end-user', 'adda')).toMatchObject({
    status: 1,
    stdout: expect.stringContaining('Check the id'),
  });
});

test('a scope of which nothing is known is status 1, and one that has been emptied is not', async () => {
  const { dir, erase } = await adaAndBob({ applicationScopeId: 'shop' });
  for (const args of [erase('--idle', '30d'), ['verify', '--dir', dir], ['export', '-o', '-', '--dir', dir]])
    expect(await cli([...args, '--scope', 'shpo'])).toMatchObject({ status: 1, stderr: expect.stringMatching(/shpo/) });
  expect((await cli(['verify', '--dir', dir, '--end-user', 'adda'])).status).toBe(1);
  await cliJson(erase('ada-1', 'ada-2', 'bob-1'));
  expect(await cliJson(erase('--idle', '30d', '--scope', 'shop'))).toMatchObject({ complete: true });
});
