import { expect, test } from '@jest/globals';
import { createFileSessionStore } from '../../src/index.js';
import { temporaryDirectory } from '../support/basics.js';

const bytes = Buffer.alloc(32, 7);
const provider = (fields) => ({ id: 'vault', load: async () => undefined, create: async () => bytes, ...fields });

test.each(['id', 'create'])('a provider without its %s is refused by name', (name) => {
  const key = provider({ [name]: undefined });
  expect(() => createFileSessionStore({ dir: temporaryDirectory(), key })).toThrow(`key.${name}`);
});

test.each([
  ['load', 'rejects', () => Promise.reject(new Error('secret'))],
  ['load', 'gives 16 bytes', async () => Buffer.alloc(16)],
  ['create', 'gives text', async () => 'secret'.padEnd(32)],
  ['create', 'gives nothing', async () => undefined],
])('a provider whose %s %s is key_unavailable, and the medium can still be made', async (method, _, fault) => {
  const dir = temporaryDirectory();
  const create = (key) => createFileSessionStore({ dir, key }).create({ sessionId: 's' });
  const error = await create(provider({ [method]: fault })).catch((cause) => cause);
  expect(error.code).toBe('key_unavailable');
  expect(error.message).toContain(`${method}() of the key provider "vault"`);
  expect(error.message).not.toContain('secret');
  expect((await create(provider({ load: async () => bytes }))).sessionId).toBe('s');
});
