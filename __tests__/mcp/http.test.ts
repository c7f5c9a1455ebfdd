import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { afterEach, expect, test } from '@jest/globals';
import { createMcpHost } from '../../src/index.js';
import { runScript } from '../support/fixture-process.js';
import { toolSession } from '../support/mcp.js';
import { freePort } from '../support/services.mjs';
import { outcomeOf } from '../support/world.js';

const MODERN = { resultType: 'complete', ttlMs: 0, cacheScope: 'private' };
const stops = [];
afterEach(() => Promise.all(stops.splice(0).map((stop) => stop())));

/** A server with two pages of tools, which answers DELETE with `deleteStatus`, or never. */
async function smallHttpServer(deleteStatus) {
  const deletes = [];
  const server = createServer(async (request, response) => {
    if (request.headers.authorization !== 'Bearer secret') return response.writeHead(403).end();
    if (request.method === 'DELETE') deletes.push(request.headers['mcp-session-id']);
    if (request.method === 'DELETE') return deleteStatus && response.writeHead(deleteStatus).end();
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { id, params } = await json(request);
    if (id === undefined) return response.writeHead(202).end();
    const page = (name) => ({ tools: [{ name, inputSchema: { type: 'object' } }] });
    const hello = {
      protocolVersion: params?.protocolVersion,
      capabilities: { tools: {} },
      serverInfo: { name: 'small', version: '1' },
    };
    const result = { ...hello, ...(params?.cursor ? page('a') : { ...page('b'), nextCursor: 'more' }) };
    response.writeHead(200, { 'content-type': 'application/json', 'mcp-session-id': 'one' });
    return response.end(JSON.stringify({ jsonrpc: '2.0', id, result }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stops.push(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  return { deletes, web: { transport: 'http', url, headers: { authorization: 'Bearer secret' } } };
}

async function realHttpServer(port) {
  const script = 'node_modules/@modelcontextprotocol/server-everything/dist/index.js';
  const { child, printed, ended } = runScript(script, ['streamableHttp'], { env: { PORT: port } });
  const stop = () => child.kill('SIGKILL') && ended;
  stops.push(stop);
  await once(child.stderr, 'data');
  return { inline: { servers: { all: { transport: 'http', url: `http://127.0.0.1:${port}/mcp` } } }, printed, stop };
}

test.each(['owned', 'borrowed'])(
  'the real server-everything serves calls over HTTP when %s, and is told of the end',
  async (how) => {
    const port = await freePort();
    const { inline, printed } = await realHttpServer(port);
    const host = how === 'borrowed' ? createMcpHost(inline) : undefined;
    const { session, call } = await toolSession({ mcp: host ?? inline });
    expect((await call('mcp__all__echo', { message: 'hello' })).content).toContain('hello');
    expect((await session.closeAsync()).status).toBe('completed');
    await host?.dispose();
    await printed('termination');
  },
);

test.each([200, 405, undefined])('DELETE is sent, and the close is bounded, when its answer is %s', async (status) => {
  const { web, deletes } = await smallHttpServer(status);
  const { session, client } = await toolSession({ mcp: { servers: { web } } });
  await session.run('hi');
  expect(client.requests[0].tools.map(({ name }) => name)).toEqual(['mcp__web__a', 'mcp__web__b']);
  expect((await session.closeAsync()).status).toBe('completed');
  expect(deletes).toEqual(['one']);
});

test('a refused connection names the status', async () => {
  const { web } = await smallHttpServer(200);
  await expect(toolSession({ mcp: { servers: { web: { ...web, headers: {} } } } })).rejects.toThrow('HTTP 403');
});

test("a connectFactory's close is its own evidence, and only what failed is closed again", async () => {
  const { web } = await smallHttpServer(200);
  const closes = [];
  const connectFactory = (name, { url, headers }) => {
    const transport = new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } });
    const close = transport.close.bind(transport);
    transport.close = async () => {
      closes.push(name);
      if (name === 'flaky' && closes.length <= 2) throw new Error('not yet');
      await close();
    };
    return transport;
  };
  const mcp = createMcpHost({ servers: { good: web, flaky: web }, connectFactory });
  await (await toolSession({ mcp })).session.closeAsync();
  expect(await outcomeOf(mcp.dispose())).toBe('mcp_close_failed');
  await mcp.dispose();
  expect(closes.slice(2)).toEqual(['flaky']);
  expect(await mcp.drain()).toMatchObject({
    status: 'completed',
    cleanupEvidence: [{ level: 'connector-close-promise' }],
  });
});

test('a call is answered by a server that has restarted and forgotten the session', async () => {
  const port = await freePort();
  const { inline, stop } = await realHttpServer(port);
  const { call, warnings } = await toolSession({ mcp: inline });
  await stop();
  await realHttpServer(port);
  expect((await call('mcp__all__echo', { message: 'hello' })).content).toBe('Echo: hello');
  expect(await warnings()).toEqual([expect.stringMatching(/^mcp_server_restarted/)]);
});

/** `onCall(response, reply, args)` answers a call. With `isModern` it speaks only the 2026-07-28 protocol. */
async function sessionServer(onCall, { isModern = false } = {}) {
  const sessions = new Set();
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const { id, method, params } = await json(request);
    const send = (status, body, headers) =>
      response
        .writeHead(status, { 'content-type': 'application/json', ...headers })
        .end(JSON.stringify({ jsonrpc: '2.0', id, ...body }));
    const reply = (result, headers) => send(200, { result: { ...(isModern && MODERN), ...result } }, headers);
    const hello = { capabilities: { tools: {} }, serverInfo: { name: 'small', version: '1' } };
    if (isModern && request.headers['mcp-protocol-version'] !== '2026-07-28') {
      return send(400, { error: { code: -32022, message: 'Unsupported', data: { supported: ['2026-07-28'] } } });
    }
    if (method === 'server/discover') return reply({ ...hello, supportedVersions: ['2026-07-28'] });
    if (method === 'initialize') {
      const session = randomUUID();
      sessions.add(session);
      return reply({ ...hello, protocolVersion: params.protocolVersion }, { 'mcp-session-id': session });
    }
    if (!isModern && !sessions.has(request.headers['mcp-session-id'])) return response.writeHead(404).end();
    if (id === undefined) return response.writeHead(202).end();
    if (method === 'tools/list')
      return reply({ tools: [{ name: 't', inputSchema: { type: 'object' } }, { name: 'bad' }] });
    return onCall(response, (text) => reply({ content: [{ type: 'text', text }] }), params.arguments);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  stops.push(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  return { sessions, url, inline: { servers: { s: { transport: 'http', url } } } };
}

test.each(['end', 'destroy'])('a call fails at once, and is not repeated, when its stream meets an %s', async (how) => {
  let calls = 0;
  const { inline } = await sessionServer((response, reply) => {
    if ((calls += 1) > 1) return reply('fine');
    return response.writeHead(200, { 'content-type': 'text/event-stream' }).write(': wait\n\n', () => response[how]());
  });
  const { session, call } = await toolSession({ mcp: inline });
  expect(await call('mcp__s__t')).toMatchObject({ isError: true, content: expect.stringMatching(/cut off.*unknown/) });
  expect([(await call('mcp__s__t')).content, calls]).toEqual(['fine', 2]);
  await session.closeAsync();
});

test('calls that meet an expired session share one new session, and each runs once', async () => {
  const ran = [];
  const { inline, sessions } = await sessionServer((_, reply, { n }) => ran.push(n) && reply(`did ${n}`));
  await using mcp = createMcpHost(inline);
  const users = await Promise.all([0, 1, 2].map(() => toolSession({ mcp })));
  sessions.clear();
  const results = await Promise.all(users.map(({ call }, n) => call('mcp__s__t', { n })));
  await Promise.all(users.map(({ session }) => session.closeAsync()));
  expect(results.map(({ content }) => content)).toEqual(['did 0', 'did 1', 'did 2']);
  expect([ran.length, sessions.size]).toEqual([3, 1]);
});

test("a call may be silent for longer than fetch's own limit", async () => {
  const { url } = await sessionServer((_, reply) => setTimeout(() => reply('late'), 2000));
  const { stdout } = await runScript('__tests__/fixtures/mcp-impatient-app.mjs', [url]).ended;
  expect(stdout).toBe('UND_ERR_HEADERS_TIMEOUT late\n');
});

test('a server that speaks only the 2026-07-28 protocol serves calls over HTTP', async () => {
  const { inline } = await sessionServer((_, reply) => reply('new'), { isModern: true });
  const { call, warnings } = await toolSession({ mcp: inline });
  expect((await call('mcp__s__t')).content).toBe('new');
  expect(await warnings()).toEqual([expect.stringMatching(/^mcp_tool_skipped: .*"bad"/)]);
});

test.each(['settles', 'is forced'])("a close is pending until the transport's own work %s", async (how) => {
  const { inline } = await sessionServer();
  let pending = 1;
  const connectFactory = (_, { url }) =>
    Object.assign(new StreamableHTTPClientTransport(new URL(url)), { settle: () => ({ pending }) });
  const { session } = await toolSession({ mcp: { ...inline, connectFactory } });
  const { pendingWork } = await session.closeAsync({ timeoutMs: 200 });
  expect(pendingWork).toContainEqual(expect.objectContaining({ name: 'MCP server s' }));
  if (how === 'settles') pending = 0;
  const receipt = await session.closeAsync(how === 'settles' ? {} : { force: true, timeoutMs: 100 });
  expect(receipt).toMatchObject({ status: how === 'settles' ? 'completed' : 'failed', pendingWork: [] });
});
