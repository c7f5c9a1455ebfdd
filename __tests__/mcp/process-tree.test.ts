import { execFile } from 'node:child_process';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { readProcessTable, readPs } from '../../src/mcp/process-table.js';
import { isAlive, nodeServer, scriptedServer, toolSession } from '../support/mcp.js';

async function runLimited(fixture, argument) {
  const { command, args } = nodeServer(`__tests__/fixtures/${fixture}`, argument);
  return (await promisify(execFile)('sh', ['-c', 'ulimit -n 256; exec "$@"', 'sh', command, ...args])).stdout;
}

async function runApp(mode) {
  const stdout = await runLimited('mcp-browser-app.mjs', mode);
  const [pid, ...statuses] = stdout.trim().split('\n');
  expect(pid).toMatch(/^\d+$/);
  return { pid, statuses };
}

test.each(['lives', 'has crashed'])('a detached child is gone at completed, when its server %s', async (how) => {
  const { session, call } = await toolSession({ mcp: { servers: { s: scriptedServer({}) }, killGraceMs: 50 } });
  const pid = (await call('mcp__s__do', { detach: true })).content;
  expect(isAlive(pid)).toBe(true);
  if (how === 'has crashed') {
    await setTimeout(600); // The survey that follows a call has no event.
    await call('mcp__s__do', { crash: true });
  }
  expect([(await session.closeAsync()).status, isAlive(pid)]).toEqual(['completed', false]);
});

test('a close that cannot read the list of processes fails, and the next one ends them all', async () => {
  const { pid, statuses } = await runApp('descriptors');
  expect([statuses, isAlive(pid)]).toEqual([['failed', 'completed'], false]);
});

test.each([
  ['force', [expect.stringMatching(/^(timeout|failed)$/)]],
  ['exit', []],
])('no process is left by an app that goes before its servers have closed: %s', async (mode, expected) => {
  const { pid, statuses } = await runApp(mode);
  for (let tries = 0; tries < 50 && isAlive(pid); tries += 1) await setTimeout(100);
  expect([statuses, isAlive(pid)]).toEqual([expected, false]);
});

test('ps, which other systems use, tells of a process what /proc does', () => {
  const own = (table) => table.find(({ pid }) => pid === process.pid);
  expect(own(readPs())).toEqual({ ...own(readProcessTable()), parent: process.ppid, identity: expect.any(String) });
});

test.each([
  ['0', 'EMFILE'],
  ['40', 'completed'],
])('a first session with %s free descriptors does not spoil the next', async (free, first) => {
  expect(await runLimited('mcp-short-app.mjs', free)).toBe(`${first} completed\n`);
});
