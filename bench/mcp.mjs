import { fileURLToPath } from 'node:url';
import { Client } from '@modelcontextprotocol/client';
import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import { createSession } from '../dist/index.js';
import { scriptedModel } from '../dist/testing/index.js';
import { completed } from './contenders.mjs';
import { costs, inTurn, timeMs } from './measure.mjs';

const pathOf = (specifier) => fileURLToPath(import.meta.resolve(specifier));
const polite = { command: process.execPath, args: [pathOf('@modelcontextprotocol/server-everything/dist/index.js')] };
const stubborn = { command: process.execPath, args: [pathOf('../__tests__/fixtures/stubborn-mcp-server.mjs')] };
const OFFICIAL = "the official client's close()";

export default async function () {
  const [one, official, twenty] = await inTurn(
    3,
    () => closeOurs(polite, 1),
    () => closeOfficial(polite),
    () => closeOurs(polite, 20),
  );
  const tree = await inTurn(
    1,
    () => closeOurs(stubborn, 1),
    () => closeOfficial(stubborn, endTree),
  );
  return [
    costs('Close an MCP server', OFFICIAL, [one, official], 1.25),
    costs('Close 20 MCP servers', 'closing one', [twenty, one], 1.5),
    costs('End a stubborn process tree', `${OFFICIAL}, which leaves it`, tree, 1),
  ];
}

async function closeOurs(server, count) {
  const servers = Array.from({ length: count }, (_, index) => [`s${index}`, { transport: 'stdio', ...server }]);
  const session = await createSession({ client: scriptedModel([]), mcp: { servers: Object.fromEntries(servers) } });
  return timeMs(() => completed(session.closeAsync()));
}

async function closeOfficial(server, afterwards) {
  const client = new Client({ name: 'bench', version: '1' });
  await client.connect(new StdioClientTransport({ ...server, stderr: 'ignore' }));
  const { tools } = await client.listTools();
  return timeMs(() => client.close()).finally(() => afterwards?.(tools));
}

/** The stubborn server describes its tool by its own process id and its child's. */
function endTree([{ description }]) {
  process.kill(Number(description.split(' ')[1]), 'SIGKILL');
}
