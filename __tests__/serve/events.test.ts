import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { setImmediate } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { EventSource } from 'eventsource';
import { createSession, defineTool } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { gate } from '../support/basics.js';
import { media } from '../support/media.js';
import { stallingModel, textsOf } from '../support/world.js';
import { afterTest, bytesLeftIn, closed, eventually, serve, typesOf } from './client.js';

const idsOf = (events) => events.map(({ id }) => id);
const range = (first, count) => Array.from({ length: count }, (_, index) => first + index);

function listen(url, id) {
  const source = new EventSource(`${url}/v2/sessions/${id}/events`, {
    fetch: (input, init) => fetch(input, { ...init, headers: { ...init.headers, authorization: 'Bearer alice' } }),
  });
  afterTest(() => source.close());
  const events = [];
  source.onmessage = ({ lastEventId, data }) => events.push({ id: Number(lastEventId), ...JSON.parse(data) });
  const seen = (type, times = 1) => eventually(() => typesOf(events).filter((one) => one === type).length >= times);
  return { source, events, seen };
}

test('events carry their seq as id, text cannot forge a frame, and Last-Event-ID resumes after it', async () => {
  const text = 'a\n\nid: 99\r\ndata: {}\n\n';
  const { alice } = await serve({ session: { client: scriptedModel([text]) } });
  const id = await alice.create({ prompt: 'go' });
  const stream = await alice.events(id);
  const events = await stream.until('turn.completed');
  expect(stream.response.headers.get('content-type')).toMatch('text/event-stream');
  expect(idsOf(events)).toEqual(range(1, events.length));
  expect(events.map(({ seq }) => seq)).toEqual(idsOf(events));
  expect(events.find(({ type }) => type === 'msg.text.delta').text).toBe(text);
  expect(await (await alice.events(id, 2)).until('turn.completed')).toEqual(events.slice(2));
});

test('a quiet stream gets heartbeats, and HEAD is not a stream', async () => {
  const { alice } = await serve({ heartbeatMs: 10 });
  const id = await alice.create();
  expect(typesOf(await (await alice.events(id)).until('comment'))).toEqual(['session.created', 'comment']);
  expect((await alice.send('HEAD', `/${id}/events`)).status).toBe(200);
});

test('disconnecting ends neither the turn nor the session', async () => {
  const model = stallingModel(['all of it']);
  const { alice, opened } = await serve({ session: { client: model } });
  const id = await alice.create({ prompt: 'go' });
  const stream = await alice.events(id);
  const last = (await stream.until('msg.text.delta')).at(-1);
  await stream.cancel();
  const again = await alice.events(id, last.id);
  model.open();
  await again.until('turn.completed');
  expect(opened.map((session) => textsOf(session.messages()))).toEqual([['go', 'all of it']]);
});

test('an id that is too old, or was never given, gets a gap and then all that is kept', async () => {
  const client = scriptedModel([{ text: Array(100).fill('x') }]);
  const { alice, opened } = await serve({ replayBytes: 2000, session: { client } });
  const id = await alice.create({ prompt: 'go' });
  await opened[0].idle();
  for (const lastEventId of [undefined, 3, 5000]) {
    const [gap, ...kept] = await (await alice.events(id, lastEventId)).until('turn.completed');
    expect(gap.type).toBe('server.replay.gap');
    expect(kept.length).toBeLessThan(20);
    expect(idsOf(kept)).toEqual(range(gap.id + 1, kept.length));
    expect(await (await alice.events(id, gap.id)).until('turn.completed')).toEqual(kept);
  }
});

test('an id from before an idle close is never taken for one of the next opening', async () => {
  const { alice, opened, server, app } = await serve({ idleTimeoutMs: 20 });
  const id = await alice.create({ prompt: 'one' });
  await closed(opened[0]);
  await server.settleResources();
  const next = await serve({ app });
  await next.alice.say(id, 'two');
  await next.opened[0].idle();
  const events = await (await next.alice.events(id, 2)).until('turn.completed');
  expect(typesOf(events).slice(0, 3)).toEqual(['server.replay.gap', 'session.resumed', 'turn.started']);
  expect(events[0].id).toBeGreaterThan(2);
});

test('EventSource loses and repeats nothing when its connection is cut in the middle of frames', async () => {
  const words = range(0, 150).map((index) => `${index} `);
  const { alice, server } = await serve({ session: { client: scriptedModel([{ text: words }]) } });
  let connections = 0;
  const proxy = createServer((near) => {
    let allowance = ++connections <= 3 ? 5003 : Infinity;
    const far = connect(server.port, '127.0.0.1').on('error', () => {});
    near.on('error', () => {}).on('close', () => far.destroy());
    near.pipe(far).on('data', (chunk) => {
      if (allowance > 0) near.write(chunk.subarray(0, Math.min(allowance, chunk.length)));
      allowance -= chunk.length;
      if (allowance <= 0) near.end();
    });
  });
  await once(proxy.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => void proxy.close());

  const { events, seen } = listen(`http://127.0.0.1:${proxy.address().port}`, await alice.create({ prompt: 'go' }));
  await seen('turn.completed');
  expect(connections).toBeGreaterThanOrEqual(4);
  expect(idsOf(events)).toEqual(range(1, events.length));
  expect(events.flatMap(({ text }) => text ?? [])).toEqual(words);
}, 30_000);

