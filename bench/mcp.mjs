import { fileURLToPath } from 'node:url';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { Scope } from '../dist/lifecycle/scope.js';
import { attachMcp } from '../dist/mcp/index.js';

const script = (path) => ({ command: process.execPath, args: [fileURLToPath(import.meta.resolve(path))] });
const polite = script('@modelcontextprotocol/server-everything/dist/index.js');
const stubborn = script('../__tests__/fixtures/stubborn-mcp-server.mjs');
/** The official client waits 2 s after EOF and 2 s after SIGTERM, then gives up on the tree. */
const OFFICIAL_PATIENCE_MS = 4000;

export default async function () {
  const one = await closeOurs(polite, 1);
  return [
    row('Close an MCP server', 'official client', one, await closeOfficial(polite), 1.25),
    row('Close 20 MCP servers', 'one server', await closeOurs(polite, 20), one, 2),
    row('End a stubborn tree', 'official time limit', await closeOurs(stubborn, 1), OFFICIAL_PATIENCE_MS, 1),
  ];
}

function row(work, beside, ours, peer, atMost) {
  return { work, beside, ours, peer, unit: 'ms', ratio: ours / peer, target: { atMost } };
}

async function closeOurs(server, count) {
  const entries = Array.from({ length: count }, (_, index) => [`s${index}`, { transport: 'stdio', ...server }]);
  const scope = new Scope();
  await attachMcp({ servers: Object.fromEntries(entries) }, scope, new AbortController().signal);
  const start = performance.now();
  scope.close();
  const { status } = await scope.drain({ timeoutMs: 30_000 });
  if (status !== 'completed') throw new Error(`Closing ended as ${status}.`);
  return performance.now() - start;
}

async function closeOfficial(server) {
  const client = new Client({ name: 'bench', version: '1' });
  await client.connect(new StdioClientTransport({ ...server, stderr: 'ignore' }));
  await client.listTools();
  const start = performance.now();
  await client.close();
  return performance.now() - start;
}
