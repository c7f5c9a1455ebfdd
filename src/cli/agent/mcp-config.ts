import { createReadStream } from 'node:fs';
import { resolve } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { parseEnv } from 'node:util';
import { getNodeValue, parseTree, printParseErrorCode, type Node, type ParseError } from 'jsonc-parser';
import * as z from 'zod';
import { TansrSdkError, type McpServer } from '../../index.js';
import { expand, expandHome, variablesOf, type Variables } from './mcp-variables.js';

export type McpServers = Readonly<Record<string, McpServer>>;

export interface McpConfig {
  readonly servers: McpServers;
  /** Settings of other programs that share the file, and whatever else in it is not used. */
  readonly ignored: readonly string[];
}

const MAX_FILE_BYTES = 2 ** 20;

/** Where programs keep their servers. */
const SECTIONS = [['mcpServers'], ['servers'], ['mcp', 'servers'], ['mcp.servers'], ['context_servers']];
/** Other programs' words for ours. */
const SYNONYMS = new Map([
  ['serverUrl', 'url'],
  ['httpUrl', 'url'],
  ['environment', 'env'],
  ['transport', 'type'],
  ['transportType', 'type'],
]);

const text = z.string('must be a string');
const filled = text.min(1, 'must not be empty');
const flag = z.boolean('must be true or false').optional();
const scalar = z.union([text, z.number(), z.boolean()], 'must be a string');
const pairs = z.record(z.string(), scalar.nullable(), 'must be an object').optional();
const SHARED = { type: text.optional(), disabled: flag, enabled: flag, optional: flag };
const HTTP = z.object({ ...SHARED, url: text, headers: pairs });
const STDIO = z.object({
  ...SHARED,
  command: z.union([filled, z.array(filled).min(1, 'must not be empty')], 'must be a string'),
  args: z.array(scalar, 'must be an array').optional(),
  cwd: text.optional(),
  env: pairs,
  envFile: filled.optional(),
});

/** Reads the file in which editors and desktop agents keep their servers. No message quotes a value: they hold keys. */
export async function readMcpConfig(file: string, environment: NodeJS.ProcessEnv): Promise<McpConfig> {
  const root = parse(file, await readText(file, 'the path given to --mcp-config'));
  const inputs = child(root, 'inputs');
  const variables = variablesOf(file, environment, inputs && getNodeValue(inputs));
  const servers = new Map<string, McpServer>();
  const places = new Map<string, string>();
  const ignored: string[] = [];
  for (const { name, place, node } of entriesOf(root, file)) {
    if (places.has(name)) ignored.push(`${places.get(name)} (a later server has its name)`);
    places.set(name, place);
    servers.delete(name);
    if (node.type !== 'object') throw invalid(`${file}: ${place}`, 'must be an object');
    const entry = getNodeValue(node) as Record<string, unknown>;
    if (entry.disabled === true || entry.enabled === false) continue;
    try {
      servers.set(
        name,
        await toServer(entry, `${file}: ${place}`, variables, (key) => ignored.push(`${place}.${key}`)),
      );
    } catch (error) {
      if (entry.optional !== true || !(error instanceof TansrSdkError)) throw error;
      ignored.push(`${place} (${error.message})`);
    }
  }
  return { servers: Object.fromEntries(servers), ignored };
}

export function unsupportedSse(path: string): TansrSdkError {
  return invalid(path, 'uses the old SSE transport. Give its Streamable HTTP address, with the type "http"');
}

async function readText(file: string, source: string): Promise<string> {
  const bytes = await buffer(createReadStream(file, { end: MAX_FILE_BYTES })).catch((cause: NodeJS.ErrnoException) => {
    throw new TansrSdkError('invalid_options', `Cannot read ${file} (${cause.code}). Check ${source}.`, { cause });
  });
  if (bytes.length > MAX_FILE_BYTES)
    throw new TansrSdkError('limit_exceeded', `${file} is over 1 MiB. Check ${source}.`);
  try {
    if (!bytes.includes(0)) return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    // Refused below, like UTF-16.
  }
  throw invalid(file, 'is not UTF-8 text. Save it as UTF-8');
}

function parse(file: string, source: string): Node {
  const errors: ParseError[] = [];
  let root: Node | undefined;
  try {
    root = parseTree(source, errors, { allowTrailingComma: true, allowEmptyContent: true });
  } catch {
    throw invalid(file, 'is nested too deeply. Give --mcp-config a file with only the servers');
  }
  if (errors[0]) {
    const where = `line ${source.slice(0, errors[0].offset).split('\n').length} (${printParseErrorCode(errors[0].error)})`;
    throw invalid(file, `is not JSON at ${where}. Look for a code fence, curly quote, missing comma or lone backslash`);
  }
  if (!root) throw invalid(file, 'is empty. Add the servers, or leave out --mcp-config');
  return root;
}

