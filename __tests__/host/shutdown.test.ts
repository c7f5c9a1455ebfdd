import { EventEmitter } from 'node:events';
import { setImmediate } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { expect, test } from '@jest/globals';
import { withSession } from '../../src/adapters/shared/take-session.js';
import { createHosts, installElectronQuit, purge, shutdown } from '../../src/extensions/index.js';
import { createMcpHost, createSession, query } from '../../src/index.js';
import { gate } from '../support/basics.js';
import { echo, hooked, outcomeOf, textsOf, world } from '../support/world.js';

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

test('an erasure that is under way keeps a shutdown from completing, and is not cut short', async () => {
  const asked = gate();
  const app = world({ authorize: async ({ operation }) => (operation === 'delete' && (await asked.pass()), true) });
  await app.seed('s', { endUserId: 'ada' });
  const hosts = createHosts({ hosts: app.hosts });
  const erasing = hosts.erase({ endUserId: 'ada' });
  await asked.reached;
  expect(await hosts.shutdown({ timeoutMs: 50 })).toMatchObject({ status: 'timeout', disposed: false });
  const stopping = hosts.shutdown();
  asked.open();
  expect(await stopping).toMatchObject({ status: 'completed', disposed: true });
  expect(await app.store.get('s')).toBeNull();
  expect(await erasing).toMatchObject({ complete: true, erased: ['s'] });
});

test('a read that is under way is ended, and its caller is told', async () => {
  const asked = gate();
  const hosts = createHosts({ hosts: world({ authorize: asked.pass }).hosts });
  const listing = outcomeOf(hosts.list());
  await asked.reached;
  expect([(await hosts.shutdown()).status, await listing]).toEqual(['completed', 'host_disposed']);
});

test("an adapter's write is waited for, and its session is in the receipt", async () => {
  const app = world({ wrapStore: hooked });
  const hosts = createHosts({ hosts: app.hosts });
  const commit = gate();
  app.store.beforeCommit = commit.pass;
  const message = { role: 'user', blocks: [{ t: 'text', text: 'hi' }] };
  const saving = withSession(hosts, { sessionId: 's' }, (held) => held.append([message]));
  await commit.reached;
  expect((await hosts.shutdown({ timeoutMs: 50 })).summary).toMatch(/^timeout \(waiting for s\//);
  commit.open();
  expect(await hosts.shutdown()).toMatchObject({ status: 'completed', sessions: [{ sessionId: 's' }] });
  await saving;
  expect(textsOf((await app.store.get('s')).messages)).toEqual(['hi']);
});

test('a forced shutdown forces a shared MCP host, which would else wait out its grace', async () => {
  const script = fileURLToPath(new URL('../fixtures/stubborn-mcp-server.mjs', import.meta.url));
  const stubborn = { transport: 'stdio', command: process.execPath, args: [script] };
  const mcp = createMcpHost({ servers: { stubborn }, killGraceMs: 600_000 });
  const session = await createSession({ mcp, client: echo() });
  const receipt = await shutdown({ sessions: [session], mcp, force: true, timeoutMs: 1000 });
  expect(receipt).toMatchObject({ status: 'failed', failures: [{ code: 'mcp_close_failed' }] });
  expect((await mcp.drain()).failures).toContainEqual(expect.objectContaining({ code: 'mcp_close_settlement_forced' }));
});

test.each([
  ['alone', (handle) => handle],
  ['in a list', (handle) => [handle]],
])('whatever takes hosts takes the handle, %s', async (_, given) => {
  const app = world();
  const hosts = given(createHosts({ hosts: app.hosts }));
  await app.seed('old');
  expect(await purge({ hosts, sessionIds: ['old'], history: true })).toMatchObject({ complete: true });
  for await (const _event of query({ hosts, sessionId: 'asked', prompt: 'hi', client: echo() }));
  await (await createSession({ hosts, sessionId: 'open', client: echo() })).run('hi');
  expect(await shutdown({ hosts, deletes: [{ sessionId: 'asked', history: true }] })).toMatchObject({
    status: 'completed',
    sessions: [{ sessionId: 'open' }],
    deletes: [
      { host: 'archive', status: 'deleted' },
      { host: 'cache', status: 'deleted' },
    ],
    disposed: true,
  });
  expect(await app.store.list()).toMatchObject([{ sessionId: 'open' }]);
});
