import { EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { installElectronQuit, shutdown } from '../../src/extensions/index.js';
import { gate } from '../support/basics.js';
import { world } from '../support/world.js';

test("a shutdown that a session's own callback starts waits for that callback, and completes", async () => {
  const app = world();
  const started = gate();
  const onHistoryCommit = () => started.open(shutdown({ hosts: app.hosts }));
  (await app.open('s', { onHistoryCommit })).send('quit');
  expect(await started.opened).toMatchObject({ status: 'completed', disposed: true });
});

test('a delete that no host would run fails the receipt', async () => {
  const receipt = await shutdown({ deletes: [{ sessionId: 's' }] });
  expect(receipt).toMatchObject({ status: 'failed', failures: [{ code: 'invalid_options' }] });
});

test('a delete on a host that stays open is run anew by each shutdown', async () => {
  const app = world();
  for (let round = 0; round < 2; round += 1) {
    await app.seed('s');
    const receipt = await shutdown({ deletes: [{ host: app.cache, sessionId: 's' }] });
    expect(receipt.deletes).toMatchObject([{ status: 'deleted' }]);
    expect(await app.cache.list()).toEqual([]);
  }
});

test('a quit that is called off over a refused delete keeps the hosts, and the next runs every delete anew', async () => {
  let refused = 'b';
  const app = world({ authorize: ({ operation, sessionId }) => operation !== 'delete' || sessionId !== refused });
  const asked = gate();
  const quit = gate();
  const electron = Object.assign(new EventEmitter(), { quit: quit.open });
  const pressQuit = () => electron.emit('before-quit', { preventDefault() {} });
  const deletes = ['a', 'b'].map((sessionId) => ({ sessionId }));
  installElectronQuit(electron, { hosts: app.hosts, deletes, onIncomplete: () => (asked.open(), 'cancel') });
  pressQuit();
  await asked.opened;
  await setImmediate();

  await app.seed('a');
  refused = undefined;
  pressQuit();
  await quit.opened;
  for (const host of world({ root: app.root }).hosts) expect(await host.list()).toEqual([]);
});
