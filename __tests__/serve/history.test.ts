import { expect, test } from '@jest/globals';
import { assistant, user } from '../support/basics.js';
import { bytesLeftIn, closed, serve } from './client.js';

const SIZE_BYTES = 20 * 2 ** 20;

/** A server with one closed session that holds `messages`. */
async function serveHistory(messages, options) {
  const served = await serve(options);
  const id = await served.alice.create();
  await served.opened[0].append(messages);
  await served.alice.call('DELETE', `/${id}`);
  await served.opened.pop().drain();
  return { ...served, id };
}

test('a long history arrives exactly, wherever it is cut into pieces', async () => {
  const call = { t: 'tool_call', id: 'c', name: 'n', args: { 'a"b': [null, 1.5, [], {}, true] } };
  const messages = [user(`"${'😀\n'.repeat(100_000)}`), { role: 'assistant', blocks: [call] }];
  const { alice, id, opened } = await serveHistory(messages);
  const { body } = await alice.call('GET', `/${id}/history`);
  expect(body.messages.slice(0, 2)).toEqual(messages);
  expect((await alice.send('HEAD', `/${id}/history`)).status).toBe(200);
  await Promise.all(opened.map(closed));
});

test('stalled readers share one history, hold no copy of it, and are cut off when the app closes it', async () => {
  const { alice, id, opened } = await serveHistory([user('go'), assistant('x'.repeat(SIZE_BYTES))]);
  const stalled = [await alice.neverRead(id, 'history')];
  const before = process.memoryUsage.rss();
  while (stalled.length < 30) stalled.push(await alice.neverRead(id, 'history'));
  expect(process.memoryUsage.rss() - before).toBeLessThan(8 * SIZE_BYTES);
  expect(opened).toHaveLength(1);
  await opened[0].closeAsync();
  expect(await bytesLeftIn(stalled[0])).toBeLessThan(SIZE_BYTES);
});

test('a reader that takes nothing is cut off, and the session is closed again', async () => {
  const { alice, id, opened } = await serveHistory([user('x'.repeat(SIZE_BYTES))], { heartbeatMs: 20 });
  const stalled = await alice.neverRead(id, 'history');
  await closed(opened[0]);
  expect(await bytesLeftIn(stalled)).toBeLessThan(SIZE_BYTES);
});
