import { expect, test } from '@jest/globals';
import { temporaryDirectory } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';

test('after dispose the process holds no descriptor, timer or listener of ours, says nothing, and exits by itself', async () => {
  const { code, stdout, stderr } = await runScript('__tests__/fixtures/whole-life.mjs', [temporaryDirectory()]).ended;
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  const { before, after } = JSON.parse(stdout);
  expect(after).toEqual(before);
});

test('many sessions, waiters or tools on one signal make Node print no warning', async () => {
  const { stdout, stderr } = await runScript('__tests__/fixtures/shared-signals.mjs').ended;
  expect({ stdout, stderr }).toEqual({ stdout: 'completed\n', stderr: '' });
});
