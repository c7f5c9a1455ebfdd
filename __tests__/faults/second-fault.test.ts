import { appendFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { createFileSessionStore } from '../../src/index.js';
import { temporaryDirectory, user } from '../support/basics.js';
import { seededRandom } from '../support/seeded.js';
import { outcomeOf, textsOf } from '../support/world.js';
import { readImage, writeImage } from './durable-tree.js';
import { onSimulatedDisk } from './simulated-disk.js';

const onlySynced = () => 0;

async function stored() {
  const root = temporaryDirectory();
  const reopen = () => createFileSessionStore({ dir: root });
  await reopen().create({ sessionId: 's' });
  await reopen().commit('s', [user('one')], { rewritten: false });
  const onDisk = (before, run) =>
    onSimulatedDisk({ root, image: readImage(root), random: seededRandom('second fault'), before }, run);
  return { reopen, onDisk, directory: reopen().directoryOf('s') };
}

describe('a power loss after an earlier fault', () => {
  test('keeps a commit to a log whose name the writer before did not sync', async () => {
    const { reopen, onDisk } = await stored();
    let fault = 'EIO';
    const { tree } = await onDisk(
      (call) => call === 'fsync' && fault,
      async () => {
        expect(await outcomeOf(reopen().commit('s', [user('summary')], { rewritten: true }))).toBe('storage_failed');
        fault = undefined;
        await reopen().commit('s', [user('summary'), user('two')], { rewritten: false });
      },
    );
    const dir = temporaryDirectory();
    writeImage(dir, tree.afterPowerLoss(onlySynced));
    expect(textsOf((await createFileSessionStore({ dir }).get('s')).messages)).toEqual(['summary', 'two']);
  });

  test('cannot mix a torn tail into the record that takes its place', async () => {
    const { reopen, onDisk, directory } = await stored();
    const whole = readImage(directory).get('log.jsonl');
    appendFileSync(join(directory, 'log.jsonl'), '{"v":1,"seq":2,');
    const writtenOver = [];
    const before = (call, tree) => {
      if (call === 'writeSync')
        writtenOver.push(tree.afterPowerLoss(onlySynced).get(basename(directory)).get('log.jsonl'));
    };
    await onDisk(before, () => reopen().commit('s', [user('one'), user('two')], { rewritten: false }));
    expect(writtenOver).toEqual([whole]);
  });
});
