import { afterAll, beforeAll, beforeEach, describe, expect, test } from '@jest/globals';
import { setupServer } from 'msw/node';
import { mockDeleteAuthority } from '../../src/testing/msw.js';
import { listenForErrors } from '../support/msw.js';
import { media } from '../support/media.js';
import { HOST_KINDS, outcomeOf, textsOf, world } from '../support/world.js';

const baseUrl = 'https://backend.test/backend';
const authorization = { token: 'user-token' };
const request = { sessionId: 's', authorization };
const server = setupServer();
let backend;

beforeAll(() => listenForErrors(server));
beforeEach(() => server.resetHandlers(...(backend = mockDeleteAuthority({ baseUrl })).handlers));
afterAll(() => server.close());

async function seeded(options) {
  const app = world({ baseUrl, ...options });
  await app.seed('s');
  return app;
}

const statesOf = async (host) => (await host.list()).map(({ state }) => state);
const readFrom = (host) =>
  (host.readArchiveRecords ?? host.lookup)({ sessionId: 's', ...(host.lookup && { requestId: 'r' }) });

describe.each(HOST_KINDS)('the %s host', (kind) => {
  test('a confirmed delete erases its own data, and the history only when asked', async () => {
    const app = await seeded({ applicationScopeId: 'app', endUserId: 'ann' });
    expect(await app[kind].delete(request)).toEqual({
      sessionId: 's',
      status: 'deleted',
      history: 'kept',
      kept: [kind === 'cache' ? 'archive' : 'cache', 'store'],
    });
    expect(backend.requests).toEqual([
      {
        authorization: 'Bearer user-token',
        idempotencyKey: expect.any(String),
        body: { kind, applicationScopeId: 'app', endUserId: 'ann', sessionId: 's', history: false },
      },
    ]);
    expect(await app[kind].list()).toEqual([]);
    const resumed = await app.open('s');
    expect(textsOf(resumed.messages())).toEqual(['hello s', 're: hello s']);
    await resumed.closeAsync();
    expect(await app[kind].delete({ ...request, history: true })).toMatchObject({
      status: 'deleted',
      history: 'deleted',
    });
    expect(await app.store.get('s')).toBeNull();
    expect((await app[kind].delete(request)).status).toBe('absent');
  });

  test.each([
    ['unauthorized', 'unauthorized', 'ready'],
    ['forbidden', 'forbidden', 'ready'],
    ['redirect', 'authority_unavailable', 'ready'],
    ['not-found', 'authority_unavailable', 'ready'],
    ['no-connection', 'authority_unavailable', 'ready'],
    ['timeout', 'delete_unconfirmed', 'deleting'],
    ['cut-connection', 'delete_unconfirmed', 'deleting'],
    ['server-error', 'delete_unconfirmed', 'deleting'],
    ['accepted', 'delete_unconfirmed', 'deleting'],
    ['wrong-session', 'delete_unconfirmed', 'deleting'],
  ])('the answer %s is %s, erases nothing, and leaves it %s after a restart', async (answer, code, state) => {
    const app = await seeded();
    backend.answerNext(answer);
    const timeoutMs = answer === 'timeout' ? 1500 : undefined;
    expect(await outcomeOf(app[kind].delete({ ...request, history: true, timeoutMs }))).toBe(code);
    expect(backend.requests).toHaveLength(1);
    const restarted = world({ root: app.root, baseUrl });
    expect(await statesOf(restarted[kind])).toEqual([state]);
    expect(await outcomeOf(readFrom(restarted[kind]))).toBe('ok');
    expect((await restarted.store.get('s')).messages).toHaveLength(2);
    expect(await outcomeOf(restarted.seed('s'))).toBe(state === 'ready' ? 'ok' : 'delete_pending');
  });

  test('429 is retried with the same key, and is a refusal if it goes on', async () => {
    const app = await seeded();
    backend.answerNext('rate-limited');
    expect((await app[kind].delete(request)).status).toBe('deleted');
    expect(backend.requests[1]).toEqual(backend.requests[0]);
    await app.seed('s');
    backend.answerNext(...Array(100).fill('rate-limited'));
    expect(await outcomeOf(app[kind].delete(request))).toBe('authority_unavailable');
    expect(await statesOf(app[kind])).toEqual(['ready']);
  });

  test('an unconfirmed delete is repeated with the same key and body, and outlives a later refusal', async () => {
    const app = await seeded();
    backend.answerNext('server-error', 'forbidden');
    await outcomeOf(app[kind].delete({ ...request, history: true }));
    const restarted = world({ root: app.root, baseUrl })[kind];
    expect(await outcomeOf(restarted.delete(request))).toBe('forbidden');
    expect(await statesOf(restarted)).toEqual(['deleting']);
    expect(await restarted.delete(request)).toMatchObject({ status: 'deleted', history: 'deleted' });
    expect(backend.requests).toEqual(Array(3).fill(backend.requests[0]));
  });

  test('a pending delete that spared the history does not stand for one that takes it', async () => {
    const app = await seeded();
    backend.answerNext('server-error');
    await outcomeOf(app[kind].delete(request));
    expect((await app[kind].delete({ ...request, history: true })).history).toBe('deleted');
    expect(backend.requests.map(({ body }) => body.history)).toEqual([false, false, true]);
  });

  test('abandonDelete withdraws an unconfirmed delete', async () => {
    const app = await seeded();
    backend.answerNext('server-error');
    await outcomeOf(app[kind].delete(request));
    expect(await app[kind].abandonDelete({ sessionId: 's' })).toEqual({ sessionId: 's', abandoned: true });
    expect(await outcomeOf(app.seed('s'))).toBe('ok');
  });

  test('a confirmed delete that fails denies reads, and is finished without the backend', async () => {
    const app = await seeded({ wrapStore: (store) => ({ ...store, delete: () => Promise.reject(new Error('down')) }) });
    expect(await outcomeOf(app[kind].delete({ ...request, history: true }))).toBe('storage_failed');
    const restarted = world({ root: app.root, baseUrl });
    expect(await outcomeOf(readFrom(restarted[kind]))).toBe('delete_pending');
    expect(await outcomeOf(restarted[kind].abandonDelete({ sessionId: 's' }))).toBe('delete_pending');
    expect(await restarted[kind].delete({ sessionId: 's' })).toMatchObject({ status: 'deleted', history: 'deleted' });
    expect(backend.requests).toHaveLength(1);
  });

  test('nobody can get around the backend', async () => {
    const app = await seeded();
    const elsewhere = { ...request, authorization: { ...authorization, baseUrl: 'http://127.0.0.1:9/other' } };
    expect(await outcomeOf(app[kind].delete(elsewhere))).toBe('invalid_options');
    expect(await outcomeOf(app[kind].delete({ sessionId: 's' }))).toBe('unauthorized');
    const withoutBackend = world({ root: app.root })[kind];
    expect(await outcomeOf(withoutBackend.delete(request))).toBe('authorization_not_configured');
    expect(await outcomeOf(withoutBackend.delete(elsewhere))).toBe('invalid_options');
    expect(await outcomeOf(world({ authorize: undefined })[kind].delete(request))).toBe('authorization_not_configured');
    expect(backend.requests).toEqual([]);
    expect(await statesOf(app[kind])).toEqual(['ready']);
  });

  test('the timeout covers an authorize that hangs', async () => {
    const app = await seeded({ authorize: ({ operation }) => operation !== 'delete' || new Promise(() => {}) });
    expect(await outcomeOf(app[kind].delete({ ...request, timeoutMs: 5 }))).toBe('timeout');
    expect(await outcomeOf(app[kind].dispose())).toBe('ok');
  });

  test('a session that is open elsewhere is busy', async () => {
    const app = await seeded();
    const session = await world({ root: app.root }).open('s');
    expect(await outcomeOf(app[kind].delete(request))).toBe('session_busy');
    expect(backend.requests).toEqual([]);
    await session.closeAsync();
  });

  test('a damaged log can still be deleted', async () => {
    const app = await seeded();
    await media.damage(app.root, kind);
    expect((await app[kind].delete(request)).status).toBe('deleted');
    expect(await app[kind].list()).toEqual([]);
  });
});

test('a damaged archive refuses to open, and stays as it is', async () => {
  const app = await seeded();
  await media.damage(app.root, 'archive');
  const damaged = await media.contents(app.root);
  expect(await outcomeOf(app.open('s'))).toBe('archive_corrupted');
  expect(await media.contents(app.root)).toEqual(damaged);
});

test('after deletes on both hosts at once, nothing of the session is left, and its neighbour is whole', async () => {
  const app = world({ baseUrl });
  await app.seed('neighbour');
  const before = await media.contents(app.root);
  const session = await app.open('s');
  await session.run([{ t: 'image', mime: 'image/png', data: 'AAAA' }]);
  await app.cache.entries({ sessionId: 's' }).set('name', 'value');
  await session.closeAsync();
  await Promise.all(app.hosts.map((host) => host.delete({ ...request, history: true })));
  expect(await media.contents(app.root)).toEqual(before);
});
