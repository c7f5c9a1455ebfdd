import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { temporaryDirectory } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { IS_SOAK, seededRandom } from '../support/seeded.js';
import { outcomeOf, textsOf, world } from '../support/world.js';

const KILLS_OF_ONE_SESSION = 5;
const KILLS = IS_SOAK ? 1000 : 10;

test(
  `every turn that a receipt covered survives SIGKILL at a random moment, ${KILLS} times`,
  async () => {
    const random = seededRandom('kills');
    let covered = 0;
    for (let kills = 0; kills < KILLS;) {
      const root = temporaryDirectory();
      const acknowledged = [];
      // Each run but the first starts on what the kill before has left.
      for (let left = KILLS_OF_ONE_SESSION; left > 0; left -= 1, kills += 1) {
        const app = runScript('__tests__/fixtures/endless-turns.mjs', [root, String(kills * 100_000)]);
        await app.printed(left === 1 ? '0\n' : 'started');
        await setTimeout(random(120));
        app.child.kill('SIGKILL');
        const { signal, stdout, stderr } = await app.ended;
        expect({ signal, stderr }).toEqual({ signal: 'SIGKILL', stderr: '' });
        acknowledged.push(...(stdout.match(/^\d+$/gm) ?? []).map((turn) => `turn ${turn}`));
        if (acknowledged.length > 0) await expectKept(root, acknowledged);
      }
      covered += acknowledged.length;
      rmSync(root, { recursive: true });
    }
    expect(covered).toBeGreaterThanOrEqual(KILLS / KILLS_OF_ONE_SESSION);
  },
  60_000 + KILLS * 3000,
);

async function expectKept(root, acknowledged) {
  const { store, archive } = world({ root });
  const archived = [];
  for (let page = { complete: false }; !page.complete;) {
    page = await archive.readArchiveRecords({ sessionId: 's', afterSequence: page.nextAfterSequence });
    archived.push(
      ...page.records.filter(({ recordKind }) => recordKind === 'turn').flatMap(({ messages }) => messages),
    );
  }
  const isAcknowledged = new Set(acknowledged);
  for (const texts of [textsOf((await store.get('s')).messages), textsOf(archived)]) {
    const answered = texts.filter((text, index) => isAcknowledged.has(text) && texts[index + 1]?.length === 12_000);
    expect(answered).toEqual(acknowledged);
  }
  expect(await archive.verifyArchive({ sessionId: 's' })).toMatchObject({ ok: true });
}

test('of eight processes that open one session one may write, anyone may read, and its death frees it', async () => {
  const app = world();
  await app.seed('s');
  const rivals = Array.from({ length: 8 }, () => runScript('__tests__/fixtures/hold-session.mjs', [app.root]));
  try {
    const outcomes = await Promise.all(rivals.map(async ({ child }) => (await once(child.stdout, 'data'))[0].trim()));
    expect(outcomes.toSorted((a, b) => a.localeCompare(b))).toEqual(['opened', ...Array(7).fill('session_busy')]);
    expect(await outcomeOf(app.open('s'))).toBe('session_busy');
    expect(await outcomeOf(app.store.delete('s'))).toBe('session_busy');
    expect((await app.store.get('s')).messages).toHaveLength(2);
    expect((await app.archive.readArchiveRecords({ sessionId: 's' })).records).toHaveLength(1);
  } finally {
    for (const { child } of rivals) child.kill('SIGKILL');
    await Promise.all(rivals.map(({ ended }) => ended));
  }
  await app.seed('s');
  expect((await app.store.get('s')).messages).toHaveLength(4);
});
