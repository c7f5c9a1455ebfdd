import { afterEach, expect, jest, test } from '@jest/globals';
import { temporaryDirectory, testKey } from '../support/basics.js';

// The real runtimes are run by .ci/check-shipping.

afterEach(() => {
  for (const name of ['bun', 'deno']) delete process.versions[name];
});

async function firstWriteOn(versions) {
  Object.assign(process.versions, versions);
  jest.resetModules();
  const { createFileSessionStore } = await import('../../src/index.js');
  return createFileSessionStore({ dir: temporaryDirectory(), key: testKey() }).create({ sessionId: 's' });
}

test.each([
  ['Deno 2.9.0', { deno: '2.9.0' }],
  ['Bun 1.3.14', { bun: '1.3.14' }],
])('the first write on %s is refused by name', async (name, versions) => {
  const refusal = { code: 'runtime_unsupported', message: expect.stringContaining(name) };
  await expect(firstWriteOn(versions)).rejects.toMatchObject(refusal);
});

test.each(['1.5.0', '1.10.0', '2.0.0'])('Bun %s is let in', async (bun) => {
  expect(await firstWriteOn({ bun })).toMatchObject({ sessionId: 's' });
});
