import fs, { cpSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { collect, temporaryDirectory, testKey } from '../support/basics.js';
import { seededRandom } from '../support/seeded.js';
import { textsOf, world } from '../support/world.js';
import { readImage } from './durable-tree.js';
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

const authorization = { token: 'token', fetchImpl: async () => Response.json({ deleted: true, sessionId: 'sealed' }) };

test.each([
  ['purge', 'today', (hosts) => hosts.purge({ endUserId: 'ada', history: true })],
  ['erase', 'today', (hosts) => hosts.erase({ endUserId: 'ada' })],
  ['purge', 'format 1', (hosts) => hosts.purge({ endUserId: 'ada', history: true, authorization })],
])('%s frees a disk that is full of data of %s', async (_call, format, call) => {
  const root = temporaryDirectory();
  // That sample's cache has had a backend.
  const baseUrl = format === 'format 1' ? 'http://127.0.0.1' : undefined;
  const hostsOn = () => createHosts({ directory: root, key: testKey(), authorize: () => true, baseUrl });
  if (format === 'format 1')
    cpSync(fileURLToPath(new URL('../fixtures/formats/1', import.meta.url)), root, { recursive: true });
  else await world({ root }).seed('s', { endUserId: 'ada' });
  if (format === 'today') {
    const storeAlone = createHosts({ store: hostsOn().store });
    await (await storeAlone.open({ sessionId: 'only in the store', endUserId: 'ada' })).closeAsync();
  }

  // Node's own removal keeps the calls that it finds when it is first used, which must not be the simulated ones.
  fs.rmSync(temporaryDirectory(), { recursive: true });
  // It has no room for a byte or a directory until a log has gone.
  const image = readImage(root);
  const logsIn = (node) =>
    [...(node.visible ?? [])].reduce((sum, [name, child]) => sum + Number(name === 'log.jsonl') + logsIn(child), 0);
  let logsAtFirst;
  let refused = 0;
  let isFull = true;
  const before = (name, tree) => {
    isFull = logsIn(tree) >= (logsAtFirst ??= logsIn(tree));
    return name.startsWith('write') && isFull && (refused += 1) && 'ENOSPC';
  };
  await onSimulatedDisk({ root, image, random: seededRandom('full disk'), before }, async () => {
    // The simulated disk puts the real one back.
    const { mkdirSync } = fs;
    fs.mkdirSync = (path, options) => {
      if (isFull && !fs.existsSync(path)) throw Object.assign(new Error('simulated ENOSPC'), { code: 'ENOSPC' });
      return mkdirSync(path, options);
    };
    expect(await call(hostsOn())).toMatchObject({ complete: true, failed: [] });
  });
  expect(refused).toBeGreaterThan(0);
  expect((await hostsOn().list({ endUserId: 'ada' })).sessions).toEqual([]);
  expect(await hostsOn().erasures({ endUserId: 'ada' })).toHaveLength(1);
});
