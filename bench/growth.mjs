// Each call on an input and on ten times as much. Work that grows with the job costs about ten times as much.
import { execFileSync } from 'node:child_process';
import { createReadStream, createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { purge } from '../dist/extensions/index.js';
import { defineTool, fromOpenAiMessages, toOpenAiMessages } from '../dist/index.js';
import { completed, key, ours } from './contenders.mjs';
import { costs, median, newDirectory, textOf, timeEach, timeMs } from './measure.mjs';

const MAIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const messagesOf = (count) =>
  Array.from({ length: count }, (_, index) => ({
    role: index % 2 ? 'assistant' : 'user',
    blocks: [{ t: 'text', text: `Größe, 大小 and "size"\n${textOf(400)}` }],
  }));

/**
 * Each gives its calls' times by name, for a size.
 * @type {[unit: string, size: number, measure: (size: number) => Promise<Record<string, number>>][]}
 */
const SUBJECTS = [
  ['chunks', 10_000, tinyChunks],
  ['KiB', 1000, largeBlocks],
  ['messages', 2000, longSession],
  ['sessions', 100, commands],
  ['sessions', 10_000, largeStore],
];

export default async function () {
  const rows = [];
  for (const [unit, size, measure] of SUBJECTS) {
    await measure(size / 10);
    const [small, large] = [await measure(size), await measure(size * 10)];
    const [few, many] = [size, size * 10].map((count) => `${count.toLocaleString('en')} ${unit}`);
    for (const name in small) rows.push(costs(`${name}, ${many}`, few, [large[name], small[name]], 15));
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

/** Runs the steps once each, in order. */
async function timeSteps(steps) {
  const times = {};
  for (const name in steps) times[name] = await timeMs(steps[name]);
  return times;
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
    'The last page of the history': () => app.store.getHistoryPage(sessionId, { offset: count - 20, limit: 20 }),
    'The last page of the archive': () =>
      app.archive.readArchiveRecords({ sessionId, beforeSequence: '99999999', limit: 20 }),
    verifyArchive: () => app.archive.verifyArchive({ sessionId }),
    exportArchive: async () => pipeline(await app.archive.exportArchive(), createWriteStream(file)),
    importArchive: () => elsewhere.archive.importArchive({ source: createReadStream(file) }),
    async 'Resume and compact'() {
      const session = await open('resume', { client: app.client });
      await session.compact();
      await completed(session.closeAsync());
    },
    purge: () => purge({ hosts: [app.archive, app.cache], sessionIds: [sessionId], history: true }),
  });
}

async function commands(count) {
  const app = ours();
  await inParallel(count, async () => (await app.start({ initialMessages: messagesOf(20) })).end());
  const file = join(newDirectory(), 'export.tar');
  const env = { ...process.env, TANSR_KEY: key.bytes.toString('base64') };
  const command =
    (...args) =>
    () =>
      execFileSync(process.execPath, [MAIN, ...args, '--dir', app.root], { env, stdio: 'pipe' });
  return timeSteps({
    '`tansr-hosts verify`': command('verify'),
    '`tansr-hosts export`': command('export', '-o', file),
    '`tansr-hosts purge`': command('purge', '--idle', '0s', '--archive', '--history', '--yes'),
    '`tansr-hosts import`': command('import', file),
  });
}

async function largeStore(count) {
  const app = ours();
  await inParallel(count, () => app.store.create());
  return timeSteps({
    'The first page of `store.list`': () => app.store.list({ limit: 20 }),
    'Open and close one more': async () => (await app.start()).end(),
  });
}

function inParallel(count, work) {
  return Promise.all(Array.from({ length: 10 }, () => timeEach(count / 10, work)));
}