test('EventSource outlasts a drain and a restart, is told of the break, and stops after a DELETE', async () => {
  const first = await serve();
  const id = await first.alice.create({ prompt: 'one' });
  const { source, events, seen } = listen(first.server.url, id);
  await seen('turn.completed');
  await first.server.drain();
  await seen('server.retry');
  await first.server.settleResources();
  await first.server.close();

  const second = await serve({ app: first.app, port: first.server.port });
  await seen('session.resumed');
  await second.alice.say(id, 'two');
  await seen('turn.completed', 2);
  await second.alice.call('DELETE', `/${id}`);
  await eventually(() => source.readyState === EventSource.CLOSED);

  const numbered = events.filter(({ seq }) => seq !== undefined);
  expect(numbered.flatMap(({ type, text }) => text ?? (/^(session|server)\./.test(type) ? type : []))).toEqual([
    'session.created',
    're: one',
    'session.ended',
    'server.replay.gap',
    'session.resumed',
    're: two',
    'session.ended',
  ]);
  expect(idsOf(numbered)).toEqual([...new Set(idsOf(numbered))].sort((one, other) => one - other));
  expect(second.opened).toHaveLength(1);
}, 30_000);

test('a reader that missed the end of a deleted session is told so', async () => {
  const { alice, opened } = await serve();
  const id = await alice.create({ prompt: 'one' });
  await alice.call('DELETE', `/${id}`);
  const events = await (await alice.events(id, 1)).until();
  expect(typesOf(events)).toEqual(['server.replay.gap']);
  expect((await alice.events(id, events[0].id)).response.status).toBe(204);
  expect(opened).toHaveLength(1);
});

test('a session that the app closes stops its EventSource, and is neither replayed nor opened again', async () => {
  const { alice, opened, server } = await serve();
  const id = await alice.create({ prompt: 'private' });
  const { source, events, seen } = listen(server.url, id);
  await seen('turn.completed');
  await opened[0].closeAsync();
  await eventually(() => source.readyState === EventSource.CLOSED);
  expect(events.at(-1).type).toBe('session.ended');
  expect(typesOf(await (await alice.events(id)).until())).toEqual(['server.replay.gap']);
  expect(opened).toHaveLength(1);
});

test('a warning reaches the stream, also one from before the stream began', async () => {
  const { alice, opened, app } = await serve();
  const id = await alice.create({ prompt: 'one' });
  await alice.call('DELETE', `/${id}`);
  await opened[0].drain();
  await media.damage(app.root, 'cache');
  await alice.say(id, 'two');
  expect((await (await alice.events(id)).until('session.warning')).at(-1).code).toBe('cache_corrupted');
});

test.each([
  [1, 6 * 2 ** 20],
  [30, 2 ** 19],
])('a reader that keeps up gets %i tool results of %i bytes whole', async (count, sizeBytes) => {
  const result = '😀'.repeat(sizeBytes / 4);
  const big = defineTool({ name: 'big', description: 'Reads.', readOnly: true, handler: () => result });
  const client = scriptedModel([{ toolCalls: Array(count).fill({ name: 'big' }) }, 'done']);
  const { alice } = await serve({
    createSession: ({ sessionId }) => createSession({ sessionId, client, tools: { custom: [big] } }),
  });
  const id = await alice.create();
  const stream = await alice.events(id);
  await alice.say(id, 'go');
  const results = (await stream.until('turn.completed')).filter(({ type }) => type === 'tool.completed');
  expect(results.map(({ content }) => JSON.stringify(content).includes(result))).toEqual(Array(count).fill(true));
});

/** A model that says 256 KiB `count` times, each time once `paced` allows. */
const flood = (count, paced) => ({
  async *stream() {
    for (let index = 0; index < count; index += 1) {
      yield { t: 'text_delta', index: 0, text: 'x'.repeat(2 ** 18) };
      await paced();
    }
    yield { t: 'message_stop', stopReason: 'end_turn' };
  },
});

test('a reader that falls behind is cut off, and holds back neither the turn nor another reader', async () => {
  let read = gate();
  const client = flood(100, () => read.opened.then(() => (read = gate())));
  const { alice } = await serve({ createSession: ({ sessionId }) => createSession({ sessionId, client }) });
  const id = await alice.create();
  const slow = await alice.neverRead(id);
  const healthy = await alice.events(id);
  await alice.say(id, 'go');
  for (let index = 0; index < 100; index += 1) {
    await healthy.until('msg.text.delta');
    read.open();
  }
  await healthy.until('turn.completed');
  expect(await bytesLeftIn(slow)).toBeLessThan(100 * 2 ** 18);
}, 60_000);

test('a reader that has stopped is cut off even below the limit in bytes', async () => {
  let session;
  const client = flood(100, setImmediate);
  const { alice } = await serve({
    replayBytes: 2 ** 26,
    heartbeatMs: 20,
    idleTimeoutMs: 1000,
    createSession: async ({ sessionId }) => (session = await createSession({ sessionId, client })),
  });
  const id = await alice.create({ prompt: 'go' });
  const slow = await alice.neverRead(id);
  await closed(session); // Idle, which it cannot be while it has a reader.
  expect(await bytesLeftIn(slow)).toBeLessThan(100 * 2 ** 18);
}, 60_000);

test('what waits for a slow reader is dropped when the app closes the session', async () => {
  let session;
  const client = flood(100, () => {});
  const { alice } = await serve({
    createSession: async ({ sessionId }) => (session = await createSession({ sessionId, client })),
  });
  const id = await alice.create();
  const slow = await alice.neverRead(id);
  await session.run('go');
  await session.closeAsync();
  expect(await bytesLeftIn(slow)).toBeLessThan(100 * 2 ** 18);
});
