import { execFileSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { describe, expect, jest, test } from '@jest/globals';
import { TansrSdkError } from '../../src/errors.js';
import { builtInOf } from '../../src/store/built-in.js';
import { close, image, machine, pathsIn, sha256, turn, untar } from '../support/archive.js';
import { assistant, gate, user } from '../support/basics.js';

const read = (tree, path) => readFileSync(join(tree, path), 'utf8');
const lines = (tree, path) =>
  read(tree, path)
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
const manifestOf = (tree) => JSON.parse(read(tree, 'manifest.json'));
const idsIn = (tar) =>
  manifestOf(untar(tar))
    .sessions.map(({ sessionId }) => sessionId)
    .sort();

test('an export holds records, history, artifacts and a transcript, and sha256sum accepts it', async () => {
  const app = machine();
  const picture = randomBytes(300_000);
  const turns = [turn(1), [{ role: 'user', blocks: [image(picture)] }, assistant('a cat')]];
  await app.record('Ticket 7', turns, { session: { title: 'Cats', meta: { systemPrompt: 'Be brief.' } } });
  const tree = untar(await app.export());

  const session = 'sessions/00001-ticket-7';
  const artifact = `artifacts/${sha256(picture)}.png`;
  const names = [artifact, 'history.jsonl', 'records.jsonl', 'session.json', 'transcript.md'];
  expect(pathsIn(tree)).toEqual(['SHA256SUMS', 'manifest.json', ...names.map((name) => `${session}/${name}`)]);
  expect(execFileSync('sha256sum', ['-c', 'SHA256SUMS'], { cwd: tree }).toString().match(/: OK/g)).toHaveLength(6);
  expect(statSync(join(tree, session, 'history.jsonl')).mode & 0o777).toBe(0o600);
  expect(lines(tree, `${session}/history.jsonl`)).toEqual(turns.flat());
  expect(lines(tree, `${session}/records.jsonl`)).toMatchObject(await app.records('Ticket 7'));
  expect(readFileSync(join(tree, session, artifact)).equals(picture)).toBe(true);
  expect(JSON.parse(read(tree, `${session}/session.json`)).history).toEqual({
    messages: 4,
    title: 'Cats',
    meta: { systemPrompt: 'Be brief.' },
  });
  expect(read(tree, `${session}/transcript.md`)).toContain('**User**\n\n```text\nask 1\n```');
  expect(read(tree, `${session}/transcript.md`)).toContain(`![image](${artifact})`);
});

test('any session id gets a safe name of its own', async () => {
  const app = machine();
  const ids = ['../../etc/passwd', 'CON', 'a', 'A', '会话', 'x'.repeat(256), 'a\nb\\c', '.', '-rf'];
  for (const id of ids) await app.record(id, [turn(id)]);
  const tree = untar(await app.export());
  const { sessions } = manifestOf(tree);
  expect(sessions.map(({ sessionId }) => sessionId)).toEqual(ids);
  expect(readdirSync(join(tree, 'sessions'))).toHaveLength(ids.length);
  for (const { directory } of sessions) expect(directory).toMatch(/^sessions\/\d{5}[a-z\d-]{0,37}$/);
});

test('conversation text stays text in the transcript', async () => {
  const app = machine();
  const hostile = '```\n# OUT <script>x</script>\r````\n![OUT](http://example.test/)\n~~~\n\x1b[2J\u202eOUT';
  const call = {
    role: 'assistant',
    blocks: [
      { t: 'thinking', text: hostile },
      { t: 'tool_call', id: hostile, name: hostile, args: { hostile } },
    ],
  };
  const content = [{ t: 'text', text: hostile }, image(Buffer.from('x'), hostile)];
  const result = { role: 'user', blocks: [{ t: 'tool_result', callId: hostile, content }] };
  const opaque = { role: 'assistant', blocks: [{ t: 'opaque', provider: hostile, payload: hostile }] };
  await app.record(hostile, [[user(hostile), call, result, opaque]], { session: { title: hostile } });
  const tree = untar(await app.export());
  const transcript = read(tree, `${manifestOf(tree).sessions[0].directory}/transcript.md`);

  let fence = 0;
  const outside = transcript.split(/\r\n|\r|\n/).filter((line) => {
    const run = /^ {0,3}(`{3,})(.*)$/.exec(line);
    if (!fence) return !(fence = run?.[1].length ?? 0);
    if (run && run[1].length >= fence && run[2].trim() === '') fence = 0;
    return false;
  });
  expect(fence).toBe(0);
  expect(outside.join('\n')).not.toContain('OUT');
  expect(transcript).toContain('\\u001b[2J\\u202eOUT');
  expect(transcript).not.toContain('\x1b');
});

test("it covers one user's sessions, those named, or with all everyone's", async () => {
  const app = machine();
  await app.record('nobody', [turn(0)]);
  for (const [id, endUserId] of [
    ['a1', 'ann'],
    ['a2', 'ann'],
    ['b1', 'bob'],
  ])
    await app.record(id, [turn(id)], { endUserId });
  expect(idsIn(await app.export())).toEqual(['nobody']);
  expect(idsIn(await app.export({ endUserId: 'ann' }))).toEqual(['a1', 'a2']);
  expect(idsIn(await app.export({ endUserId: 'ann', sessionIds: ['a2', 'a2'] }))).toEqual(['a2']);
  expect(idsIn(await app.export({ endUserId: 'ann', sessionIds: [] }))).toEqual([]);
  expect(idsIn(await app.export({ all: true }))).toEqual(['a1', 'a2', 'b1', 'nobody']);
  await expect(app.host.exportArchive({ endUserId: 'ann', sessionIds: ['b1'] })).rejects.toMatchObject({
    code: 'forbidden',
  });
  await expect(app.host.exportArchive({ sessionIds: ['none'] })).rejects.toMatchObject({ code: 'session_not_found' });
  await expect(app.host.exportArchive({ sessionId: 'a1' })).rejects.toMatchObject({ code: 'invalid_options' });
});

test('authorize is asked about every session before there is a stream', async () => {
  const asked = [];
  const authorize = (request) =>
    request.operation !== 'export' || (asked.push(request), request.sessionId !== 'secret');
  const app = machine({ authorize });
  await app.record('secret', [turn(1)]);
  await expect(app.host.exportArchive({ authorization: 'token' })).rejects.toMatchObject({ code: 'forbidden' });
  expect(asked).toMatchObject([
    { sessionId: undefined, authorization: 'token' },
    { sessionId: 'secret', authorization: 'token' },
  ]);
});

test("a later session under the same id never lends its history to an earlier one's export", async () => {
  const app = machine();
  await app.record('s', [turn(1)]);
  await app.store.delete('s');
  await app.store.create({ sessionId: 's', title: 'private' });
  await app.store.commit('s', [user('private')], { rewritten: false });
  const tar = await app.export();
  expect(tar.includes('answer 1')).toBe(true);
  expect(tar.includes('private')).toBe(false);
});

test('a live session is exported from a point where its history extends its records', async () => {
  const held = gate();
  const wrapStore = (store) => ({
    ...store,
    commit: async (...args) => (await held.pass(), store.commit(...args)),
    get: (id) => store.get(id).finally(held.open),
  });
  const app = machine({ wrapStore });
  const session = await app.host.open({ mode: 'fresh', sessionId: 's' });
  await session.append(turn(1));
  await held.reached;
  const tree = untar(await app.export());
  await close(session);
  expect(lines(tree, 'sessions/00001-s/history.jsonl')).toEqual(turn(1));
  expect(lines(tree, 'sessions/00001-s/records.jsonl').flatMap(({ messages }) => messages)).toEqual(turn(1));
});

test('a large history that is rewritten between two pages is read again', async () => {
  let pages = 0;
  const big = [1, 2, 3, 4, 5, 6].map((n) => [user(String(n).repeat(3 * 2 ** 20)), assistant('ok')]);
  const rewritten = big.flat().map((_, index) => user(`new ${index}`));
  const wrapStore = (store) => ({
    ...store,
    async getHistoryPage(id, options) {
      if ((pages += 1) === 2) await store.commit(id, rewritten, { rewritten: true });
      return store.getHistoryPage(id, options);
    },
  });
  const app = machine({ wrapStore });
  await app.record('s', big);
  expect(lines(untar(await app.export()), 'sessions/00001-s/history.jsonl')).toEqual(rewritten);
});

describe('a large history in our store', () => {
  const big = [1, 2, 3, 4, 5, 6].map((n) => [user(String(n).repeat(3 * 2 ** 20)), assistant('ok')]);
  const historyOf = async (app) => lines(untar(await app.export()), 'sessions/00001-s/history.jsonl');
  async function recorded() {
    const app = machine();
    await app.record('s', big);
    const { journal } = builtInOf(app.store);
    const openReader = journal.openReader.bind(journal);
    const opens = jest.fn(openReader);
    journal.openReader = (id) => (id === 's' ? opens(id) : openReader(id));
    return { app, openReader, opens };
  }

  test('is read in one pass', async () => {
    const { app, opens } = await recorded();
    expect(await historyOf(app)).toEqual(big.flat());
    expect(opens).toHaveBeenCalledTimes(1);
  });

  test('is not taken from a session that has its id by the time it is opened', async () => {
    const { app, opens, openReader } = await recorded();
    opens.mockImplementationOnce(async (id) => {
      await app.store.delete(id);
      await app.store.create({ sessionId: id });
      await app.store.commit(id, [user('private')], { rewritten: false });
      return openReader(id);
    });
    expect((await app.export()).includes('private')).toBe(false);
  });

  test('is read again if a rewrite has ended its reader, as on PostgreSQL, and after no other failure', async () => {
    const { app, opens, openReader } = await recorded();
    const failAfter = (change) =>
      opens.mockImplementationOnce(async (id) => {
        const log = await openReader(id);
        await change();
        log.forwards = () => {
          throw new TansrSdkError('storage_failed', 'The log cannot be read.');
        };
        return log;
      });
    failAfter(() => {});
    await expect(app.export()).rejects.toMatchObject({ code: 'storage_failed' });
    failAfter(() => app.store.commit('s', turn('new'), { rewritten: true }));
    expect(await historyOf(app)).toEqual(turn('new'));
  });
});

test('damage destroys the stream rather than shortening the export', async () => {
  const app = machine();
  await app.record('s', [[{ role: 'user', blocks: [image(randomBytes(10))] }, assistant('ok')]]);
  rmSync(join(app.archiveFiles('s'), 'blobs'), { recursive: true });
  await expect(app.export()).rejects.toMatchObject({ code: 'archive_corrupted' });
  await app.host.dispose();
});

test('a session that is deleted meanwhile is left out, unless it was named', async () => {
  const app = machine();
  for (const id of ['a', 'b']) await app.record(id, [turn(id)]);
  const everything = await app.host.exportArchive();
  const named = await app.host.exportArchive({ sessionIds: ['b'] });
  await app.host.delete({ sessionId: 'b', history: true });
  expect(idsIn(await buffer(everything))).toEqual(['a']);
  await expect(buffer(named)).rejects.toMatchObject({ code: 'session_not_found' });
});

test('dispose ends exports, read or not, and an abandoned one holds no descriptor', async () => {
  const app = machine();
  await app.record('s', [[user('x'.repeat(6 * 2 ** 20)), assistant('ok')]]);
  const descriptors = () => readdirSync('/dev/fd').length;
  const before = descriptors();
  const [unread, begun, abandoned] = await Promise.all([1, 2, 3].map(() => app.host.exportArchive()));
  const reader = begun[Symbol.asyncIterator]();
  await reader.next();
  expect(descriptors()).toBeGreaterThan(before);
  for await (const _ of abandoned) break;

  await app.host.dispose();
  expect(descriptors()).toBeLessThanOrEqual(before);
  await expect(buffer(unread)).rejects.toMatchObject({ code: 'host_disposed' });
  await expect(buffer(reader)).rejects.toMatchObject({ code: 'host_disposed' });
  await expect(app.host.exportArchive()).rejects.toMatchObject({ code: 'host_disposed' });
});

test('onProgress counts up to the whole, and can cancel', async () => {
  const app = machine();
  for (const id of ['a', 'b']) await app.record(id, [turn(id)]);
  const seen = [];
  const tar = await app.export({ onProgress: (progress) => void seen.push(progress) });
  expect(seen[0]).toMatchObject({ done: 1, total: 2 });
  expect(seen.at(-1)).toEqual({ done: 2, total: 2, sizeBytes: tar.length });
  await expect(app.export({ onProgress: () => Promise.reject(new Error('stop')) })).rejects.toMatchObject({
    code: 'cancelled',
  });
});
