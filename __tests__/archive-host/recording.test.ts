import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { afterEach, expect, jest, test } from '@jest/globals';
import { createSession } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/scripted-model.js';
import { close, fiveMethods, image, machine, sha256, turn } from '../support/archive.js';
import { assistant, collect, filesBelow, user } from '../support/basics.js';

const said = (records) => records.filter(({ recordKind }) => recordKind === 'turn').flatMap(({ messages }) => messages);
const kinds = (records) => records.map(({ recordKind, turnState }) => turnState ?? recordKind);
const exchange = (...texts) => texts.map((text, index) => (index % 2 ? assistant : user)(text));

afterEach(() => void jest.restoreAllMocks());

/** Makes every write of an archive record fail, until what it gives is called. */
function fillArchiveDisk(app, sessionId) {
  const { ino } = fs.statSync(join(app.archiveFiles(sessionId), 'log.jsonl'));
  const write = fs.writeSync;
  const spy = jest.spyOn(fs, 'writeSync').mockImplementation((fd, ...rest) => {
    if (fs.fstatSync(fd).ino === ino) throw Object.assign(new Error('full'), { code: 'ENOSPC' });
    return write(fd, ...rest);
  });
  return () => spy.mockRestore();
}

test('each turn becomes a sealed record, chained to the one before, with how it ended', async () => {
  const app = machine();
  const client = scriptedModel(['one', { text: 'half', error: 'broken' }]);
  const session = await app.host.open({ mode: 'fresh', sessionId: 's', session: { client } });
  await session.run('first question');
  await session.run('second question');
  await session.closeAsync();
  const [first, second] = await app.records('s');
  expect(first).toMatchObject({ sequence: '1', turnState: 'completed', predecessorDigest: null, attachments: [] });
  expect(second).toMatchObject({ sequence: '2', predecessorDigest: first.recordDigest });
  expect(second.turnState).not.toBe('completed');
  expect(said([first, second])).toEqual(exchange('first question', 'one', 'second question', 'half'));
  const { recordDigest, ...fields } = second;
  expect(recordDigest).toBe(sha256(JSON.stringify(fields)));
  for (const bytes of filesBelow(app.directory).values()) expect(bytes.includes('question')).toBe(false);
});

test('what compaction drops stays in the archive, and a resume adds nothing', async () => {
  const app = machine();
  const client = scriptedModel(['1', '2', 'the summary', '3']);
  const session = await app.host.open({ mode: 'fresh', sessionId: 's', session: { client } });
  await session.run('a');
  await session.run('b');
  await session.compact();
  const compacted = session.messages();
  await session.run('c');
  await close(session);
  await app.record('s', []);
  const records = await app.records('s');
  expect(kinds(records)).toEqual(['completed', 'completed', 'projection', 'completed']);
  expect(said(records)).toEqual(exchange('a', '1', 'b', '2', 'c', '3'));
  expect(records[2].messages).toEqual(compacted);
});

test('a rewrite does not reach the store before the archive has what it replaces', async () => {
  const app = machine();
  const session = await app.host.open({
    mode: 'fresh',
    sessionId: 's',
    session: { client: scriptedModel(['1', 'summary']) },
  });
  const free = fillArchiveDisk(app, 's');
  await session.run('a');
  await session.drain();
  await session.compact();
  expect((await session.drain()).status).toBe('failed');
  await expect(app.host.flushArchive({ sessionId: 's' })).rejects.toMatchObject({ code: 'storage_failed' });
  expect((await app.store.get('s')).messages).toEqual(exchange('a', '1'));

  free();
  expect((await session.closeAsync({ retryPersistence: true })).status).toBe('completed');
  expect(kinds(await app.records('s'))).toEqual(['completed', 'projection']);
  expect((await app.store.get('s')).messages).toEqual(session.messages());
});

