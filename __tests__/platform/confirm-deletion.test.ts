import { once } from 'node:events';
import { inspect } from 'node:util';
import { expect, test } from '@jest/globals';
import { Budget } from '../../src/lifecycle/budget.js';
import { confirmDeletion } from '../../src/platform/confirm-deletion.js';
import { backend, json } from './backend.js';

const deletion = { kind: 'cache', applicationScopeId: null, endUserId: 'ann', sessionId: 's1', history: true };
const confirmation = { deleted: true, sessionId: 's1' };
const confirm = (options, budget?) =>
  confirmDeletion({ token: 'secret-token', ...options }, deletion, 'key-1', new Budget(budget));

test('a confirmation is one POST with the token, the key and the request', async () => {
  const { baseUrl, requests } = await backend(json(200, confirmation));
  await confirm({ baseUrl, token: async () => 'fresh' });
  expect(requests).toMatchObject([
    {
      method: 'POST',
      url: '/v1/relationship-deletions',
      headers: { authorization: 'Bearer fresh', 'idempotency-key': 'key-1', 'content-type': 'application/json' },
      body: JSON.stringify(deletion),
    },
  ]);
});

test.each([
  ['401', 'unauthorized', json(401, {})],
  ['403', 'forbidden', json(403, {})],
  ['403 whose body never ends', 'forbidden', (response) => response.writeHead(403).write('{')],
  ['a redirect', 'authority_unavailable', json(307, confirmation, { location: '/elsewhere' })],
  ['404', 'authority_unavailable', json(404, {})],
  ['429 for longer than the budget', 'authority_unavailable', json(429, {}, { 'retry-after': '3600' })],
  ['503', 'delete_unconfirmed', json(503, {})],
  ['201', 'delete_unconfirmed', json(201, confirmation)],
  ['200 for another session', 'delete_unconfirmed', json(200, { deleted: true, sessionId: 's2' })],
  ['200 with "true" as text', 'delete_unconfirmed', json(200, { deleted: 'true', sessionId: 's1' })],
  ['200 with a page', 'delete_unconfirmed', (response) => response.end('<html>')],
  ['200 that is too large', 'delete_unconfirmed', json(200, { ...confirmation, pad: 'x'.repeat(100_000) })],
  ['a cut connection', 'delete_unconfirmed', (response) => response.destroy()],
])('%s is %s, after one request', async (_name, code, answer) => {
  const { baseUrl, requests } = await backend(answer);
  const error = await confirm({ baseUrl }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code });
  expect(inspect(error, { depth: 9 })).not.toContain('secret-token');
  expect(requests).toHaveLength(1);
});

test('429 is retried with the same key, a bounded number of times', async () => {
  const limited = json(429, {}, { 'retry-after': '0' });
  const relenting = await backend((response, count) => (count < 3 ? limited : json(200, confirmation))(response));
  await confirm({ baseUrl: relenting.baseUrl });
  expect(relenting.requests.map(({ headers }) => headers['idempotency-key'])).toEqual(['key-1', 'key-1', 'key-1']);

  const stubborn = await backend(limited);
  await expect(confirm({ baseUrl: stubborn.baseUrl })).rejects.toMatchObject({ code: 'authority_unavailable' });
  expect(stubborn.requests).toHaveLength(4);
});

test('no connection is a refusal', async () => {
  const { baseUrl, server } = await backend(json(200, confirmation));
  await once(server.close(), 'close');
  await expect(confirm({ baseUrl })).rejects.toMatchObject({ code: 'authority_unavailable' });
});

test('an abort leaves the outcome unknown once the request has left, and not before', async () => {
  const controller = new AbortController();
  const { baseUrl, requests } = await backend(() => controller.abort());
  const { signal } = controller;
  await expect(confirm({ baseUrl }, { signal })).rejects.toMatchObject({ code: 'delete_unconfirmed' });
  await expect(confirm({ baseUrl }, { signal })).rejects.toMatchObject({ code: 'authority_unavailable' });
  expect(requests).toHaveLength(1);
});

test('it ends within its budget when fetchImpl, the body or the token never does', async () => {
  const { baseUrl } = await backend(json(200, confirmation));
  const never = () => new Promise(() => {});
  const endless = async () => new Response(new ReadableStream());
  const codeOf = (options) => confirm({ baseUrl, ...options }, { timeoutMs: 300 }).catch((error) => error.code);
  expect(await codeOf({ fetchImpl: never })).toBe('delete_unconfirmed');
  expect(await codeOf({ fetchImpl: endless })).toBe('delete_unconfirmed');
  expect(await codeOf({ token: never })).toBe('authority_unavailable');
});

test('a token that cannot be a header is refused, unquoted and unsent', async () => {
  const { baseUrl, requests } = await backend(json(200, confirmation));
  for (const token of ['secret\n', 'secret€', () => 'secret\r\nmore', () => undefined]) {
    const error = await confirm({ baseUrl, token }).catch((thrown) => thrown);
    expect(error.code).toBe('invalid_options');
    expect(inspect(error)).not.toContain('secret');
  }
  expect(requests).toEqual([]);
});
