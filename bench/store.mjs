import { randomUUID } from 'node:crypto';
import { closeSync, fdatasync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import Database from 'better-sqlite3';
import { createFileSessionStore } from '../dist/index.js';
import { key } from './contenders.mjs';
import { costs, faster, inTurn, newDirectory, textOf, timeEach, timeMs } from './measure.mjs';

const PEER = 'SQLite, WAL, synchronous=FULL';
const message = (index) => ({ role: index % 2 ? 'assistant' : 'user', blocks: [{ t: 'text', text: textOf(1024) }] });

export default async function () {
  const [plain, sealed, sqlite] = [fileStore('none'), fileStore(key), sqliteStore()];
  const [commits, peerCommits, bareAppends] = await inTurn(
    5,
    ...[sealed, sqlite, bareFiles()].map((store) => () => commitsPerSecond(store)),
  );
  const reads = [];
  for (const store of [plain, sealed, sqlite]) reads.push(await fillForResume(store));
  const [plainMs, sealedMs, peerMs] = await inTurn(15, ...reads);
  return [
    faster('Store commits, sealed, 64 sessions', PEER, [commits, peerCommits], 3, 'commits/s'),
    faster(
      'Store commits, sealed, 64 sessions',
      'bare synced appends to 64 open files',
      [commits, bareAppends],
      undefined,
      'commits/s',
    ),
    costs('Read 10,000 messages to resume', 'reading and parsing those rows', [plainMs, peerMs], 1),
    costs('The same, sealed', 'reading and parsing those rows', [sealedMs, peerMs], 2),
  ];
}

async function commitsPerSecond(store) {
  const logs = await Promise.all(Array.from({ length: 64 }, () => store.start()));
  const elapsedMs = await timeMs(() =>
    Promise.all(logs.map((log) => timeEach(40, (index) => log.add(message(index))))),
  );
  for (const log of logs) await log.end();
  return (64 * 40 * 1000) / elapsedMs;
}

/** A commit for each message, as a conversation leaves them. */
async function fillForResume(store) {
  const log = await store.start();
  await timeEach(10_000, (index) => log.add(message(index)));
  await log.end();
  return () =>
    timeMs(async () => {
      if ((await log.read()).length !== 10_000) throw new Error('Messages are missing.');
    });
}

function fileStore(storeKey) {
  const store = createFileSessionStore({ dir: newDirectory(), key: storeKey });
  return {
    async start() {
      const { sessionId } = await store.create();
      const lease = await store.lease(sessionId);
      const history = [];
      return {
        add(added) {
          history.push(added);
          return store.commit(sessionId, history, { rewritten: false });
        },
        end: () => lease.release(),
        read: async () => (await store.get(sessionId)).messages,
      };
    },
  };
}

/** What the disk allows: no check, seal or lease. */
function bareFiles() {
  const directory = newDirectory();
  return {
    async start() {
      const fd = openSync(join(directory, randomUUID()), 'a');
      return {
        add(added) {
          writeSync(fd, JSON.stringify(added));
          return promisify(fdatasync)(fd);
        },
        end: () => closeSync(fd),
      };
    },
  };
}

function sqliteStore() {
  const database = new Database(join(newDirectory(), 'peer.db'));
  database.pragma('journal_mode = WAL');
  database.pragma('synchronous = FULL');
  database.exec('CREATE TABLE messages (session TEXT, position INTEGER, json TEXT, PRIMARY KEY (session, position))');
  const insert = database.prepare('INSERT INTO messages VALUES (?, ?, ?)');
  const select = database.prepare('SELECT json FROM messages WHERE session = ? ORDER BY position').pluck();
  return {
    async start() {
      const sessionId = randomUUID();
      let position = 0;
      return {
        add: (added) => insert.run(sessionId, (position += 1), JSON.stringify(added)),
        end() {},
        read: () => select.all(sessionId).map((json) => JSON.parse(json)),
      };
    },
  };
}
