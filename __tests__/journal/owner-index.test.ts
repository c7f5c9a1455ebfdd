import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import os from 'node:os';
import { basename, dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { afterEach, describe, expect, jest, test } from '@jest/globals';
import { FileDriver } from '../../src/journal/files/file-driver.js';
import { INDEX_DIRECTORY } from '../../src/journal/files/index-files.js';
import { FileLock } from '../../src/journal/files/lock.js';
import { INDEXED_FROM } from '../../src/journal/files/owner-index.js';
import { Journal } from '../../src/journal/journal.js';
import { readImage, writeImage } from '../faults/durable-tree.js';
import { FAULTS, isRead, onSimulatedDisk } from '../faults/simulated-disk.js';
import { filesBelow, temporaryDirectory } from '../support/basics.js';
import { seededRandom } from '../support/seeded.js';
import { create, giveTo, idsOf, journalOn, remove } from './owned-sessions.js';

afterEach(() => jest.restoreAllMocks());

const journalAt = (root) => journalOn(new FileDriver(root));
const markersIn = (root) =>
  [...filesBelow(join(root, INDEX_DIRECTORY)).keys()].filter((path) => /[\da-f]{32}$/.test(path));
const markerOf = (journal, sessionId) =>
  markersIn(journal.location).find((path) => path.endsWith(basename(journal.locationOf(sessionId))));

/** A medium that has an index keeps it, however few its sessions. */
async function indexed(owners = { a1: 'ann', a2: 'ann', b1: 'bob', b2: 'bob' }) {
  const root = temporaryDirectory();
  const journal = journalAt(root);
  for (const [sessionId, endUserId] of Object.entries(owners)) await create(journal, sessionId, endUserId);
  fs.mkdirSync(join(root, INDEX_DIRECTORY));
  await journal.sweep();
  return { root, journal };
}

/** The directory of a session of ann's in another medium. */
async function elsewhere(sessionId) {
  const other = journalAt(temporaryDirectory());
  await create(other, sessionId, 'ann');
  return other.locationOf(sessionId);
}

/** Whether `work` looks into that session's directory, or lists the medium's. */
async function looks(journal, sessionId, work) {
  const spies = ['openSync', 'statSync', 'readFileSync'].map((call) => jest.spyOn(fs, call));
  const readdir = jest.spyOn(fs.promises, 'readdir');
  await work();
  const paths = spies
    .flatMap(({ mock }) => mock.calls.map(([path]) => path))
    .filter((path) => typeof path === 'string');
  const atSession = paths.some((path) => path.startsWith(journal.locationOf(sessionId)));
  const atNames = readdir.mock.calls.some(([path]) => path === journal.location);
  jest.restoreAllMocks();
  return { atSession, atNames };
}

test('a small medium has no index, and a larger one gets it with the first listing', async () => {
  const root = temporaryDirectory();
  const journal = journalAt(root);
  await Promise.all(Array.from({ length: INDEXED_FROM - 1 }, (_, index) => create(journal, `b${index}`, 'bob')));
  expect(await idsOf(journal, 'ann')).toHaveLength(INDEXED_FROM - 1);
  expect(fs.readdirSync(root)).not.toContain(INDEX_DIRECTORY);
  await create(journal, 'a', 'ann');
  expect(await idsOf(journal, 'ann')).toEqual(['a']);
  expect(await idsOf(journal, 'bob')).toHaveLength(INDEXED_FROM - 1);
}, 60_000);

test("one user's listing and a sweep look at no other's session, whatever the library has done since", async () => {
  const { root, journal } = await indexed({ a1: 'ann', a2: 'ann', b1: 'bob', anonymous: null, nobody: undefined });
  await create(journal, 'a3', 'ann');
  await remove(journal, 'a1');
  await giveTo(journal, 'a2', 'cy');
  await create(journal, '', undefined);
  await (await journal.lease('never made')).release();

  const restarted = journalAt(root);
  const list = (options) => async () => expect(await idsOf(restarted, 'ann', options)).toEqual(['a3', 'nobody']);
  expect(await looks(journal, 'b1', list({ exhaustive: false }))).toEqual({ atSession: false, atNames: false });
  expect(await looks(journal, 'b1', list())).toEqual({ atSession: false, atNames: true });
  expect(await looks(journal, 'b1', () => restarted.sweep())).toEqual({ atSession: false, atNames: false });
  expect(await idsOf(restarted, 'cy')).toEqual(['a2', 'nobody']);
  expect(await idsOf(restarted, null)).toEqual(['anonymous', 'nobody']);
  expect(await restarted.verifyIndex()).toEqual([]);
});

describe('the latest sessions', () => {
  const append = (journal, sessionId, atMs) => journal.write(sessionId, (log) => log.append(['2'], atMs));
  const latest = async (journal, count, endUserId) =>
    (await journal.listLatest(count, endUserId)).sessions.map(({ sessionId }) => sessionId).sort();

  async function used() {
    const { root, journal } = await indexed();
    for (const [index, sessionId] of ['a1', 'b1', 'a2', 'b2'].entries()) await append(journal, sessionId, 1000 + index);
    return { root, journal };
  }

  test('are found without a look at the others, also after a rebuild', async () => {
    const { root, journal } = await used();
    for (const _ of ['kept up', 'rebuilt']) {
      const list = async () => {
        expect([await latest(journal, 2), await latest(journal, 1, 'ann')]).toEqual([['a2', 'b2'], ['a2']]);
        expect((await journal.listLatest(2)).afterMs).toBe(1001);
      };
      expect(await looks(journal, 'a1', list)).toEqual({ atSession: false, atNames: false });
      fs.rmSync(join(root, INDEX_DIRECTORY, 'state.json'));
      await journal.sweep();
    }
    expect((await journal.listLatest(4)).afterMs).toBe(-Infinity);
  });

  test.each([
    ['an append', (log) => log.append(['3'])],
    ['a rewrite', (log) => log.replace([['3']])],
  ])('include one that is open after %s, for another process too', async (_name, write) => {
    const { root, journal } = await used();
    await journal.write('a1', async (log) => {
      await write(log);
      expect(await latest(journalAt(root), 1)).toEqual(['a1', 'b2']);
    });
    expect(await latest(journalAt(root), 1)).toEqual(['a1']);
  });

  test('include one whose writer began before the index was rebuilt', async () => {
    const { root, journal } = await used();
    await journal.write('a1', async (log) => {
      await log.append(['3'], 999);
      fs.rmSync(join(root, INDEX_DIRECTORY, 'state.json'));
      await journal.sweep();
      await log.append(['4']);
      expect(await latest(journalAt(root), 1, 'ann')).toContain('a1');
    });
  });

  test('include a later copy that was written over its files, after verifyIndex or its next lease', async () => {
    const { journal } = await used();
    for (const sessionId of ['a1', 'a2'])
      fs.cpSync(await elsewhere(sessionId), journal.locationOf(sessionId), { recursive: true });
    expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2']);
    await (await journal.lease('a2')).release();
    expect(await journal.verifyIndex()).toEqual([journal.locationOf('a1')]);
    expect(await latest(journal, 2)).toEqual(['a1', 'a2']);
    expect(markersIn(journal.location)).toHaveLength(4);
  });
});

describe('a directory that arrives by hand is found', () => {
  test('at once, and after the library has made others', async () => {
    const { root, journal } = await indexed();
    const [first, second] = [await elsewhere('first'), await elsewhere('second')];
    await create(journal, 'b3', 'bob');
    fs.renameSync(first, join(root, basename(first)));
    expect(await idsOf(journal, 'ann', { exhaustive: false })).toEqual(['a1', 'a2', 'first']);
    fs.cpSync(second, join(root, basename(second)), { recursive: true, preserveTimestamps: true });
    await create(journal, 'b4', 'bob');
    await remove(journal, 'b1');
    expect(await idsOf(journal, 'ann', { exhaustive: false })).toEqual(['a1', 'a2', 'first', 'second']);
  });

  test("in the place of another user's", async () => {
    const { journal } = await indexed();
    const source = await elsewhere('b1');
    fs.rmSync(journal.locationOf('b1'), { recursive: true });
    fs.renameSync(source, journal.locationOf('b1'));
    expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2', 'b1']);
    expect(await idsOf(journal, 'bob')).toEqual(['b2']);
  });

  test('though a listing saw it half copied', async () => {
    const { journal } = await indexed();
    const source = await elsewhere('slow');
    fs.mkdirSync(journal.locationOf('slow'));
    expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2']);
    fs.cpSync(source, journal.locationOf('slow'), { recursive: true });
    expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2', 'slow']);
  });

  test('in the very instant in which the library makes another', async () => {
    const { journal } = await indexed();
    const source = await elsewhere('sly');
    const { utimesSync } = fs;
    jest.spyOn(fs, 'utimesSync').mockImplementationOnce((...args) => {
      fs.renameSync(source, journal.locationOf('sly'));
      utimesSync(...args);
    });
    await create(journal, 'b3', 'bob');
    expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2', 'sly']);
  });

  test('by verifyIndex, where its files were written over those of another user', async () => {
    const { journal } = await indexed();
    fs.cpSync(await elsewhere('b1'), journal.locationOf('b1'), { recursive: true });
    expect(await journal.verifyIndex()).toEqual([journal.locationOf('b1')]);
    expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2', 'b1']);
    expect(await journal.verifyIndex()).toEqual([]);
  });
});

test('what a power loss has taken from the index is not missed after the restart', async () => {
  const { root, journal } = await indexed();
  fs.rmSync(markerOf(journal, 'a1'));
  jest.spyOn(os, 'uptime').mockReturnValue(1);
  expect(await idsOf(journalAt(root), 'ann')).toEqual(['a1', 'a2']);
});

test.each([
  ['state', (index) => fs.writeFileSync(join(index, 'state.json'), '{"v":2,')],
  ['key', (index) => fs.rmSync(join(index, 'key'))],
  ['key, which is cut short,', (index) => fs.truncateSync(join(index, 'key'), 5)],
  ['bucket', (_index, marker) => fs.rmSync(dirname(marker), { recursive: true })],
])('an index without its %s is rebuilt', async (_name, damage) => {
  const { root, journal } = await indexed();
  damage(join(root, INDEX_DIRECTORY), markerOf(journal, 'a1'));
  expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2']);
  expect(markersIn(root)).toHaveLength(4);
});

test('nothing of a session stays in the index once it is removed, moved away or swept', async () => {
  const { root, journal } = await indexed({ a1: 'ann', a2: 'ann', a3: 'ann', a4: 'ann', b1: 'bob' });
  const other = await indexed({ a1: 'ann' });
  expect(basename(markerOf(other.journal, 'a1'))).not.toBe(basename(markerOf(journal, 'a1')));

  await remove(journal, 'a1');
  expect(markerOf(journal, 'a1')).toBeUndefined();
  fs.rmSync(join(journal.locationOf('a2'), 'log.jsonl'));
  expect(await idsOf(journal, 'ann')).toEqual(['a3', 'a4']);
  expect(await journal.sweep()).toBe(1);
  fs.writeFileSync(join(journal.locationOf('a3'), 'header.json'), 'damaged');
  await remove(journal, 'a3');
  fs.rmSync(journal.locationOf('a4'), { recursive: true });
  await journal.sweep();
  expect(markersIn(root)).toEqual([markerOf(journal, 'b1')]);
});

test('data that cannot be written is listed whole, and left as it is', async () => {
  const { root, journal } = await indexed();
  fs.renameSync(await elsewhere('moved'), journal.locationOf('moved'));
  const image = readImage(root);
  const { openSync } = fs;
  jest.spyOn(fs, 'openSync').mockImplementation((path, flags, mode) => {
    if (flags === 'r') return openSync(path, flags, mode);
    throw Object.assign(new Error('read-only'), { code: 'EROFS' });
  });
  expect(await idsOf(journalAt(root), 'ann')).toEqual(['a1', 'a2', 'b1', 'b2', 'moved']);
  expect(await journal.verifyIndex()).toEqual([]);
  jest.restoreAllMocks();
  expect(readImage(root)).toEqual(image);
});

test('a frozen holder of the lock stops no writer, and hides nothing', async () => {
  const { root, journal } = await indexed();
  const lock = await FileLock.take(join(root, INDEX_DIRECTORY, 'lock'), () => {});
  let now = performance.now();
  jest.spyOn(performance, 'now').mockImplementation(() => (now += 500));
  await giveTo(journal, 'b1', 'ann');
  expect(await idsOf(journal, 'ann')).toContain('b1');
  jest.restoreAllMocks();
  lock.release();
  expect(await idsOf(journal, 'ann')).toEqual(['a1', 'a2', 'b1']);
});

describe.each([
  ['a create', (journal) => create(journal, 's', 'ann'), (journal) => remove(journal, 's')],
  ['a change of owner', (journal) => giveTo(journal, 's', 'ann'), (journal) => create(journal, 's', 'bob')],
  ['an append', (journal) => journal.write('s', (log) => log.append(['2'])), (journal) => create(journal, 's', 'ann')],
  ['a remove', (journal) => remove(journal, 's'), (journal) => create(journal, 's', 'ann')],
])('%s hides no session and no remains', (name, act, prepare) => {
  const random = seededRandom(name);

  async function expectNothingHidden(root) {
    const journal = journalAt(root);
    const anns = (await journal.list()).filter(({ header }) => header.attributes.endUserId === 'ann');
    const found = await idsOf(journal, 'ann', { exhaustive: false });
    expect(found).toEqual(expect.arrayContaining(anns.map(({ sessionId }) => sessionId)));
    expect(found).not.toContain('b1');
    const { sessions, afterMs } = await journal.listLatest(0);
    const later = (entries) =>
      entries.filter(({ updatedAtMs }) => updatedAtMs > afterMs).map(({ sessionId }) => sessionId);
    expect(later(sessions).sort()).toEqual(later(await journal.list()).sort());
    await journal.sweep();
    expect(fs.existsSync(join(journal.locationOf('s'), 'header.json'))).toBe(Boolean(await journal.stat('s')));
    if (!fs.existsSync(journal.locationOf('s'))) expect(markerOf(journal, 's')).toBeUndefined();
  }

  /** Runs it again and again, with `fault` asked about each call from the first, the second, and so on. */
  async function atEachWrite(fault, check) {
    const { root, journal } = await indexed({ a1: 'ann', b1: 'bob' });
    let first = 0;
    for (let isReached = true; isReached; first += 1) {
      await remove(journal, 's');
      await prepare(journal);
      await journal.sweep();
      let writes = 0;
      const before = (call, tree) => (isRead(call) ? undefined : fault(call, writes++ - first, tree));
      await onSimulatedDisk({ root, image: readImage(root), random, before }, () => act(journal).catch(() => {}));
      isReached = writes > first;
      await check(root);
    }
    expect(first).toBeGreaterThan(10);
  }

  test('when the process dies at any file operation', async () => {
    await atEachWrite((call, since) => since >= 0 && FAULTS[call][0], expectNothingHidden);
  }, 120_000);

  test('when any one file operation fails', async () => {
    await atEachWrite((call, since) => since === 0 && FAULTS[call][0], expectNothingHidden);
  }, 120_000);

  test('when power is lost at any file operation', async () => {
    let image;
    const losePower = (_call, since, tree) => {
      if (since <= 0) image = tree.afterPowerLoss(random);
    };
    const restarted = join(temporaryDirectory(), 'medium');
    await atEachWrite(losePower, async () => {
      writeImage(restarted, image);
      await expectNothingHidden(restarted);
      fs.rmSync(restarted, { recursive: true });
    });
  }, 120_000);
});

test('while two processes create and delete, and a third rebuilds, no listing misses a session', async () => {
  const root = temporaryDirectory();
  const journal = new Journal('store', new FileDriver(root), {});
  await create(journal, 'bystander', 'cy');
  fs.mkdirSync(join(root, INDEX_DIRECTORY));
  const said = [];
  const script = fileURLToPath(new URL('../fixtures/owners-come-and-go.mjs', import.meta.url));
  const run = async (prefix) => {
    const child = spawn(process.execPath, [script, root, prefix, '90'], { stdio: ['ignore', 'pipe', 'inherit'] });
    createInterface(child.stdout).on('line', (sessionId) => said.push(sessionId));
    expect(await once(child, 'close')).toEqual([0, null]);
  };

  const both = { isDone: false };
  const running = Promise.all([run('p'), run('q')]).finally(() => (both.isDone = true));
  while (!both.isDone) {
    const expected = expect.arrayContaining([...said]);
    expect(await idsOf(journal, 'ann', { exhaustive: false })).toEqual(expected);
    expect(await journal.verifyIndex()).toEqual([]);
  }
  await running;

  // Between themselves, writers never make a rebuild necessary.
  await journal.sweep();
  await Promise.all([run('r'), run('s')]);
  const list = async () => expect(await idsOf(journal, 'ann')).toEqual(expect.arrayContaining(said));
  expect(await looks(journal, 'bystander', list)).toMatchObject({ atSession: false });
  expect(said).toHaveLength(120);
  expect(markersIn(root)).toHaveLength((await journal.list()).length);
}, 120_000);
