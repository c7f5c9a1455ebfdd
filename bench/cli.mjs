// Whole processes on both sides, as an operator would time them.
import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createFileSessionStore, createSession } from '../dist/index.js';
import { createNodeArchiveHost, createNodeCacheHost } from '../dist/extensions/index.js';

const MAIN = fileURLToPath(new URL('../dist/cli/main.js', import.meta.url));
const SESSIONS = 10_000;
const BARE_STAT = `
  const fs = require('node:fs');
  for (const part of ['store', 'archive', 'cache']) {
    const root = process.argv[1] + '/' + part;
    for (const name of fs.readdirSync(root)) fs.statSync(root + '/' + name);
  }`;

export default async function () {
  const dir = mkdtempSync(join(tmpdir(), 'tansr-bench-'));
  try {
    const key = { id: 'bench', bytes: randomBytes(32) };
    await seed(dir, key);
    const env = { ...process.env, TANSR_KEY: key.bytes.toString('base64') };
    const list = [MAIN, 'list', '--dir', dir];
    const rows = run(list, env).trimEnd().split('\n').length - 1;
    if (rows !== SESSIONS) throw new Error(`list gave ${rows} sessions, not ${SESSIONS}`);
    return [
      {
        work: '`tansr-hosts list` of 10,000 sealed sessions, each in the store, the archive and the cache',
        beside: 'a Node process that stats their directories',
        ...compare(list, ['-e', BARE_STAT, dir], 7, env),
        target: { atMost: 5 },
      },
      {
        work: '`tansr-hosts --help`',
        beside: 'a bare Node start',
        ...compare([MAIN, '--help'], ['-e', '0'], 31, env),
        target: { atMost: 2 },
      },
    ];
  } finally {
    rmSync(dir, { recursive: true, force: true });
  }
}

async function seed(dir, key) {
  const store = createFileSessionStore({ dir: join(dir, 'store'), key });
  const hosts = [
    createNodeArchiveHost({ store, archive: { directory: join(dir, 'archive'), key } }),
    createNodeCacheHost({ store, cache: { directory: join(dir, 'cache'), key } }),
  ];
  const initialMessages = [{ role: 'user', blocks: [{ t: 'text', text: 'Where is my order?' }] }];
  let next = 0;
  const work = async () => {
    for (let index = next++; index < SESSIONS; index = next++) {
      const session = await createSession({ hosts, endUserId: `user-${index % 100}`, initialMessages });
      await session.closeAsync();
    }
  };
  await Promise.all(Array.from({ length: 32 }, work));
  for (const host of hosts) await host.dispose();
}

/** Medians of alternating runs. */
function compare(oursArgs, peerArgs, runs, env) {
  const time = (args) => {
    const start = performance.now();
    run(args, env);
    return performance.now() - start;
  };
  const pairs = Array.from({ length: runs }, () => [time(oursArgs), time(peerArgs)]);
  const [ours, peer] = [0, 1].map((side) => pairs.map((pair) => pair[side]).sort((a, b) => a - b)[runs >> 1]);
  return { ours, peer, unit: 'ms', ratio: ours / peer };
}

function run(args, env) {
  const { status, stdout, stderr } = spawnSync(process.execPath, args, { env, encoding: 'utf8', maxBuffer: 2 ** 26 });
  if (status !== 0) throw new Error(`node ${args.join(' ')} ended with ${status}: ${stderr}`);
  return stdout;
}
