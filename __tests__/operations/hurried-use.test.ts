import { renameSync, rmSync } from 'node:fs';
import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { moment } from '../support/handle.js';
import { memoryStore, outcomeOf } from '../support/world.js';
import { app, codesOf } from './copy-app.js';

const ada = { endUserId: 'ada' };

describe('a part whose volume is not mounted', () => {
  async function without(part) {
    const first = app();
    await first.say('a', 'card 4111');
    await first.shutdown();
    const [here, away] = [join(first.root, part), join(first.root, 'away')];
    renameSync(here, away);
    return { hosts: app({ root: first.root }), missing: [{ part, location: here }] };
  }

  test.each(['archive', 'store'])('the %s is missed though the app has made an empty one there', async (part) => {
    const { hosts, missing } = await without(part);
    await hosts.say('b', 'hello', 'bob');
    expect(await hosts.erase(ada)).toMatchObject({ complete: false, missing });
    expect(await hosts.forgetPart({ part })).toEqual(missing);
    expect(await hosts.erase(ada)).toMatchObject({ complete: true });
  });

  test.each(['archive', 'cache'])('a redaction does not take the %s that it has made for the old one', async (part) => {
    const { hosts, missing } = await without(part);
    expect(await hosts.redact({ ...ada, text: '4111' })).toMatchObject({ complete: false, missing });
  });

  test('a cache that the app has begun anew replaces the old', async () => {
    const { hosts } = await without('cache');
    await hosts.say('a', 'again');
    expect(await hosts.erase(ada)).toMatchObject({ complete: true });
  });
});

test('retention on a backup takes no session that the app has used since', async () => {
  const [live, backup] = [app(), app()];
  for (const id of ['idle', 'used']) await live.say(id, 'hello');
  await live.copyTo(backup);
  const idleSince = await moment();
  await live.say('used', 'again');
  expect((await backup.erase({ all: true, idleSince })).erased).toHaveLength(2);

  expect(await backup.copyTo(live)).toMatchObject({ complete: true, erased: ['idle'], ledgerEntries: 1 });
  expect(await backup.copyTo(live)).toMatchObject({ complete: true, erased: [], ledgerEntries: 0 });
  expect([await live.texts('used'), await live.erasures({ sessionId: 'used' })]).toMatchObject([{ length: 4 }, []]);
  expect(await live.copyTo(backup)).toMatchObject({ complete: true, copied: ['used'], dropped: [] });
  expect(await live.copyTo(backup)).toMatchObject({ complete: true, unchanged: ['used'], erased: [] });

  await live.erase({ ...ada, sessionIds: ['used'] });
  expect(await live.copyTo(backup)).toMatchObject({ complete: true, erased: ['used'] });
});

test('erasing a purged session by its id reaches the backup, also from a restored place', async () => {
  const [first, live, backup] = [app(), app(), app()];
  for (const id of ['a', 'b']) await first.say(id, 'hello');
  await first.copyTo(backup);
  await first.purge({ ...ada, sessionIds: ['a'], history: true });
  await first.copyTo(live);
  for (const other of [{ endUserId: 'bob' }, {}])
    expect((await live.erase({ ...other, sessionIds: ['a'] })).entry).toBe(null);

  expect((await live.erase({ ...ada, sessionIds: ['a'] })).entry).toMatchObject({ kind: 'erasure', sessionCount: 1 });
  expect((await live.erase({ ...ada, sessionIds: ['a'] })).entry).toBe(null);
  expect(await live.copyTo(backup)).toMatchObject({ complete: true, erased: ['a'] });
});

test('a redaction that was killed while it renewed the cache reaches the backup', async () => {
  const [live, backup] = [app(), app()];
  await live.say('a', 'card 4111');
  await live.copyTo(backup);
  rmSync(join(live.root, 'cache', createHash('sha256').update('a').digest('hex').slice(0, 32)), { recursive: true });
  expect(await live.redact({ ...ada, text: '4111' })).toMatchObject({ complete: true });
  expect(await live.copyTo(backup)).toMatchObject({ complete: true, copied: ['a'], ledgerEntries: 1 });
  expect([await backup.search({ ...ada, text: '4111' }), await backup.problems()]).toEqual([[], []]);
});

test("a session that outlives the store's delete has failed, and is in no entry", async () => {
  const hosts = app({ store: { ...memoryStore(), delete: async () => {} } });
  await hosts.say('a', 'hello');
  const result = await hosts.erase(ada);
  expect(result).toMatchObject({ complete: false, erased: [], busy: [], entry: null });
  expect(codesOf(result)).toEqual({ a: 'storage_failed' });
});

test.each([
  ['an age that was added', Date.now() + 30 * 86_400_000],
  ['an age', 30 * 86_400_000],
  ['seconds', Math.floor(Date.now() / 1000)],
])('erase and purge refuse %s as idleSince', async (_, idleSince) => {
  const hosts = app();
  await hosts.say('a', 'hello');
  expect(await outcomeOf(hosts.purge({ all: true, idleSince, history: true }))).toBe('invalid_options');
  expect([await outcomeOf(hosts.erase({ all: true, idleSince })), await hosts.ids()]).toEqual([
    'invalid_options',
    ['a'],
  ]);
});
