import { fork } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { startPostgres, startRedis } from '../support/services.mjs';

const fixture = fileURLToPath(new URL('../fixtures/replica.mjs', import.meta.url));
const WAIT_MS = 60_000;
const replicas = [];
let postgres, redis;
let schemas = 0;

beforeAll(async () => {
  postgres = await startPostgres();
  redis = await startRedis();
});
afterEach(async () => {
  for (const { child, exited } of replicas.splice(0)) {
    child.kill('SIGKILL');
    await exited;
  }
});
afterAll(() => Promise.all([postgres?.stop(), redis?.stop()]));

/** Processes that share one new schema. */
function startReplicas(count) {
  const settings = { postgresUrl: postgres.url, redisUrl: redis.url, schema: `test_${(schemas += 1)}`, leaseMs: 3000 };
  return Array.from({ length: count }, () => {
    const child = fork(fixture, [JSON.stringify(settings)], { execArgv: [] });
    const calls = [];
    const acknowledged = [];
    child.on('message', (message) => {
      if (message.acknowledged) acknowledged.push(message.acknowledged);
      else if (message.error) calls[message.id].reject(Object.assign(new Error(), message.error));
      else calls[message.id].resolve(message.result);
    });
    const promptsOf = (id) => acknowledged.filter(({ sessionId }) => sessionId === id).map(({ prompt }) => prompt);
    const replica = {
      child,
      promptsOf,
      exited: once(child, 'exit'),
      call: (command, ...args) =>
        new Promise((resolve, reject) => child.send({ id: calls.push({ resolve, reject }) - 1, command, args })),
      async untilAcknowledged(id, turns) {
        while (promptsOf(id).length < turns) await once(child, 'message');
      },
    };
    replicas.push(replica);
    return replica;
  });
}

const turnsOf = (prompts) => prompts.flatMap((prompt) => [prompt, `re: ${prompt}`]);

/** The store and the archive hold the same history: the acknowledged turns first, and nothing twice. */
async function expectWhole(replica, id, prompts) {
  const stored = await replica.call('stored', id);
  expect(stored.slice(0, prompts.length * 2)).toEqual(turnsOf(prompts));
  expect(new Set(stored).size).toBe(stored.length);
  expect(await replica.call('archived', id)).toEqual({ texts: stored, ok: true });
  return stored;
}

test('the sessions of a killed and of a frozen replica are taken over, and the thawed one cannot write', async () => {
  const [killed, frozen, survivor] = startReplicas(3);
  await Promise.all([killed.call('open', 'k'), frozen.call('open', 'f'), survivor.call('open', 's')]);
  await killed.call('set', 'k', 'note', 'warm');
  await expect(survivor.call('open', 'k')).rejects.toMatchObject({ code: 'session_busy' });

  void killed.call('load', 'k');
  const frozenLoad = frozen.call('load', 'f');
  await Promise.all([killed.untilAcknowledged('k', 10), frozen.untilAcknowledged('f', 10)]);
  killed.child.kill('SIGKILL');
  frozen.child.kill('SIGSTOP');

  for (const id of ['k', 'f']) {
    await survivor.call('open', id, WAIT_MS);
    expect(await survivor.call('turn', id, 'taken over')).toMatchObject({ status: 'completed' });
  }
  expect(await survivor.call('get', 'k', 'note')).toBe('warm');
  const beforeThaw = await survivor.call('stored', 'f');

  frozen.child.kill('SIGCONT');
  const receipt = await frozenLoad;
  expect(receipt.status).toBe('failed');
  expect(receipt.failures.map(({ code }) => code)).toContain('lease_lost');
  expect(await frozen.call('drain', 'f', { retryPersistence: true })).toMatchObject({ status: 'failed' });
  await frozen.call('close', 'f', { force: true, timeoutMs: 1000 });

  expect(await expectWhole(survivor, 'f', frozen.promptsOf('f'))).toEqual(beforeThaw);
  expect((await expectWhole(survivor, 'k', killed.promptsOf('k'))).slice(-2)).toEqual(turnsOf(['taken over']));
  // Its own session was idle for longer than a lease, and renewals alone have kept it.
  await expect(frozen.call('open', 's')).rejects.toMatchObject({ code: 'session_busy' });
  for (const id of ['k', 'f', 's']) expect(await survivor.call('close', id)).toMatchObject({ status: 'completed' });
  await survivor.call('end');
  survivor.child.disconnect();
  expect(await survivor.exited).toEqual([0, null]);
});

test('a thawed replica cannot overwrite an entry', async () => {
  const [frozen, survivor] = startReplicas(2);
  await frozen.call('open', 's');
  await frozen.call('set', 's', 'note', 'first');
  frozen.child.kill('SIGSTOP');
  await survivor.call('open', 's', WAIT_MS);
  await survivor.call('set', 's', 'note', 'newer');
  await survivor.call('close', 's');
  frozen.child.kill('SIGCONT');
  await expect(frozen.call('set', 's', 'note', 'stale')).rejects.toMatchObject({ code: 'lease_lost' });
  await survivor.call('open', 's');
  expect(await survivor.call('get', 's', 'note')).toBe('newer');
});

test('PostgreSQL crashing under load gives failed receipts that retryPersistence mends', async () => {
  const sessions = startReplicas(3).flatMap((replica, index) =>
    ['a', 'b'].map((name) => ({ replica, id: name + index })),
  );
  await Promise.all(sessions.map(({ replica, id }) => replica.call('open', id)));
  const loads = sessions.map(({ replica, id }) => replica.call('load', id));
  await Promise.all(sessions.map(({ replica, id }) => replica.untilAcknowledged(id, 10)));
  await postgres.halt();
  const receipts = await Promise.all(loads).finally(postgres.start);
  expect(receipts.map(({ status }) => status)).toEqual(sessions.map(() => 'failed'));

  for (const { replica, id } of sessions) {
    expect(await replica.call('drain', id, { retryPersistence: true })).toMatchObject({ status: 'completed' });
    expect(await replica.call('turn', id, 'after')).toMatchObject({ status: 'completed' });
    expect(await expectWhole(replica, id, replica.promptsOf(id))).toEqual(await replica.call('live', id));
    expect(await replica.call('close', id)).toMatchObject({ status: 'completed' });
  }
});

test('a purge from one replica is seen by another, its memory tier included', async () => {
  const [user, operator] = startReplicas(2);
  await user.call('open', 's');
  await user.call('turn', 's', 'hello');
  await user.call('set', 's', 'note', 'private');
  expect(await operator.call('purge', 's')).toMatchObject({ complete: false, busy: ['s'] });
  expect(await user.call('get', 's', 'note')).toBe('private');
  await user.call('close', 's');

  expect(await operator.call('purge', 's')).toMatchObject({ complete: true, deleted: ['s'] });
  expect(await user.call('stored', 's')).toBeNull();
  await user.call('open', 's');
  expect([await user.call('get', 's', 'note'), await user.call('live', 's')]).toEqual([undefined, []]);
});
