import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { createMcpHost } from '../../src/index.js';
import { temporaryDirectory } from '../support/basics.js';
import { realServer, scriptedServer, toolSession } from '../support/mcp.js';

const tool = (name, more) => ({ name, inputSchema: { type: 'object', ...more } });
const text = (value) => ({ type: 'text', text: value });
const blob = (uri, mimeType) => ({ type: 'resource', resource: { uri, mimeType, blob: 'AAAA' } });

test('all of a result reaches the history, and nothing twice', async () => {
  const { session, call } = await toolSession({ mcp: { servers: { s: scriptedServer({}) } } });
  const seen = async (content, structuredContent) =>
    (await call('mcp__s__do', { result: { content, structuredContent } })).content;
  expect(await seen([text('Found 1.')], { ids: [7] })).toBe('Found 1.\n{"ids":[7]}');
  expect(await seen([text('{ "ids": [7] }')], { ids: [7] })).toBe('{ "ids": [7] }');
  expect(await seen([text('7')], { result: 7 })).toBe('7');
  expect(await seen([], { ids: [] })).toBe('{"ids":[]}');
  expect(await seen([text('a'), { type: 'json', json: 1 }])).toBe('a\n{"type":"json","json":1}');
  const audio = { type: 'audio', mimeType: 'audio/wav', data: 'AAAA' };
  expect(await seen([blob('a://b', 'image/png'), blob('file:///x/a.pdf?v=1', 'application/pdf'), audio])).toEqual([
    { t: 'image', mime: 'image/png', data: 'AAAA' },
    { t: 'file', mime: 'application/pdf', data: 'AAAA', name: 'a.pdf' },
    { t: 'file', mime: 'audio/wav', data: 'AAAA' },
  ]);
  await session.closeAsync();
});

test('a bad tool costs only itself, and every borrower hears of it', async () => {
  const bad = [
    { name: 'bare' },
    tool('scalar', { type: 'string' }),
    tool('python', { properties: { a: { type: 'str' } } }),
    tool('draft3', { properties: { a: { required: true } } }),
    tool('dangling', { properties: { a: { $ref: '#/$defs/gone' } } }),
    tool('do'),
  ];
  const good = [
    {
      name: 'untyped',
      description: null,
      inputSchema: { properties: { type: true, required: { $ref: '#/properties/type' } } },
    },
    { ...tool('output'), outputSchema: { type: 'nonsense' } },
  ];
  await using mcp = createMcpHost({ servers: { s: scriptedServer({ tools: [...bad, null, ...good] }) } });
  for (let count = 0; count < 2; count += 1) {
    const { call, toolNames, warnings } = await toolSession({ mcp });
    const { content } = await call('mcp__s__output', { result: { content: [text('ran')] } });
    const causes = [...bad.map(({ name }) => `"${name}"`), 'no name'];
    expect(await warnings()).toEqual(causes.map((cause) => expect.stringMatching(`^mcp_tool_skipped: .*${cause}`)));
    expect([content, toolNames()]).toEqual(['ran', ['mcp__s__do', 'mcp__s__output', 'mcp__s__untyped']]);
  }
});

test('no tool of the reference servers is taken for a bad one', async () => {
  const servers = { all: realServer('everything'), fs: realServer('filesystem', temporaryDirectory()) };
  expect(await (await toolSession({ mcp: { servers } })).warnings()).toEqual([]);
});

test.each([false, true])("a change of tools is in every borrower's next request (2026-07-28: %s)", async (isModern) => {
  await using mcp = createMcpHost({ servers: { s: scriptedServer({ isModern }) } });
  const custom = [{ name: 'mcp__s__mine', description: 'Mine', handler: () => 'mine' }];
  const [first, second] = [await toolSession({ mcp }), await toolSession({ mcp, tools: { custom } })];
  await first.call('mcp__s__do', { tools: [tool('z'), tool('mine'), tool('a')] });
  const { content } = await second.call('mcp__s__mine');
  const heard = [await first.warnings(), await second.warnings()];
  const names = ['mcp__s__a', 'mcp__s__mine', 'mcp__s__z'];
  expect([first.toolNames(), second.toolNames(), content]).toEqual([names, names, 'mine']);
  expect(heard).toEqual([[], [expect.stringMatching(/^mcp_tool_skipped: .*mcp__s__mine/)]]);
});

test('an optional server that is down is left out with a warning, and is tried again for the next session', async () => {
  const ready = join(temporaryDirectory(), 'ready');
  const { command, args } = scriptedServer({});
  const late = {
    transport: 'stdio',
    command: 'sh',
    args: ['-c', 'test -e "$0" && exec "$@"', ready, command, ...args],
  };
  await using mcp = createMcpHost({ servers: { late: { ...late, optional: true }, s: scriptedServer({}) } });
  for (let count = 0; count < 3; count += 1) {
    if (count === 2) writeFileSync(ready, '');
    const { session, toolNames, warnings } = await toolSession({ mcp });
    await session.run('hi');
    expect([await warnings(), toolNames()]).toEqual(
      existsSync(ready)
        ? [[], ['mcp__late__do', 'mcp__s__do']]
        : [[expect.stringMatching(/^mcp_server_skipped: MCP server late .*code 1/)], ['mcp__s__do']],
    );
  }
});
