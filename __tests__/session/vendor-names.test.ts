import { expect, test } from '@jest/globals';
import { createSession } from '../../src/index.js';
import { echo } from '../support/world.js';

test('a client takes a model and a system prompt as the Tansr SDK writes them', async () => {
  const client = echo();
  const session = await createSession({
    client,
    model: { provider: 'acme', model: 'large' },
    system: [{ text: 'Be brief.' }],
  });
  await session.run('one');
  await session.run('two', { model: { provider: 'acme', model: 'small' } });
  await session.closeAsync();
  expect(client.requests).toMatchObject([{ model: 'large', system: 'Be brief.' }, { model: 'small' }]);
  await expect(createSession({ client, model: { model: 'large' } })).rejects.toThrow('model.provider is required');
});
