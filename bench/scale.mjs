// Costs that must follow the job and not the amount stored, and syncs that many sessions share.
import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { createHosts } from '../dist/extensions/index.js';
import { scriptedModel } from '../dist/testing/index.js';
import { completed, key } from './contenders.mjs';
import { costs, faster, inParallel, inTurn, median, newDirectory, textOf, timeEach, timeMs } from './measure.mjs';
import { turnsPerSecond } from './turns.mjs';

/** The largest medium takes 4 GB of disk, and minutes to fill. */
const MANY = Number(process.env.TANSR_BENCH_SESSIONS ?? 100_000);
const CLOUD_SYNC_MS = 2;
const POOL_THREADS = Number(process.env.UV_THREADPOOL_SIZE ?? 4);

export default async function () {
  const rows = [];
  for (const measure of [quota, slowDisk, purge, oneUser]) rows.push(...(await measure()));
  return rows;
}

export async function oneUser() {
  const apps = [];
  for (const count of [MANY, 1000]) {
    const app = appOn();
    await app.fill(count - 200, () => `user ${Math.floor(Math.random() * (count / 10))}`);
    apps.push(app);
  }
  const listMs = [[], []];
  const contenders = apps.map(({ hosts, fill }, index) => async () => {
    const endUserId = randomUUID();
    await fill(200, () => endUserId);
    const list = async () => expectCount((await hosts.list({ endUserId, limit: 20 })).sessions, 20);
    listMs[index].push(median(await timeEach(5, list)));
    return timeMs(async () => expectCount((await hosts.erase({ endUserId })).erased, 200));
  });
  const eraseMs = await inTurn(3, ...contenders);
  const [among, beside] = [`among ${MANY.toLocaleString('en')} sessions`, 'the same among 1,000'];
  return [
    costs(`A user's first 20 of 200 chats, ${among}`, beside, listMs.map(median), 2),
    costs(`Erasing that user, ${among}`, beside, eraseMs, 2),
  ];
}

export async function quota() {
  const directory = newDirectory();
  const apps = [appOn({ directory, archive: { quota: { endUserBytes: 2 ** 40 } } }), appOn({ directory })];
  await apps[1].fill(2000, () => 'ann');
  const contenders = apps.map((app) => async () => {
    const chat = await app.start('ann');
    const elapsedMs = await timeMs(() => timeEach(500, () => chat.turn()));
    await chat.end();
    return elapsedMs / 500;
  });
  return [costs('A turn under endUserBytes, 2,000 sessions', 'no quota', await inTurn(7, ...contenders), 1.25)];
}

export async function slowDisk() {
  const app = appOn();
  const rates = await inTurn(
    5,
    () => withSyncs(delayed, () => turnsPerSecond(app)),
    () => turnsPerSecond(app),
  );
  return [faster(`64 sessions, each sync delayed by ${CLOUD_SYNC_MS} ms`, 'ours with no delay', rates, 0.5, 'turns/s')];
}

export async function purge() {
  const afterFilling = (remove) => async () => {
    const directory = join(newDirectory(), 'app');
    const app = appOn({ directory });
    await app.fill(2000, () => 'ann');
    return timeMs(() => remove(app.hosts, directory));
  };
  const times = await inTurn(
    1,
    afterFilling(async (hosts) => expectCount((await hosts.purge({ endUserId: 'ann', history: true })).deleted, 2000)),
    afterFilling((_hosts, directory) => [execFileSync('rm', ['-r', directory]), execFileSync('sync')]),
  );
  return [costs('Purge 2,000 sessions', 'rm -r of the same, then sync', times, 5)];
}

export function appOn(place = { directory: newDirectory() }) {
  const hosts = createHosts({ ...place, key, authorize: () => true });
  const client = scriptedModel(() => textOf(1024), { record: false });
  const start = async (endUserId) => {
    const session = await hosts.open({ mode: 'fresh', endUserId, session: { client } });
    return {
      turn() {
        session.send(textOf(1024));
        return completed(session.drain());
      },
      end: () => completed(session.closeAsync()),
    };
  };
  /** Sessions of one turn. This is never timed, so one sync at the end stands for all of theirs. */
  const fill = async (count, nextUser) => {
    const addOne = async () => {
      const chat = await start(nextUser());
      await chat.turn();
      await chat.end();
    };
    await withSyncs(
      () => (_fd, done) => process.nextTick(done, null),
      () => inParallel(count, addOne),
    );
    execFileSync('sync');
  };
  return { hosts, start, fill };
}

async function withSyncs(wrap, work) {
  const { fsync, fdatasync } = fs;
  Object.assign(fs, { fsync: wrap(fsync), fdatasync: wrap(fdatasync) });
  try {
    return await work();
  } finally {
    Object.assign(fs, { fsync, fdatasync });
  }
}

const threads = { free: POOL_THREADS, waiting: [] };

/** A slow sync keeps its thread of Node's pool, so only that many are under way at once. */
function delayed(sync) {
  return (fd, done) => {
    const finish = (error) => {
      const next = threads.waiting.shift();
      if (next) next();
      else threads.free += 1;
      done(error);
    };
    const run = () => sync(fd, (error) => setTimeout(finish, CLOUD_SYNC_MS, error));
    if (threads.free === 0) return void threads.waiting.push(run);
    threads.free -= 1;
    return run();
  };
}

function expectCount(list, count) {
  if (list.length !== count) throw new Error(`There were ${list.length} sessions, not ${count}.`);
}
