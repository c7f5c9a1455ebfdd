import { describe, expect, test } from '@jest/globals';
import { createSession } from '../../src/index.js';
import { startServer } from '../../src/serve/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { gate, user } from '../support/basics.js';
import { echo, stallingModel, textsOf, world } from '../support/world.js';
import { closed, codeOf, eventually, serve } from './client.js';

const everyRoute = (client, id) =>
  Promise.all([
    client.call('POST', '', { resume: { sessionId: id } }),
    client.call('GET', `/${id}`),
    client.call('GET', `/${id}/history`),
    client.call('GET', `/${id}/events`),
    client.call('POST', `/${id}/messages`, { prompt: 'hi' }),
    client.call('POST', `/${id}/interrupt`),
    client.call('POST', `/${id}/rewind`, { messageCount: 0 }),
    client.call('POST', `/${id}/compact`, {}),
    client.call('DELETE', `/${id}`),
  ]).then((answers) => [...new Set(answers.map(codeOf))]);

test('it listens on loopback, leaves the globals alone, and names a port that is taken', async () => {
  const before = [Request, Response];
  const { server } = await serve();
  expect(server.url).toBe(`http://127.0.0.1:${server.port}`);
  expect([Request, Response]).toEqual(before);
  await expect(serve({ port: server.port })).rejects.toMatchObject({ code: 'listen_failed' });
});

test.each([
  ['authenticate', { authenticate: undefined }],
  ['port', { port: 65_536 }],
  ['idleTimeoutMs', { idleTimeoutMs: 2 ** 31 }],
  ['cors', { cors: true }],
])('a wrong %s is refused by name', async (name, options) => {
  const starting = startServer({ port: 0, authenticate: () => null, createSession, ...options });
  await expect(starting).rejects.toMatchObject({ code: 'invalid_options', message: expect.stringContaining(name) });
});

test('a conversation is created, continued, described and paged', async () => {
  const { alice, opened } = await serve();
  const created = await alice.call('POST', '', { prompt: 'one' });
  const { sessionId } = created.body;
  expect(created.status).toBe(201);
  expect((await alice.say(sessionId, [{ t: 'text', text: 'two' }])).status).toBe(202);
  await opened[0].idle();
  expect((await alice.call('GET', `/${sessionId}`)).body).toEqual({ sessionId, status: 'idle', messageCount: 4 });
  const { body } = await alice.call('GET', `/${sessionId}/history?offset=1&limit=2`);
  expect([textsOf(body.messages), body.total]).toEqual([['re: one', 'two'], 4]);
});

test('an interrupt ends the turn and keeps what was said', async () => {
  const { alice } = await serve({ session: { client: stallingModel(['so far']) } });
  const id = await alice.create({ prompt: 'go' });
  const stream = await alice.events(id);
  await stream.until('msg.text.delta');
  expect((await alice.call('GET', `/${id}`)).body.status).toBe('running');
  expect((await alice.call('POST', `/${id}/interrupt`)).status).toBe(202);
  expect((await stream.until('turn.aborted')).at(-1).reason).toBe('interrupted');
  expect(textsOf((await alice.call('GET', `/${id}/history`)).body.messages)).toEqual(['go', 'so far']);
});

test('a rewind waits for the turns before it, and a compaction summarizes what is left', async () => {
  const { alice, app, server } = await serve();
  const sessionId = await alice.create({ prompt: 'one' });
  for (const prompt of ['two', 'three']) await alice.say(sessionId, prompt);
  const post = (route, body) => alice.call('POST', `/${sessionId}/${route}`, body);
  expect(await post('rewind', { messageCount: 4 })).toEqual({
    status: 200,
    body: { sessionId, status: 'idle', messageCount: 4, removedMessages: 2 },
  });
  const refused = [
    post('rewind', { messageCount: 5 }),
    post('rewind', {}),
    post('rewind'),
    post('compact', { keepTurns: -1 }),
  ];
  expect((await Promise.all(refused)).map(codeOf)).toEqual(Array(4).fill('400 invalid_request'));
  expect((await post('compact')).body).toMatchObject({ compacted: true, removedMessages: 2, messageCount: 3 });
  await server.stop();
  expect(textsOf((await app.store.get(sessionId)).messages).slice(1)).toEqual(['two', 're: two']);
});

