import { mkdirSync, writeFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { readMcpConfig } from '../../../src/cli/agent/mcp-config.js';
import { temporaryDirectory } from '../../support/basics.js';

function read(content, environment = {}) {
  const file = join(temporaryDirectory(), 'mcp.json');
  writeFileSync(file, content);
  return readMcpConfig(file, environment);
}

const withServer = (server) => JSON.stringify({ mcpServers: { a: server } });

test("the usual file gives its servers, without the disabled ones, and names other programs' settings", async () => {
  const mcpServers = {
    files: { command: 'npx', args: ['-y', 'żółw'], env: { A: 'b' }, cwd: '/srv', autoApprove: [] },
    docs: { type: 'streamable-http', url: 'https://docs.example/mcp', headers: { 'X-Key': 'k' } },
    wiki: { url: 'https://wiki.example/mcp', headers: null, disabled: false },
    off: { type: 'sse', disabled: true },
  };
  const text = JSON.stringify({ theme: 'dark', mcpServers }, null, 2);
  const expected = {
    servers: {
      files: { transport: 'stdio', command: 'npx', args: ['-y', 'żółw'], env: { A: 'b' }, cwd: '/srv' },
      docs: { transport: 'http', url: 'https://docs.example/mcp', headers: { 'X-Key': 'k' } },
      wiki: { transport: 'http', url: 'https://wiki.example/mcp' },
    },
    ignored: ['mcpServers.files.autoApprove'],
  };
  expect(await read(text)).toEqual(expected);
  expect(await read(`\ufeff${text.replaceAll('\n', '\r\n')}`)).toEqual(expected);
});

const PROGRAM = '{ "command": "npx", "args": ["x", 1], "env": { "PORT": 80, "UNSET": null } }';

test.each([
  ['with comments and trailing commas', `// Mine\n{ "mcpServers": { /* one */ "//": "a note", "a": ${PROGRAM}, }, }`],
  ['by VS Code', `{ "inputs": [], "servers": { "a": ${PROGRAM} } }`],
  ["in VS Code's settings", `{ "mcp": { "servers": { "a": ${PROGRAM} } } }`],
  ['by Zed', `{ "context_servers": { "a": ${PROGRAM} } }`],
  ['for a plugin', `{ "a": ${PROGRAM} }`],
  ['for one project', `{ "projects": { ${JSON.stringify(process.cwd())}: { "mcpServers": { "a": ${PROGRAM} } } } }`],
  [
    'by opencode',
    '{ "mcp": { "a": { "type": "local", "command": ["npx", "x", "1"], "environment": { "PORT": "{env:P}" } } } }',
  ],
])('a file written %s loads', async (_, content) => {
  const a = { transport: 'stdio', command: 'npx', args: ['x', '1'], env: { PORT: '80' } };
  expect(await read(content, { P: '80' })).toEqual({ servers: { a }, ignored: [] });
});

test.each(['serverUrl', 'httpUrl'])('%s is an address', async (key) => {
  const { servers } = await read(withServer({ [key]: 'https://a.example' }));
  expect(servers.a).toEqual({ transport: 'http', url: 'https://a.example' });
});

test("an editor's variables, inputs and envFile are those of the project that holds the file", async () => {
  const project = temporaryDirectory();
  const file = join(project, '.vscode', 'mcp.json');
  const args = ['${workspaceFolder}${/}src', '${userHome}', '${input:api-key}', '${input:port}', '${1%.*}'];
  const a = { command: '~/bin/x', args, envFile: '.env', env: { B: 'own' } };
  mkdirSync(join(project, '.vscode'));
  writeFileSync(join(project, '.env'), '\ufeffA="a b"\r\nB=b\r\n');
  writeFileSync(file, JSON.stringify({ inputs: [{ id: 'port', default: '80' }], servers: { a } }));
  expect((await readMcpConfig(file, { MCP_INPUT_API_KEY: 'k' })).servers.a).toEqual({
    transport: 'stdio',
    command: `${homedir()}/bin/x`,
    args: [join(project, 'src'), homedir(), 'k', '80', '${1%.*}'],
    env: { A: 'a b', B: 'own' },
  });
});

test('a name used twice, and an optional server that cannot be used, are named', async () => {
  const entries =
    '"a": { "command": "x" }, "a": { "command": "y", "optional": true }, "b": { "type": "sse", "optional": true }';
  expect(await read(`{ "mcpServers": { ${entries} } }`)).toEqual({
    servers: { a: { transport: 'stdio', command: 'y', optional: true } },
    ignored: [expect.stringMatching(/^mcpServers.a .*later/), expect.stringMatching(/^mcpServers.b .*SSE/)],
  });
});

test('variables are expanded once, with their defaults', async () => {
  const args = ['${A}', '${env:A}/${B:-b}', '${EMPTY:-c}${EMPTY}', '$A'];
  const { servers } = await read(withServer({ command: 'x', args }), { A: '${B}$&', EMPTY: '' });
  expect(servers.a.args).toEqual(['${B}$&', '${B}$&/b', 'c', '$A']);
});

test.each([
  ['', 'is empty'],
  ['```json\n{}\n```', 'code fence'],
  ['{\n"mcpServers": {\n"a": { "command": "SECRET" "args": [] }}}', 'is not JSON at line 3'],
  ['{ "mcpServers": SECRET }', 'is not JSON'],
  [Buffer.from(`\ufeff${withServer({ command: 'SECRET' })}`, 'utf16le'), 'Save it as UTF-8'],
  [Buffer.from(withServer({ command: 'é' }), 'latin1'), 'Save it as UTF-8'],
  ['{ "server": {} }', 'must have the form { "mcpServers"'],
  [withServer('SECRET'), 'mcpServers.a must be an object'],
  [withServer({ comand: 'SECRET' }), 'mcpServers.a needs either command or url'],
  [withServer({ command: 'x', url: 'https://a.example' }), 'mcpServers.a needs either command or url'],
  [withServer({ command: 'x', args: 'SECRET' }), 'mcpServers.a.args must be an array'],
  [withServer({ command: 'x', env: { PORT: [80] } }), 'mcpServers.a.env.PORT must be a string'],
  [withServer({ command: 'x', disabled: 'true' }), 'mcpServers.a.disabled must be true or false'],
  [withServer({ command: 'x', env: { K: '${UNSET}' } }), 'mcpServers.a.env.K uses the environment variable UNSET'],
  [withServer({ command: '${input:api-key}' }), 'Set the environment variable MCP_INPUT_API_KEY'],
  [withServer({ command: '${command:python.path}' }), "an editor's"],
  [withServer({ command: 'x', envFile: 'absent.env' }), 'mcpServers.a.envFile'],
  ['['.repeat(100_000), 'nested too deeply'],
  [withServer({ type: 'sse', url: 'https://a.example' }), 'SSE'],
  [withServer({ url: 'https://me:SECRET@a.example' }), 'mcpServers.a.url must be'],
])('a wrong file is refused with the place and without a value (%#)', async (content, message) => {
  const error = await read(content).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'invalid_options', message: expect.stringContaining(message) });
  expect(error.message).not.toContain('SECRET');
});

test('a file over 1 MiB is refused', async () => {
  await expect(read(' '.repeat(2 ** 20) + withServer({ command: 'x' }))).rejects.toMatchObject({
    code: 'limit_exceeded',
  });
});
