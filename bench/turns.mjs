import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { SqliteSaver } from '@langchain/langgraph-checkpoint-sqlite';
import { langGraph, ours } from './contenders.mjs';
import {
  costs,
  faster,
  inTurn,
  mean,
  median,
  newDirectory,
  percentile,
  syncedWriteMs,
  timeEach,
  timeMs,
} from './measure.mjs';

const PEER = 'LangGraph JS, SQLite saver';
const SYNC = 'one appended and synced write';

export default async function () {
  const contenders = [ours(), langGraph(SqliteSaver.fromConnString(join(newDirectory(), 'peer.db')))];
  const [app] = contenders;
  const both = (rounds, measure) => inTurn(rounds, ...contenders.map((contender) => () => measure(contender)));
  const besideSync = (measure) => inTurn(7, measure, syncedWriteMs);
  const openAndClose = async () => median(await timeEach(40, async () => (await app.start()).end()));
  return [
    faster('A turn, turn 300', PEER, await both(3, lateTurn), 50),
    faster('A turn, turns 1 to 20', PEER, await both(21, earlyTurns), 4),
    faster('64 sessions at once', PEER, await both(3, turnsPerSecond), 6, 'turns/s'),
    costs('A turn, 95th percentile', SYNC, await besideSync(async () => percentile(await converse(app, 300), 0.95)), 5),
    costs('Fresh open and close, both hosts', SYNC, await besideSync(openAndClose), 40),
    costs('A turn, turn 1,000', 'our turn 10', await lateBesideEarly(app), 1.25),
    costs('Disk after 300 turns', 'the text itself', [await diskKiB(), 600], 3.5, 'KiB'),
  ];
}

async function converse(contender, turns) {
  const chat = await contender.start();
  const times = await timeEach(turns, () => chat.turn());
  await chat.end();
  return times;
}

export const earlyTurns = async (contender) => mean(await converse(contender, 20));
export const lateTurn = async (contender) => median((await converse(contender, 310)).slice(-21));

export async function turnsPerSecond(contender) {
  const chats = await Promise.all(Array.from({ length: 64 }, () => contender.start()));
  const elapsedMs = await timeMs(() => Promise.all(chats.map((chat) => timeEach(10, () => chat.turn()))));
  await Promise.all(chats.map((chat) => chat.end()));
  return (64 * 10 * 1000) / elapsedMs;
}

/** Turns 991 to 1,010 of one session, alternating with turns 1 to 20 of another, so that both meet the same disk. */
async function lateBesideEarly(app) {
  const times = [[], []];
  for (let round = 0; round < 5; round += 1) {
    const chats = [await app.start(), await app.start()];
    await timeEach(990, () => chats[0].turn());
    for (let turn = 0; turn < 40; turn += 1) times[turn % 2].push(await timeMs(() => chats[turn % 2].turn()));
    for (const chat of chats) await chat.end();
  }
  return times.map(median);
}

/** File lengths in all three media. */
async function diskKiB() {
  const app = ours();
  await converse(app, 300);
  const files = readdirSync(app.root, { recursive: true }).map((name) => statSync(join(app.root, name)));
  return files.reduce((sum, stats) => sum + (stats.isFile() ? stats.size : 0), 0) / 1024;
}
