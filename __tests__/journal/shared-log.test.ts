import { spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { basename, join } from 'node:path';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';
import { afterEach, describe, expect, jest, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { createFileSessionStore } from '../../src/index.js';
import { FileDriver } from '../../src/journal/files/file-driver.js';
import { fileStorage } from '../../src/journal/files/file-storage.js';
import { piecesIn } from '../../src/journal/files/frames.js';
import { SHARED_DIRECTORY } from '../../src/journal/files/shared-log.js';
import { SEGMENT_BYTES } from '../../src/journal/files/shared-writer.js';
import { Journal } from '../../src/journal/journal.js';
import { onlySynced, readImage, treeOf, writeImage } from '../faults/durable-tree.js';
import { FAULTS, isRead, onSimulatedDisk } from '../faults/simulated-disk.js';
import { collect, temporaryDirectory, testKey } from '../support/basics.js';
import { IS_SOAK, seededRandom } from '../support/seeded.js';
import { echo } from '../support/world.js';
import { journalOn } from './owned-sessions.js';

afterEach(() => jest.restoreAllMocks());

const IDS = ['a', 'b', 'c', 'd', 'e', 'f', 'g'];
const LAST = IDS.at(-1);
const TIMEOUT_MS = IS_SOAK ? 3_600_000 : 180_000;

const journalAt = (root) => journalOn(new FileDriver(root));
const nameOf = (sessionId) => basename(new FileDriver('.').locationOf(sessionId));
const valuesIn = (journal, sessionId) =>
  journal.read(sessionId, async (log) => (await collect(log.forwards())).flat().map((record) => record.value()));
const segmentsIn = (image) => [...(image.get(SHARED_DIRECTORY) ?? [])].filter(([name]) => !name.endsWith('.lock'));
const sharedNamesIn = (image) =>
  segmentsIn(image).flatMap(([, bytes]) =>
    [0, 1, 2].flatMap((member) => piecesIn(bytes, member).map(({ name }) => name)),
  );
const appendToAll = (logs, json) => Promise.all(logs.map((log) => log.append([json])));

function restored(image) {
  const root = temporaryDirectory();
  writeImage(root, image);
  return root;
}

/** Open sessions that hold 0, 1 and 2. The last of them have had their 1 and 2 made durable by the shared log. */
async function busy(journal, ids = IDS) {
  const logs = [];
  for (const sessionId of ids) logs.push(await journal.lease(sessionId));
  for (const log of logs) await log.create({}, [['0']]);
  for (const json of ['1', '2']) await appendToAll(logs, json);
  return logs;
}

const releaseAll = (logs) => Promise.all(logs.map((log) => log.release()));

/** `run` is given the open sessions, and a way to see what a power loss would leave now. */
async function whileBusy(run, before = () => undefined) {
  const root = temporaryDirectory();
  let tree;
  const watch = (call, now) => ((tree = now), before(call));
  await onSimulatedDisk({ root, image: new Map(), random: seededRandom('busy'), before: watch }, async () => {
    const logs = await busy(journalAt(root));
    await run(logs, () => onlySynced(tree), root);
    await releaseAll(logs);
  });
}

async function afterPowerLoss() {
  let image;
  await whileBusy((_logs, lose) => (image = lose()));
  expect(sharedNamesIn(image)).toContain(nameOf(LAST));
  return image;
}

test('many sessions share a sync, any reader sees their records at once, and nothing is left after the last', async () => {
  const root = temporaryDirectory();
  const ids = Array.from({ length: 40 }, (_, index) => `s${index}`);
  const logs = await busy(journalAt(root), ids);
  const sync = jest.spyOn(fs, 'fdatasync');
  await appendToAll(logs, '3');
  // Three of their own, one that begins early, and one for the rest.
  expect(sync).toHaveBeenCalledTimes(5);
  expect(await valuesIn(journalAt(root), 's39')).toEqual([0, 1, 2, 3]);
  await releaseAll(logs);
  expect(fs.readdirSync(join(root, SHARED_DIRECTORY))).toEqual([]);
});

test.each([
  ['a few sessions', (root) => busy(journalAt(root), ['a', 'b', 'c'])],
  ['records that are not sealed', (root) => busy(new Journal('store', new FileDriver(root), {}))],
])('%s never go to a shared log', async (_name, start) => {
  const root = temporaryDirectory();
  await releaseAll(await start(root));
  expect(fs.readdirSync(root)).not.toContain(SHARED_DIRECTORY);
});

test('the shared log stays bounded', async () => {
  const root = temporaryDirectory();
  const logs = await busy(journalAt(root));
  const sizes = new Map();
  while (sizes.size < 3) {
    await appendToAll(logs, JSON.stringify('x'.repeat(150_000)));
    const names = fs.readdirSync(join(root, SHARED_DIRECTORY)).filter((name) => !name.endsWith('.lock'));
    expect(names.length).toBeLessThanOrEqual(2);
    for (const name of names)
      sizes.set(name, fs.statSync(join(root, SHARED_DIRECTORY, name), { throwIfNoEntry: false })?.size ?? 0);
  }
  expect(Math.max(...sizes.values())).toBeLessThan(SEGMENT_BYTES * 1.05);
  await releaseAll(logs);
}, 60_000);

test("a closed session's directory is whole and durable without the shared log", async () => {
  await whileBusy(async (logs, lose) => {
    await logs.at(-1).release();
    const alone = new Map([[nameOf(LAST), lose().get(nameOf(LAST))]]);
    expect(await valuesIn(journalAt(restored(alone)), LAST)).toEqual([0, 1, 2]);
  });
});

test.each([
  ['removed', (log) => log.remove()],
  ['rewritten', (log) => log.replace([['7']])],
  ['closed', (log) => log.release()],
])('no byte of a session that was %s stays in the shared log, even on a full disk', async (_name, end) => {
  for (const fillsUp of [false, true]) {
    let isFull = false;
    const { writeSync } = fs;
    // What takes no new block still works.
    jest.spyOn(fs, 'writeSync').mockImplementation((fd, bytes, offset, length, position) => {
      if (isFull && position + length > fs.fstatSync(fd).size)
        throw Object.assign(new Error('full'), { code: 'ENOSPC' });
      return writeSync(fd, bytes, offset, length, position);
    });
    await whileBusy(async (logs, lose, root) => {
      const line = fs
        .readFileSync(join(root, nameOf(LAST), 'log.jsonl'), 'latin1')
        .trim()
        .split('\n')
        .at(-1);
      const holdsIt = (image) => segmentsIn(image).some(([, bytes]) => bytes.includes(line.slice(45, 70)));
      expect(holdsIt(lose())).toBe(true);
      isFull = fillsUp;
      await end(logs.at(-1)).catch((error) =>
        expect([fillsUp, _name, error.code]).toEqual([true, 'rewritten', 'storage_failed']),
      );
      expect([holdsIt(lose()), holdsIt(readImage(root))]).toEqual([false, false]);
      await releaseAll(logs);
      expect(segmentsIn(lose())).toEqual([]);
    });
    jest.restoreAllMocks();
  }
});

describe('after a power loss', () => {
  test('a lease, a listing and a read each find what was acknowledged', async () => {
    const image = await afterPowerLoss();
    const sizeBytes = image.get(nameOf('a')).get('log.jsonl').length;
    expect(await valuesIn(journalAt(restored(image)), LAST)).toEqual([0, 1, 2]);
    expect((await journalAt(restored(image)).list()).map((entry) => entry.sizeBytes)).toEqual(IDS.map(() => sizeBytes));
    const root = restored(image);
    await (await new FileDriver(root).lease(LAST)).release();
    expect(fs.statSync(join(root, nameOf(LAST), 'log.jsonl')).size).toBe(sizeBytes);
  });

  test('data that cannot be written still lists, and refuses to give a history without its end', async () => {
    const journal = journalAt(restored(await afterPowerLoss()));
    const { openSync } = fs;
    jest.spyOn(fs, 'openSync').mockImplementation((path, flags, mode) => {
      if (flags === 'r') return openSync(path, flags, mode);
      throw Object.assign(new Error('read-only'), { code: 'EROFS' });
    });
    expect(await journal.list()).toHaveLength(IDS.length);
    expect(await valuesIn(journal, 'a')).toEqual([0, 1, 2]);
    await expect(valuesIn(journal, LAST)).rejects.toThrow(/EROFS.*where it can be written/);
    jest.restoreAllMocks();
    expect(await valuesIn(journal, LAST)).toEqual([0, 1, 2]);
  });

  test('a full disk, where nothing can be put back, is still purged and then recovers', async () => {
    const root = restored(await afterPowerLoss());
    const journal = journalAt(root);
    const { writeSync } = fs;
    jest.spyOn(fs, 'writeSync').mockImplementation((...args) => {
      if (!fs.existsSync(join(root, nameOf(LAST), 'log.jsonl'))) return writeSync(...args);
      throw Object.assign(new Error('full'), { code: 'ENOSPC' });
    });
    await expect(journal.write('f', (log) => log.append(['3']))).rejects.toThrow('ENOSPC');
    for (const sessionId of ['a', LAST]) await journal.write(sessionId, (log) => log.remove());
    expect(segmentsIn(readImage(root))).toEqual([]);
    expect(await valuesIn(journal, 'f')).toEqual([0, 1, 2]);
  });

  test('a shared log from another moment brings nothing back, and overwrites nothing', async () => {
    const image = await afterPowerLoss();
    const root = restored(new Map([...image].filter(([name]) => name !== SHARED_DIRECTORY)));
    const journal = journalAt(root);
    await journal.write('e', (log) => log.remove());
    await journal.write('f', (log) => log.replace([['7']]));
    await journal.write('g', (log) => log.append(['"another"']));
    writeImage(join(root, SHARED_DIRECTORY), image.get(SHARED_DIRECTORY));
    await journal.sweep();
    const values = await Promise.all(['d', 'e', 'f', 'g'].map((sessionId) => valuesIn(journal, sessionId)));
    expect(values).toEqual([[0, 1, 2], undefined, [7], [0, 'another']]);
    expect(segmentsIn(readImage(root))).toEqual([]);
  });
});

describe('the parts of one createHosts', () => {
  const PARTS = ['store', 'archive', 'cache'];
  const textOf = (image) =>
    segmentsIn(image)
      .map(([, bytes]) => bytes.toString('latin1'))
      .join('');
  const lastLineIn = (root, part) =>
    fs
      .readFileSync(join(root, part, nameOf(LAST), 'log.jsonl'), 'latin1')
      .trim()
      .split('\n')
      .at(-1)
      .slice(45, 70);

  /** The same ids are open in each part, and hold 0, 1 and that part's number. */
  async function busyParts(root) {
    const storage = fileStorage(root);
    const logs = [];
    for (const part of PARTS) logs.push(await busy(journalOn(storage.driver(part))));
    await Promise.all(logs.map((own, index) => appendToAll(own, `${index + 7}`)));
    return logs.flat();
  }

  test('give a long conversation two syncs a turn, and leave nothing at its close', async () => {
    const directory = temporaryDirectory();
    const session = await createHosts({ directory, key: testKey() }).open({ session: { client: echo() } });
    const turn = () => session.run('one').then(() => session.drain());
    for (let turns = 0; turns < 140; turns += 1) await turn();
    const sync = jest.spyOn(fs, 'fdatasync');
    expect((await turn()).status).toBe('completed');
    expect(sync).toHaveBeenCalledTimes(2);
    await session.closeAsync();
    expect(PARTS.flatMap((part) => fs.readdirSync(join(directory, part, SHARED_DIRECTORY)))).toEqual([]);
  });

  test('are each recovered alone after a power loss, with their own records only', async () => {
    const root = temporaryDirectory();
    let tree;
    let image;
    const before = (_call, now) => void (tree = now);
    await onSimulatedDisk({ root, image: new Map(), random: seededRandom('parts'), before }, async () => {
      const logs = await busyParts(root);
      image = onlySynced(tree);
      await releaseAll(logs);
    });
    for (const [index, part] of PARTS.entries()) {
      expect(image.get(part).get(nameOf(LAST)).get('log.jsonl').toString().trim().split('\n')).toHaveLength(1);
      expect(await valuesIn(journalAt(restored(image.get(part))), LAST)).toEqual([0, 1, 2, index + 7]);
    }
  });

  test("keep no byte of one's erased session under another's name, after a crash", async () => {
    const live = temporaryDirectory();
    const logs = await busyParts(live);
    const [image, inStore, inCache] = [readImage(live), lastLineIn(live, 'store'), lastLineIn(live, 'cache')];
    await releaseAll(logs);
    const root = restored(image);
    const [first, ...others] = PARTS.map((part) =>
      join(root, part, SHARED_DIRECTORY, segmentsIn(image.get(part))[0][0]),
    );
    for (const path of others) {
      fs.rmSync(path);
      fs.linkSync(first, path);
    }
    const tree = treeOf(image);
    const sharedIn = (part) => tree.visible.get(part).visible.get(SHARED_DIRECTORY).visible;
    const file = sharedIn('store').get(basename(first));
    expect(file.synced.includes(inStore)).toBe(true);
    await onSimulatedDisk({ root, tree, random: seededRandom('crash'), before: () => undefined }, () =>
      journalAt(join(root, 'store')).write(LAST, (log) => log.remove()),
    );
    for (const text of [file.synced.toString('latin1'), textOf(readImage(join(root, 'cache')))])
      expect([text.includes(inStore), text.includes(inCache)]).toEqual([false, true]);
  });

  test('keep no byte of a closed session, where the power fails as their names for the file go', async () => {
    const root = temporaryDirectory();
    const left = [];
    let line;
    const before = (call, tree) => {
      if (line && call === 'unlinkSync') left.push(textOf(onlySynced(tree).get('cache')));
    };
    await onSimulatedDisk({ root, image: new Map(), random: seededRandom('names'), before }, async () => {
      const logs = await busyParts(root);
      const [last] = logs.splice(IDS.length - 1, 1);
      await releaseAll(logs);
      line = lastLineIn(root, 'store');
      await last.release();
    });
    expect(left.length).toBeGreaterThan(2);
    expect(left.filter((text) => text.includes(line))).toEqual([]);
  });

  test.each([
    [
      'refused',
      () => {
        throw Object.assign(new Error('no links'), { code: 'EPERM' });
      },
    ],
    ['not counted', (from, to) => fs.copyFileSync(from, to)],
  ])('each share a file of their own where hard links are %s', async (_name, instead) => {
    const link = jest.spyOn(fs, 'linkSync').mockImplementation(instead);
    const root = temporaryDirectory();
    const logs = await busyParts(root);
    for (const json of ['3', '4']) await appendToAll(logs, json);
    for (const part of PARTS) expect(sharedNamesIn(readImage(join(root, part)))).toContain(nameOf(LAST));
    expect(link).toHaveBeenCalledTimes(2);
    await releaseAll(logs);
    for (const part of PARTS) expect(fs.readdirSync(join(root, part, SHARED_DIRECTORY))).toEqual([]);
  });
});

describe('two writers that append, rewrite, remove and close, each in two parts', () => {
  const random = seededRandom('shared log');
  const GROUPS = [IDS.slice(0, 6), IDS.slice(0, 5).map((id) => id.toUpperCase())];

  const partOf = (id) => (['a', 'e', 'f', 'B', 'E'].includes(id) ? 'store' : 'cache');
  /** One process's journal for that session. */
  const journalsAt = (root) => {
    const storage = fileStorage(root);
    const journals = { store: journalOn(storage.driver('store')), cache: journalOn(storage.driver('cache')) };
    return (id) => journals[partOf(id)];
  };

  /** `may` has, for each session, every content that a restart may find now. */
  async function act(root, may) {
    const step = async (log, change, write) => {
      const before = may[log.sessionId];
      const after = before.acknowledged && change(before.acknowledged);
      may[log.sessionId] = { ...before, others: [...before.others, after] };
      await write();
      may[log.sessionId] = { acknowledged: after, others: [] };
    };
    const append = (log, value) =>
      step(
        log,
        (values) => [...values, value],
        () => log.append([`${value}`]),
      ).catch(() => {});
    const endings = [
      (log) =>
        step(
          log,
          () => [7],
          () => log.replace([['7']]),
        ).then(() => append(log, 8)),
      (log) =>
        step(
          log,
          () => undefined,
          () => log.remove(),
        ),
      (log) => log.release(),
    ];
    const write = async (ids) => {
      const journalOf = journalsAt(root);
      const logs = (
        await Promise.all(
          ids.map((id) =>
            journalOf(id)
              .lease(id)
              .catch(() => []),
          ),
        )
      ).flat();
      for (const value of [1, 2, 3]) await Promise.all(logs.map((log) => append(log, value)));
      await Promise.allSettled(logs.toReversed().map((log, index) => endings[index]?.(log) ?? append(log, 4)));
      for (const log of logs) await log.release().catch(() => log.release());
    };
    await Promise.all(GROUPS.map(write));
  }

  async function start() {
    const root = temporaryDirectory();
    for (const id of GROUPS.flat()) await journalsAt(root)(id).write(id, (log) => log.create({}, [['0']]));
    const image = readImage(root);
    const on = (from, before, run) => {
      fs.rmSync(root, { recursive: true });
      writeImage(root, from);
      return onSimulatedDisk({ root, image: from, random, before }, run);
    };
    const run = async (before) => {
      const may = Object.fromEntries(GROUPS.flat().map((id) => [id, { acknowledged: [0], others: [] }]));
      const { tree, leakedDescriptors } = await on(
        image,
        (call, now) => before(call, now, may),
        () => act(root, may),
      );
      expect(leakedDescriptors).toBe(0);
      return { tree, may };
    };
    /** Gives what a second power loss, during the recovery, might leave. */
    const check = async (found, may) => {
      const again = [];
      const watch = (call, tree) => {
        if (!isRead(call) && call !== 'openSync') again.push(tree.afterPowerLoss(random));
      };
      await on(found, watch, async () => {
        const journalOf = journalsAt(root);
        for (const [id, { acknowledged, others }] of Object.entries(may))
          expect([acknowledged, ...others]).toContainEqual(await valuesIn(journalOf(id), id));
      });
      for (const [id, { acknowledged }] of Object.entries(may))
        if (!acknowledged) expect([...found.values()].flatMap(sharedNamesIn)).not.toContain(nameOf(id));
      return again;
    };
    return { root, run, check };
  }

  test(
    'survive a power loss at each file operation, and another during the recovery',
    async () => {
      const { run, check } = await start();
      const losses = [];
      const { tree, may } = await run((call, now, mayNow) => {
        if (isRead(call) || (call === 'openSync' && !IS_SOAK)) return;
        losses.push([random(3) ? now.afterPowerLoss(random) : onlySynced(now), { ...mayNow }]);
      });
      let recoveries = 0;
      for (const [image, mayThen] of [...losses, [onlySynced(tree), may]]) {
        const again = await check(image, mayThen);
        if (again.length > 0) await check(again[random(again.length)], mayThen);
        recoveries += Math.sign(again.length);
      }
      expect(recoveries).toBeGreaterThan(10);
    },
    TIMEOUT_MS,
  );

  test(
    'survive the failure of each file operation, and of a later one too',
    async () => {
      const { root, run, check } = await start();
      const calls = [];
      await run((call) => {
        if (!isRead(call)) calls.push(call);
      });
      for (const [index, expected] of calls.entries()) {
        if (!IS_SOAK && random(expected.includes('sync') ? 2 : 5)) continue;
        const failing = [index, ...(random(2) ? [index + 1 + random(8)] : [])];
        let count = 0;
        const fail = (call) => !isRead(call) && failing.includes(count++) && FAULTS[call][random(FAULTS[call].length)];
        const { tree, may } = await run(fail);
        await check(readImage(root), may);
        await check(onlySynced(tree), may);
      }
    },
    TIMEOUT_MS,
  );
});

test("a killed process's shared log is emptied by the next lease, and a living one's is left alone", async () => {
  const dir = temporaryDirectory();
  const store = createFileSessionStore({ dir, key: testKey() });
  const acknowledged = new Map();
  const script = fileURLToPath(new URL('../fixtures/busy-sessions.mjs', import.meta.url));
  const start = (prefix) => {
    const child = spawn(process.execPath, [script, dir, prefix], { stdio: ['ignore', 'pipe', 'inherit'] });
    const closed = once(child, 'close');
    const isBusy = new Promise((resolve) => {
      createInterface(child.stdout).on('line', (line) => {
        const [sessionId, count] = line.split(' ');
        acknowledged.set(sessionId, Number(count));
        if (Number(count) === 20) resolve();
      });
    });
    return { isBusy, kill: () => (child.kill('SIGKILL'), closed) };
  };
  const expectAcknowledged = async () => {
    for (const [sessionId, count] of new Map(acknowledged))
      expect((await store.getHistoryPage(sessionId, { limit: 1 })).total).toBeGreaterThanOrEqual(count);
  };
  const sharing = (prefix) => {
    const names = sharedNamesIn(new Map([[SHARED_DIRECTORY, readImage(join(dir, SHARED_DIRECTORY))]]));
    return [...acknowledged.keys()].filter((id) => id.startsWith(prefix) && names.includes(nameOf(id)));
  };

  const [first, second] = [start('p'), start('q')];
  try {
    await Promise.all([first.isBusy, second.isBusy]);
    await expectAcknowledged();
    await first.kill();
    const [victim] = sharing('p');
    await store.delete(victim);
    acknowledged.delete(victim);
    await second.kill();
    expect(sharedNamesIn(readImage(dir))).not.toContain(nameOf(victim));
    expect([sharing('p').length, Math.sign(sharing('q').length)]).toEqual([0, 1]);
    await expectAcknowledged();
  } finally {
    await Promise.all([first.kill(), second.kill()]);
  }
}, 120_000);
