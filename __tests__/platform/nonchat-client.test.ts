import { expect, test } from '@jest/globals';
import { createPlatformNonchatClient } from '../../src/platform/nonchat-client.js';
import { backend, json } from './backend.js';

const idempotencyKey = 'key-0123456789abcdef';
const running = { taskId: 'a/b', status: 'running', pollIntervalMs: 1, billing: { state: 'reserved' } };

async function clientOf(answer) {
  const { baseUrl, requests } = await backend(answer);
  return { client: createPlatformNonchatClient({ baseUrl, token: () => 'token' }), requests };
}

test('request sends JSON below baseUrl and gives the JSON of the answer', async () => {
  const { client, requests } = await clientOf(json(201, { id: 7 }));
  expect(await client.request('POST', '/tickets?full=1', { body: { title: 'é' }, idempotencyKey })).toEqual({ id: 7 });
  expect(requests).toMatchObject([
    {
      url: '/v1/tickets?full=1',
      headers: { authorization: 'Bearer token', 'idempotency-key': idempotencyKey },
      body: '{"title":"é"}',
    },
  ]);
});

test('confirmDeletion resolves on a confirmation', async () => {
  const { client, requests } = await clientOf(json(200, { deleted: true, sessionId: 's' }));
  const deletion = { kind: 'archive', applicationScopeId: null, endUserId: null, sessionId: 's', history: false };
  await client.confirmDeletion(deletion, { idempotencyKey });
  expect(JSON.parse(requests[0].body)).toEqual(deletion);
});

test('wrong input is refused by name before anything is sent', async () => {
  const { client, requests } = await clientOf(json(200, {}));
  const calls = [
    ['request.path', () => client.request('GET', '../admin')],
    ['request.path', () => client.request('GET', 'a/%2E%2e/b')],
    ['request.body', () => client.request('GET', 'a', { body: {} })],
    ['request.body', () => client.request('POST', 'a', { body: new Date() })],
    ['submit.idempotencyKey', () => client.submit('rerank', {}, { idempotencyKey: 'short' })],
    ['submit.operation', () => client.submit('../x', {}, { idempotencyKey })],
    ['getTask.taskId', () => client.getTask('..')],
    ['wait.polls', () => client.wait(running, { polls: 1 })],
  ];
  for (const [name, call] of calls) {
    await expect(call()).rejects.toMatchObject({ code: 'invalid_options', message: expect.stringContaining(name) });
  }
  expect(requests).toEqual([]);
});

test('a task is submitted once and polled until it ends', async () => {
  const done = { ...running, status: 'succeeded', result: 42 };
  const { client, requests } = await clientOf((response, count) => json(200, count < 4 ? running : done)(response));
  await client.submit('embeddings', { input: ['a'] }, { idempotencyKey });
  const task = await client.submit('document/parse', {}, { idempotencyKey });
  expect(await client.wait(task)).toEqual({ task: done, reason: 'terminal' });
  const poll = '/t1/operations/tasks/a%2Fb';
  expect(requests.map(({ url }) => url)).toEqual(['/t1/embeddings', '/t1/document/parse/tasks', poll, poll]);
  expect(requests[1].headers).toMatchObject({ 'x-tansr-app-token': 'token', 'idempotency-key': idempotencyKey });
});

test('a wait ends at its poll limit, its timeout or its signal', async () => {
  const { client, requests } = await clientOf(json(200, running));
  expect(await client.wait(running, { maxPolls: 2 })).toEqual({ task: running, reason: 'poll_limit' });
  const slow = { ...running, pollIntervalMs: 60_000 };
  expect(await client.wait(slow, { timeoutMs: 20 })).toEqual({ task: slow, reason: 'timeout' });
  const cancelled = client.wait(slow, { signal: AbortSignal.abort() });
  await expect(cancelled).rejects.toMatchObject({ code: 'cancelled', taskId: 'a/b' });
  expect(requests).toHaveLength(2);
});

test.each([
  ['402', json(402, { error: { code: 'no_credit', message: 'private' } }), { status: 402, platformCode: 'no_credit' }],
  ['401', json(401, {}), { code: 'unauthorized', outcomeUnknown: false }],
  ['a redirect', json(307, {}, { location: '/other' }), { status: 307, outcomeUnknown: false }],
  ['502', json(502, {}), { status: 502, outcomeUnknown: true }],
  ['an answer that is no task', json(200, {}), { status: 200, outcomeUnknown: true }],
  ['an answer over 32 MiB', (response) => response.end(Buffer.alloc(33 * 2 ** 20)), { code: 'limit_exceeded' }],
  ['a cut connection', (response) => response.destroy(), { status: undefined, outcomeUnknown: true }],
])('%s is reported and not sent again', async (_name, answer, expected) => {
  const { client, requests } = await clientOf(answer);
  const error = await client.submit('document/parse', {}, { idempotencyKey }).catch((thrown) => thrown);
  expect(error).toMatchObject({ name: 'PlatformNonchatError', ...expected });
  expect(error.message).not.toContain('private');
  expect(requests).toHaveLength(1);
});

test('a wait that names no limit ends after 120 polls', async () => {
  const { client, requests } = await clientOf(json(200, running));
  expect(await client.wait(running)).toEqual({ task: running, reason: 'poll_limit' });
  expect(requests).toHaveLength(120);
});
