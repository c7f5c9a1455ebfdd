import { expect, test } from '@jest/globals';
import { promptCacheKeyOf } from '../../src/cache-host/relationship.js';
import { coreOf } from '../support/core-of.js';
import { scriptedModel } from '../../src/testing/index.js';
import { assistant } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { echo, stallingModel, world } from '../support/world.js';

const address = { sessionId: 's' };

/** Notes the options of each request. */
function noting(client) {
  const seen = [];
  return { seen, stream: (request, options) => seen.push(options) && client.stream(request, options) };
}

test('a request that was under way at a crash is result-unknown, and is not sent again', async () => {
  const app = world();
  const { stdout: requestId, signal } = await runScript('__tests__/fixtures/die-in-request.mjs', [app.root]).ended;
  expect(signal).toBe('SIGKILL');
  const client = echo();
  await (await app.open('s', { client })).closeAsync();
  expect(client.requests).toEqual([]);
  expect((await app.cache.readCacheContinuity(address)).unknownRequests).toEqual([requestId]);
  expect(await app.cache.lookup({ ...address, requestId })).toEqual({ state: 'result-unknown' });
});

test('a request is pending while it runs, and aborted after an interrupt', async () => {
  const app = world();
  const model = stallingModel();
  const client = noting(model);
  const session = await app.open('s', { client });
  session.send('hi');
  await model.reached;
  const request = { ...address, requestId: client.seen[0].requestId };
  expect((await app.cache.lookup(request)).state).toBe('pending');
  expect((await app.cache.readCacheContinuity(address)).unknownRequests).toEqual([]);
  await session.closeAsync();
  expect((await app.cache.lookup(request)).state).toBe('aborted');
});

test('the latest 16 answers can be looked up, and the log does not grow with the conversation', async () => {
  const app = world();
  const client = noting(scriptedModel((_, index) => `answer ${index}`, { record: false }));
  const session = await app.open('s', { client });
  const sizes = [];
  for (let turn = 0; turn < 300; turn += 1) {
    await session.run('hi');
    await session.drain();
    sizes.push((await app.cache.list())[0].sizeBytes);
  }
  await session.closeAsync();
  expect(Math.max(...sizes.slice(200))).toBeLessThan(Math.max(...sizes.slice(0, 100)) * 1.1);
  const lookup = (index) => app.cache.lookup({ ...address, requestId: client.seen[index].requestId });
  expect(await lookup(284)).toMatchObject({ state: 'completed', result: { message: assistant('answer 284') } });
  expect((await lookup(283)).state).toBe('absent');
});

test('the prompt cache key and its rejections outlive a restart, but not a delete', async () => {
  const { root } = world();
  const promptCacheOf = async (use = () => {}) => {
    const client = noting(echo());
    const session = await world({ root }).open('s', { client });
    await session.run('hi');
    use(client.seen[0].promptCache);
    await session.closeAsync();
    return client.seen[0].promptCache;
  };
  const first = await promptCacheOf((cache) => cache.rememberRejection('endpoint'));
  const second = await promptCacheOf();
  expect([second.key, second.isRejectedBy('endpoint'), second.isRejectedBy('other')]).toEqual([first.key, true, false]);
  await world({ root }).cache.delete(address);
  expect((await promptCacheOf()).key).not.toBe(first.key);
});

test("a session that joins with its source's prompt cache key sends that one", async () => {
  const app = world();
  const client = noting(echo());
  const runOnce = async (sessionId) => {
    const session = await app.open(sessionId, { client });
    await session.run('hi');
    await session.closeAsync();
  };
  await runOnce('source');
  const { journal, parts } = coreOf(app.cache);
  const promptCacheKey = await journal.read('source', async ({ dataKey }) => promptCacheKeyOf(dataKey));
  const join = parts.join.bind(parts);
  parts.join = (log, session) => join(log, { ...session, promptCacheKey });
  await runOnce('fork');
  expect(client.seen.map(({ promptCache }) => promptCache.key)).toEqual([promptCacheKey, promptCacheKey]);
});

test.each([
  [
    { inputTokens: 10, outputTokens: 1, cachedInputTokens: 8 },
    { hit: 'hit', inputTokens: 10, cachedInputTokens: 8 },
  ],
  [
    { inputTokens: 10, outputTokens: 1, cachedInputTokens: 0 },
    { hit: 'miss', inputTokens: 10, cachedInputTokens: 0 },
  ],
  [
    { inputTokens: 10, outputTokens: 1 },
    { hit: 'unknown', inputTokens: 10, cachedInputTokens: null },
  ],
  [undefined, { hit: 'unknown', inputTokens: null, cachedInputTokens: null }],
])('continuity reports the usage %j as %j', async (usage, provider) => {
  const app = world();
  expect((await app.cache.readCacheContinuity('s')).state).toBe('absent');
  const session = await app.open('s', { client: scriptedModel([{ text: 'x', usage }]) });
  await session.run('hi');
  expect(await app.cache.readCacheContinuity('s')).toMatchObject({ state: 'ready', provider });
  await session.closeAsync();
});
