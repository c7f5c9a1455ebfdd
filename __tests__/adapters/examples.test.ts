import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { temporaryDirectory, testKey } from '../support/basics.js';

const ROOT = fileURLToPath(new URL('../..', import.meta.url));
const run = promisify(execFile);

/** An app with a copy of the package, in which `ai` is that one of the installed versions. */
function app(ai) {
  const outer = temporaryDirectory();
  symlinkSync(join(ROOT, 'node_modules'), join(outer, 'node_modules'));
  const root = join(outer, 'app');
  const sdk = join(root, 'node_modules/@tansr/sdk');
  mkdirSync(sdk, { recursive: true });
  for (const name of ['dist', 'package.json']) cpSync(join(ROOT, name), join(sdk, name), { recursive: true });
  symlinkSync(join(ROOT, 'node_modules', ai), join(root, 'node_modules/ai'));
  const provider = 'node_modules/@ai-sdk/openai-compatible';
  mkdirSync(join(root, 'node_modules/@ai-sdk'));
  symlinkSync(join(ROOT, ai === 'ai-6' ? `${provider}-2` : provider), join(root, provider));
  cpSync(join(ROOT, 'examples/adapters'), root, { recursive: true });
  return root;
}

/** Runs the example, and calls `atApproval` with the process if it asks for one. */
async function runExample(cwd, script, atApproval) {
  const child = spawn(process.execPath, [script, 'data'], { cwd });
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].setEncoding('utf8').on('data', (text) => (output[name] += text));
  child.stdout.on('data', (text) => text.includes('Approve') && atApproval(child));
  const [code, signal] = await once(child, 'close');
  return { code, signal, ...output };
}

test.each([
  ['ai-sdk.mjs', 'ai-6', 6],
  ['ai-sdk.mjs', 'ai', 7],
  ['openai-agents.mjs', 'ai', 7],
])(
  '%s (with %s) is killed at an approval, runs the tool once in a new process, and is searched and erased',
  async (script, ai, major) => {
    const cwd = app(ai);
    expect(parseInt(JSON.parse(readFileSync(join(cwd, 'node_modules/ai/package.json'), 'utf8')).version)).toBe(major);
    const killed = await runExample(cwd, script, (child) => child.kill('SIGKILL'));
    const approved = await runExample(cwd, script, (child) => child.stdin.end('y\n'));
    const again = await runExample(cwd, script, (child) => child.stdin.end('y\n'));

    expect(killed).toMatchObject({ signal: 'SIGKILL', stdout: expect.stringContaining('A-17') });
    const stdout = expect.stringMatching(/The shop says: .*Order A-17 is refunded.*\nShutdown: completed\n$/);
    expect([approved, again]).toMatchObject([0, 0].map((code) => ({ code, stdout })));
    expect([killed, approved, again].map((one) => one.stdout.split('Refunding').length - 1)).toEqual([0, 1, 0]);

    const hosts = createHosts({ directory: join(cwd, 'data'), key: testKey(1, 'example'), authorize: () => true });
    const found = async (text) => (await hosts.search({ endUserId: 'ada', text })).map(({ sessionId }) => sessionId);
    expect(await found('teapot came cracked')).toContain('refund');
    expect(await found('The shop says')).toContain('refund');
    expect(await hosts.verify({ all: true })).toMatchObject({ ok: true });
    expect(await hosts.erase({ endUserId: 'ada' })).toMatchObject({ complete: true, erased: ['refund'] });
    expect(await found('teapot')).toEqual([]);
    expect((await hosts.list({ all: true })).sessions).toEqual([]);
    await hosts.shutdown();
  },
  120_000,
);

test.each([
  ['ai-sdk', 'ai', /@openai|@langchain/],
  ['openai-agents', '@openai/agents', /@langchain|node_modules\/ai\//],
])('importing %s loads no other framework, and neither MCP nor the server', async (entry, own, others) => {
  const cwd = app('ai');
  // What the framework itself goes on to load is its own affair.
  const hooks = `import { appendFileSync } from 'node:fs';
    export async function resolve(specifier, context, next) {
      const resolved = await next(specifier, context);
      if (context.parentURL?.includes('/@tansr/sdk/')) appendFileSync('loaded.txt', resolved.url + '\\n');
      return resolved;
    }`;
  writeFileSync(join(cwd, 'hooks.mjs'), hooks);
  const main = `import { register } from 'node:module';
    register('./hooks.mjs', import.meta.url);
    await import('@tansr/sdk/${entry}');`;
  writeFileSync(join(cwd, 'main.mjs'), main);
  await run(process.execPath, ['main.mjs'], { cwd });
  const loaded = readFileSync(join(cwd, 'loaded.txt'), 'utf8').split('\n');
  expect(loaded).toContainEqual(expect.stringContaining(`node_modules/${own}/`));
  const unwanted = /@modelcontextprotocol|cross-spawn|hono|dist\/serve\/|dist\/cli\//;
  expect(loaded.filter((url) => others.test(url) || unwanted.test(url))).toEqual([]);
});

test('a process that never shuts down closes its session, and ends', async () => {
  const cwd = app('ai');
  const main = `import { createChatStore } from '@tansr/sdk/ai-sdk';
    import { createHosts } from '@tansr/sdk/extensions';
    const hosts = createHosts({ directory: 'data', key: { id: 'k', bytes: Buffer.alloc(32, 1) } });
    await createChatStore(hosts).save({ sessionId: 'chat', messages: [{ id: 'u', role: 'user', parts: [] }] });
    console.log(hosts.sessions().length, process.getActiveResourcesInfo().includes('Timeout'));
    process.on('exit', () => console.log(hosts.sessions().length));`;
  writeFileSync(join(cwd, 'main.mjs'), main);
  expect((await run(process.execPath, ['main.mjs'], { cwd })).stdout).toBe('1 false\n0\n');
});
