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

test('a host connects anew for the next session once a restarted server has forgotten it', async () => {
  const port = await freePort();
  const { inline, stop } = await realHttpServer(port);
  await using mcp = createMcpHost(inline);
  const first = await toolSession({ mcp });
  await stop();
  await realHttpServer(port);
  const lost = await first.call('mcp__all__echo', { message: 'hello' });
  await first.session.closeAsync();
  const second = await toolSession({ mcp });
  const { content } = await second.call('mcp__all__echo', { message: 'hello' });
  await second.session.closeAsync();
  expect([lost.isError, content]).toEqual([true, 'Echo: hello']);
});
