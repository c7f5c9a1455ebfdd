import { expect, test } from '@jest/globals';
import { createSession } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { assistant, user } from '../support/basics.js';
import { storedSession, warningsOf } from './sessions.js';
import { png } from './strict-endpoint.js';

const failing = (kind, status) => ({ error: { kind, status } });
const initialMessages = [{ role: 'user', blocks: [png()] }, assistant('1'), user('two'), assistant('2')];

test.each(['invalid_request', 'context_length_exceeded'])(
  'a setting that is refused as %s costs no prompt, and few requests',
  async (kind) => {
    const client = scriptedModel(({ temperature }) => (temperature === 5 ? failing(kind) : 'ok'));
    const session = await createSession({ client, initialMessages });
    for (const prompt of ['three', [png(200)]]) {
      expect((await session.run(prompt, { temperature: 5 })).error.kind).toBe(kind);
    }
    expect(client.requests.length).toBeLessThan(30);
    await session.run('five');
    expect(client.requests.at(-1).messages).toEqual(session.messages().slice(0, 7));
    expect(await warningsOf(session)).toEqual([]);
  },
);

test.each([
  ['invalid_request', 400, 1],
  ['invalid_request', 400, 3],
  ['not_found', 404, 1],
  ['server_error', 500, 2],
])('a %s (%i) that passes after %i requests costs later turns nothing', async (kind, status, count) => {
  const client = scriptedModel((_request, index) => (index < count ? failing(kind, status) : 'ok'));
  const { open } = storedSession({ client });
  let session = await open({ initialMessages });
  if (status === 500) await session.run('in the outage');
  expect(await session.run('three')).toMatchObject({ reason: 'completed', finalText: 'ok' });
  await session.run('four');
  expect(client.requests.at(-1).messages).toEqual(session.messages().slice(0, -1));
  // One reply was written without some of the history.
  expect(await warningsOf(session)).not.toEqual([]);
  session = await open();
  await session.run('five');
  expect(client.requests.at(-1).messages).toEqual(session.messages().slice(0, -1));
  await session.closeAsync();
});

test('a form that is needed is checked once, unseen, and then kept', async () => {
  const client = scriptedModel(({ messages }) =>
    JSON.stringify(messages).includes('iVBOR') ? failing('invalid_request') : 'ok',
  );
  const session = await createSession({ client, initialMessages });
  await session.run('three');
  expect(client.requests).toHaveLength(3);
  await session.run('four');
  expect(client.requests).toHaveLength(4);
  expect(await warningsOf(session)).toEqual(['media_left_out']);
});

test('an image that one model refuses in a prompt is still sent to another, and what a filter refuses is not', async () => {
  const client = scriptedModel(({ model, messages }) => {
    const sent = JSON.stringify(messages);
    if (sent.includes('FORBIDDEN')) return failing('content_filtered');
    return model === 'blind' && sent.includes('iVBOR') ? failing('invalid_request') : 'ok';
  });
  const session = await createSession({ client, model: 'blind' });
  expect((await session.run([png()])).reason).toBe('model_error');
  await session.run('Hello');
  expect((await session.run('FORBIDDEN')).reason).toBe('model_error');
  const sentBefore = client.requests.length;
  expect((await session.run('And you?', { model: 'seeing' })).reason).toBe('completed');
  expect(client.requests.at(-1).messages[0].blocks).toEqual([png()]);
  await session.run('Again');
  expect(client.requests).toHaveLength(sentBefore + 2);
});
