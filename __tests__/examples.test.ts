import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { temporaryDirectory } from './support/basics.js';
import { runScript } from './support/fixture-process.js';

const env = { ...process.env, TANSR_BASE_URL: '' };

test("the main job runs on its own sample, prints each refusal, and ends with an erasure's record", async () => {
  const { code, stdout, stderr } = await runScript('examples/main-job/main.mjs', [], { env }).ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout.match(/^refused .*: \w+$/gm).map((line) => line.split(': ')[1])).toEqual([
    'sessions_active',
    'forbidden',
    'delete_in_flight',
    'delete_in_flight',
  ]);
  const [, entry] = /\nerase .*\nrecord +(.*)\n$/.exec(stdout);
  expect(JSON.parse(entry)).toMatchObject({ kind: 'erasure', reason: 'request 81', sessionCount: 2, complete: true });
});

test('the main job names a bad line', async () => {
  const file = join(temporaryDirectory(), 'bad.jsonl');
  writeFileSync(
    file,
    '\ufeff{"messages":[{"role":"user","content":"hi"}]}\r\n\r\n{"messages":[{"role":"nobody"}]}\r\n',
  );
  const { code, stderr } = await runScript('examples/main-job/main.mjs', [file], { env }).ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining('Line 3')]);
});

test.each([
  ['6', 'ai-6'],
  ['7', 'ai'],
])('the own loop stores every call and result on ai %s', async (_major, name) => {
  const asModule = (source) => `data:text/javascript,${encodeURIComponent(source)}`;
  const preload = `import { writeSync } from 'node:fs';
    import { registerHooks } from 'node:module';
    registerHooks({
      resolve(id, context, next) {
        const resolved = next(id.replace(/^ai(?=$|[/])/, '${name}'), context);
        if (id === 'ai') writeSync(1, resolved.url + '\\n');
        return resolved;
      },
    });`;
  const options = { env: { ...env, NODE_OPTIONS: `--import=${asModule(preload)}` } };
  const { code, stdout } = await runScript('examples/own-loop.mjs', [], options).ended;
  expect([code, ...stdout.trim().split('\n')]).toEqual([
    0,
    expect.stringContaining(`/node_modules/${name}/`),
    'Run 1: It is 4 degrees in Oslo. History: 4 messages, archive: 1 turns, lookups: 1, shutdown: completed',
    'Run 2: It is 4 degrees in Oslo. History: 8 messages, archive: 2 turns, lookups: 1, shutdown: completed',
  ]);
});

test('the shutdown hooks example saves the turn on Ctrl-C', async () => {
  const { child, printed, ended } = runScript('examples/shutdown-hooks.mjs');
  await printed('1 ');
  child.kill('SIGINT');
  expect(await ended).toMatchObject({ code: 130, stdout: expect.stringContaining('completed: 2 messages') });
});

test('the shutdown waits for the memory work of the background example', async () => {
  expect(await runScript('examples/background-memory.mjs').ended).toMatchObject({
    code: 0,
    stdout: 'Reply: Noted.\nShutdown: completed\nRemembered: I am allergic to peanuts.\n',
  });
});

test('the Electron example holds the quit until the work is done', async () => {
  const { stdout } = await runScript('examples/electron-quit.mjs').ended;
  expect(stdout).toMatch(/^Quit is held\.\n(.*memory extraction.*\n)*Quit\.\n$/);
});
