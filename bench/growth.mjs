// Each call on a tiny input, a large one and ten times that. Work that grows with the job costs about ten times as much.
import assert from 'node:assert/strict';
import { createReadStream, createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { purge, shutdown } from '../dist/extensions/index.js';
import { defineTool, fromOpenAiMessages, query, toOpenAiMessages } from '../dist/index.js';
import { completed, messagesOf, ours } from './contenders.mjs';
import { commandsOnLongSession, commandsOnManySessions } from './growth-commands.mjs';
import { costs, figure, inParallel, median, newDirectory, textOf, timeEach, timeSteps } from './measure.mjs';

const TINY = 10;

/**
 * Each gives its calls' times by name, for a size.
 * @type {[unit: string, size: number, measure: (size: number) => Promise<Record<string, number>>][]}
 */
const SUBJECTS = [
  ['chunks', 10_000, tinyChunks],
  ['KiB', 1000, largeBlocks],
  ['messages', 2000, longSession],
  ['messages', 2000, commandsOnLongSession],
  ['sessions', 100, openSessions],
  ['sessions', 200, commandsOnManySessions],
  ['sessions', 10_000, largeStore],
];

export default async function () {
  const rows = [];
  for (const [unit, size, measure] of SUBJECTS) {
    await measure(size / 10);
    const [tiny, small, large] = [await measure(TINY), await measure(size), await measure(size * 10)];
    const [few, many] = [size, size * 10].map((count) => `${count.toLocaleString('en')} ${unit}`);
    for (const name in small) {
      const beside = `${few} (${TINY}: ${figure(tiny[name])} ms)`;
      rows.push(costs(`${name}, ${many}`, beside, [large[name], small[name]], 15));
    }
  }
  return rows;
}

async function turnMs(script, settings, prompt) {
  const chat = await ours({ script }).start(settings);
  const times = await timeEach(5, () => chat.turn(prompt?.()));
  await chat.end();
  return median(times);
}

async function tinyChunks(count) {
  const text = Array.from({ length: count }, () => 'ab');
  return { 'A streamed reply': await turnMs(() => ({ text })) };
}

async function largeBlocks(kib) {
  const result = textOf(kib * 1024);
  const tools = {
    custom: [defineTool({ name: 'read', description: 'Reads.', readOnly: true, handler: () => result })],
  };
  const callThenAnswer = (_, index) => (index % 2 ? 'Read.' : { toolCalls: [{ name: 'read' }] });
  const images = Array.from({ length: 5 }, () => [{ t: 'image', mime: 'image/png', data: textOf(kib * 1024) }]);
  return {
    'A turn with a tool result': await turnMs(callThenAnswer, { tools }),
    'A turn with an image': await turnMs(undefined, {}, () => images.pop()),
  };
}

async function longSession(count) {
  const [app, elsewhere] = [ours({ authorize: () => true }), ours()];
  const messages = messagesOf(count);
  const file = join(newDirectory(), 'export.tar');
  const sessionId = 'long';
  const open = (mode, session) => app.cache.open({ mode, sessionId, session: { hosts: [app.archive], ...session } });
  return timeSteps({
    'To a transcript and back': () => fromOpenAiMessages(toOpenAiMessages({ messages })),
    'Open with a history, and close': async () =>
      completed((await open('fresh', { initialMessages: messages })).closeAsync()),
    'Resume through both hosts': async () => completed((await open('resume')).closeAsync()),
    'The last page of the history': () => app.store.getHistoryPage(sessionId, { offset: count - TINY, limit: TINY }),
    'The last page of the archive': () =>
      app.archive.readArchiveRecords({ sessionId, beforeSequence: '99999999', limit: 20 }),
    '`verifyArchive`': async () => assert.ok((await app.archive.verifyArchive({ sessionId })).ok),
    '`exportArchive`': async () => pipeline(await app.archive.exportArchive(), createWriteStream(file)),
    '`importArchive`': () => elsewhere.archive.importArchive({ source: createReadStream(file) }),
    async 'Resume and compact'() {
      const session = await open('resume', { client: app.client });
      await session.compact();
      await completed(session.closeAsync());
    },
    async '`query` with a history'() {
      for await (const event of query({ prompt: 'Go on.', client: app.client, initialMessages: messages }))
        assert.notEqual(event.type, 'turn.error');
    },
    '`delete`': async () => assert.equal((await app.cache.delete({ sessionId })).status, 'deleted'),
    '`purge`': async () =>
      assert.ok((await purge({ hosts: app.hosts, sessionIds: [sessionId], history: true })).complete),
  });
}

async function openSessions(count) {
  const app = ours();
  await inParallel(count, async () => (await app.start()).turn());
  return timeSteps({
    '`host.list`': async () => assert.equal((await app.archive.list()).length, count),
    '`shutdown`': () => completed(shutdown({ hosts: [app.archive, app.cache] })),
  });
}

async function largeStore(count) {
  const app = ours();
  await inParallel(count, () => app.store.create());
  const medianMs = async (times, work) => median(await timeEach(times, work));
  return {
    'The first page of `store.list`': await medianMs(5, () => app.store.list({ limit: 20 })),
    'Open and close one more': await medianMs(101, async () => (await app.start()).end()),
  };
}
