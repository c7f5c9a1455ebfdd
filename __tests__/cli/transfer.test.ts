import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from '@jest/globals';
import { scriptedModel } from '../../src/testing/index.js';
import { assistant, filesBelow, temporaryDirectory, testKey, user } from '../support/basics.js';
import { app, cli, cliJson, fileWith, keyText, MAIN, onTerminal, start } from './operator.js';

const chat = (words) => [
  { role: 'system', content: 'Be brief.' },
  { role: 'user', content: [{ type: 'text', text: words }] },
  { role: 'assistant', content: 'Grüße' },
];
const line = (words) => JSON.stringify({ messages: chat(words) });
const importText = (dir, input, ...more) => cliJson(['import', '-', '--dir', dir, ...more], { input });

test('an export is private, and is resumed elsewhere under another key, by the same owner', async () => {
  const { dir, add } = app();
  await add('a', { endUserId: 'ada' });
  await add('b', { endUserId: 'bob' });
  const file = join(temporaryDirectory(), 'ada.tar');
  expect(await cliJson(['export', '--end-user', 'ada', '-o', file, '--dir', dir])).toEqual({
    file,
    complete: true,
    exported: ['a'],
    skipped: [],
  });
  expect(statSync(file).mode & 0o777).toBe(0o600);

  const there = app({ dir: join(temporaryDirectory(), 'new'), key: testKey(2) });
  const args = ['import', file, '--dir', there.dir, '--key-file', fileWith(keyText(2))];
  expect(await cliJson(args)).toMatchObject({ imported: ['a'], unchanged: [] });
  expect(await cliJson(args)).toMatchObject({ imported: [], unchanged: ['a'] });
  const session = await there.archiveHost.open({ mode: 'resume', sessionId: 'a', endUserId: 'ada' });
  expect(session.messages()).toEqual([user('ask a'), assistant('answer')]);
  await session.closeAsync();
});

test('an export goes through pipes and gzip, and --end-user gives it a new owner', async () => {
  const { dir, add } = app();
  await add('a', { endUserId: 'ada' });
  await add('b');
  const { bytes, stderr } = await cli(['export', 'a', '-o', '-', '--dir', dir]);
  expect(stderr).toBe('');
  const there = temporaryDirectory();
  await importText(there, gzipSync(bytes), '--end-user', 'eve');
  expect(await cliJson(['list', '--dir', there])).toMatchObject([{ sessionId: 'a', endUserId: 'eve' }]);
  expect(await onTerminal(['export', '-o', '-', '--dir', dir])).toMatchObject({ status: 2 });
});

test('a file that cannot be read is named, and no data directory is made', async () => {
  const dir = join(temporaryDirectory(), 'new');
  for (const file of [`${dir}.tar`, dirname(dir)]) {
    const result = await cli(['import', file, '--dir', dir]);
    expect(result).toMatchObject({ status: 1, stderr: expect.stringContaining(`${file} could not be read`) });
  }
  expect((await cli(['import', fileWith(''), '--dir', dir])).stderr).toMatch(/\[(transcript|archive)_invalid]/);
  expect(existsSync(dir)).toBe(false);
});

test('a cut export is refused, and nothing is stored', async () => {
  const { dir, add } = app();
  await add('a');
  const { bytes } = await cli(['export', '-o', '-', '--dir', dir]);
  const there = join(temporaryDirectory(), 'new');
  const { status, stderr } = await cli(['import', fileWith(bytes.subarray(0, 2048)), '--dir', there]);
  expect([status, stderr]).toEqual([1, expect.stringContaining('[archive_invalid]')]);
  expect(existsSync(there)).toBe(false);
});

test('a failed export leaves the earlier file, and no other', async () => {
  const { dir, add, damage } = app();
  await add('a');
  await add('b');
  damage('archive', 'a', 0);
  const file = fileWith('earlier');
  for (const ids of [
    ['b', 'a'],
    ['b', 'unknown'],
  ])
    expect((await cli(['export', ...ids, '-o', file, '--dir', dir])).status).toBe(1);
  expect(readdirSync(dirname(file))).toEqual(['input']);
  expect(readFileSync(file, 'utf8')).toBe('earlier');
  expect((await cli(['export', 'b', '-o', dirname(file), '--dir', dir])).status).toBe(2);
});

test('an export has a session that only the store has, as a tar and as JSON lines', async () => {
  const { dir, add } = app();
  await add('a');
  await app({ dir, parts: [] }).add('unhosted', { title: 'Ticket', meta: { systemPrompt: 'Be brief.' } });
  const file = join(temporaryDirectory(), 'out');
  expect(await cliJson(['export', '-o', file, '--dir', dir])).toMatchObject({ exported: ['a', 'unhosted'] });

  await cliJson(['export', 'unhosted', '--format', 'jsonl', '-o', file, '--dir', dir]);
  const there = app();
  const { imported } = await cliJson(['import', file, '--dir', there.dir]);
  expect(await there.store.get(imported[0])).toMatchObject({
    meta: { title: 'Ticket', meta: { systemPrompt: 'Be brief.' } },
    messages: [user('ask unhosted'), assistant('answer')],
  });
});

