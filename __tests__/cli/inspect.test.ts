import { readdirSync, rmSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { assistant, filesBelow, user } from '../support/basics.js';
import { app, cli, cliJson, fixture } from './operator.js';

const turns = [1, 2, 3].map((n) => [user(`ask ${n}`), assistant(`answer ${n}`)]);
const image = { t: 'image', mime: 'image/png', data: Buffer.from('pixels').toString('base64') };

test("list shows everyone's sessions, latest first, and narrows by end user, idle time, state and scope", async () => {
  const { dir, add, damage } = app();
  await add('old', { endUserId: 'ada', idleDays: 40 });
  await add('hurt', { idleDays: 20 });
  await app({ dir, parts: [] }).add('unhosted', { endUserId: 'ada', idleDays: 10 });
  await app({ dir, applicationScopeId: 'shop' }).add('new', { endUserId: 'bob' });
  damage('cache', 'hurt', 0, 'header.json');
  const ids = async (...args) => (await cliJson(['list', '--dir', dir, ...args])).map(({ sessionId }) => sessionId);

  expect(await ids()).toEqual(['new', 'unhosted', 'hurt', 'old']);
  expect(await ids('--end-user', 'ada')).toEqual(['unhosted', 'old']);
  expect(await ids('--idle', '30d')).toEqual(['old']);
  expect(await ids('--state', 'damaged')).toEqual(['hurt']);
  expect(await ids('--scope', 'shop', '--state', 'ready')).toEqual(['new']);
  const { stdout } = await cli(['list', '--dir', dir]);
  expect(stdout).toMatch(
    /^SESSION +SCOPE +END USER +STATE +LAST USED +SIZE +HELD IN\nnew +shop +bob +ready +\S+Z +[\d.]+ \w*B +archive,cache,store\n/,
  );
});

test('show prints the live history, or with --archive what a rewrite has dropped', async () => {
  const { dir, add, store } = app();
  const call = { role: 'assistant', blocks: [{ t: 'tool_call', id: '1', name: 'find', args: { q: 1 } }] };
  const result = { role: 'user', blocks: [{ t: 'tool_result', callId: '1', content: [image] }] };
  await add('a', { title: 'Ticket', turns: [[user('two\nlines'), call, result]] });
  const { stdout } = await cli(['show', 'a', '--dir', dir]);
  expect(stdout).toMatch(/Title +Ticket/);
  expect(stdout).toContain(
    'user:\n  two\n  lines\n\nassistant:\n  [call find] {"q":1}\n\ntool:\n  [result] [image, image/png]\n',
  );

  await store.commit('a', [user('summary')], { rewritten: true });
  expect((await cliJson(['show', 'a', '--dir', dir])).messages).toEqual([user('summary')]);
  expect((await cliJson(['show', 'a', '--archive', '--dir', dir])).messages).toHaveLength(3);
  expect(await cli(['show', 'b', '--dir', dir])).toMatchObject({ status: 1, stdout: '' });
});

test('stored text sends no control sequence to the terminal, and --json still gives it back whole', async () => {
  const text = 'a\x1b[2J\x1b]0;title\x07\x9b31m\r\x7f\u202eb';
  const { dir, add } = app();
  await add(text, { endUserId: text, title: text, turns: [[user(text)]] });
  const commands = [['list'], ['show', text], ['show', `${text}?`], ['purge', text, '--dry-run'], ['repair', text]];
  for (const args of [...commands, ['show', text, '--json'], ['export', '--format', 'jsonl', '-o', '-'], [text]]) {
    const { stdout, stderr } = await cli([...args, '--dir', dir]);
    expect(stdout + stderr).toContain('\\u001b[2J');
    expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u202e]/u);
  }
  expect(await cliJson(['show', text, '--dir', dir])).toMatchObject({ sessionId: text, messages: [user(text)] });
});

