import { isAbsolute } from 'node:path';
import type { McpServer as AcpServer, NewSessionRequest } from '@agentclientprotocol/sdk';
import { TansrSdkError, type McpServer } from '../../../index.js';
import { unsupportedSse, type McpServers } from '../mcp-config.js';

/** The client's servers. Those that are programs start in the session's working directory. */
export function fromAcpServers({ cwd, mcpServers }: NewSessionRequest): McpServers {
  if (!isAbsolute(cwd)) throw new TansrSdkError('invalid_options', 'cwd must be an absolute path.');
  const servers = Object.fromEntries(mcpServers.map((server) => [server.name, toConfig(server, cwd)]));
  if (Object.keys(servers).length < mcpServers.length)
    throw new TansrSdkError('invalid_options', 'mcpServers has a name twice. Rename one.');
  return servers;
}

function toConfig(server: AcpServer, cwd: string): McpServer {
  if ('command' in server) {
    return { transport: 'stdio', command: server.command, args: server.args, cwd, env: toRecord(server.env) };
  }
  if (server.type === 'sse') throw unsupportedSse(`mcpServers.${server.name}`);
  return { transport: 'http', url: server.url, headers: toRecord(server.headers) };
}

function toRecord(pairs: readonly { name: string; value: string }[]): Record<string, string> {
  return Object.fromEntries(pairs.map(({ name, value }) => [name, value]));
}
