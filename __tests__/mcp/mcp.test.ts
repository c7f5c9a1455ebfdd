import { expect, test } from '@jest/globals';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { json } from 'node:stream/consumers';
import { z } from 'zod';
import { Scope } from '../../src/lifecycle/scope.js';
import { attachMcp, createMcpHost } from '../../src/mcp/index.js';
import { defineTool, toTool } from '../../src/tools/define-tool.js';
import { loadSkills } from '../../src/tools/skills.js';

const { signal } = new AbortController();
const stdio = (command: string, ...args: string[]) => ({ transport: 'stdio' as const, command, args });
const real = (name: string, arg: string) =>
  stdio(process.execPath, `node_modules/@modelcontextprotocol/server-${name}/dist/index.js`, arg);
const close = (scope: Scope) => {
  scope.close();
  return scope.drain({ timeoutMs: 20_000 });
};

test('a borrowed host serves real servers, and is disposed only after its borrower', async () => {
  const host = createMcpHost({ servers: { fs: real('filesystem', 'docs'), all: real('everything', 'stdio') } });
  const scope = new Scope();
  const tools = await attachMcp(host, scope, signal);
  const run = (name: string, args = {}) => tools.find((tool) => tool.name === name)!.run(args, { signal });
  expect(JSON.stringify(await run('mcp__all__echo', { message: 'hello' }))).toContain('hello');
  expect(JSON.stringify(await run('mcp__fs__list_allowed_directories'))).toContain('docs');
  await expect(host.dispose()).rejects.toMatchObject({ code: 'sessions_active' });
  await close(scope);
  await host.dispose();
  expect((await host.drain()).cleanupEvidence).toContainEqual({ resource: 'mcp', level: 'transport-completion' });
}, 60_000);

test('a stubborn tree under a shell is gone when the receipt says completed', async () => {
  const scope = new Scope();
  const tree = stdio('sh', '-c', 'node __tests__/fixtures/stubborn-mcp-server.mjs; true');
  const [tool] = await attachMcp({ servers: { tree }, killGraceMs: 50 }, scope, signal);
  expect((await close(scope)).status).toBe('completed');
  for (const pid of tool!.description.split(' ')) expect(() => process.kill(Number(pid), 0)).toThrow('ESRCH');
}, 60_000);

test.each([stdio('./no-such-program'), stdio('false')])('a server that fails to start is named', async (broken) => {
  const scope = new Scope();
  await expect(attachMcp({ servers: { broken } }, scope, signal)).rejects.toThrow('MCP server broken did not connect');
  expect((await close(scope)).status).toBe('completed');
});

test('a zod schema checks the arguments before the handler runs', async () => {
  const schema = z.object({ n: z.number() });
  const tool = await toTool(defineTool({ name: 'double', description: '', schema, handler: ({ n }) => n * 2 }));
  expect(await tool.run({ n: 2 }, { signal })).toEqual({ content: '4' });
  expect(await tool.run({ n: 'two' }, { signal })).toMatchObject({ isError: true });
});

test.each([200, 405, 0])(
  'DELETE is sent and close is bounded when its answer is %d (0: none)',
  async (status) => {
    let deletes = 0;
    const server = createServer(async (request, response) => {
      if (request.method === 'DELETE') deletes++;
      if (request.method === 'DELETE') return status && response.writeHead(status).end();
      if (request.method !== 'POST') return response.writeHead(405).end();
      const { id, params } = (await json(request)) as { id?: number; params?: { protocolVersion: string } };
      if (id === undefined) return response.writeHead(202).end();
      const serverInfo = { name: 'mock', version: '1' };
      const page = (name: string) => ({ tools: [{ name, inputSchema: { type: 'object' } }] });
      const list = params && 'cursor' in params ? page('a') : { ...page('b'), nextCursor: 'more' };
      const result = { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo, ...list };
      response.writeHead(200, { 'content-type': 'application/json', 'mcp-session-id': 'one' });
      return response.end(JSON.stringify({ jsonrpc: '2.0', id, result }));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    try {
      const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
      const scope = new Scope();
      const tools = await attachMcp({ servers: { web: { transport: 'http', url } } }, scope, signal);
      expect(tools.map((tool) => tool.name)).toEqual(['mcp__web__a', 'mcp__web__b']);
      expect((await close(scope)).status).toBe('completed');
      expect(deletes).toBe(1);
    } finally {
      server.close().closeAllConnections();
    }
  },
  30_000,
);

test('100 servers that fail to start leave no descriptor', async () => {
  const before = readdirSync('/dev/fd').length;
  for (let cycle = 0; cycle < 100; cycle++) {
    const scope = new Scope();
    await expect(attachMcp({ servers: { broken: stdio('false') } }, scope, signal)).rejects.toThrow('broken');
    expect((await close(scope)).status).toBe('completed');
  }
  expect(readdirSync('/dev/fd').length).toBeLessThanOrEqual(before);
}, 60_000);

test('a skill saved with a BOM and CRLF is listed, and loaded on demand', async () => {
  const dir = mkdtempSync(`${tmpdir()}/skills-`);
  mkdirSync(`${dir}/tea`);
  writeFileSync(`${dir}/tea/SKILL.md`, '\uFEFF---\r\ndescription: Makes tea\r\n---\r\nBoil water.\r\n');
  const [tool] = await loadSkills({ dirs: [dir] }).finally(() => rmSync(dir, { recursive: true }));
  expect(tool!.description).toContain('- tea: Makes tea');
  expect(await tool!.run({ name: 'tea' }, { signal })).toEqual({ content: 'Boil water.' });
});
