import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { expect, test } from '@jest/globals';
import { createHosts } from '../../../src/extensions/index.js';
import { testKey } from '../../support/basics.js';
import { fixture, LONG_PROMPTS, SMALL_WINDOW, workspace, WRITE } from './workspace.js';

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

test('/rewind takes back whole turns, and nothing when it is asked for too many', async () => {
  const { start, savedTexts } = await workspace();
  const chat = start(['chat', '--session', 's']);
  chat.child.stdin.end('one\ncall absent {}\nthree\n/rewind 4\n/rewind all\n/rewind 2\n/rewinding\nfour\n/rewind\n');
  const { code, stderr } = await chat.ended;
  expect([code, stderr]).toEqual([
    0,
    expect.stringMatching(/has 3 turns.*Give the number.*back 2 turns.*back 1 turn/s),
  ]);
  expect(await savedTexts('s')).toEqual(['one', 'You said: one', '/rewinding', 'You said: /rewinding']);
});

test('/compact replaces the earlier turns with a summary', async () => {
  const { start, savedTexts } = await workspace(SMALL_WINDOW);
  const chat = start(['chat', '--session', 's']);
  chat.child.stdin.end('/compact\none\ntwo\n/compact keep the names\n');
  expect((await chat.ended).stderr).toMatch(/Nothing was compacted.*Replaced 2 earlier messages/s);
  expect(await savedTexts('s')).toEqual([expect.stringContaining('Noted.'), 'two', 'Noted.']);
});

test('a chat that outgrows the window is compacted by itself, and says so', async () => {
  const { start } = await workspace(SMALL_WINDOW);
  const chat = start(['chat']);
  chat.child.stdin.end(LONG_PROMPTS.join('\n'));
  expect(await chat.ended).toMatchObject({
    code: 0,
    stdout: 'Noted.\n'.repeat(LONG_PROMPTS.length),
    stderr: expect.stringMatching(/Warning: .*history_summarized.*with a summary/s),
  });
});

test('a refusal is named as one, and the chat goes on', async () => {
  const { start } = await workspace();
  const chat = start(['chat']);
  chat.child.stdin.end('refuse\nblock\nfine\n');
  const { stdout, stderr } = await chat.ended;
  expect(stderr).toMatch(/The model refused.*content policy/s);
  expect(stdout).toMatch(/fine\n$/);
});

test('a chat whose session is erased ends, and does not say that it is saved', async () => {
  const { start, cwd } = await workspace();
  const chat = start(['chat', '--session', 's']);
  chat.type('one\n');
  await chat.until('stdout', 'You said: one\n');
  await using hosts = createHosts({ directory: join(cwd, 'data'), key: testKey(), authorize: () => true });
  expect((await hosts.erase({ sessionIds: ['s'] })).erased).toEqual(['s']);
  const { code, stderr } = await chat.ended;
  expect([code, stderr]).toEqual([1, expect.stringContaining('closed from outside')]);
  expect(stderr).not.toContain('Saved');
});