test('flushArchive makes ended turns readable by another host while the session is open', async () => {
  const app = machine();
  const session = await app.host.open({ mode: 'fresh', sessionId: 's' });
  await session.append(turn(1));
  await app.host.flushArchive({ sessionId: 's' });
  expect(said(await machine({ directory: app.directory }).records('s'))).toEqual(turn(1));
  await close(session);
  await expect(app.host.flushArchive({ sessionId: 'none' })).rejects.toMatchObject({ code: 'session_not_found' });
});

test('turns that were taken without the archive are caught up, one record each', async () => {
  const app = machine();
  await app.record('s', [turn(1)]);
  const alone = await createSession({ resume: { sessionId: 's', store: app.store } });
  for (const n of [2, 3]) await alone.append(turn(n));
  await close(alone);
  await app.record('s', [turn(4)]);
  const records = await app.records('s');
  expect(kinds(records)).toEqual(['completed', 'recovered', 'recovered', 'completed']);
  expect(said(records)).toEqual([1, 2, 3, 4].flatMap(turn));
});

test.each([
  ['shorter', turn(1)],
  ['as long, but different', [...turn(1), ...turn('other')]],
  ['empty', []],
])('where the stored history is %s, one projection marks the break', async (_, history) => {
  const app = machine();
  await app.record('s', [turn(1), turn(2)]);
  await app.store.commit('s', history, { rewritten: true });
  await app.record('s', []);
  await app.record('s', [turn(3)]);
  const records = await app.records('s');
  expect(kinds(records)).toEqual(['completed', 'completed', 'projection', 'completed']);
  expect(records[2].messages).toEqual(history);
  expect(said(records)).toEqual([1, 2, 3].flatMap(turn));
});

test('a resume says once that the store has lost a turn which the archive has', async () => {
  const app = machine();
  await app.record('s', [turn(1)]);
  const log = join(app.store.directoryOf('s'), 'log.jsonl');
  const before = fs.readFileSync(log);
  await app.record('s', [turn(2)]);
  fs.writeFileSync(log, before);
  for (const expected of [['history_behind_archive'], []]) {
    const session = await app.host.open({ mode: 'resume', sessionId: 's' });
    const events = collect(session.events);
    await close(session);
    expect((await events).filter(({ type }) => type === 'session.warning').map(({ code }) => code)).toEqual(expected);
  }
});

test('a store that gives keys back in another order causes no projection', async () => {
  const reversed = (_, value) =>
    value?.constructor?.name === 'Object' ? Object.fromEntries(Object.entries(value).reverse()) : value;
  const get = (store) => async (id) => JSON.parse(JSON.stringify(await store.get(id), reversed));
  const app = machine({ wrapStore: (store) => ({ ...fiveMethods(store), get: get(store) }) });
  await app.record('s', [turn(1)]);
  const tar = await app.export();
  await app.record('s', [turn(2)]);
  expect(kinds(await app.records('s'))).toEqual(['completed', 'completed']);
  expect((await app.import(tar)).unchanged).toEqual(['s']);
});

test('a very large turn goes on in further records', async () => {
  const app = machine();
  const messages = exchange('a'.repeat(5 * 2 ** 20), 'b');
  await app.record('s', [messages]);
  const records = await app.records('s');
  expect(records.map(({ continues }) => continues)).toEqual([true, undefined]);
  expect(sha256(JSON.stringify(said(records)))).toBe(sha256(JSON.stringify(messages)));
});