test('a compaction that the model fails is a 502, and changes nothing', async () => {
  const { alice, opened } = await serve({ session: { client: scriptedModel(['reply', '']) } });
  const id = await alice.create({ prompt: 'one' });
  expect(codeOf(await alice.call('POST', `/${id}/compact`))).toBe('502 model_error');
  expect(textsOf(opened[0].messages())).toEqual(['one', 'reply']);
});

test("probes need no credentials, and readiness follows the app's check and the drain", async () => {
  let check = () => true;
  const causes = [];
  const { server } = await serve({ isReady: () => check(), onError: (error) => causes.push(error.message) });
  const probe = async (path) => {
    const response = await fetch(server.url + path);
    return `${response.status} ${(await response.json()).status}`;
  };
  expect(await probe('/readyz')).toBe('200 ready');
  for (check of [() => false, () => Promise.reject(new Error('secret')), () => gate().opened]) {
    expect([await probe('/readyz'), await probe('/healthz')]).toEqual(['503 not_ready', '200 ok']);
  }
  expect(causes).toEqual(['secret', expect.stringContaining('isReady')]);
  await server.drain();
  expect([await probe('/readyz'), await probe('/healthz')]).toEqual(['503 draining', '200 ok']);
});

test('DELETE closes the session and keeps its history, and reading that leaves it closed', async () => {
  const { alice, opened } = await serve();
  const id = await alice.create({ prompt: 'one' });
  await opened[0].idle();
  expect((await alice.call('DELETE', `/${id}`)).status).toBe(202);
  expect((await alice.call('DELETE', `/${id}`)).status).toBe(202);
  expect((await alice.call('GET', `/${id}`)).body.status).toBe('closed');
  expect(textsOf((await alice.call('GET', `/${id}/history`)).body.messages)).toEqual(['one', 're: one']);
  expect(opened.filter(({ signal }) => !signal.aborted)).toEqual([]);
  expect(await alice.call('POST', '', { resume: { sessionId: id } })).toEqual({
    status: 200,
    body: { sessionId: id, status: 'idle', messageCount: 2 },
  });
});

test('an idle session is closed, and requests that arrive together all reach it again', async () => {
  const app = world();
  const first = await serve({ app, idleTimeoutMs: 20 });
  const id = await first.alice.create({ prompt: 'one' });
  await closed(first.opened[0]);
  const answers = await Promise.all([
    first.alice.call('GET', `/${id}`),
    first.alice.say(id, 'two'),
    first.alice.say(id, 'three'),
  ]);
  expect(answers.map(({ status }) => status)).toEqual([200, 202, 202]);
  await first.server.drain();
  expect((await first.server.settleResources()).status).toBe('completed');
  expect((await app.store.get(id)).messages).toHaveLength(6);
});

test('a session with a turn, a stream or background work is not idle', async () => {
  const model = stallingModel();
  const work = gate();
  const sessions = [];
  const { alice } = await serve({
    idleTimeoutMs: 300,
    async createSession({ sessionId }) {
      sessions.push(await createSession({ sessionId, client: model }));
      if (sessions.length === 1) void sessions[0].track(work.opened);
      return sessions.at(-1);
    },
  });
  await alice.create();
  await alice.create({ prompt: 'go' });
  const stream = await alice.events(await alice.create());
  await alice.create();
  await closed(sessions[3]);
  expect(sessions.map(({ signal }) => signal.aborted)).toEqual([false, false, false, true]);
  work.open();
  model.open();
  await stream.cancel();
  await Promise.all(sessions.map(closed));
});

