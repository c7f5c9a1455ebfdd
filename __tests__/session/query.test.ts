import { getEventListeners } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { query, SdkLifecycleError } from '../../src/index.js';
import { collect, temporaryDirectory } from '../support/basics.js';
import { liveProcesses, smallServer } from '../support/mcp.js';
import { echo, failWith, hooked, memoryStore, outcomeOf, stallingModel, textsOf, world } from '../support/world.js';

function failingStore() {
  return Object.assign(hooked(memoryStore()), { beforeCommit: failWith('EIO') });
}

test('it yields the events, and returns the result once its servers are gone', async () => {
  const marker = temporaryDirectory();
  const events = query({ prompt: 'hi', client: echo(), mcp: { servers: { s: smallServer('0', marker) } } });
  const types = [];
  let step;
  while (!(step = await events.next()).done) types.push(step.value.type);
  expect(types).toEqual(['session.created', 'turn.started', 'msg.text.delta', 'turn.completed', 'session.ended']);
  expect(step.value).toMatchObject({ reason: 'completed', finalText: 're: hi', messages: { length: 2 } });
  expect(liveProcesses(new RegExp(marker))).toEqual([]);
});

test('break aborts the turn, and has saved it when the loop is left', async () => {
  const { store, hosts } = world();
  for await (const event of query({ prompt: 'hi', client: stallingModel(['part']), hosts, sessionId: 's' })) {
    if (event.type === 'msg.text.delta') break;
  }
  expect(textsOf((await store.get('s')).messages)).toEqual(['hi', 'part']);
  for (const host of hosts) await host.dispose();
});

test('return() ends a query whose next() is waiting for the model', async () => {
  const client = stallingModel();
  const events = query({ prompt: 'hi', client });
  await events.next();
  await events.next();
  const waiting = events.next();
  await client.reached;
  expect((await events.return()).done).toBe(true);
  expect((await waiting).value.type).toBe('turn.aborted');
});

test('a failed cleanup throws, with the result and a way to mend it', async () => {
  const store = failingStore();
  const heard = [];
  const error = await collect(
    query({ prompt: 'hi', client: echo(), store, onLifecycleError: (one) => heard.push(one) }),
  ).catch((thrown) => thrown);
  expect(error).toBeInstanceOf(SdkLifecycleError);
  expect([error.code, error.result.finalText, error.failures[0].phase, heard]).toEqual([
    'lifecycle_failed',
    're: hi',
    'store_commit',
    [error],
  ]);
  expect(JSON.stringify(error)).not.toContain('re: hi');
  store.beforeCommit = () => {};
  expect((await error.cleanup.drain({ retryPersistence: true })).status).toBe('completed');
});

test('a cleanup that runs out of time throws from break, and can be forced', async () => {
  const events = query({ prompt: 'hi', client: stallingModel(['part'], { deaf: true }), cleanupTimeoutMs: 10 });
  const error = await (async () => {
    for await (const event of events) if (event.type === 'msg.text.delta') break;
  })().catch((thrown) => thrown);
  expect(error.receipt.status).toBe('timeout');
  expect((await error.cleanup.drain({ force: true, timeoutMs: 0 })).failures[0].code).toBe('query_settlement_forced');
});

test("the consumer's own exception wins, and onLifecycleError still hears, even if it throws", async () => {
  const heard = [];
  const onLifecycleError = async ({ code }) => {
    heard.push(code);
    throw new Error('observer');
  };
  const consume = async () => {
    for await (const event of query({ prompt: 'hi', client: echo(), store: failingStore(), onLifecycleError }))
      throw new Error(event.type);
  };
  await expect(consume()).rejects.toThrow('session.created');
  expect(heard).toEqual(['lifecycle_failed']);
});

test('bad options and a refused turn are thrown as they are', async () => {
  expect(await outcomeOf(collect(query({ prompt: '', client: echo() })))).toBe('invalid_options');
  expect(await outcomeOf(collect(query({ prompt: 'hi' })))).toBe('invalid_options');
  const { hosts } = world({ authorize: ({ operation }) => operation !== 'run' });
  expect(await outcomeOf(collect(query({ prompt: 'hi', client: echo(), hosts })))).toBe('forbidden');
});

test('return() while the servers are starting rolls back, and the model is never asked', async () => {
  const marker = temporaryDirectory();
  const client = echo();
  const mcp = { servers: { s: smallServer('8000', marker) }, killGraceMs: 10 };
  const events = query({ prompt: 'hi', client, mcp });
  const waiting = events.next();
  while (liveProcesses(new RegExp(marker)).length === 0) await setTimeout(20);
  await events.return();
  expect([(await waiting).done, client.requests, liveProcesses(new RegExp(marker))]).toEqual([true, [], []]);
});

test("the caller's signal cancels an open and aborts a turn, and keeps no listener", async () => {
  expect(await outcomeOf(query({ prompt: 'hi', client: echo(), signal: AbortSignal.abort() }).next())).toBe(
    'cancelled',
  );
  const controller = new AbortController();
  const { signal } = controller;
  await collect(query({ prompt: 'hi', client: echo(), signal }));
  expect(getEventListeners(signal, 'abort')).toEqual([]);
  const client = stallingModel();
  const events = collect(query({ prompt: 'hi', client, signal }));
  await client.reached;
  controller.abort();
  expect((await events).at(-2).type).toBe('turn.aborted');
});
