import { expect, test } from '@jest/globals';
import { createHosts, shutdown } from '../../src/extensions/index.js';
import { gate } from '../support/basics.js';
import { failWith, hooked, stallingModel, textsOf, world } from '../support/world.js';
import { codeOf, serve, typesOf } from './client.js';

async function midTurn(app) {
  const client = stallingModel(['half']);
  const served = await serve({ app, session: { client } });
  const id = await served.alice.create({ prompt: 'go' });
  const stream = await served.alice.events(id);
  await stream.until('msg.text.delta');
  return { ...served, client, id, stream, hosts: createHosts({ hosts: served.app.hosts }) };
}

test('a server stops before its hosts, so its clients get their last events', async () => {
  const { app, server, hosts, id, stream } = await midTurn();
  expect(await hosts.shutdown({ servers: server })).toMatchObject({
    summary: 'completed',
    disposed: true,
    servers: [{ status: 'completed', interrupted: [id] }],
  });
  expect(typesOf(await stream.until())).toEqual(['turn.aborted', 'session.ended']);
  expect(textsOf((await app.store.get(id)).messages)).toEqual(['go', 'half']);
  await expect(fetch(`${server.url}/healthz`)).rejects.toThrow();
});

test("a server's turn may finish within graceMs, while new work is refused", async () => {
  const { server, hosts, alice, client, id, stream } = await midTurn();
  const stopping = shutdown({ servers: [server], hosts, graceMs: 20_000 });
  expect(codeOf(await alice.say(id, 'more'))).toBe('503 draining');
  client.open();
  expect(await stopping).toMatchObject({ status: 'completed', servers: [{ interrupted: [] }] });
  expect(typesOf(await stream.until())).toContain('turn.completed');
});

test('what a server and its hosts both know of is in the receipt once, and a second call can save it', async () => {
  const { app, server, hosts, id, opened } = await midTurn(world({ wrapStore: hooked }));
  const work = gate();
  void opened[0].track(work.opened, { name: 'sync' });
  app.store.beforeCommit = failWith('ENOSPC');
  const receipt = await hosts.shutdown({ servers: server, timeoutMs: 1000 });
  expect(receipt).toMatchObject({ status: 'timeout', pending: { cleanup: 1 }, pendingWork: [{ name: `${id}/sync` }] });
  expect(receipt.failures.length).toBeGreaterThan(0);
  expect(receipt.failures.filter(({ operationId }) => !operationId.startsWith(id))).toEqual([]);
  app.store.beforeCommit = () => {};
  work.open();
  expect(await hosts.shutdown({ servers: server })).toMatchObject({ status: 'completed', disposed: true });
});

test('the failure of a session that the server closed long ago is in the receipt', async () => {
  const { app, server, alice, opened } = await serve();
  const id = await alice.create();
  await opened[0].track(failWith('EIO'), { name: 'sync' }).catch(() => {});
  await alice.call('DELETE', `/${id}`);
  await opened[0].drain();
  const { summary } = await shutdown({ servers: server, hosts: app.hosts });
  expect(summary).toContain(`failed (server/${id}/sync`);
});

test('forceSignal ends the grace, and what was said is saved', async () => {
  const { app, server, hosts, id } = await midTurn();
  const forcing = new AbortController();
  const stopping = hosts.shutdown({
    servers: server,
    graceMs: 600_000,
    timeoutMs: Infinity,
    forceSignal: forcing.signal,
  });
  forcing.abort();
  expect((await stopping).servers).toMatchObject([{ interrupted: [id] }]);
  expect(textsOf((await app.store.get(id)).messages)).toEqual(['go', 'half']);
});
