import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { readImage, writeImage } from '../faults/durable-tree.js';
import { FAULTS, isRead, onSimulatedDisk } from '../faults/simulated-disk.js';
import { temporaryDirectory, testKey } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { IS_SOAK, seededRandom } from '../support/seeded.js';
import { memoryStore, outcomeOf } from '../support/world.js';
import { app, picture } from './copy-app.js';

const SECRET = 'swordfish-4711';
const IDS = ['grown', 'rewound', 'redacted', 'erased', 'new'];
/** The quick run takes one step in so many, at random; the soak takes each. */
const ONE_IN = IS_SOAK ? 1 : 8;
const TIMEOUT_MS = IS_SOAK ? 3_600_000 : 180_000;

const root = join(temporaryDirectory(), 'backup');
const random = seededRandom('copy');
const live = app();
const backupAt = (more) => app({ root, key: testKey(2), ...more });
let image, earlier, latest;

const turnsIn = async (hosts, sessionId) => {
  const address = { sessionId, all: true };
  const { records } = await hosts.archive.readArchiveRecords(address).catch(() => ({}));
  return { history: await hosts.texts(sessionId), archive: records?.map(({ recordDigest }) => recordDigest) };
};
const allIn = async (hosts) =>
  Object.fromEntries(await Promise.all(IDS.map(async (id) => [id, await turnsIn(hosts, id)])));

/** A backup that is behind in each way that there is. */
beforeAll(async () => {
  for (const id of IDS.slice(0, -1)) await live.say(id, [{ t: 'text', text: SECRET }, picture(id)], id);
  await live.copyTo(backupAt());
  [image, earlier] = [readImage(root), await allIn(live)];
  await live.say('grown', [picture('more')], 'grown');
  await live.update({ sessionId: 'grown', all: true, title: 'New' });
  await live.use('rewound', (session) => session.rewind({ messageCount: 0 }), 'rewound');
  await live.redact({ endUserId: 'redacted', text: SECRET });
  await live.erase({ endUserId: 'erased' });
  await live.say('new', [picture('new')], 'new');
  await live.placeHold({ endUserId: 'new', reason: 'case 1' });
  latest = await allIn(live);
});

function reset(to) {
  rmSync(root, { recursive: true });
  writeImage(root, to);
}

function onDisk(from, before, run) {
  reset(from);
  return onSimulatedDisk({ root, image: from, random, before }, run);
}

async function expectHonestThenMended() {
  const backup = backupAt();
  const kinds = (await backup.erasures()).map(({ kind }) => kind);
  if (kinds.includes('erasure')) expect(await backup.ids()).not.toContain('erased');
  if (kinds.includes('redaction')) expect(await backup.search({ endUserId: 'redacted', text: SECRET })).toEqual([]);
  if (kinds.includes('hold')) expect(await backup.holds()).toHaveLength(1);
  for (const id of await backup.ids()) {
    if (!(await backup.verify({ sessionIds: [id], all: true })).ok) {
      expect([id, await outcomeOf(backup.openAs(id, id))]).not.toEqual([id, 'ok']);
      continue;
    }
    // Added turns reach the history first, and the prompt before its reply, as in the app itself.
    const histories = id === 'grown' ? [latest[id].history.slice(0, -1), latest[id].history] : [];
    const between = histories.map((history) => ({ history, archive: earlier[id].archive }));
    expect([earlier[id], latest[id], ...between]).toContainEqual(await turnsIn(backup, id));
  }

  expect(await live.copyTo(backup)).toMatchObject({ complete: true, failed: [] });
  expect([await allIn(backup), await backup.problems()]).toEqual([latest, []]);
  expect(await backup.rows()).toEqual(await live.rows());
  // An entry that had to wait stands after those that did not.
  const told = async (hosts) =>
    (await hosts.erasures()).map(({ at, kind, sessionCount }) => `${at} ${kind} ${sessionCount}`).sort();
  expect([await told(backup), await backup.holds()]).toEqual([await told(live), await live.holds()]);
}

const mend = (from) => onDisk(from, () => undefined, expectHonestThenMended);

test(
  'a power loss at any step leaves nothing untrue, and the next copy mends it',
  async () => {
    const losses = [];
    const lose = (call, tree) => {
      if (!isRead(call) && random(ONE_IN) === 0) losses.push(tree.afterPowerLoss(random));
    };
    const { tree, leakedDescriptors } = await onDisk(image, lose, () => live.copyTo(backupAt()));
    expect([leakedDescriptors, losses.length > 20]).toEqual([0, true]);
    for (const loss of losses) await mend(loss);

    reset(tree.afterPowerLoss(() => 0));
    expect(await live.copyTo(backupAt())).toMatchObject({ complete: true, copied: [], erased: [], ledgerEntries: 0 });
  },
  TIMEOUT_MS,
);

test(
  'a failure of any write is reported or harmless, and the next copy mends it',
  async () => {
    let writes = 0;
    await onDisk(
      image,
      (call) => void (writes += isRead(call) ? 0 : 1),
      () => live.copyTo(backupAt()),
    );
    let reported = 0;
    for (let at = 1; at <= writes; at += 1 + random(2 * ONE_IN - 1)) {
      let [step, result] = [0, undefined];
      const fail = (call) => (!isRead(call) && ++step === at ? FAULTS[call][random(FAULTS[call].length)] : undefined);
      await onDisk(image, fail, async () => (result = await live.copyTo(backupAt()).catch((error) => error)));
      if (result.complete) expect(await allIn(backupAt())).toEqual(latest);
      else reported += 1;
      await mend(readImage(root));
    }
    expect(reported).toBeGreaterThan(10);
  },
  TIMEOUT_MS,
);

test(
  'a SIGKILL at any step leaves nothing untrue, and the next copy mends it',
  async () => {
    const argument = JSON.stringify([{ directory: live.root }, 'copyTo', {}, { directory: root, key: 2 }]);
    const NODE_OPTIONS = `--import ${new URL('../fixtures/kill-at-step.mjs', import.meta.url).href}`;
    let kills = 0;
    for (let at = 1; ; at += 1 + random(2 * ONE_IN - 1)) {
      reset(image);
      const env = { ...process.env, NODE_OPTIONS, KILL_AT: String(at) };
      const { code, signal } = await runScript('__tests__/fixtures/operator-call.mjs', [argument], { env }).ended;
      if (code === 0) break;
      expect(signal).toBe('SIGKILL');
      kills += 1;
      await mend(readImage(root));
    }
    expect(kills).toBeGreaterThan(2);
  },
  TIMEOUT_MS,
);

test("a session that an app's own store has only begun to take does not open, and the next copy finishes it", async () => {
  const store = memoryStore();
  const down = () => Promise.reject(new Error('down'));
  const at = (methods) => app({ root: own, store: { ...store, ...methods } });
  const own = temporaryDirectory();
  expect((await live.copyTo(at({ commit: down, delete: down }))).failed).toHaveLength(4);
  expect((await store.get('new')).messages).toEqual([]);
  expect(await outcomeOf(at().openAs('new', 'new'))).toBe('history_mismatch');
  expect((await live.copyTo(at())).complete).toBe(true);
  expect(await allIn(at())).toEqual(latest);
});