test("a person's export has all that is held of them, or says that it is not complete", async () => {
  const { dir, add, store, archiveHost, cacheHost, damage } = app();
  await add('a', { endUserId: 'ada', turns: [[user('compacted away'), assistant('answer')]] });
  await store.commit('a', [user('summary')], { rewritten: true });
  const session = await cacheHost.open({
    mode: 'resume',
    sessionId: 'a',
    endUserId: 'ada',
    session: { hosts: [archiveHost] },
  });
  await cacheHost.entries({ sessionId: 'a', endUserId: 'ada' }).set('note', 'a cached entry');
  await session.closeAsync();
  await app({ dir, parts: [] }).add('unhosted', { endUserId: 'ada' });
  await add('b', { endUserId: 'bob' });
  const exportOf = (endUser, ...more) => cli(['export', '--end-user', endUser, '-o', '-', '--dir', dir, ...more]);

  const [tar, jsonl] = [await exportOf('ada'), await exportOf('ada', '--format', 'jsonl')];
  for (const { status, stdout } of [tar, jsonl]) {
    for (const words of ['compacted away', 'summary', 'ask unhosted', '"ada"']) expect(stdout).toContain(words);
    expect([status, stdout]).toEqual([0, expect.not.stringContaining('ask b')]);
  }
  expect(tar.stdout).toContain('a cached entry');
  damage('archive', 'a', 0);
  expect(await exportOf('ada')).toMatchObject({ status: 1, stderr: expect.stringMatching(/Left out .*"a"/) });
  expect(await exportOf('adda')).toMatchObject({ status: 1, stderr: expect.stringContaining('Check the id') });
});

test('an imported transcript is sealed and archived, and resumes with its system prompt', async () => {
  const { dir, archiveHost } = app();
  const { imported } = await importText(dir, line('a secret'), '--end-user', 'ada');
  for (const bytes of filesBelow(dir).values()) expect(bytes.toString()).not.toMatch(/a secret|Be brief/);
  const address = { sessionId: imported[0], endUserId: 'ada' };
  const { records } = await archiveHost.readArchiveRecords(address);
  expect(records.flatMap(({ messages }) => messages)).toEqual([user('a secret'), assistant('Grüße')]);

  const client = scriptedModel(['ok']);
  const session = await archiveHost.open({ mode: 'resume', ...address, session: { client } });
  await session.run('more');
  expect(client.requests[0].system).toBe('Be brief.');
  expect(await importText(dir, line('a secret'), '--end-user', 'ada')).toMatchObject({
    imported: [],
    unchanged: imported,
  });
  await session.closeAsync();
  expect((await importText(dir, line('a secret'), '--end-user', 'bob')).imported).toHaveLength(1);
});

test('the same conversations, however they were saved, are imported once', async () => {
  const dir = temporaryDirectory();
  const { imported } = await importText(dir, `${line('one')}\n${line('two')}\n${line('two')}\n`);
  expect(new Set(imported).size).toBe(3);
  const chats = [chat('one'), chat('two'), chat('two')];
  const several = [
    `\ufeff\r\n${line('one')}\r\n\r\n  \r\n${line('two')}\r\n${line('two')}`,
    JSON.stringify(
      chats.map((messages, id) => ({ id, messages })),
      undefined,
      2,
    ),
    JSON.stringify(chats),
    chats.map((messages) => JSON.stringify(messages)).join('\n'),
  ];
  for (const form of several) expect(await importText(dir, form)).toMatchObject({ imported: [], unchanged: imported });
  const single = [
    JSON.stringify({ model: 'm', messages: chat('one') }, undefined, '\t'),
    JSON.stringify(chat('one').with(1, { role: 'user', content: 'one' })),
    chat('one')
      .map((message) => JSON.stringify(message))
      .join('\n'),
  ];
  for (const form of single)
    expect(await importText(dir, form)).toMatchObject({ imported: [], unchanged: [imported[0]] });
});

