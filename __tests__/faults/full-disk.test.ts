import { expect, test } from '@jest/globals';
import { collect, temporaryDirectory } from '../support/basics.js';
import { seededRandom } from '../support/seeded.js';
import { textsOf, world } from '../support/world.js';
import { onSimulatedDisk } from './simulated-disk.js';

test('a full disk fails the receipt, and once it is freed each turn is stored once', async () => {
  const root = temporaryDirectory();
  let isFull = false;
  const before = (call) => isFull && call === 'writeSync' && 'ENOSPC';

  await onSimulatedDisk({ root, image: new Map(), random: seededRandom('full disk'), before }, async () => {
    const app = world({ root });
    const session = await app.open('s');
    const events = collect(session.events);
    await session.run('one');
    await session.drain();

    isFull = true;
    await session.run('two');
    await session.run('three');
    expect(await session.drain({ retryPersistence: true })).toMatchObject({ status: 'failed' });
    expect(textsOf((await app.store.get('s')).messages)).toEqual(['one', 're: one']);

    isFull = false;
    const receipt = await session.closeAsync({ retryPersistence: true });
    expect(receipt.status).toBe('completed');
    expect(receipt.failures[0]).toMatchObject({ code: 'storage_failed', recovered: true });
    expect(await events).toContainEqual(
      expect.objectContaining({ type: 'turn.error', scope: 'store', message: expect.stringContaining('ENOSPC') }),
    );
  });

  // The model was not asked, since its requests could not be journalled.
  const said = ['one', 're: one', 'two', 'three'];
  const { store, archive } = world({ root });
  const { records } = await archive.readArchiveRecords({ sessionId: 's' });
  expect(textsOf((await store.get('s')).messages)).toEqual(said);
  expect(textsOf(records.flatMap(({ messages }) => messages))).toEqual(said);
});
