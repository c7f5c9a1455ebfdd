import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { z as z3 } from 'zod/v3';
import { createSession } from '../../src/index.js';
import { echo } from '../support/world.js';

test.each([
  ['of zod 3', z3.object({ city: z3.string() }), 'zod 4'],
  ['that is a bare shape', { city: z.string() }, 'z.object'],
  ['of another library', { type: 'object', '~standard': { vendor: 'valibot' } }, 'zod 4'],
  ['of zod for a string', z.string(), 'must describe an object'],
  ['in JSON for a string', { type: 'string' }, 'must describe an object'],
])('a schema %s is refused before any model sees it', async (_, schema, hint) => {
  const custom = [{ name: 'weather', description: '', schema, handler() {} }];
  await expect(createSession({ client: echo(), tools: { custom } })).rejects.toMatchObject({
    code: 'invalid_options',
    message: expect.stringMatching(`weather.*${hint}`),
  });
});

test('a JSON schema that zod has made is sent as it is', async () => {
  const schema = z.toJSONSchema(z.object({ city: z.string() }));
  const client = echo();
  await using session = await createSession({
    client,
    tools: { custom: [{ name: 'weather', description: '', schema, handler() {} }] },
  });
  await session.run('hi');
  expect(client.requests[0].tools[0].inputSchema).toEqual(schema);
});
