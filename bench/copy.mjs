// Copies, erasures, holds and the ledger, on a small app and on a large one.
import { randomBytes } from 'node:crypto';
import { createHosts } from '../dist/extensions/index.js';
import { scriptedModel } from '../dist/testing/index.js';
import { costs, inParallel, median, newDirectory, textOf, timeEach, timeMs } from './measure.mjs';

const [SMALL, LARGE] = [100, 1000];
const SESSIONS_A_USER = 5;
const ROUNDS = 3;

const client = scriptedModel(() => textOf(1024), { record: false });
const newHosts = () =>
  createHosts({ directory: newDirectory(), key: { id: 'bench', bytes: randomBytes(32) }, authorize: () => true });

async function talk(hosts, number, turns) {
  const endUserId = `user-${Math.floor(number / SESSIONS_A_USER)}`;
  const session = await hosts.open({ sessionId: `session-${number}`, endUserId, session: { client } });
  for (let turn = 0; turn < turns; turn += 1) await session.run(textOf(256));
  await session.closeAsync();
}

/** So that no call is timed which has not done its work. */
function check(isRight, what) {
  if (!isRight) throw new Error(`The benchmark's ${what} went wrong.`);
}

async function timesWith(count) {
  const live = newHosts();
  let made = 0;
  await inParallel(count, () => talk(live, made++, 3));
  const timeCopy = (target, expected) =>
    timeMs(async () => {
      const { complete, copied } = await live.copyTo(target);
      check(complete && copied.length === expected, 'copy');
    });
  const [full, changed] = [[], []];
  for (let round = 0; round < ROUNDS; round += 1) {
    const backup = newHosts();
    full.push(await timeCopy(backup, count));
    for (let number = round; number < count; number += 100) await talk(live, number, 1);
    changed.push(await timeCopy(backup, count / 100));
    await backup.shutdown();
  }

  const timeCall = async (call) => median(await timeEach(5, call));
  const placeHold = await timeCall(async (user) => {
    const { sessionCount } = await live.placeHold({ endUserId: `user-${user}`, reason: 'case 1' });
    check(sessionCount === SESSIONS_A_USER, 'hold');
  });
  const erase = await timeCall(async (user) => {
    const { erased } = await live.erase({ endUserId: `user-${user + 5}` });
    check(erased.length === SESSIONS_A_USER, 'erasure');
  });
  // The ledger grows with the app: an entry for every tenth session.
  for (let entry = 10; entry < count / 10; entry += 1)
    await live.purge({ sessionIds: [`session-${count - entry}`], all: true, history: true });
  const erasures = await timeCall(async () =>
    check((await live.erasures({ endUserId: 'user-5' })).length === 1, 'ledger'),
  );
  await live.shutdown();
  return { full: median(full), changed: median(changed), placeHold, erase, erasures };
}

export default async function measure() {
  const [small, large] = [await timesWith(SMALL), await timesWith(LARGE)];
  // No faster than the data, with room for noise.
  const grows = (work, name) => costs(work, 'a tenth as many', [large[name], small[name]], (1.5 * LARGE) / SMALL);
  return [
    costs('copyTo, 1% of 1,000 sessions changed', 'a full copy', [large.changed, large.full], 0.2),
    grows('copyTo of 1,000 sessions', 'full'),
    grows('erase of one user among 1,000 sessions', 'erase'),
    grows('placeHold on one user among 1,000 sessions', 'placeHold'),
    grows('erasures of one user among 100 entries', 'erasures'),
  ];
}
