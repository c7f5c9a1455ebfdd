import { cpSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { sessionDirectory } from '../../src/journal/files/layout.js';
import { assistant, temporaryDirectory, testKey, user } from '../support/basics.js';
import { failWith, outcomeOf, textsOf } from '../support/world.js';

const ID = { sessionId: 'a' };
const handleOn = (directory, more) => createHosts({ directory, key: testKey(), authorize: () => true, ...more });
const placeIn = (directory) => sessionDirectory(join(directory, 'store'), 'a');

async function during(hosts, use = async () => {}) {
  const session = await hosts.open(ID);
  await use(session);
  expect((await session.closeAsync()).status).toBe('completed');
  return session.messages();
}

/** A session that was resumed and closed a moment ago. */
async function recent() {
  const directory = temporaryDirectory();
  const hosts = handleOn(directory);
  const long = Array.from({ length: 40 }, (_, index) => (index % 2 ? assistant : user)(`secret ${index}`));
  await during(hosts, (session) => session.append(long));
  const messages = await during(hosts, (session) => session.append([user('more')]));
  return { directory, hosts, messages };
}

test('a read and a resume give the very messages that the last session had, and `get` a copy', async () => {
  const { hosts, messages } = await recent();
  const read = (await hosts.read(ID)).messages;
  const resumed = await during(hosts);
  for (const again of [read, resumed]) expect(again.filter((one, at) => one === messages[at])).toHaveLength(41);

  read.length = 0;
  const { messages: copy } = await hosts.store.get('a');
  copy[0].blocks[0].text = 'changed';
  expect((await hosts.read(ID)).messages).toEqual(messages);
});

test('the archive goes on where it was, whether the history is known or read', async () => {
  const { directory, hosts } = await recent();
  await during(hosts, (session) => session.append([assistant('known')]));
  await during(hosts, (session) => session.rewind({ messageCount: 41, append: [assistant('instead')] }));
  await during(hosts, (session) => session.append([user('again')]));
  const copy = temporaryDirectory();
  cpSync(directory, copy, { recursive: true });
  const elsewhere = handleOn(copy);
  await during(elsewhere);
  const { records } = await elsewhere.archive.readArchiveRecords(ID);
  expect(records.map(({ recordKind }) => recordKind)).toEqual(['turn', 'turn', 'turn', 'rewind', 'turn', 'turn']);
});

test.each([
  ['a turn', (hosts) => during(hosts, (session) => session.append([assistant('elsewhere')]))],
  ['a redaction', (hosts) => hosts.redact({ text: 'secret 3', all: true })],
])('%s by another process is seen', async (_, change) => {
  const { directory, hosts, messages } = await recent();
  // This process knows a session by its place, so a change to a copy is one that it has not heard of.
  const copy = temporaryDirectory();
  cpSync(directory, copy, { recursive: true });
  await change(handleOn(copy));
  cpSync(copy, directory, { recursive: true });

  const expected = textsOf((await hosts.store.get('a')).messages);
  expect(expected).not.toEqual(textsOf(messages));
  expect(textsOf(await during(hosts))).toEqual(expected);
});

test('damage before the last record is reported', async () => {
  const { directory, hosts } = await recent();
  const path = join(placeIn(directory), 'log.jsonl');
  const bytes = readFileSync(path);
  bytes[Math.floor(bytes.length / 2)] ^= 1;
  writeFileSync(path, bytes);
  expect(await outcomeOf(hosts.read(ID))).toBe('session_store_corrupted');
  expect(await outcomeOf(hosts.open(ID))).toBe('session_store_corrupted');
});

test('another key opens nothing', async () => {
  const { directory } = await recent();
  expect(await outcomeOf(handleOn(directory, { key: testKey(2) }).read(ID))).toBe('key_mismatch');
});

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

async function isInMemory(message) {
  await setImmediate();
  collectGarbage();
  return message.deref() !== undefined;
}

test.each([
  ['erase through another handle', (other) => other.erase({ sessionIds: ['a'] })],
  ['purge', (other) => other.purge({ sessionIds: ['a'], history: true })],
  ['redact', (other) => other.redact({ text: 'secret', all: true })],
  ['store.delete', (other) => other.store.delete('a')],
  ['shutdown', (_other, hosts) => hosts.shutdown()],
  [
    'a read that finds it gone',
    async (_other, hosts, directory) => {
      rmSync(placeIn(directory), { recursive: true });
      await hosts.read(ID);
    },
  ],
])('%s leaves none of the history in memory', async (_, remove) => {
  const { directory, hosts, message } = await recent().then(({ messages, ...rest }) => ({
    ...rest,
    message: new WeakRef(messages[0]),
  }));
  expect(await isInMemory(message)).toBe(true);
  await remove(handleOn(directory), hosts, directory);
  expect(await isInMemory(message)).toBe(false);
});

test('a read that an erasure overtakes keeps nothing', async () => {
  const directory = temporaryDirectory();
  cpSync((await recent()).directory, directory, { recursive: true });
  const hosts = handleOn(directory);
  const { journal } = hosts.store[Symbol.for('@tansr/sdk store')];
  journal.openReader = async (sessionId) => {
    delete journal.openReader;
    const log = await journal.openReader(sessionId);
    await hosts.erase({ sessionIds: ['a'] });
    return log;
  };
  const { getFrozen } = hosts.store[Symbol.for('@tansr/sdk store')];
  const message = await getFrozen('a').then(({ messages }) => new WeakRef(messages[0]));
  expect(await isInMemory(message)).toBe(false);
});

test('what a commit has failed to store is not given to the next session', async () => {
  const { hosts, messages } = await recent();
  const session = await hosts.open(ID);
  const { journal } = hosts.store[Symbol.for('@tansr/sdk store')];
  journal.held('a').append = failWith('EIO');
  await session.append([assistant('lost')]);
  expect((await session.closeAsync({ force: true, timeoutMs: 1000 })).status).not.toBe('completed');
  expect((await hosts.read(ID)).messages).toEqual(messages);
});