describe('ownership', () => {
  test('every route needs authentication', async () => {
    const { alice } = await serve({ authenticate: () => null });
    expect(await everyRoute(alice, 'any')).toEqual(['401 unauthorized']);
  });

  test('users reach only their own sessions, here and on another server, and the app is not asked about others', async () => {
    const app = world();
    const asked = [];
    const noting = ({ mode, sessionId, endUserId }) => {
      asked.push(endUserId);
      return app.cache.open({ mode, sessionId, endUserId, session: { client: echo() } });
    };
    const first = await serve({ createSession: noting });
    const id = await first.alice.create({ prompt: 'private' });
    expect(await everyRoute(first.bob, id)).toEqual(['404 session_not_found']);

    const second = await serve({ createSession: noting });
    expect(codeOf(await second.alice.call('DELETE', `/${id}`))).toBe('409 session_busy');
    await first.server.drain();
    await first.server.settleResources();
    expect(await everyRoute(second.bob, id)).toEqual(['404 session_not_found']);
    expect((await second.alice.call('GET', `/${id}/history`)).body.total).toBe(2);
    expect(asked).not.toContain('bob');
  });

  test.each([
    ['drops endUserId', undefined],
    ['names another user', 'bob'],
  ])('when the app %s, the session is refused and nothing of the conversation is stored', async (_, endUserId) => {
    const app = world();
    const causes = [];
    const { alice, server } = await serve({
      onError: (error) => causes.push(error.message),
      async createSession({ mode, sessionId }) {
        const session = await app.cache.open({ mode, sessionId, endUserId, session: { client: echo() } });
        if (mode === 'fresh') await session.append([user('what the app knows of alice')]);
        return session;
      },
    });
    expect(codeOf(await alice.call('POST', '', { prompt: 'private' }))).toBe('500 internal_error');
    const [{ sessionId }] = await app.store.list();
    expect(codeOf(await alice.say(sessionId, 'private'))).toBe('500 internal_error');
    expect(causes).toEqual(Array(2).fill(expect.stringContaining('endUserId')));
    expect((await server.stop()).status).toBe('completed');
    expect((await app.store.get(sessionId)).messages).toEqual([]);
  });

  test('a session made elsewhere is reached only through ownsSession, which cannot give away a served one', async () => {
    const app = world();
    await app.seed('a/b ü', { endUserId: 'alice' });
    const path = `/${encodeURIComponent('a/b ü')}`;
    expect(codeOf(await (await serve({ app })).alice.call('GET', path))).toBe('404 session_not_found');

    const { alice, bob } = await serve({ app, ownsSession: () => true });
    expect(codeOf(await bob.call('GET', path))).toBe('403 forbidden');
    expect((await alice.call('POST', `${path}/messages`, { prompt: 'hi' })).status).toBe(202);
    expect(codeOf(await bob.call('GET', path))).toBe('404 session_not_found');
    expect(codeOf(await alice.call('GET', '/unknown'))).toBe('404 session_not_found');
    const id = await alice.create();
    await alice.call('DELETE', `/${id}`);
    expect(await everyRoute(bob, id)).toEqual(['404 session_not_found']);
  });

  test('a form post from another site is refused', async () => {
    const { alice } = await serve();
    const post = (type) => alice.send('POST', '', { headers: { origin: 'https://a.example', 'content-type': type } });
    expect([(await post('text/plain')).status, (await post('application/json')).status]).toEqual([403, 201]);
  });
});

