import type { Transport } from '@modelcontextprotocol/client';
import { callback, httpUrl, integer, isRecord, listOf, nonEmptyText, oneOf } from '../input/options.js';
import { recordOf, required, shape, text, type Rule } from '../input/options.js';

export interface StdioServer {
  readonly transport: 'stdio';
  readonly command: string;
  readonly args?: readonly string[];
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
}

export interface HttpServer {
  readonly transport: 'http';
  readonly url: string;
  readonly headers?: Readonly<Record<string, string>>;
}

export type McpServer = StdioServer | HttpServer;

export interface McpHostOptions {
  readonly servers: Readonly<Record<string, McpServer>>;
  /** Makes a server's transport in place of ours. */
  readonly connectFactory?: (name: string, server: McpServer) => Transport | Promise<Transport>;
  /** How long each graceful step of closing may take. Default 1500. */
  readonly killGraceMs?: number;
}

const transport = required(oneOf('stdio', 'http'));
const http = shape({ transport, url: required(httpUrl), headers: recordOf(text) });
const stdio = shape({
  transport,
  command: required(nonEmptyText),
  args: listOf(text),
  cwd: nonEmptyText,
  env: recordOf(text),
});
const server: Rule = (value, path) => (isRecord(value) && value.transport === 'http' ? http : stdio)(value, path);

export const hostOptions: Rule = shape({
  servers: required(recordOf(server)),
  connectFactory: callback,
  killGraceMs: integer(0, 600_000),
});
