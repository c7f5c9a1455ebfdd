import { once } from 'node:events';
import { expect, test } from '@jest/globals';
import { shutdown } from '../../src/extensions/index.js';
import { createSession, defineTool, TansrSdkError } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { gate } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { failWith, hooked, stallingModel, textsOf, world } from '../support/world.js';
import { afterTest, clientOf, closed, codeOf, serve, typesOf } from './client.js';

test('SIGTERM with 50 streams, one never read: new work is refused, history is saved, the process exits', async () => {
  const app = world();
  const { child, printed, ended } = runScript('__tests__/fixtures/serve-app.mjs', [app.root], { stdio: 'pipe' });
  afterTest(() => child.kill('SIGKILL'));
  const [line] = await once(child.stdout, 'data');
  const alice = clientOf(line.split(' ')[0], 'alice');
  const ids = await Promise.all(Array.from({ length: 49 }, () => alice.create({ prompt: 'go' })));
  const streams = await Promise.all(ids.map((id) => alice.events(id)));
  await Promise.all(streams.map((stream) => stream.until('msg.text.delta')));
  const unread = await alice.create();
  await alice.neverRead(unread);
  await alice.say(unread, 'flood');
  await printed('flooded');

  child.kill('SIGTERM');
  await printed('draining');
  expect(codeOf(await alice.call('POST', ''))).toBe('503 draining');
  expect(codeOf(await alice.say(ids[0], 'more'))).toBe('503 draining');
  child.stdin.end();
  for (const stream of streams) expect(typesOf(await stream.until())).toEqual(['turn.aborted', 'session.ended']);

  const { code, stdout, stderr } = await ended;
  expect([code, stderr]).toEqual([0, '']);
  expect(stdout).toContain('{"interrupted":50,"sessions":"completed","hosts":"completed"}');
  for (const id of ids) expect(textsOf((await app.store.get(id)).messages)).toEqual(['go', 'so far']);
  expect(textsOf((await app.store.get(unread)).messages)[1]).toHaveLength(2 ** 24);
}, 50_000);

test('a drain lets a running turn finish, and answers reads meanwhile', async () => {
  const model = stallingModel(['done']);
  const { alice, server, app } = await serve({ session: { client: model } });
  const id = await alice.create({ prompt: 'go' });
  const draining = server.drain();
  const stream = await alice.events(id);
  expect(codeOf(await alice.call('POST', '', { resume: { sessionId: id } }))).toBe('503 draining');
  expect((await alice.call('GET', `/${id}`)).body.status).toBe('running');
  model.open();
  expect(await draining).toEqual({ status: 'completed', interrupted: [] });
  expect(typesOf(await stream.until()).slice(-2)).toEqual(['turn.completed', 'session.ended']);
  expect(await server.settleResources()).toMatchObject({ status: 'completed', closed: true });
  await server.close();
  await Promise.all(app.hosts.map((host) => host.dispose()));
  await expect(alice.create()).rejects.toThrow('fetch failed');
});

test('stop lets a turn finish, saves what had failed to be saved, and frees the port', async () => {
  const model = stallingModel(['done']);
  const { alice, server, app, opened } = await serve({ app: world({ wrapStore: hooked }), session: { client: model } });
  app.store.beforeCommit = failWith('ENOSPC');
  const id = await alice.create({ prompt: 'go' });
  const stopping = server.stop();
  expect(codeOf(await alice.say(id, 'more'))).toBe('503 draining');
  model.open();
  expect(await stopping).toMatchObject({ status: 'failed', interrupted: [] });
  await expect(alice.create()).rejects.toThrow('fetch failed');
  app.store.beforeCommit = () => {};
  expect(await server.stop()).toMatchObject({ status: 'completed', closed: true });
  expect(textsOf((await app.store.get(opened[0].sessionId)).messages)).toEqual(['go', 'done']);
});

test('stop names the turns that it cut short and what still hangs, and with force gives that up', async () => {
  const { alice, server, app, opened } = await serve({ session: { client: stallingModel(['so far']) } });
  const id = await alice.create({ prompt: 'go' });
  void opened[0].track(gate().opened, { name: 'upload' });
  expect(await server.stop({ graceMs: 10, timeoutMs: 300 })).toMatchObject({
    status: 'timeout',
    interrupted: [id],
    pendingWork: expect.arrayContaining([expect.objectContaining({ name: `${id}/upload` })]),
  });
  expect((await server.stop({ timeoutMs: 600, force: true })).status).toBe('failed');
  await opened[0].drain();
  expect(app.cache.sessions()).toEqual([]);
  expect(textsOf((await app.store.get(id)).messages)).toEqual(['go', 'so far']);
});

test("a deleted session's background work stays in the receipt, and so does its failure", async () => {
  const { alice, server, opened } = await serve();
  const id = await alice.create();
  const work = gate();
  void opened[0].track(work.opened.then(failWith('EIO')), { name: 'upload' });
  await alice.call('DELETE', `/${id}`);
  expect(await server.settleResources({ timeoutMs: 10 })).toMatchObject({
    status: 'timeout',
    pendingWork: expect.arrayContaining([expect.objectContaining({ name: `${id}/upload` })]),
  });
  expect((await server.settleResources({ signal: AbortSignal.abort() })).status).toBe('cancelled');
  work.open();
  for (const receipt of [await server.settleResources(), await server.settleResources()]) {
    expect(receipt).toMatchObject({ status: 'failed', failureCount: 1, failures: [{ phase: 'background' }] });
  }
});

