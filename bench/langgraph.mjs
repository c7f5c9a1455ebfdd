import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { SqliteSaver } from '@langchain/langgraph-checkpoint-sqlite';
import { createCheckpointer } from '../dist/adapters/langgraph/index.js';
import { createHosts } from '../dist/extensions/index.js';
import { completed, key, langGraph } from './contenders.mjs';
import { costs, faster, inTurn, mean, median, newDirectory, timeEach, timeMs } from './measure.mjs';

const PEER = 'the same graph, SQLite saver';
/** Longer than the checkpointer holds a session, as a real model's answer is. */
const PAUSE_MS = 150;
const THREAD = 'long';

export default async function () {
  const early = [onOurs(), onSqlite()];
  const earlyMs = await inTurn(21, ...early.map((side) => () => earlyTurns(side)));
  for (const side of early) await side.close();

  const long = [onOurs(), onSqlite()];
  const chats = await Promise.all(long.map(({ graph }) => graph.start(THREAD)));
  for (const chat of chats) await timeEach(280, () => chat.turn());
  // Each side in one stretch: the other's turn would be a pause.
  const lateMs = [];
  for (const chat of chats) lateMs.push(median(await timeEach(20, () => chat.turn())));
  await sleep(PAUSE_MS);
  const sizes = long.map((side) => side.diskKiB());
  const pausedMs = await inTurn(9, ...chats.map((chat) => () => sleep(PAUSE_MS).then(() => timeMs(chat.turn))));
  await sleep(PAUSE_MS);
  const coldMs = await inTurn(
    9,
    () => turnOnCopy(long[0].directory),
    () => timeMs(chats[1].turn),
  );
  for (const side of long) await side.close();

  return [
    costs('LangGraph on our checkpointer, turns 1 to 20', PEER, earlyMs, 1.25),
    faster('LangGraph on our checkpointer, turn 300', PEER, lateMs, 2),
    faster('LangGraph on our checkpointer, turn 300 after a pause', PEER, pausedMs),
    faster('LangGraph on our checkpointer, turn 300, read anew', PEER, coldMs),
    costs('LangGraph on our checkpointer, disk after 300 turns', PEER, sizes, 1 / 50, 'KiB'),
  ];
}

async function earlyTurns({ graph }) {
  const chat = await graph.start();
  const times = await timeEach(20, () => chat.turn());
  // Our session is released meanwhile, and not while the other side is timed.
  await sleep(PAUSE_MS);
  return mean(times);
}

/** The process knows a history by its place, so it must decode a copy as it would after a restart. */
async function turnOnCopy(directory) {
  const copy = newDirectory();
  cpSync(directory, copy, { recursive: true });
  execFileSync('sync');
  const side = onOurs(copy);
  const elapsedMs = await timeMs((await side.graph.start(THREAD)).turn);
  await side.close();
  return elapsedMs;
}

/** Synced and sealed, with both hosts. */
function onOurs(directory = newDirectory()) {
  const hosts = createHosts({ directory, key });
  return {
    directory,
    graph: langGraph(createCheckpointer(hosts)),
    diskKiB: () => kibIn(directory),
    close: () => completed(hosts.shutdown()),
  };
}

/** With its defaults. Its write-ahead log is not counted. */
function onSqlite() {
  const directory = newDirectory();
  const saver = SqliteSaver.fromConnString(join(directory, 'peer.db'));
  return {
    graph: langGraph(saver),
    diskKiB() {
      saver.db.pragma('wal_checkpoint(TRUNCATE)');
      return kibIn(directory);
    },
    close: () => saver.db.close(),
  };
}

function kibIn(directory) {
  const files = readdirSync(directory, { recursive: true }).map((name) => statSync(join(directory, name)));
  return files.reduce((sum, stats) => sum + (stats.isFile() ? stats.size : 0), 0) / 1024;
}
