import { expect, test } from '@jest/globals';
import { z } from 'zod';
import { Scope } from '../../src/lifecycle/scope.js';
import { attachMcp, createMcpHost } from '../../src/mcp/index.js';
import { defineTool, toTool } from '../../src/tools/define-tool.js';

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