test('a failed commit fails the receipt until retryPersistence mends it', async () => {
  const { alice, server, app } = await serve({ app: world({ wrapStore: hooked }) });
  app.store.beforeCommit = failWith('ENOSPC');
  const id = await alice.create({ prompt: 'one' });
  await server.drain();
  expect((await server.settleResources()).status).toBe('failed');
  app.store.beforeCommit = () => {};
  expect((await server.settleResources({ retryPersistence: true })).status).toBe('completed');
  expect(textsOf((await app.store.get(id)).messages)).toEqual(['one', 're: one']);
});

test('a session that closed unsaved is saved before it is resumed', async () => {
  const { alice, opened, app } = await serve({ app: world({ wrapStore: hooked }) });
  app.store.beforeCommit = failWith('ENOSPC');
  const id = await alice.create({ prompt: 'one' });
  await opened[0].idle();
  await alice.call('DELETE', `/${id}`);
  expect(codeOf(await alice.say(id, 'two'))).toBe('409 session_busy');
  app.store.beforeCommit = () => {};
  expect((await alice.call('GET', `/${id}/history`)).body.total).toBe(2);
});

test('a session that closed unsaved is saved once the storage is back, unasked, and gives up its lease', async () => {
  const { alice, server, opened, app } = await serve({ app: world({ wrapStore: hooked }), idleTimeoutMs: 50 });
  app.store.beforeCommit = failWith('ENOSPC');
  const sessionId = await alice.create({ prompt: 'one' });
  await closed(opened[0]);
  expect((await opened[0].drain()).status).toBe('failed');
  app.store.beforeCommit = () => {};
  const elsewhere = await world({ root: app.root }).open(sessionId, {}, { endUserId: 'alice', waitMs: 10_000 });
  expect(textsOf(elsewhere.messages())).toEqual(['one', 're: one']);
  await elsewhere.closeAsync();
  expect((await server.settleResources()).status).toBe('completed');
});

test('a session that has lost its lease is closed, fails the receipt, and can be opened again', async () => {
  const { alice, server, opened, app } = await serve({ app: world({ wrapStore: hooked }) });
  app.store.beforeCommit = () => Promise.reject(new TansrSdkError('lease_lost', 'Taken over.'));
  const id = await alice.create({ prompt: 'one' });
  await closed(opened[0]);
  await opened[0].drain();
  app.store.beforeCommit = () => {};
  expect((await alice.say(id, 'two')).status).toBe(202);
  const { status, failures } = await server.settleResources();
  expect([status, failures[0].code]).toEqual(['failed', 'lease_lost']);
  expect(textsOf((await app.store.get(id)).messages)[0]).toBe('two');
});

test('force gives up on what hangs, and frees the hosts', async () => {
  const model = stallingModel([], { deaf: true });
  const { alice, server, app, opened } = await serve({ session: { client: model } });
  const id = await alice.create({ prompt: 'go' });
  void opened[0].track(gate().opened);
  expect(await server.drain({ timeoutMs: 0 })).toEqual({ status: 'timeout', interrupted: [id] });
  const receipt = await server.settleResources({ timeoutMs: 500, force: true });
  expect(receipt.status).toBe('failed');
  expect(receipt.failures.map(({ code }) => code)).toContain('background_settlement_forced');
  await opened[0].drain();
  expect(app.cache.sessions()).toEqual([]);
});

test('a session that is still opening at the drain is waited for and closed', async () => {
  const opening = gate();
  const work = gate();
  let session;
  const { alice, server } = await serve({
    async createSession({ sessionId }) {
      await opening.pass();
      session = await createSession({ sessionId });
      void session.track(work.opened, { name: 'late' });
      return session;
    },
  });
  const creating = alice.call('POST', '');
  await opening.reached;
  expect((await server.settleResources({ timeoutMs: 0 })).pendingWork[0].name).toMatch('server/open');
  const settling = server.settleResources();
  opening.open();
  expect(codeOf(await creating)).toBe('503 draining');
  expect(session.signal.aborted).toBe(true);
  expect(await Promise.race([settling, Promise.resolve('waiting')])).toBe('waiting');
  work.open();
  expect((await settling).status).toBe('completed');
});

test('a session that its own tool closes leaves the active list and settles', async () => {
  const quit = defineTool({ name: 'quit', description: 'Ends.', readOnly: true, handler: () => opened[0].close() });
  const client = scriptedModel([{ toolCalls: [{ name: 'quit' }] }]);
  const { alice, server, opened } = await serve({ session: { client, tools: { custom: [quit] } } });
  const id = await alice.create({ prompt: 'go' });
  await closed(opened[0]);
  expect((await alice.call('GET', `/${id}`)).body.status).toBe('closed');
  expect((await server.settleResources()).status).toBe('completed');
});

test('once the hosts are shut down, streams end and new work is a 503', async () => {
  const { alice, app } = await serve();
  const stream = await alice.events(await alice.create());
  await shutdown({ hosts: app.hosts });
  expect(typesOf(await stream.until()).at(-1)).toBe('session.ended');
  expect(codeOf(await alice.call('POST', ''))).toBe('503 draining');
});
