import { expect, jest, test } from '@jest/globals';
import { createDeleteAuthority } from '../../src/serve/delete-authority.js';

const deletion = { kind: 'cache', applicationScopeId: null, endUserId: 'ann', sessionId: 's1', history: false };
const headers = { authorization: 'Bearer t', 'idempotency-key': 'k' };
const post = (init = {}) =>
  new Request('http://backend.test/', { method: 'POST', headers, body: JSON.stringify(deletion), ...init });
const fail = () => {
  throw new Error('private');
};

test('an allowed delete is confirmed after onDelete', async () => {
  const onDelete = jest.fn();
  const response = await createDeleteAuthority({ authorize: ({ token }) => token === 't', onDelete })(post());
  expect(await response.json()).toEqual({ deleted: true, sessionId: 's1' });
  expect(onDelete.mock.calls).toEqual([[{ ...deletion, token: 't', idempotencyKey: 'k' }]]);
});

test.each([
  ['false', 403, () => false],
  ['a truthy value', 403, () => 'yes'],
  ['a throw', 403, fail],
  ['unauthorized', 401, async () => 'unauthorized'],
])('%s from authorize answers %i and deletes nothing', async (_name, status, authorize) => {
  const onDelete = jest.fn();
  expect((await createDeleteAuthority({ authorize, onDelete })(post())).status).toBe(status);
  expect(onDelete).not.toHaveBeenCalled();
});

test('a failing onDelete answers 500 without its cause', async () => {
  const response = await createDeleteAuthority({ authorize: () => true, onDelete: fail })(post());
  expect(response.status).toBe(500);
  expect(await response.text()).not.toContain('private');
});

test.each([
  ['another method', 405, { method: 'PUT' }],
  ['no token', 401, { headers: { 'idempotency-key': 'k' } }],
  ['no key', 400, { headers: { authorization: 'Bearer t' } }],
  ['no JSON', 400, { body: '{' }],
  ['a missing field', 400, { body: JSON.stringify({ ...deletion, endUserId: undefined }) }],
  ['a large body', 413, { body: ' '.repeat(20_000) }],
])('a request with %s answers %i before authorize', async (_name, status, init) => {
  const authorize = jest.fn(() => true);
  expect((await createDeleteAuthority({ authorize })(post(init))).status).toBe(status);
  expect(authorize).not.toHaveBeenCalled();
});
