import { expect, jest, test } from '@jest/globals';
import { scriptedModel } from '../../src/testing/index.js';
import { smallServer } from '../support/mcp.js';
import { echo, memoryStore } from '../support/world.js';

async function loadCopy() {
  jest.resetModules();
  return { ...(await import('../../src/index.js')), ...(await import('../../src/extensions/index.js')) };
}

const [first, second] = [await loadCopy(), await loadCopy()];

test('an error of one copy is an instance of the same classes in the other, and of no others', () => {
  const error = new first.PlatformNonchatError('platform_error', 'it broke', { outcomeUnknown: false });
  const lifecycle = new first.SdkLifecycleError({ status: 'failed', pendingWork: [], failures: [] }, {});
  class AppError extends second.TansrSdkError {}
  const types = [second.TansrSdkError, second.PlatformNonchatError, second.SdkLifecycleError, AppError];
  expect(first.TansrSdkError).not.toBe(second.TansrSdkError);
  expect(types.map((type) => error instanceof type)).toEqual([true, true, false, false]);
  expect(types.map((type) => lifecycle instanceof type)).toEqual([true, false, true, false]);
});

test("an app's own store has one writer for a session, whichever copy opens it", async () => {
  const store = memoryStore();
  const session = await first.createSession({ store, sessionId: 's', client: echo() });
  await expect(second.createSession({ resume: { sessionId: 's', store } })).rejects.toMatchObject({
    code: 'session_busy',
  });
  await session.closeAsync();
});

test("an erasure closes the session that the other copy has open on an app's own store", async () => {
  const hosts = first.createHosts({ store: memoryStore(), authorize: () => true });
  const session = await second.createSession({ hosts, sessionId: 's', endUserId: 'ada', client: echo() });
  await session.run('hello');
  const { complete } = await hosts.erase({ endUserId: 'ada', reason: 'a test' });
  expect([complete, session.signal.aborted, await hosts.store.get('s')]).toEqual([true, true, null]);
});

test("a session borrows the other copy's MCP host", async () => {
  const mcp = second.createMcpHost({ servers: { small: smallServer() } });
  const client = scriptedModel(['Hello.']);
  const session = await first.createSession({ mcp, client });
  await session.run('hello');
  expect(client.requests[0].tools).not.toHaveLength(0);
  await expect(mcp.dispose()).rejects.toMatchObject({ code: 'sessions_active' });
  await session.closeAsync();
  await mcp.dispose();
});
