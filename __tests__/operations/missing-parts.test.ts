import { cpSync, readFileSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import { createHosts, purge } from '../../src/extensions/index.js';
import { createSession } from '../../src/index.js';
import { temporaryDirectory, testKey } from '../support/basics.js';
import { appOn, everywhere, STORES } from '../support/handle.js';
import { media } from '../support/media.js';
import { echo, outcomeOf, textsOf } from '../support/world.js';

const ROTATING = [testKey(2), testKey(1)];

describe.each(STORES)('with %s', (storeKind) => {
  const missing = [{ part: 'archive' }];

  test.each([
    ['is not named', () => false],
    ['is looked for in the wrong place', () => media.place(temporaryDirectory(), 'archive')],
  ])('no call is complete while the archive %s', async (_, place) => {
    const app = appOn(storeKind);
    await app.seed('s', 'ada');
    const { hosts } = app.restart({ archive: place(), key: ROTATING });
    expect(await hosts.verify({ all: true })).toMatchObject({
      ok: false,
      problems: expect.arrayContaining([expect.objectContaining({ code: 'part_missing', place: 'archive' })]),
    });
    expect(await hosts.rotateKey()).toMatchObject({ complete: false, missing });
    expect(await outcomeOf(hosts.placeHold({ endUserId: 'ada', reason: 'a case' }))).toBe('part_missing');
    expect(await hosts.purge({ endUserId: 'ada', history: false, archive: false })).toMatchObject({ complete: true });
    expect(await hosts.purge({ endUserId: 'ada', history: true })).toMatchObject({ complete: false, missing });
    expect(await hosts.erase({ endUserId: 'ada' })).toMatchObject({ complete: false, missing });

    const whole = app.restart({ key: ROTATING }).hosts;
    expect((await whole.rotateKey()).complete).toBe(true);
    expect(await whole.erase({ endUserId: 'ada' })).toMatchObject({ complete: true, erased: ['s'] });
    expect(await app.stored()).toEqual(everywhere());
  });

  test('a part that is gone for good can be forgotten', async () => {
    const app = appOn(storeKind);
    await app.seed('s', 'ada');
    const { hosts } = app.restart({ archive: false });
    expect((await hosts.describe()).missing).toMatchObject(missing);
    expect(await hosts.forgetPart({ part: 'archive' })).toMatchObject(missing);
    expect((await hosts.verify({ all: true })).ok).toBe(true);
    expect((await hosts.erase({ endUserId: 'ada' })).complete).toBe(true);
  });

  test("another scope's archive on the same store is not missed", async () => {
    const app = appOn(storeKind);
    const elsewhere = media.place(temporaryDirectory(), 'archive');
    await app.restart({ applicationScopeId: 'bank', archive: elsewhere }).seed('b', 'ada');
    const shop = app.restart({ applicationScopeId: 'shop' });
    await shop.seed('s', 'ada');
    expect(await purge({ hosts: shop.hosts, endUserId: 'ada', history: true })).toMatchObject({
      complete: true,
      deleted: ['s'],
    });
  });

  test('a session that was resumed without its archive drops nothing that the archive lacks', async () => {
    const app = appOn(storeKind);
    await app.seed('s', 'ada', 'first');
    const alone = await createSession({ resume: { sessionId: 's', store: app.hosts.store }, client: echo() });
    await alone.run('second');
    expect(await outcomeOf(alone.compact({ keepTurns: 0 }))).toBe('part_missing');
    expect(await outcomeOf(alone.rewind({ messageCount: 2 }))).toBe('part_missing');
    await alone.closeAsync();

    const joined = await app.open('s', 'ada');
    await joined.compact({ keepTurns: 0 });
    await joined.closeAsync();
    const { records } = await app.hosts.archive.readArchiveRecords({ sessionId: 's', endUserId: 'ada' });
    expect(textsOf(records.flatMap(({ messages }) => messages))).toContain('re: second');
  });

  test('a session that never had an archive compacts beside those that have one', async () => {
    const app = appOn(storeKind);
    await app.seed('archived');
    const options = { store: app.hosts.store, client: echo() };
    await (await createSession({ ...options, sessionId: 's' })).closeAsync();
    const session = await createSession({ ...options, resume: { sessionId: 's' } });
    await session.run('one');
    expect((await session.compact()).compacted).toBe(true);
    await session.closeAsync();
  });
});

test('a session that gets its archive later needs it from then on', async () => {
  const app = appOn();
  await app.restart({ archive: false, cache: false }).seed('s', 'ada');
  await app.seed('s', 'ada', 'archived');
  const session = await app.restart({ archive: false, cache: false }).open('s', 'ada');
  expect(await outcomeOf(session.compact())).toBe('part_missing');
  await session.closeAsync();
});

test('hosts without the store cannot say that a person is erased', async () => {
  const app = appOn();
  await app.seed('s', 'ada');
  const place = (kind) => ({ ...media.place(app.root, kind), key: testKey() });
  const hosts = createHosts({ store: false, archive: place('archive'), cache: place('cache'), authorize: () => true });
  expect(await hosts.erase({ endUserId: 'ada' })).toMatchObject({ complete: false, missing: [{ part: 'store' }] });
  await hosts.forgetPart({ part: 'store' });
  await app.seed('t', 'bob');
  await hosts.forgetPart({ part: 'store' });
  expect(await hosts.erase({ endUserId: 'bob' })).toMatchObject({ complete: true, erased: ['t'] });
});

test('format 1 does not say which hosts there are, so an erasure needs each, or the word that there is none', async () => {
  const root = temporaryDirectory();
  cpSync(new URL('../fixtures/formats/1', import.meta.url), root, { recursive: true });
  const hosts = createHosts({ directory: root, key: testKey(), cache: false, authorize: () => true });
  const request = { sessionIds: ['sealed'], all: true };
  expect(await outcomeOf(hosts.erase(request))).toBe('part_missing');
  expect(await hosts.forgetPart({ part: 'cache' })).toEqual([{ part: 'cache' }]);
  expect(await hosts.forgetPart({ part: 'cache' })).toEqual([]);
  expect(await hosts.erase(request)).toMatchObject({ complete: true, erased: ['sealed'] });
});

test('after a move, a part is missed where it is now, and a cleared cache is not missed', async () => {
  const [before, now, alias] = ['before', 'now', 'alias'].map((name) => join(temporaryDirectory(), name));
  const at = (directory, options) => createHosts({ directory, key: testKey(), authorize: () => true, ...options });
  const use = async (directory) => (await at(directory).open({ sessionId: 's', endUserId: 'ada' })).closeAsync();
  await use(before);
  renameSync(before, now);
  await use(now);
  expect((await at(now, { archive: false }).describe()).missing).toEqual([
    { part: 'archive', location: join(now, 'archive') },
  ]);

  symlinkSync(now, alias);
  await use(alias);
  const recorded = readFileSync(join(now, 'store', 'medium.json'), 'utf8');
  for (const directory of [now, alias]) await use(directory);
  expect(readFileSync(join(now, 'store', 'medium.json'), 'utf8')).toBe(recorded);

  rmSync(join(now, 'cache'), { recursive: true });
  await use(now);
  expect(await at(now).erase({ endUserId: 'ada' })).toMatchObject({ complete: true, erased: ['s'] });
});

test('where nothing is stored, nothing is verified or rotated', async () => {
  const { hosts } = appOn(STORES[0], { key: ROTATING });
  expect(await outcomeOf(hosts.verify({ all: true }))).toBe('medium_not_found');
  expect(await outcomeOf(hosts.rotateKey())).toBe('medium_not_found');
  expect(await hosts.list({ all: true })).toEqual({ sessions: [] });
});

test('a history stays while it is all that tells of the hosts', async () => {
  const app = appOn(STORES[1]);
  await app.seed('s', 'ada');
  const { hosts } = app.restart({ archive: false, cache: false });
  for (let run = 0; run < 2; run += 1) {
    expect(await hosts.erase({ endUserId: 'ada' })).toMatchObject({
      complete: false,
      failed: [{ code: 'part_missing' }],
    });
  }
});
