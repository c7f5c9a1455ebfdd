import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { setupServer } from 'msw/node';
import { Budget } from '../../src/lifecycle/budget.js';
import { confirmDeletion } from '../../src/platform/confirm-deletion.js';
import { mockDeleteAuthority } from '../../src/testing/msw.js';
import { listenForErrors } from '../support/msw.js';

const baseUrl = 'https://backend.test';
const deletion = { kind: 'cache', applicationScopeId: null, endUserId: null, sessionId: 's1', history: false };
const server = setupServer();
beforeAll(() => listenForErrors(server));
afterAll(() => server.close());

function mock(options = {}) {
  const authority = mockDeleteAuthority({ baseUrl, ...options });
  server.resetHandlers(...authority.handlers);
  return authority;
}

const outcome = (token = 't', timeoutMs = 30_000) =>
  confirmDeletion({ baseUrl, token }, deletion, 'k', new Budget({ timeoutMs })).then(
    () => 'confirmed',
    (error) => error.code,
  );

test.each([
  ['confirmed', 'confirmed'],
  ['unauthorized', 'unauthorized'],
  ['forbidden', 'forbidden'],
  ['redirect', 'authority_unavailable'],
  ['not-found', 'authority_unavailable'],
  ['no-connection', 'authority_unavailable'],
  ['rate-limited', 'confirmed'],
  ['timeout', 'delete_unconfirmed'],
  ['cut-connection', 'delete_unconfirmed'],
  ['server-error', 'delete_unconfirmed'],
  ['accepted', 'delete_unconfirmed'],
  ['wrong-session', 'delete_unconfirmed'],
])('the answer %s ends as %s', async (answer, expected) => {
  mock().answerNext(answer);
  expect(await outcome('t', answer === 'timeout' ? 300 : undefined)).toBe(expected);
});

test('authorize decides what is not scripted, and every request is recorded', async () => {
  const { requests } = mock({ authorize: ({ token }) => token === 'owner' });
  expect([await outcome('other'), await outcome('owner')]).toEqual(['forbidden', 'confirmed']);
  expect(requests).toEqual([
    { authorization: 'Bearer other', idempotencyKey: 'k', body: deletion },
    { authorization: 'Bearer owner', idempotencyKey: 'k', body: deletion },
  ]);
});

test('a held answer waits for its release, and holds no other', async () => {
  const { reached, release } = mock().hold();
  const order = [];
  const held = outcome().then((result) => order.push(`held ${result}`));
  await reached;
  order.push(`free ${await outcome()}`);
  release();
  await held;
  expect(order).toEqual(['free confirmed', 'held confirmed']);
});
