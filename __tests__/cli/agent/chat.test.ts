import { pathToFileURL } from 'node:url';
import { expect, test } from '@jest/globals';
import { fixture, workspace, WRITE } from './workspace.js';

const TERMINAL = { NODE_OPTIONS: `--import ${pathToFileURL(fixture('agent-as-terminal.mjs')).href}` };
const CTRL_C = '\x03';
const CTRL_D = '\x04';

test('chat takes a turn for each piped line, and resumes by id', async () => {
  const { start, savedTexts } = await workspace();
  const first = start(['chat']);
  first.child.stdin.end('one\r\n\r\ntwo');
  const { code, stdout, stderr } = await first.ended;
  expect({ code, stdout }).toEqual({ code: 0, stdout: 'You said: one\nYou said: two\n' });

  const [, sessionId] = /--resume (\S+)/.exec(stderr);
  const second = start(['chat', '--resume', sessionId]);
  second.type('three\n/exit\n');
  expect(await second.ended).toMatchObject({ code: 0, stderr: expect.stringContaining('after 4 messages') });
  expect(await savedTexts(sessionId)).toHaveLength(6);
});

test.each([
  ['as a key', TERMINAL, (chat) => chat.type(CTRL_C)],
  ['as a signal', {}, (chat) => chat.child.kill('SIGINT')],
])('Ctrl-C %s interrupts the turn first, and leaves only when there is none', async (_, env, press) => {
  const { start, withNotes, savedTexts, serversAlive } = await workspace();
  const chat = start(['chat', '--session', 's', ...withNotes()], env);
  chat.type('hold\n');
  await chat.until('stdout', 'Half');
  press(chat);
  await chat.until('stderr', 'Interrupted.');
  chat.type('next\n');
  await chat.until('stdout', 'You said: next\n');
  press(chat);
  expect((await chat.ended).code).toBe(130);
  expect(await savedTexts('s')).toEqual(['hold', 'Half', 'next', 'You said: next']);
  expect(serversAlive()).toEqual([false]);
});

test('chat asks before a tool that is not read-only: no by default, yes for once, always for good', async () => {
  const { start, withNotes, read } = await workspace();
  const chat = start(['chat', ...withNotes()], TERMINAL);
  for (const [answer, written] of [
    ['', ''],
    ['y', 'x'],
    ['a', 'xx'],
    [undefined, 'xxx'],
  ]) {
    chat.type(`${WRITE}\r`);
    if (answer !== undefined) {
      await chat.until('stderr', 'Allow mcp__notes__write?');
      chat.type(`${answer}\r`);
    }
    await chat.until('stdout', 'Result:');
    expect(read('notes.txt')).toBe(written);
  }
  chat.type(CTRL_D);
  expect((await chat.ended).code).toBe(0);
});

test('what was typed before a question does not answer it, and Ctrl-C withdraws it', async () => {
  const { start, withNotes, read } = await workspace();
  const chat = start(['chat', ...withNotes()], TERMINAL);
  chat.type(`${WRITE}\ry\ry`);
  await chat.until('stderr', 'Allow mcp__notes__write?');
  chat.type('\r');
  await chat.until('stdout', 'You said: y');
  chat.type(`${CTRL_C}${WRITE}\r`);
  await chat.until('stderr', 'Allow mcp__notes__write?');
  chat.type(CTRL_C);
  await chat.until('stderr', 'Interrupted.');
  chat.type('yes\r');
  await chat.until('stdout', 'yes');
  expect(read('notes.txt')).toBe('');
});

test('pasted lines are one prompt, and Ctrl-C drops a half-typed one', async () => {
  const { start, savedTexts } = await workspace();
  const chat = start(['chat', '--session', 's'], TERMINAL);
  await chat.until('stderr', '> ');
  chat.type(`never mind${CTRL_C}\x1b[200~one\rtwo\x1b[201~!\r/exit\r`);
  expect((await chat.ended).code).toBe(0);
  expect(await savedTexts('s')).toEqual(['one\ntwo!', 'You said: one\ntwo!']);
});

test("a model's escape sequences reach a terminal as text", async () => {
  const { start } = await workspace();
  const chat = start(['chat'], TERMINAL);
  chat.type('call \\u001b {"a":"\\u009b2J\\u202e"}\r/exit\r');
  const { stderr } = await chat.ended;
  expect(stderr).toContain('{"a":"\\u009b2J\\u202e"}');
  expect((await start(['run', '\x1b]0;title\x07'], TERMINAL).ended).stdout).toBe('You said: \\u001b]0;title\\u0007\n');
});

test.each([
  ['finishes', 0, ({ held }) => held.open()],
  ['is given up with Ctrl-C', 130, ({ chat }) => chat.type(CTRL_C)],
])('on leaving, chat names a background task and waits until it %s', async (_, code, end) => {
  const { start, held } = await workspace();
  const chat = start(['chat'], TERMINAL);
  chat.type('call Task {"prompt":"hold","background":true}\r/exit\r');
  await chat.until('stderr', 'Waiting for Task task_');
  await held.reached;
  expect(chat.child.exitCode).toBeNull();
  end({ held, chat });
  expect(await chat.ended).toMatchObject({ code, stderr: expect.stringContaining('Saved.') });
});

test("a sub-agent's tool is asked about like any other", async () => {
  const { start, withNotes, read } = await workspace();
  const chat = start(['chat', ...withNotes()], TERMINAL);
  chat.type(`call Task ${JSON.stringify({ prompt: WRITE })}\r`);
  await chat.until('stderr', 'Allow mcp__notes__write?');
  chat.type('y\r');
  await chat.until('stdout', 'Result: written');
  expect(read('notes.txt')).toBe('x');
});
