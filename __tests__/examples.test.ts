import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { temporaryDirectory } from './support/basics.js';
import { runScript } from './support/fixture-process.js';

const env = { ...process.env, TANSR_BASE_URL: '' };

test('the main job runs on its own sample, and prints each refusal', async () => {
  const { code, stdout, stderr } = await runScript('examples/main-job/main.mjs', [], { env }).ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  expect(stdout.match(/^refused .*: \w+$/gm).map((line) => line.split(': ')[1])).toEqual([
    'sessions_active',
    'forbidden',
    'delete_in_flight',
    'delete_in_flight',
  ]);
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

test('the shutdown hooks example saves the turn on Ctrl-C', async () => {
  const { child, printed, ended } = runScript('examples/shutdown-hooks.mjs');
  await printed('1 ');
  child.kill('SIGINT');
  expect(await ended).toMatchObject({ code: 130, stdout: expect.stringContaining('completed: 2 messages') });
});

test('the Electron example holds the quit until the work is done', async () => {
  const { stdout } = await runScript('examples/electron-quit.mjs').ended;
  expect(stdout).toMatch(/^Quit is held\.\n(.*memory extraction.*\n)*Quit\.\n$/);
});
