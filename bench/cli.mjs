// Whole processes on both sides, as an operator would time them.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { key, MAIN, messagesOf, ours } from './contenders.mjs';
import { costs, inParallel, inTurn, timeMs } from './measure.mjs';

const SESSIONS = 10_000;
const BARE_STAT = `
  const fs = require('node:fs');
  for (const part of ['store', 'archive', 'cache']) {
    const root = process.argv[1] + '/' + part;
    for (const name of fs.readdirSync(root)) fs.statSync(root + '/' + name);
  }`;

const env = { ...process.env, TANSR_KEY: key.bytes.toString('base64') };
const node = (args) => execFileSync(process.execPath, args, { env, maxBuffer: Infinity });
const compare = (rounds, ...commands) => inTurn(rounds, ...commands.map((args) => () => timeMs(() => node(args))));

export default async function () {
  const app = ours();
  await inParallel(SESSIONS, async () => (await app.start({ initialMessages: messagesOf(1) })).end());
  const list = [MAIN, 'list', '--dir', app.root];
  assert.equal(node(list).toString().trimEnd().split('\n').length, SESSIONS + 1);
  return [
    costs(
      '`tansr-hosts list` of 10,000 sealed sessions, each in the store, the archive and the cache',
      'a Node process that stats their directories',
      await compare(15, list, ['-e', BARE_STAT, app.root]),
      5,
    ),
    costs('`tansr-hosts --help`', 'a bare Node start', await compare(31, [MAIN, '--help'], ['-e', '0']), 2),
  ];
}
