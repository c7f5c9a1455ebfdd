import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { modelEndpoint, refuse } from '../../support/model-endpoint.js';
import { fixture, workspace, WRITE } from './workspace.js';

test('run prints the reply alone, and a later run goes on with the saved session', async () => {
  const { start, requests, savedTexts } = await workspace();
  const first = await start(['run', 'one', '--system', 'Be brief']).ended;
  expect(first).toMatchObject({ code: 0, stdout: 'You said: one\n' });
  expect(requests[0].headers.authorization).toBe('Bearer model-secret');
  expect(requests[0].body).toMatchObject({ model: 'small', messages: [{ role: 'system', content: 'Be brief' }, {}] });

  const [, sessionId] = /Session (\S+)/.exec(first.stderr);
  expect((await start(['run', 'two', '--resume', sessionId, '--model', 'big']).ended).code).toBe(0);
  expect(requests[1].body.model).toBe('big');
  expect(await savedTexts(sessionId)).toEqual(['one', 'You said: one', 'two', 'You said: two']);
});

test('--session creates a session or goes on with it, and - reads the prompt from standard input', async () => {
  const { start, savedTexts } = await workspace();
  await start(['run', 'one', '--session', 's']).ended;
  const second = start(['run', '-', '--session', 's']);
  second.child.stdin.end('żółw 🐢');
  expect((await second.ended).code).toBe(0);
  expect(await savedTexts('s')).toEqual(['one', 'You said: one', 'żółw 🐢', 'You said: żółw 🐢']);
});

test('--json gives every event in order, and last the result with how the cleanup went', async () => {
  const { start } = await workspace();
  const { stdout } = await start(['run', 'hi', '--json', '--session', 's']).ended;
  const lines = stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(lines.pop()).toMatchObject({
    type: 'result',
    sessionId: 's',
    reason: 'completed',
    finalText: 'You said: hi',
    cleanup: 'completed',
  });
  expect(lines.map(({ seq }) => seq)).toEqual(lines.map((_, index) => index + 1));
  expect(lines.map(({ type }) => type).filter((type) => type !== 'cost.usage.updated')).toEqual([
    'session.created',
    'turn.started',
    'msg.text.delta',
    'turn.completed',
    'session.ended',
  ]);
});

test.each([
  [[], ''],
  [['--allow-tool', 'mcp__notes__other'], ''],
  [['--allow-tool', 'mcp__notes__write'], 'x'],
  [['--allow-tools'], 'x'],
])('with the flags %j, a tool that is not read-only writes %j', async (flags, written) => {
  const { start, withNotes, read, serversAlive } = await workspace();
  const { code, stderr } = await start(['run', ...flags, WRITE, ...withNotes()]).ended;
  expect(code).toBe(0);
  expect(read('notes.txt')).toBe(written);
  expect(stderr.includes('add --allow-tool mcp__notes__write')).toBe(written === '');
  expect(serversAlive()).toEqual([false]);
});

test.each(['TANSR_TOKEN', 'TANSR_KEY'])('an MCP server is not given %s', async (name) => {
  const { start, withNotes } = await workspace();
  const { stdout } = await start(['run', '--allow-tools', `call mcp__notes__env {"name":"${name}"}`, ...withNotes()])
    .ended;
  expect(stdout).toBe('Result: unset\n');
});

test('a model error is exit status 1, with the reason and without the key', async () => {
  const { start } = await workspace();
  const { code, stdout, stderr } = await start(['run', 'fail']).ended;
  expect({ code, stdout }).toEqual({ code: 1, stdout: '' });
  expect(stderr).toMatch(/model_error.*400/);
  expect(stderr).not.toContain('model-secret');
});

test('SIGTERM saves the partial reply, and a stubborn server is waited for by name and gone', async () => {
  const { start, withNotes, savedTexts, serversAlive } = await workspace();
  const command = start(['run', 'hold', '--session', 's', ...withNotes('--stubborn')]);
  await command.until('stdout', 'Half');
  command.child.kill('SIGTERM');
  await command.until('stderr', 'Waiting for');
  command.child.kill('SIGHUP');
  expect((await command.ended).code).toBe(143);
  expect(await savedTexts('s')).toEqual(['hold', 'Half']);
  expect(serversAlive()).toEqual([false]);
});

test('a second signal gives up on a commit that hangs, and says so', async () => {
  const { start } = await workspace();
  const args = ['run', 'hold', '--session', 's', '--config', fixture('agent-stuck-store.mjs')];
  const command = start(args, { COMMITS: 'hang' });
  await command.until('stdout', 'Half');
  command.child.kill('SIGINT');
  await command.until('stderr', 'Waiting for');
  command.child.kill('SIGINT');
  expect(await command.ended).toMatchObject({ code: 1, stderr: expect.stringContaining('settlement_forced') });
});

