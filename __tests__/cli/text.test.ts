import { expect, test } from '@jest/globals';
import { assistant, filesBelow, user } from '../support/basics.js';
import { app, cli, cliJson, fileWith, onTerminal } from './operator.js';

const CARD = '4111 1111 1111 1111';

async function withCards() {
  const made = app({ plainStore: true });
  for (const id of ['ada', 'bob'])
    await made.add(id, { endUserId: id, turns: [[user(`Card ${CARD}.`), assistant('Ok')]] });
  const having = async () =>
    (await cliJson(['search', CARD, '--dir', made.dir])).map(({ sessionId }) => sessionId).sort();
  return { ...made, having };
}

test('search finds a text in any case, also in what a rewrite has dropped', async () => {
  const { dir, store } = await withCards();
  await store.commit('ada', [user('summary')], { rewritten: true });
  const search = ['--end-user', 'ada', '--dir', dir];
  const hits = [{ sessionId: 'ada', sequence: expect.any(String), snippet: expect.stringContaining(CARD) }];
  expect(await cliJson(['search', 'cARD 4111', ...search])).toEqual(hits);
  expect(await cliJson(['search', '-', ...search], { input: `${CARD}\n` })).toEqual(hits);
  expect((await cli(['search', CARD, '--limit', '1', '--dir', dir])).stdout).toContain('1 hit in 1 session; --limit');
  expect(await cli(['search', CARD, 'eve', '--dir', dir])).toMatchObject({ status: 1, stdout: '' });
});

test('redact takes its text from standard input or a file, as editors save it, and never prints it', async () => {
  const { dir, having, store } = await withCards();
  const before = filesBelow(dir);
  const results = [await cli(['redact', '--dry-run', '--dir', dir], { input: CARD })];
  expect([results[0].stdout, filesBelow(dir)]).toEqual([expect.stringContaining('Would redact 2 sessions'), before]);

  results.push(await cli(['redact', 'ada', '--replacement', '***', '--yes', '--dir', dir], { input: `${CARD}\n` }));
  expect([await having(), (await store.get('ada')).messages[0]]).toEqual([['bob'], user('Card ***.')]);
  results.push(await cli(['redact', '--text-file', fileWith(`\ufeff${CARD}\r\n`), '--yes', '--json', '--dir', dir]));
  expect(results.map(({ status }) => status)).toEqual([0, 0, 0]);
  expect(results.map(({ stdout, stderr }) => stdout + stderr).join()).not.toContain('4111 ');
  expect([...filesBelow(dir).values()].join()).not.toContain(CARD);
  expect(await cliJson(['erasures', '--end-user', 'bob', '--dir', dir])).toMatchObject([{ kind: 'redaction' }]);
});

test('a text that is empty, misplaced or unreadable is refused without being printed, and nothing changes', async () => {
  const { dir } = await withCards();
  const before = filesBelow(dir);
  for (const { args, input, status } of [
    { args: [], input: '\n', status: 2 },
    { args: [], input: Buffer.from(`\ufeff${CARD}`, 'utf16le'), status: 2 },
    { args: ['--text', '-'], input: CARD, status: 2 },
    { args: ['--text-file', CARD], input: '', status: 2 },
    { args: ['--text', CARD, '--reason', `remove ${CARD}`], input: '', status: 2 },
    { args: [CARD], input: 'Ok', status: 1 },
    { args: ['--end-user', 'adda'], input: CARD, status: 1 },
  ]) {
    const result = await cli(['redact', ...args, '--yes', '--dir', dir], { input });
    expect([args, result.status, result.stdout + result.stderr]).toEqual([
      args,
      status,
      expect.not.stringContaining('4111'),
    ]);
  }
  expect(filesBelow(dir)).toEqual(before);
});

test('on a terminal, redact asks for the text without showing it, and then for a yes', async () => {
  const { dir, having } = await withCards();
  expect((await onTerminal(['redact', '--dir', dir], { answer: [`${CARD}\r`, 'n\n'] })).status).toBe(1);
  expect(await having()).toEqual(['ada', 'bob']);
  const { status, stdout } = await onTerminal(['redact', '--dir', dir], { answer: [`${CARD}\r`, 'y\n'] });
  expect([status, stdout, await having()]).toEqual([0, expect.not.stringContaining('4111 '), []]);
});

test('a redaction that a hold stops is not complete', async () => {
  const { dir, having } = await withCards();
  await cliJson(['hold', 'bob', '--reason', 'case', '--dir', dir]);
  const result = await cliJson(['redact', '--text', CARD, '--yes', '--dir', dir], { status: 1 });
  expect([result, await having()]).toMatchObject([{ complete: false, redacted: ['ada'], held: ['bob'] }, ['bob']]);
});