test('an image is stored once for its session, sealed, wherever and whenever it appears', async () => {
  const app = machine();
  const picture = randomBytes(5000);
  const shown = [{ role: 'user', blocks: [image(picture), image(picture)] }, assistant('ok')];
  const call = { role: 'assistant', blocks: [{ t: 'tool_call', id: 'c', name: 'look', args: {} }] };
  const result = { role: 'user', blocks: [{ t: 'tool_result', callId: 'c', content: [image(picture)] }] };
  await app.record('s', [shown]);
  await app.record('s', [[user('look'), call, result, assistant('ok')]]);

  const [first, second] = await app.records('s');
  const block = { t: 'image', mime: 'image/png', artifact: sha256(picture) };
  expect([first.messages[0].blocks, second.messages[2].blocks[0].content]).toEqual([[block, block], [block]]);
  expect(first.attachments).toEqual([{ sha256: sha256(picture), mime: 'image/png', sizeBytes: 5000 }]);
  const blobs = [...filesBelow(join(app.archiveFiles('s'), 'blobs'))];
  expect(blobs).toHaveLength(1);
  expect(blobs[0][0]).not.toContain(sha256(picture).slice(0, 16));
  expect(blobs[0][1].includes(picture.subarray(0, 32))).toBe(false);
  for (const artifact of [first.attachments[0], sha256(picture)]) {
    expect((await app.host.readArchiveArtifact({ sessionId: 's', artifact })).equals(picture)).toBe(true);
  }
  await app.record('other', []);
  const foreign = app.host.readArchiveArtifact({ sessionId: 'other', artifact: sha256(picture) });
  await expect(foreign).rejects.toMatchObject({ code: 'artifact_not_found' });
});

test('image data that is not plain base64 stays in the record as it came', async () => {
  const app = machine();
  const messages = [{ role: 'user', blocks: [{ t: 'image', mime: 'image/png', data: 'QUJD\nREVG' }] }, assistant('ok')];
  await app.record('s', [messages]);
  expect(await app.records('s')).toMatchObject([{ messages, attachments: [] }]);
});

test('a session quota keeps the turn that crosses it, and refuses the next before the model is asked', async () => {
  const app = machine({ quota: { sessionBytes: 2000 } });
  const client = scriptedModel(['x'.repeat(3000), 'never']);
  const session = await app.host.open({ mode: 'fresh', sessionId: 's', session: { client } });
  await session.run('a');
  await expect(session.run('b')).rejects.toMatchObject({ code: 'quota_exceeded' });
  await close(session);
  expect(client.requests).toHaveLength(1);
  expect(said(await app.records('s'))).toEqual(exchange('a', 'x'.repeat(3000)));
  await app.record('next', [turn(1)]);
});

test("an end user's quota counts their sessions alone, and a delete frees it", async () => {
  const earlier = machine();
  const { directory } = earlier;
  await earlier.record('old', [exchange('a', 'x'.repeat(3000))], { endUserId: 'ann' });
  const app = machine({ directory, quota: { endUserBytes: 2000 } });
  await app.record('bobs', [turn(1)], { endUserId: 'bob' });
  const session = await app.host.open({ mode: 'fresh', sessionId: 'new', endUserId: 'ann' });
  await expect(session.append(turn(1))).rejects.toMatchObject({ code: 'quota_exceeded' });
  await machine({ directory }).host.delete({ sessionId: 'old', endUserId: 'ann' });
  await session.append(turn(2));
  await close(session);
  expect(said(await app.records('new', { endUserId: 'ann' }))).toEqual(turn(2));
});

test("an end user's quota counts sessions that were imported, or caught up without a turn", async () => {
  const source = machine();
  await source.record('big', [exchange('a', 'x'.repeat(3000))]);
  const arrivals = [
    async (app) => app.import(await source.export()),
    (app) => app.record('big', [], { session: { initialMessages: exchange('a', 'x'.repeat(3000)) } }),
  ];
  for (const arrive of arrivals) {
    const app = machine({ quota: { endUserBytes: 2000 } });
    const session = await app.host.open({ mode: 'fresh', sessionId: 's' });
    await session.append(turn(1));
    // So that the measurement of that turn does not grow old.
    const clock = jest.spyOn(performance, 'now').mockReturnValue(0);
    try {
      await arrive(app);
      await expect(session.append(turn(2))).rejects.toMatchObject({ code: 'quota_exceeded' });
    } finally {
      clock.mockRestore();
    }
    await close(session);
  }
});
