import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import type { McpServer } from '../../index.js';
import { TansrSdkError, toSdkError } from '../../errors.js';
import { boolean, checkOptions, httpUrl, invalidOption, isRecord, listOf } from '../../input/options.js';
import { nonEmptyText, oneOf, record, recordOf, required, text, type Rule } from '../../input/options.js';

export type McpServers = Readonly<Record<string, McpServer>>;

export interface McpConfig {
  readonly servers: McpServers;
  /** Settings of other programs that share the file. */
  readonly ignored: readonly string[];
}

const MAX_FILE_BYTES = 2 ** 20;
const VARIABLE = /\$\{(?:env:)?(\w+)(?::-([^${}]*))?\}/g;

const SHARED = { type: oneOf('stdio', 'http', 'streamable-http', 'streamableHttp'), disabled: boolean };
const RULES: Record<McpServer['transport'], Record<string, Rule>> = {
  stdio: { ...SHARED, command: required(nonEmptyText), args: listOf(text), cwd: nonEmptyText, env: recordOf(text) },
  http: { ...SHARED, url: required(text), headers: recordOf(text) },
};

/** Reads the `mcpServers` file that editors and desktop agents share. No message quotes a value: they hold keys. */
export async function readMcpConfig(file: string, environment: NodeJS.ProcessEnv): Promise<McpConfig> {
  const document = parse(file, await readText(file));
  if (!isRecord(document) || !isRecord(document.mcpServers)) {
    throw invalidOption(file, 'must have the form { "mcpServers": { "name": { "command": … } } }');
  }
  const servers: [string, McpServer][] = [];
  const ignored: string[] = [];
  for (const [name, value] of Object.entries(document.mcpServers)) {
    const path = `${file}: mcpServers.${name}`;
    record(value, path);
    const entry = value as Record<string, unknown>;
    if (entry.disabled === true) continue;

    const transport = transportOf(entry, path);
    const known: Record<string, unknown> = {};
    for (const [key, setting] of Object.entries(entry)) {
      if (Object.hasOwn(RULES[transport], key)) known[key] = setting ?? undefined;
      else ignored.push(`mcpServers.${name}.${key}`);
    }
    checkOptions(path, known, RULES[transport]);
    const { type: _type, disabled: _disabled, ...settings } = known;
    const server = { transport, ...(expand(settings, path, environment) as object) } as McpServer;
    if (server.transport === 'http') httpUrl(server.url, `${path}.url`);
    servers.push([name, server]);
  }
  return { servers: Object.fromEntries(servers), ignored };
}

async function readText(file: string): Promise<string> {
  const bytes = await buffer(createReadStream(file, { end: MAX_FILE_BYTES })).catch((error: unknown) => {
    throw toSdkError(error, 'invalid_options', `Cannot read ${file}`, 'Check the path given to --mcp-config.');
  });
  if (bytes.length > MAX_FILE_BYTES) {
    throw new TansrSdkError('limit_exceeded', `${file} is over 1 MiB. Give --mcp-config a file with only the servers.`);
  }
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw invalidOption(file, 'is not UTF-8 text. Save it as UTF-8');
  }
}

function parse(file: string, source: string): unknown {
  if (source.trim() === '') throw invalidOption(file, 'is empty. Add the servers, or leave out --mcp-config');
  try {
    return JSON.parse(source);
  } catch (error) {
    const position = / at position (\d+)/.exec((error as Error).message)?.[1];
    const where = position ? ` at line ${source.slice(0, Number(position)).split('\n').length}` : '';
    throw invalidOption(file, `is not JSON${where}. Look for a comment, code fence, trailing comma or lone backslash`);
  }
}

function transportOf(entry: Record<string, unknown>, path: string): McpServer['transport'] {
  if (entry.type === 'sse') throw unsupportedSse(path);
  if (entry.type) return entry.type === 'stdio' ? 'stdio' : 'http';
  if (!entry.command === !entry.url) throw invalidOption(path, 'needs either command or url');
  return entry.command ? 'stdio' : 'http';
}

export function unsupportedSse(path: string): TansrSdkError {
  return invalidOption(path, 'uses the old SSE transport. Give its Streamable HTTP address, with the type "http"');
}

function expand(value: unknown, path: string, environment: NodeJS.ProcessEnv): unknown {
  if (Array.isArray(value)) return value.map((item, index) => expand(item, `${path}[${index}]`, environment));
  if (isRecord(value)) {
    const entries = Object.entries(value).map(([key, item]) => [key, expand(item, `${path}.${key}`, environment)]);
    return Object.fromEntries(entries);
  }
  if (typeof value !== 'string') return value;
  return value.replace(VARIABLE, (_match, name: string, fallback: string | undefined) => {
    const replacement = fallback === undefined ? environment[name] : environment[name] || fallback;
    if (replacement === undefined) throw invalidOption(path, `uses the environment variable ${name}. Set it`);
    return replacement;
  });
}