test('verify finds damage in the store, the archive, the cache and a header, and changes nothing', async () => {
  const { dir, add, damage, fileOf } = app();
  for (const id of ['whole', 'store', 'archive', 'cache', 'header']) await add(id, { turns });
  expect(await cli(['verify', '--dir', dir])).toMatchObject({
    status: 0,
    stdout: 'Verified 5 sessions: all intact.\n',
  });
  damage('store', 'store', 1);
  damage('archive', 'archive', 1);
  writeFileSync(fileOf('cache', 'cache'), 'not a record\n');
  writeFileSync(fileOf('store', 'header', 'header.json'), 'not a header\n');
  const before = filesBelow(dir);

  const { ok, problems } = await cliJson(['verify', '--dir', dir], { status: 1 });
  expect(ok).toBe(false);
  const found = problems.map(({ sessionId, place }) => `${place}: ${sessionId}`).sort();
  expect(found).toEqual(['archive: archive', 'cache: cache', 'store: header', 'store: store']);
  expect(await cliJson(['verify', 'whole', '--dir', dir])).toEqual({ ok: true, sessions: 1, problems: [] });
  expect(filesBelow(dir)).toEqual(before);
});

test("repair restores a damaged history from the archive, as its owner's, and leaves the original", async () => {
  const { dir, add, damage, archiveHost, store } = app({ applicationScopeId: 'shop' });
  const said = [...turns, [{ role: 'user', blocks: [image] }]];
  await add('a', { turns: said, endUserId: 'ada', title: 'Ticket', meta: { systemPrompt: 'Be brief.' } });
  expect(await cliJson(['repair', 'a', '--dir', dir])).toEqual({ repaired: false, sessionId: 'a' });
  damage('store', 'a', 1);
  const before = filesBelow(dir);

  expect(await cliJson(['repair', 'a', '--dir', dir])).toMatchObject({ sessionId: 'a-repaired', source: 'archive' });
  const session = await archiveHost.open({ mode: 'resume', sessionId: 'a-repaired', endUserId: 'ada' });
  expect(session.messages()).toEqual(said.flat());
  await session.closeAsync();
  expect(await store.getMeta('a-repaired')).toMatchObject({ title: 'Ticket', meta: { systemPrompt: 'Be brief.' } });
  const after = filesBelow(dir);
  const original = [...before].filter(([path]) => path.includes(basename(store.directoryOf('a'))));
  expect(original).not.toEqual([]);
  for (const [path, bytes] of original) expect(after.get(path)).toEqual(bytes);
  expect((await cli(['repair', 'a', '--dir', dir])).stderr).toContain('[session_exists]');
});

test('repair keeps the turns before the damage where nothing has more', async () => {
  const { dir, add, damage, store } = app();
  await add('a', { turns });
  damage('store', 'a', -1);
  damage('archive', 'a', 0);
  await cliJson(['repair', 'a', '--as', 'b', '--dir', dir]);
  expect((await store.get('b')).messages).toEqual(turns.slice(0, 2).flat());

  await add('c', { turns });
  damage('store', 'c', -2);
  damage('archive', 'c', 0);
  await cliJson(['repair', 'c', '--config', fixture('cli-config.mjs')], { env: { APP_DIR: dir } });
  expect((await store.get('c-repaired')).messages).toEqual(turns[0]);

  damage('store', 'c', -3);
  expect((await cli(['repair', 'c', '--as', 'd', '--dir', dir])).status).toBe(1);
  expect(await store.get('d')).toBeNull();
});

test('repair brings back a lost history as of its last rewrite, and marks a lost image', async () => {
  const { dir, add, store, archiveHost, fileOf } = app();
  await add('a', { turns });
  await store.commit('a', [user('summary')], { rewritten: true });
  const session = await archiveHost.open({ mode: 'resume', sessionId: 'a' });
  await session.append([{ role: 'user', blocks: [image] }]);
  await session.closeAsync();
  await store.delete('a');
  const blobs = fileOf('archive', 'a', 'blobs');
  rmSync(join(blobs, readdirSync(blobs)[0]));

  await cliJson(['repair', 'a', '--dir', dir]);
  expect((await store.get('a-repaired')).messages).toEqual([user('summary'), user(expect.stringContaining('lost'))]);
});

test('show prints nothing for a message without blocks', async () => {
  const { dir, add } = app();
  await add('a', { turns: [[user('hello'), { role: 'assistant', blocks: [] }]] });
  expect((await cli(['show', 'a', '--dir', dir])).stdout).toMatch(/user:\n {2}hello\n$/);
});