/** From the tree, where a name that is used twice still shows. */
function entriesOf(root: Node, file: string): { name: string; place: string; node: Node }[] {
  const at = (path: string[]): Node[] =>
    path.reduce((nodes, key) => nodes.flatMap(members).flatMap(([name, node]) => (name === key ? node : [])), [root]);
  const holdsServers = (node: Node): boolean =>
    members(node).some(([, server]) => ['command', 'url'].some((key) => child(server, key)));
  // Claude Code keeps a project's own servers under its path. Its plugins, and opencode, use no word for "servers".
  const named = [...SECTIONS, ['projects', process.cwd(), 'mcpServers']].filter((path) => at(path).length > 0);
  const paths = named.length > 0 ? named : [['mcp'], []].filter((path) => at(path).some(holdsServers)).slice(0, 1);
  if (paths.length === 0 || paths.flatMap(at).some(({ type }) => type !== 'object')) {
    throw invalid(file, 'must have the form { "mcpServers": { "name": { "command": … } } }');
  }
  return paths.flatMap((path) =>
    at(path)
      .flatMap(members)
      .filter(([name, node]) => node.type === 'object' || !/^(\$|\/\/|_)/.test(name)) // `$schema`, or a comment.
      .map(([name, node]) => ({ name, place: [...path, name].join('.'), node })),
  );
}

function members(node: Node): [string, Node][] {
  const properties = node.type === 'object' ? (node.children ?? []) : [];
  return properties.map(({ children = [] }) => [children[0]?.value as string, children[1] as Node]);
}

function child(node: Node, key: string): Node | undefined {
  return members(node).findLast(([name]) => name === key)?.[1];
}

async function toServer(
  written: Record<string, unknown>,
  path: string,
  variables: Variables,
  ignore: (key: string) => void,
): Promise<McpServer> {
  const given = Object.entries(written).filter(([, value]) => value !== null);
  const ourWord = (key: string): string => {
    const word = SYNONYMS.get(key);
    return word && !written[word] && !(word === 'type' && typeof written[key] !== 'string') ? word : key;
  };
  const entry = Object.fromEntries(given.map(([key, value]) => [ourWord(key), value]));
  const schema = schemaOf(entry, path);
  for (const [key] of given) if (!Object.hasOwn(schema.shape, ourWord(key))) ignore(key);
  const { data, error } = schema.safeParse(entry);
  if (!data) throw invalid(`${path}.${z.core.toDotPath(error.issues[0]?.path ?? [])}`, `${error.issues[0]?.message}`);

  const fill = (value: unknown, key: string): string => expand(String(value), `${path}.${key}`, variables);
  const fillAll = (values: object = {}, key: string): Record<string, string> => {
    const set = Object.entries(values).filter(([, value]) => value !== null);
    return Object.fromEntries(set.map(([name, value]) => [name, fill(value, `${key}.${name}`)]));
  };
  const { optional } = data;
  if ('url' in data) {
    const url = fill(data.url, 'url');
    const parsed = URL.parse(url);
    if (!parsed || !/^https?:$/.test(parsed.protocol) || parsed.username || parsed.password) {
      throw invalid(`${path}.url`, 'must be an http or https URL without a user name or password');
    }
    return { transport: 'http', url, headers: data.headers && fillAll(data.headers, 'headers'), optional };
  }

  const fillPath = (value: unknown, key: string): string => expandHome(fill(value, key));
  const [program, ...leading] = [data.command].flat();
  const args = [...leading, ...(data.args ?? [])].map((arg, index) => fill(arg, `args[${index}]`));
  const envFile = data.envFile && resolve(variables.workspace, fillPath(data.envFile, 'envFile'));
  const fromFile = envFile
    ? (parseEnv(await readText(envFile, `${path}.envFile`)) as Record<string, string>)
    : undefined;
  return {
    transport: 'stdio',
    command: fillPath(program, 'command'),
    args: args.length > 0 ? args : undefined,
    cwd: data.cwd ? fillPath(data.cwd, 'cwd') : undefined,
    env: (fromFile ?? data.env) && { ...fromFile, ...fillAll(data.env, 'env') },
    optional,
  };
}

function schemaOf({ type, command, url }: Record<string, unknown>, path: string): typeof STDIO | typeof HTTP {
  if (!type) {
    if (!command === !url) throw invalid(path, 'needs either command or url');
    return command ? STDIO : HTTP;
  }
  const word = typeof type === 'string' ? type.toLowerCase().replace(/[-_]/g, '') : '';
  if (word === 'sse') throw unsupportedSse(path);
  if (['stdio', 'local'].includes(word)) return STDIO;
  if (['http', 'streamablehttp', 'remote'].includes(word)) return HTTP;
  throw invalid(`${path}.type`, 'must be "stdio" or "http"');
}

function invalid(path: string, problem: string): TansrSdkError {
  return new TansrSdkError('invalid_options', `${path} ${problem}.`);
}
