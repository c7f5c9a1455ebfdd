import { describe, expect, test } from '@jest/globals';
import { appOn, STORES } from '../support/handle.js';
import { media } from '../support/media.js';
import { outcomeOf } from '../support/world.js';

const problemsOf = async ({ hosts }) =>
  (await hosts.verify({ all: true })).problems.map(({ place, code }) => `${place} ${code}`);

async function inLease(app, kind, change) {
  const driver = media.driver(app.root, kind);
  const lease = await driver.lease('s');
  await change(lease, driver).finally(() => lease.release());
}

describe.each(STORES)('with %s', (storeKind) => {
  test('a session whose history is gone would not open, and is a problem', async () => {
    const app = appOn(storeKind);
    await app.seed('s');
    expect(await problemsOf(app)).toEqual([]);
    await app.hosts.store.delete('s');
    expect(await problemsOf(app)).toEqual(['archive history_mismatch', 'cache history_mismatch']);
  });

  test('a lost archive is a problem, and one that was purged is not', async () => {
    const app = appOn(storeKind);
    for (const sessionId of ['s', 'purged']) await app.seed(sessionId);
    await app.hosts.purge({ sessionIds: ['purged'] });
    await inLease(app, 'archive', (lease) => lease.remove());
    expect((await app.hosts.verify({ all: true })).problems).toMatchObject([{ sessionId: 's', place: 'archive' }]);
  });

  test('damage, a pending delete and a mistyped id are each reported', async () => {
    const app = appOn(storeKind, { baseUrl: 'http://127.0.0.1' });
    await app.seed('s');
    expect(await outcomeOf(app.hosts.verify({ sessionIds: ['s', 'typo'] }))).toBe('session_not_found');
    await media.damage(app.root, 'cache');
    expect(await problemsOf(app)).toEqual(['cache cache_corrupted']);
    const authorization = { token: 'token', fetchImpl: async () => new Response(null, { status: 503 }) };
    await app.hosts.purge({ sessionIds: ['s'], authorization });
    expect(await problemsOf(app)).toEqual(['archive delete_pending']);
    expect(await app.hosts.abandonDelete({ sessionId: 's' })).toEqual(['archive', 'cache']);
  });

  test('a session that is purged meanwhile is left out, and one that is in use is whole', async () => {
    const app = appOn(storeKind);
    for (const sessionId of ['going', 'busy']) await app.seed(sessionId);
    const session = await app.open('busy');
    const authorize = async ({ operation, sessionId }) => {
      if (operation === 'read' && sessionId === 'going')
        await app.hosts.purge({ sessionIds: ['going'], history: true });
      if (operation === 'read') for (let turn = 0; turn < 20; turn += 1) session.send(`turn ${turn}`);
      return true;
    };
    expect(await app.restart({ authorize }).hosts.verify({ all: true })).toEqual({
      ok: true,
      sessions: 1,
      problems: [],
    });
    await session.idle();
    await session.closeAsync();
  });

  test('a cache with a damaged header starts cold', async () => {
    const app = appOn(storeKind);
    await app.seed('s');
    await inLease(app, 'cache', (lease) => lease.writeHeader('x'));
    await app.seed('s', undefined, 'again');
    expect(await problemsOf(app)).toEqual([]);
  });
});

test('a history that was copied before its last turn is a problem', async () => {
  const app = appOn();
  await app.seed('s');
  const earlier = [];
  const log = await media.driver(app.root, 'store').read('s');
  for await (const lines of log.forwards(1)) earlier.push(lines.map(({ bytes }) => bytes));
  log.close();
  await app.seed('s', undefined, 'later');
  await inLease(app, 'store', (lease) => lease.replace(earlier));
  expect(await problemsOf(app.restart())).toEqual(['archive history_mismatch']);
});