describe('errors', () => {
  test('bad input is a 400, and opens nothing', async () => {
    const { alice, opened } = await serve();
    const id = await alice.create();
    const bodies = [null, [], { prompt: '' }, { prompt: 1 }, { endUserId: 'bob' }, { resume: {} }];
    const answers = await Promise.all([
      ...bodies.map((body) => alice.call('POST', '', body)),
      ...['offset=-1', 'limit=1.5', 'limit=1001'].map((query) => alice.call('GET', `/${id}/history?${query}`)),
      alice.call('POST', `/${id}/messages`, {}),
      alice.call('GET', `/${id}/events?lastEventId=x`),
      alice.call('GET', `/${'x'.repeat(257)}`),
    ]);
    expect(new Set(answers.map(codeOf))).toEqual(new Set(['400 invalid_request']));
    expect((await alice.send('POST', '', { body: '{' })).status).toBe(400);
    expect(codeOf(await alice.call('PUT', `/${id}`))).toBe('404 route_not_found');
    expect(opened).toHaveLength(1);
  });

  test.each([
    ['authenticate rejects', { authenticate: () => Promise.reject(new Error('secret')) }],
    ['authenticate names no user', { authenticate: () => ({ name: 'secret' }) }],
    ['createSession rejects with a string', { createSession: () => Promise.reject('secret') }],
    ['createSession gives no session', { createSession: () => ({}) }],
    ['createSession ignores the id', { createSession: () => createSession({ client: echo() }) }],
    ['the session has no model', { createSession: ({ sessionId }) => createSession({ sessionId }) }],
  ])('when %s, the client gets a bare 500 and onError the cause', async (_, options) => {
    const causes = [];
    const onError = (error) => Promise.reject(causes.push(error));
    const { alice } = await serve({ ...options, onError });
    expect(await alice.call('POST', '', { prompt: 'hi' })).toEqual({
      status: 500,
      body: { error: { code: 'internal_error', message: 'The server failed. Try again, or ask its operator.' } },
    });
    expect(causes).toHaveLength(1);
  });
});

describe('limits', () => {
  test('a body is taken up to the limit, and is a 413 past it, announced or not', async () => {
    const { alice } = await serve({ maxBodyBytes: 100 });
    const ofSize = (sizeBytes) => ({ prompt: 'x'.repeat(sizeBytes - '{"prompt":""}'.length) });
    expect((await alice.call('POST', '', ofSize(100))).status).toBe(201);
    expect(codeOf(await alice.call('POST', '', ofSize(101)))).toBe('413 limit_exceeded');
    const neverEnding = new ReadableStream({ start: (body) => body.enqueue(Buffer.alloc(101, ' ')) });
    expect((await alice.send('POST', '', { body: neverEnding, duplex: 'half' })).status).toBe(413);
  });

  test('open sessions are limited for each user and for all, and a DELETE makes room', async () => {
    const { alice, bob } = await serve({ maxSessions: 3, maxSessionsPerUser: 2 });
    const three = async (client) => {
      const ids = await Promise.all([client.create(), client.create(), client.create()]);
      return ids.filter(Boolean);
    };
    const own = await three(alice);
    expect([own.length, (await three(bob)).length]).toEqual([2, 1]);
    const refused = await bob.send('POST', '');
    expect([refused.status, refused.headers.get('retry-after')]).toEqual([429, '1']);
    await alice.call('DELETE', `/${own[0]}`);
    expect((await bob.call('POST', '')).status).toBe(201);
  });

  test('sessions whose cleanup hangs cannot pile up', async () => {
    const { alice, opened } = await serve({ maxSessions: 1 });
    const work = gate();
    for (const index of [0, 1]) {
      const id = await alice.create();
      void opened[index].track(work.opened);
      await alice.call('DELETE', `/${id}`);
    }
    expect(codeOf(await alice.call('POST', ''))).toBe('429 too_many_requests');
    work.open();
    await eventually(() => alice.create());
  });

  test('a session takes 32 unfinished turns and 16 streams', async () => {
    const { alice } = await serve({ session: { client: stallingModel() } });
    const id = await alice.create();
    const refusedOf = async (count, request) => {
      const statuses = await Promise.all(Array.from({ length: count }, request));
      return statuses.filter((status) => status >= 300);
    };
    expect(await refusedOf(33, async () => (await alice.say(id, 'hi')).status)).toEqual([429]);
    const streams = await Promise.all(Array.from({ length: 17 }, () => alice.events(id)));
    expect(streams.map(({ response }) => response.status).filter((status) => status !== 200)).toEqual([429]);
  });
});
