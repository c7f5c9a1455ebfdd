import fs from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { createFileSessionStore } from '../../src/index.js';
import { isMergeDue } from '../../src/store/merge-records.js';
import { onlySynced, readImage, writeImage } from './durable-tree.js';
import { FAULTS, isRead, onSimulatedDisk } from './simulated-disk.js';
import { temporaryDirectory, testKey, user } from '../support/basics.js';
import { seededRandom } from '../support/seeded.js';

const history = Array.from({ length: 1300 }, (_, index) => user(`message ${index} ${'é'.repeat(40)}`));
const recordsOf = (store) =>
  fs.readFileSync(join(store.directoryOf('s'), 'log.jsonl'), 'latin1').split('\n').length - 1;

/** Commits of `step` messages each. */
async function grow(store, from, to, step = 1, messages = history) {
  const lease = await store.lease('s');
  for (let end = from + step; end <= to; end += step) await store.commit('s', messages.slice(0, end));
  await lease.release();
}

async function nearlyDue(key) {
  const dir = temporaryDirectory();
  const store = createFileSessionStore({ dir, key });
  await store.create({ sessionId: 's' });
  await grow(store, 0, 1023, 11);
  return { dir, store };
}

describe.each([
  ['plain', 'none'],
  ['sealed', testKey()],
])('a long %s history', (_name, key) => {
  test('is merged into few records, and reads, pages and grows as before', async () => {
    const { store } = await nearlyDue(key);
    expect(recordsOf(store)).toBe(94);
    const before = Date.now();
    await grow(store, 1023, 1030);
    expect(recordsOf(store)).toBe(1 + 2 + 6);
    const { meta, messages } = await store.get('s');
    expect(messages).toEqual(history.slice(0, 1030));
    expect(Date.parse(meta.updatedAt)).toBeGreaterThanOrEqual(before);
    for (let offset = 0; offset < 1030; offset += 47)
      expect((await store.getHistoryPage('s', { offset, limit: 50 })).messages).toEqual(
        messages.slice(offset, offset + 50),
      );
  });
});

test('a history of large records is left as it is', async () => {
  const store = createFileSessionStore({ dir: temporaryDirectory(), key: testKey() });
  await store.create({ sessionId: 's' });
  await grow(store, 0, 1200, 200);
  expect(recordsOf(store)).toBe(7);
});

test('all merges together write a history at most five times', () => {
  let written = 0;
  for (let total = 1; total <= 200_000; total += 1) {
    if (isMergeDue(total - 1, total)) written += total;
    if (written > 5 * total) throw new Error(`${written} messages were written for ${total}`);
  }
  expect(written).toBeGreaterThan(200_000);
});

test('a power loss or a failure at any step of a merge loses nothing, and fails no commit that was durable', async () => {
  const key = testKey();
  const { dir } = await nearlyDue(key);
  const image = readImage(dir);
  const random = seededRandom('merge');
  const restore = (from) => (fs.rmSync(dir, { recursive: true }), writeImage(dir, from));
  const stored = async (from) => (restore(from), (await createFileSessionStore({ dir, key }).get('s')).messages);
  /** Gives how many messages were acknowledged. */
  const run = async (before) => {
    restore(image);
    let acknowledged = 1023;
    const { tree } = await onSimulatedDisk(
      { root: dir, image, random, before: (...seen) => before(...seen, acknowledged) },
      async () => {
        const store = createFileSessionStore({ dir, key });
        const lease = await store.lease('s').catch(() => {});
        for (const end of [1024, 1025])
          await store.commit('s', history.slice(0, end)).then(
            () => (acknowledged = end),
            () => {},
          );
        await lease?.release().catch(() => lease.release());
      },
    );
    return { tree, acknowledged };
  };
  const check = async (from, acknowledged) => {
    const messages = await stored(from);
    expect(messages).toEqual(history.slice(0, Math.max(acknowledged, messages.length)));
  };

  const steps = [];
  await run((call, tree, acknowledged) => {
    if (!isRead(call)) steps.push({ call, acknowledged, lost: tree.afterPowerLoss(random) });
  });
  expect(steps.map(({ call }) => call)).toContain('renameSync');
  for (const [index, step] of steps.entries()) {
    await check(step.lost, step.acknowledged);
    let count = 0;
    const { tree, acknowledged } = await run((call) => !isRead(call) && count++ === index && FAULTS[call][0]);
    if (step.call === 'renameSync') expect(acknowledged).toBe(1025);
    await check(onlySynced(tree), acknowledged);
  }
});

test('a backup follows its source across a merge', async () => {
  const [source, backup] = [1, 2].map(() =>
    createHosts({ directory: temporaryDirectory(), key: testKey(), authorize: () => true }),
  );
  for (const [from, to] of [
    [0, 1000],
    [1000, 1100],
    [1100, 1120],
  ]) {
    const session = await source.open({ sessionId: 's' });
    for (let start = from; start < to; start += 20)
      await session.turn((turn) => turn.add(history.slice(start, start + 20)));
    expect((await session.closeAsync()).status).toBe('completed');
    expect(await source.copyTo(backup)).toMatchObject({ complete: true });
    expect((await backup.read({ sessionId: 's' })).messages).toEqual(history.slice(0, to));
  }
  expect(recordsOf(source.store)).toBeLessThan(10);
  for (const hosts of [source, backup]) expect((await hosts.shutdown()).status).toBe('completed');
});
