import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { readImage, writeImage } from '../faults/durable-tree.js';
import { FAULTS, isRead, onSimulatedDisk } from '../faults/simulated-disk.js';
import { assistant, filesBelow, temporaryDirectory, testKey } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { IS_SOAK, seededRandom } from '../support/seeded.js';
import { echo, outcomeOf, textsOf } from '../support/world.js';
import { CARD, file, said } from './text-app.js';

const TIMEOUT_MS = IS_SOAK ? 3_600_000 : 180_000;
const root = join(temporaryDirectory(), 'app');
const random = seededRandom('redact faults');
const start = () => createHosts({ directory: root, key: testKey(), authorize: () => true });
const open = (hosts, session) => hosts.open({ sessionId: 'a', session: { client: echo(), ...session } });
const before = {};

beforeAll(async () => {
  const hosts = start();
  const initialMessages = [said('user', CARD, file(CARD), file('kept')), assistant('seen')];
  const session = await open(hosts, { title: CARD, initialMessages });
  await session.run(CARD);
  await hosts.cache.entries({ sessionId: 'a' }).set('key', CARD);
  await hosts.shutdown();
  before.lastUsedAt = (await start().read({ sessionId: 'a' })).lastUsedAt;
  before.image = readImage(root);
  before.logs = [...filesBelow(root)].filter(([path]) => /(store|archive).*log\.jsonl$/.test(path.slice(root.length)));
  expect(before.logs).toHaveLength(2);
});

function restore(image) {
  rmSync(root, { recursive: true });
  writeImage(root, image);
}

function onDisk(image, watch, run) {
  restore(image);
  return onSimulatedDisk({ root, image, random, before: watch }, run);
}

async function expectMendedByRunningAgain() {
  const hosts = start();
  if ((await hosts.erasures()).length > 0) expect(await hosts.search({ text: CARD })).toEqual([]);
  const isResumed = random(2) === 0;
  if (isResumed) await (await open(hosts)).closeAsync();
  // A resume dates what it catches up with by the store, which may be a moment before the archive.
  const lastUse = isResumed ? (await hosts.read({ sessionId: 'a' })).lastUsedAt : before.lastUsedAt;
  expect(lastUse <= before.lastUsedAt).toBe(true);

  expect(await hosts.redact({ text: CARD })).toMatchObject({ complete: true });
  expect(await hosts.search({ text: CARD })).toEqual([]);
  expect(await hosts.erasures()).toMatchObject([{ kind: 'redaction', sessionCount: 1 }]);
  expect(await hosts.verify()).toMatchObject({ ok: true });
  const { messages, lastUsedAt } = await hosts.read({ sessionId: 'a' });
  expect(textsOf(messages)).toEqual(['[redacted]', 'seen', '[redacted]', 're: [redacted]']);
  expect(lastUsedAt).toBe(lastUse);
  const session = await open(hosts);
  expect(await hosts.cache.entries({ sessionId: 'a' }).get('key')).toBeUndefined();
  await session.closeAsync();

  // The old bytes, as a disk might still have them, open with no key that is left.
  for (const [path, bytes] of before.logs) writeFileSync(path, bytes);
  expect(await outcomeOf(start().read({ sessionId: 'a' }))).toBe('session_store_corrupted');
  expect(await outcomeOf(start().read({ sessionId: 'a', archive: true }))).toBe('archive_corrupted');
}

const mend = (image) => onDisk(image, () => undefined, expectMendedByRunningAgain);
const redact = () => start().redact({ text: CARD });

test(
  'a redaction that loses power at any step is mended by running it again',
  async () => {
    const images = [];
    const watch = (call, tree) => {
      if (!isRead(call)) images.push(tree.afterPowerLoss(random));
    };
    const { tree } = await onDisk(before.image, watch, redact);
    expect(images.length).toBeGreaterThan(50);
    for (const image of [...images, tree.afterPowerLoss(() => 0)]) await mend(image);
  },
  TIMEOUT_MS,
);

test(
  'so is one in which a file operation fails',
  async () => {
    const calls = [];
    await onDisk(before.image, (call) => void calls.push(call), redact);
    for (const [index, call] of calls.entries()) {
      if (!IS_SOAK && random(isRead(call) ? 16 : 4)) continue;
      let count = 0;
      const fail = (now) => (count++ === index ? FAULTS[now][random(FAULTS[now].length)] : undefined);
      await onDisk(before.image, fail, async () => {
        const { complete } = await redact().catch(() => ({ complete: false }));
        if (complete) expect(await start().search({ text: CARD })).toEqual([]);
      });
      await mend(readImage(root));
    }
  },
  TIMEOUT_MS,
);

test(
  'and one that gets SIGKILL',
  async () => {
    const preload = new URL('../fixtures/kill-at-step.mjs', import.meta.url);
    let kills = 0;
    for (let step = 1; ; step += IS_SOAK ? 1 : 1 + random(4)) {
      restore(before.image);
      const env = { ...process.env, NODE_OPTIONS: `--import=${preload}`, KILL_AT: String(step) };
      const { code, signal } = await runScript('__tests__/fixtures/redact-once.mjs', [root, CARD], { env }).ended;
      await mend(readImage(root));
      if (code === 0) break;
      expect(signal).toBe('SIGKILL');
      kills += 1;
    }
    expect(kills).toBeGreaterThan(3);
  },
  TIMEOUT_MS,
);
