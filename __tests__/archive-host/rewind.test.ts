import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { replayArchive } from '../../src/archive-host/replay.js';
import { coreOf } from '../support/core-of.js';
import { Scope } from '../../src/lifecycle/scope.js';
import { EventStream } from '../../src/session/event-stream.js';
import { History } from '../../src/session/history.js';
import { close, machine, pathsIn, turn, untar } from '../support/archive.js';
import { assistant, filesBelow, user } from '../support/basics.js';
import { seededRandom } from '../support/seeded.js';
import { failWith, hooked, outcomeOf } from '../support/world.js';

const open = (app, session) => app.host.open({ mode: 'auto', sessionId: 's', session });
const kinds = async (app) => (await app.records('s')).map(({ recordKind, turnState }) => turnState ?? recordKind);
const archiveBytes = (app) =>
  [...filesBelow(app.archiveFiles('s')).values()].reduce((sum, { length }) => sum + length, 0);
const pdf = (bytes) => ({ t: 'file', mime: 'application/pdf', name: 'a.pdf', data: bytes.toString('base64') });

async function replayed(app) {
  const log = await coreOf(app.host).openReader({ sessionId: 's' });
  return replayArchive(log).finally(() => log.close());
}

test('a rewind adds less than 1 KiB to the archive, which keeps what was dropped', async () => {
  const app = machine();
  const turns = Array.from({ length: 500 }, (_, index) => turn(`${index}`.repeat(100)));
  await app.record('s', turns);
  const before = archiveBytes(app);
  const commits = [];
  const session = await open(app, { onHistoryCommit: (history, meta) => commits.push([history.length, meta]) });
  expect(await session.rewind({ messageCount: 997 })).toEqual({ removedMessages: 3 });
  await close(session);
  expect(archiveBytes(app) - before).toBeLessThan(1024);
  expect(commits).toMatchObject([[997, { reason: 'rewind', rewritten: true, saved: true }]]);
  expect((await app.store.get('s')).messages).toEqual(turns.flat().slice(0, 997));
  const records = await app.records('s');
  expect(records.flatMap(({ messages }) => messages)).toEqual(turns.flat());
  expect(records.at(-1)).toMatchObject({ recordKind: 'rewind', messageCount: 997 });
});

test('a rewind to nowhere is refused, and one to the end changes nothing', async () => {
  const app = machine();
  const session = await open(app, { initialMessages: turn('a') });
  for (const options of [undefined, {}, { messageCount: -1 }, { messageCount: 3 }, { messageCount: '1' }]) {
    expect(await outcomeOf(session.rewind(options))).toBe('invalid_options');
  }
  expect(await session.rewind({ messageCount: 2 })).toEqual({ removedMessages: 0 });
  await close(session);
  expect(await kinds(app)).toEqual(['recovered']);
});

test('ten edits beside one PDF store it once', async () => {
  const app = machine();
  const file = pdf(randomBytes(200_000));
  const session = await open(app);
  for (let count = 0; count <= 10; count += 1) {
    await session.rewind({ messageCount: 0 });
    await session.append([{ role: 'user', blocks: [file] }, assistant(`try ${count}`)]);
  }
  await close(session);
  expect(archiveBytes(app)).toBeLessThan(300_000);
  expect(await replayed(app)).toEqual(session.messages());
});

test('a rewind that reached the archive but not the store is undone, and no turn is recorded twice', async () => {
  const app = machine({ wrapStore: hooked });
  await app.record('s', [turn('a'), turn('b'), turn('c')]);
  const session = await open(app);
  app.store.beforeCommit = failWith('EIO');
  await session.rewind({ messageCount: 4 });
  await session.rewind({ messageCount: 1 });
  expect((await session.closeAsync({ force: true })).status).toBe('failed');
  app.store.beforeCommit = () => {};
  await app.record('s', [turn('d')]);
  expect((await kinds(app)).slice(3)).toEqual(['rewind', 'rewind', 'projection', 'completed']);
  expect(await replayed(app)).toEqual(['a', 'b', 'c', 'd'].flatMap(turn));
});

test('a turn that followed a rewind and reached only the store is caught up', async () => {
  const app = machine();
  await app.record('s', [turn('a'), turn('b')]);
  const session = await open(app);
  await session.rewind({ messageCount: 2 });
  await close(session);
  await app.store.commit('s', [...turn('a'), ...turn('edited')], { rewritten: false });
  await app.record('s', []);
  expect((await kinds(app)).slice(2)).toEqual(['rewind', 'recovered']);
  expect(await replayed(app)).toEqual(['a', 'edited'].flatMap(turn));
});

test('rewinds, files, usage and provider options survive an export and an import', async () => {
  const [from, to] = [machine(), machine()];
  const providerOptions = { anthropic: { cacheControl: { type: 'ephemeral' } } };
  const prompt = { role: 'user', blocks: [{ ...pdf(randomBytes(100)), providerOptions }], providerOptions };
  const session = await open(from);
  await session.turn(({ add }) => add([prompt, assistant('no')], { usage: { inputTokens: 7, outputTokens: 1 } }));
  await session.rewind({ messageCount: 1 });
  await close(session);
  const tar = await from.export();
  await to.import(tar);
  await to.record('s', []);
  expect(await to.records('s')).toEqual(await from.records('s'));
  expect((await to.records('s'))[0].usage).toEqual({ inputTokens: 7, outputTokens: 1 });
  expect(await to.host.verifyArchive({ sessionId: 's' })).toMatchObject({ ok: true, records: 2 });
  expect(await replayed(to)).toEqual([prompt]);
  const tree = untar(tar);
  const transcript = pathsIn(tree).find((path) => path.endsWith('transcript.md'));
  expect(readFileSync(join(tree, transcript), 'utf8')).toMatch(/\[A file\]\(artifacts\/.*a\.pdf.*rewound/s);
});

test('after any turns, rewinds and resumes, the archive replays to the stored history', async () => {
  const random = seededRandom('rewinds');
  const app = machine();
  for (let opening = 0; opening < 8; opening += 1) {
    const session = await open(app);
    for (let step = 0; step < 10; step += 1) {
      if (random(3) > 0) await session.append(turn(random(2)));
      else await session.rewind({ messageCount: random(session.messages().length + 1) });
    }
    await close(session);
    expect(await replayed(app)).toEqual((await app.store.get('s')).messages);
  }
  expect(new Set(await kinds(app))).toEqual(new Set(['completed', 'rewind']));
});

test('nothing is dropped from a history whose archive is missing', () => {
  const parts = { sessionId: 's', scope: new Scope(), events: new EventStream('s'), archive: 'missing', links: [] };
  const history = new History(parts, turn('a'));
  const refusal = expect.objectContaining({ code: 'part_missing' });
  expect(() => history.rewind(0)).toThrow(refusal);
  expect(() => history.rewrite([user('summary')])).toThrow(refusal);
  expect(history.messages).toEqual(turn('a'));
});
