// Search beside export piped to grep, and search and redact on small and large inputs.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { pipeline } from 'node:stream/promises';
import { createHosts } from '../dist/extensions/index.js';
import { costs, faster, inTurn, newDirectory, textOf, timeMs } from './measure.mjs';

const SESSIONS = 300;
const TURNS = 20;
const [SMALL, LARGE] = [500, 5000];
const CARDS = ['4111 1111 1111 1111', '5500 0000 0000 0004'];

export default async function () {
  return [await searchBesideGrep(), ...(await smallAndLarge())];
}

async function searchBesideGrep() {
  const hosts = await filled(SESSIONS, TURNS);
  const times = await inTurn(3, timedSearch(hosts), () =>
    timeMs(async () => {
      const exported = await hosts.export();
      const grep = spawn('grep', ['-aicF', CARDS[0]], { stdio: ['pipe', 'ignore', 'inherit'] });
      const [[code]] = await Promise.all([once(grep, 'close'), pipeline(exported, grep.stdin)]);
      assert.equal(code, 0);
    }),
  );
  await hosts.shutdown();
  return faster(`Search ${SESSIONS} sessions of ${TURNS} turns`, '`export` piped to `grep`', times, 1);
}

async function smallAndLarge() {
  const both = [await filled(1, LARGE), await filled(1, SMALL)];
  const rows = [];
  for (const [work, timed] of Object.entries({ Search: timedSearch, Redact: timedRedact })) {
    const times = await inTurn(3, ...both.map(timed));
    rows.push(costs(`${work} a session of ${LARGE} turns`, `one of ${SMALL}`, times, (1.5 * LARGE) / SMALL));
  }
  for (const hosts of both) await hosts.shutdown();
  return rows;
}

const timedSearch = (hosts) => () =>
  timeMs(async () => assert.equal((await hosts.search({ text: CARDS[0] })).length, 1));

/** One card gives way to the other, so that each round has a text to remove. */
function timedRedact(hosts) {
  const cards = [...CARDS];
  return () =>
    timeMs(async () => {
      const [text, replacement] = cards;
      const { complete, redacted } = await hosts.redact({ text, replacement });
      assert.deepEqual([complete, redacted.length], [true, 1]);
      cards.reverse();
    });
}

/** Turns of 2 kB. The first session's last one has a card number. */
async function filled(sessions, turns) {
  const key = { id: 'bench', bytes: randomBytes(32) };
  const hosts = createHosts({ directory: newDirectory(), key, authorize: () => true });
  for (let index = 0; index < sessions; index += 1) {
    const texts = Array.from({ length: 2 * turns }, () => textOf(1000));
    if (index === 0) texts[texts.length - 1] += ` ${CARDS[0]}`;
    const initialMessages = texts.map((text, at) => ({
      role: at % 2 ? 'assistant' : 'user',
      blocks: [{ t: 'text', text }],
    }));
    const session = await hosts.open({ session: { initialMessages } });
    assert.equal((await session.closeAsync()).status, 'completed');
  }
  return hosts;
}
