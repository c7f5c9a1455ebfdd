import { rmSync } from 'node:fs';
import { basename, join } from 'node:path';
import { beforeAll, describe, expect, test } from '@jest/globals';
import { createFileSessionStore } from '../../src/index.js';
import { temporaryDirectory } from '../support/basics.js';
import { IS_SOAK, seededRandom } from '../support/seeded.js';
import { readImage, writeImage } from './durable-tree.js';
import { SCENARIOS } from './scenarios.js';
import { FAULTS, isRead, onSimulatedDisk } from './simulated-disk.js';

/** The quick run fails one call in so many; a thorough one fails each call in each way. */
const QUICK = { lossesAtEachCall: 1, oneWriteIn: 2, oneReadIn: 8 };
const THOROUGH = { lossesAtEachCall: 12, oneWriteIn: 1, oneReadIn: 1 };
const TIMEOUT_MS = IS_SOAK ? 3_600_000 : 180_000;
const OTHER = basename(createFileSessionStore({ dir: '.' }).directoryOf('other'));

describe.each(Object.entries(SCENARIOS))('%s', (name, scenario) => {
  const root = join(temporaryDirectory(), 'app');
  const random = seededRandom(name);
  const prepared = { facts: {} };
  const depth = IS_SOAK || scenario.isShort ? THOROUGH : QUICK;

  beforeAll(async () => {
    writeImage(root, new Map());
    await scenario.prepare?.(root, prepared.facts);
    prepared.image = readImage(root);
  });

  function startFrom(image, before, run) {
    rmSync(root, { recursive: true });
    writeImage(root, image);
    return onSimulatedDisk({ root, image, random, before }, run);
  }

  async function act(before) {
    const facts = { ...prepared.facts };
    const watch = (call, tree) => before(call, tree, facts);
    const { tree, leakedDescriptors } = await startFrom(prepared.image, watch, () => scenario.act(root, facts));
    expect(leakedDescriptors).toBe(0);
    return { tree, facts };
  }

  async function restart(image, facts) {
    const others = (media) => ['store', 'archive', 'cache'].map((medium) => media.get(medium)?.get(OTHER));
    if (!scenario.rewrapsOthers) expect(others(image)).toEqual(others(prepared.image));
    await startFrom(
      image,
      () => undefined,
      () => scenario.check(root, facts),
    );
  }

  test(
    'survives a power loss at each file operation',
    async () => {
      const losses = [];
      const losePower = (when, tree, facts, count) => {
        for (let copy = 0; copy < count; copy += 1) losses.push([when, tree.afterPowerLoss(random), { ...facts }]);
        // And the plainest loss: all that was not synced.
        if (count > 1) losses.push([when, tree.afterPowerLoss(() => 0), { ...facts }]);
      };
      let calls = 0;
      const { tree, facts } = await act((call, treeNow, factsNow) => {
        calls += 1;
        if (!isRead(call)) losePower(`before call ${calls}, ${call}`, treeNow, factsNow, depth.lossesAtEachCall);
      });
      losePower('at the end', tree, facts, 8);
      expect(facts.done ?? facts.saved).toBeTruthy();
      for (const [when, image, factsThen] of losses) await naming(`Power lost ${when}`, restart(image, factsThen));
    },
    TIMEOUT_MS,
  );

  test(
    'survives the failure of each file operation',
    async () => {
      const calls = [];
      await act((call) => void calls.push(call));
      const chosen = [...calls.entries()].filter(
        ([, call]) => !random(isRead(call) ? depth.oneReadIn : depth.oneWriteIn),
      );
      expect(chosen.length).toBeGreaterThan(10);

      for (const [index, expected] of chosen) {
        for (const kind of depth === THOROUGH ? FAULTS[expected].keys() : [random(6)]) {
          const failOne = async () => {
            let count = 0;
            // Syncs end in another order each time, so this may be a neighbour of the call that was expected.
            const { tree, facts } = await act((call) => count++ === index && FAULTS[call][kind % FAULTS[call].length]);
            await restart(readImage(root), facts);
            await restart(tree.afterPowerLoss(random), facts);
          };
          await naming(`Call ${index + 1} failed, near ${expected}`, failOne());
        }
      }
    },
    TIMEOUT_MS,
  );
});

function naming(fault, work) {
  return work.catch((error) => {
    throw new Error(`${fault}: ${error.message}`, { cause: error });
  });
}
