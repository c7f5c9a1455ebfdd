import type { Transport } from '@modelcontextprotocol/client';
import { boolean, callback, httpUrl, integer, isRecord, listOf, nonEmptyText, oneOf } from '../input/options.js';
import { recordOf, required, shape, text, type Rule } from '../input/options.js';
import type { Settling } from '../lifecycle/await-settled.js';

interface ServerOptions {
  /** If it does not connect, the session goes on without it, with a warning. */
  readonly optional?: boolean;
}

export interface StdioServer extends ServerOptions {
  readonly transport: 'stdio';
  readonly command: string;
  readonly args?: readonly string[];
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
}

export interface HttpServer extends ServerOptions {
  readonly transport: 'http';
  readonly url: string;
  readonly headers?: Readonly<Record<string, string>>;
}

export type McpServer = StdioServer | HttpServer;

export type McpTransport = Transport & Settling;

export interface McpHostOptions {
  readonly servers: Readonly<Record<string, McpServer>>;
  /** Makes a server's transport in place of ours: a new one each time that it is called. */
  readonly connectFactory?: (name: string, server: McpServer) => McpTransport | Promise<McpTransport>;
  /** How long each graceful step of closing may take. Default 1500. */
  readonly killGraceMs?: number;
}

const transport = required(oneOf('stdio', 'http'));
const http = shape({ transport, optional: boolean, url: required(httpUrl), headers: recordOf(text) });
const stdio = shape({
  transport,
  optional: boolean,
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