test.each([
  ['Line 3 is not valid JSON', `${line('one')}\n\n${line('private').slice(0, -5)}\n`],
  ['Line 1 is not valid JSON', `private\n${line('one')}\n`],
  ['Line 2 is not a transcript', `${line('one')}\n{"prompt":"private"}\n`],
  ['Line 2 is not a transcript', `${line('one')}\n[{"role":"narrator","content":"private"}]\n`],
  ['Line 2 is not a transcript', '{"role":"user","content":"private"}\n{"role":"user","content":7}\n'],
  ['Line 2 has no user or assistant message', `${line('one')}\n{"messages":[]}\n`],
  ['Line 4 is not valid JSON', '{\n  "messages": [\n    { "role": "user"\n      "content": "private" }\n  ]\n}\n'],
  ['Line 4 is not valid JSON', '{\n  "messages": [\n    { "role": "user", "content": "private" },\n  ]\n}\n'],
  ['ends before its JSON does', '{\n  "messages": [\n    { "role": "user", "content": "private" }\n'],
  ['Conversation 2 is not a transcript', `[${line('one')}, "private"]`],
  ['holds no conversation', '\n'],
  ['UTF-8', Buffer.from(`\ufeff${line('private')}`, 'utf16le')],
])('a bad transcript is named, not quoted, and nothing is stored: %s', async (reason, input) => {
  const dir = join(temporaryDirectory(), 'new');
  const { status, stderr } = await cli(['import', fileWith(input), '--dir', dir]);
  expect([status, stderr]).toEqual([1, expect.stringContaining(reason)]);
  expect(stderr).not.toContain('private');
  expect(existsSync(dir)).toBe(false);
});

test('long work shows its progress on a terminal, and nowhere else', async () => {
  const file = fileWith(`${line('one')}\n${line('two')}\n`);
  // A clock that runs fast makes any work long.
  const fastClock = fileWith('let now = 0; performance.now = () => (now += 250);', 'clock.cjs');
  const env = { NODE_OPTIONS: `--require ${JSON.stringify(fastClock)}` };
  const args = () => ['import', file, '--dir', app().dir];
  expect((await onTerminal(args(), { env })).stdout).toContain('Importing 2 of 2');
  expect(await cli(args(), { env })).toMatchObject({ status: 0, stderr: expect.not.stringContaining('Importing') });
});

test('an interrupted export leaves no file', async () => {
  const { dir, add } = app();
  await add('a');
  const out = temporaryDirectory();
  const stall = `
    setInterval(() => {}, 1000);
    require('node:fs/promises').open(__filename).then((handle) => {
      handle.constructor.prototype.datasync = () => new Promise(() => console.log('staged'));
      return handle.close();
    });`;
  const args = ['--require', fileWith(stall, 'stall.cjs'), MAIN, 'export', '-o', join(out, 'a.tar'), '--dir', dir];
  const { child, ended } = start(process.execPath, args);
  await once(child.stdout, 'data');
  const staged = readdirSync(out);
  child.kill('SIGINT');
  expect((await ended).signal).toBe('SIGINT');
  expect([staged.length, readdirSync(out)]).toEqual([1, []]);
});

test('a transcript import killed at each step is finished by the next', async () => {
  const input = line('one');
  let killAt = 1;
  for (; ; killAt += 1) {
    const { dir, store, archiveHost } = app();
    if ((await cli(['import', '-', '--dir', dir], { input, killAt })).signal !== 'SIGKILL') break;
    const { imported, unchanged } = await importText(dir, input);
    const [sessionId] = [...imported, ...unchanged];
    const { records } = await archiveHost.readArchiveRecords({ sessionId });
    expect(records.flatMap(({ messages }) => messages)).toEqual([user('one'), assistant('Grüße')]);
    expect((await store.get(sessionId)).messages).toEqual([user('one'), assistant('Grüße')]);
    expect(await store.list()).toHaveLength(1);
  }
  expect(killAt).toBeGreaterThan(3);
}, 240_000);

test("a transcript with a tar's magic word in the same place is still a transcript", async () => {
  const input = line(`${'-'.repeat(256 - line('mustard').indexOf('mustard'))}mustard`);
  expect(input.slice(257, 262)).toBe('ustar');
  expect((await importText(temporaryDirectory(), input)).imported).toHaveLength(1);
});

test('verify names a session whose import was killed, until it is imported again', async () => {
  const source = app();
  await source.add('a');
  const input = (await cli(['export', '-o', '-', '--dir', source.dir])).bytes;
  const named = [];
  for (let killAt = 1; ; killAt += 1) {
    const dir = temporaryDirectory();
    if ((await cli(['import', '-', '--dir', dir], { input, killAt })).signal !== 'SIGKILL') break;
    const { problems } = JSON.parse((await cli(['verify', '--json', '--dir', dir])).stdout || '{"problems":[]}');
    named.push(...problems.map(({ sessionId, code }) => `${sessionId} ${code}`));
    await importText(dir, input);
    expect(await cliJson(['verify', '--dir', dir])).toMatchObject({ ok: true, sessions: 1 });
  }
  expect(new Set(named)).toEqual(new Set(['a history_mismatch']));
}, 120_000);