test('after a second signal a stubborn server is gone too, and the partial reply is saved', async () => {
  const { start, withNotes, savedTexts, serversAlive } = await workspace();
  const command = start(['run', 'hold', '--session', 's', ...withNotes('--stubborn')]);
  await command.until('stdout', 'Half');
  command.child.kill('SIGTERM');
  await command.until('stderr', 'Waiting for');
  command.child.kill('SIGTERM');
  await command.ended;
  while (serversAlive()[0]) await setTimeout(20);
  expect(await savedTexts('s')).toEqual(['hold', 'Half']);
});

test('Ctrl-C while a server does not answer leaves no process', async () => {
  const { start, withNotes, serversAlive } = await workspace();
  const command = start(['run', 'hi', ...withNotes('--silent')]);
  while (serversAlive().length === 0) await setTimeout(20);
  command.child.kill('SIGINT');
  expect((await command.ended).code).toBe(130);
  expect(serversAlive()).not.toContain(true);
});

test('a reader that goes away ends the turn, and the session is still saved', async () => {
  const { start, savedTexts } = await workspace();
  const command = start(['run', 'hold', '--session', 's']);
  command.child.stdout.destroy();
  expect((await command.ended).stderr).not.toContain('EPIPE');
  expect(await savedTexts('s')).toEqual(['hold', 'Half']);
});

test.each([
  ['work', 0, /^Session s\n$/m],
  ['fail', 1, /Cleanup ended as failed \(s\/.*commit/],
  ['hang', 1, /Cleanup ended as timeout \(waiting for s\/.*commit/],
])('where commits %s, run exits with %i and says what is unfinished', async (COMMITS, code, report) => {
  const { start } = await workspace();
  const args = ['run', 'hi', '--session', 's', '--config', fixture('agent-stuck-store.mjs')];
  expect(await start(args, { COMMITS }).ended).toMatchObject({ code, stderr: expect.stringMatching(report) });
});

test.each([
  [['run', 'hi'], { TANSR_BASE_URL: '' }, 'TANSR_BASE_URL'],
  [['run', 'hi', '--model-url', 'localhost:8080'], {}, '--model-url'],
  [['run', 'hi'], { TANSR_TOKEN: '' }, 'TANSR_TOKEN'],
  [['run', 'hi'], { TANSR_TOKEN: '', TANSR_BACKEND_TOKEN: 'backend-secret' }, 'TANSR_TOKEN'],
  [['run', ' '], {}, 'prompt is empty'],
  [['run', 'hi', '--session', ''], {}, '--session'],
  [['run', 'hi', '--max-turns', '0'], {}, '--max-turns'],
  [['run', 'hi', '--mcp-config', 'absent.json'], {}, 'absent.json'],
  [['serve'], {}, 'TANSR_SERVE_TOKEN'],
])('%j with %j is wrong usage, names %s and creates nothing', async (args, env, named) => {
  const { start, cwd } = await workspace();
  expect(await start(args, env).ended).toMatchObject({ code: 2, stderr: expect.stringContaining(named) });
  expect(existsSync(join(cwd, 'data'))).toBe(false);
});

test('resuming an unknown session fails, and asks the model nothing', async () => {
  const { start, requests } = await workspace();
  const { code, stderr } = await start(['run', 'hi', '--resume', 'unknown']).ended;
  expect({ code, requests }).toEqual({ code: 1, requests: [] });
  expect(stderr).toContain('session_not_found');
});

test.each([
  ['refuse', 'The model refused'],
  ['block', 'content policy'],
])('a prompt that the provider answers with "%s" is no success', async (prompt, said) => {
  const { start } = await workspace();
  expect(await start(['run', prompt]).ended).toMatchObject({ code: 1, stderr: expect.stringContaining(said) });
  const { code, stdout } = await start(['run', prompt, '--json']).ended;
  expect([code, JSON.parse(stdout.trim().split('\n').at(-1)).refused]).toEqual([1, true]);
});

test("the model's token does not reach the backend, nor the backend's the model", async () => {
  const { start, requests } = await workspace();
  const backend = await modelEndpoint(
    (response) => refuse(response, 403, 'no'),
    () => undefined,
  );
  const command = start(['run', 'hi', '--base-url', backend.baseUrl], { TANSR_BACKEND_TOKEN: 'backend-secret' });
  expect((await command.ended).code).toBe(0);
  expect(backend.requests).toEqual([]);
  expect(requests.map(({ headers }) => headers.authorization)).toEqual(['Bearer model-secret']);
  expect(JSON.stringify(requests)).not.toContain('backend-secret');
});
