import { writeFileSync } from 'node:fs';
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

test('variables are expanded once, with their defaults', async () => {
  const args = ['${A}', '${env:A}/${B:-b}', '${EMPTY:-c}${EMPTY}', '$A'];
  const { servers } = await read(withServer({ command: 'x', args }), { A: '${B}$&', EMPTY: '' });
  expect(servers.a.args).toEqual(['${B}$&', '${B}$&/b', 'c', '$A']);
});

test.each([
  ['', 'is empty'],
  ['```json\n{}\n```', 'code fence'],
  ['{\n"mcpServers": {\n"a": { "command": "SECRET", }}}', 'is not JSON at line 3'],
  ['{ "mcpServers": SECRET }', 'is not JSON'],
  [Buffer.from(`\ufeff${withServer({ command: 'SECRET' })}`, 'utf16le'), 'Save it as UTF-8'],
  [Buffer.from(withServer({ command: 'é' }), 'latin1'), 'Save it as UTF-8'],
  ['{ "servers": {} }', 'must have the form { "mcpServers"'],
  [withServer('SECRET'), 'mcpServers.a must be an object'],
  [withServer({ comand: 'SECRET' }), 'mcpServers.a needs either command or url'],
  [withServer({ command: 'x', url: 'https://a.example' }), 'mcpServers.a needs either command or url'],
  [withServer({ command: 'x', args: 'SECRET' }), 'mcpServers.a.args must be an array'],
  [withServer({ command: 'x', env: { PORT: 80 } }), 'mcpServers.a.env.PORT must be a string'],
  [withServer({ command: 'x', disabled: 'true' }), 'mcpServers.a.disabled must be true or false'],
  [withServer({ command: 'x', env: { K: '${UNSET}' } }), 'mcpServers.a.env.K uses the environment variable UNSET'],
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
