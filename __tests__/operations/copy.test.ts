import { describe, expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';

import { assistant, temporaryDirectory, testKey, user } from '../support/basics.js';
import { media } from '../support/media.js';
import { echo, hooked, memoryStore, outcomeOf } from '../support/world.js';
import { app, codesOf, picture } from './copy-app.js';

const backupPlace = (options) => app({ key: testKey(2), ...options });
const rewind = (hosts, id, messageCount) => hosts.use(id, (session) => session.rewind({ messageCount }));

async function backedUp(options) {
  const [live, backup] = [app(options), backupPlace(options)];
  await live.say('a', 'one');
  await live.say('b', 'two', 'bob');
  expect(await live.copyTo(backup)).toMatchObject({ complete: true, failed: [], isNewTarget: true });
  return { live, backup };
}

describe('a copy', () => {
  test('keeps ids, owners, times, artifacts and the prompt cache key under another key', async () => {
    const [live, backup] = [app(), backupPlace()];
    await live.use('a', (session) => session.run([{ t: 'text', text: 'look' }, picture('cat')]), 'ada', {
      title: 'Cats',
      meta: { folder: 7 },
    });
    const progress = [];
    const result = await live.copyTo(backup, { onProgress: (step) => progress.push(step) });

    expect(result).toMatchObject({ complete: true, copied: ['a'], unchanged: [], erased: [], failed: [] });
    expect(progress).toEqual([{ done: 1, total: 1 }]);
    expect(await backup.rows()).toEqual(await live.rows());
    expect(await backup.store.get('a')).toEqual(await live.store.get('a'));
    expect(await backup.problems()).toEqual([]);
    const keys = [];
    const client = { stream: (request, call) => (keys.push(call.promptCache.key), echo().stream(request, call)) };
    for (const hosts of [live, backup]) await hosts.use('a', (session) => session.run('again'), 'ada', { client });
    expect(keys).toEqual([expect.any(String), keys[0]]);
  });

  test('writes nothing when nothing has changed', async () => {
    const { live, backup } = await backedUp();
    const before = await media.contents(backup.root);
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, copied: [], isNewTarget: false });
    expect(await media.contents(backup.root)).toEqual(before);
  });

  describe.each([
    ['all parts', {}],
    ['a store alone', { archive: false, cache: false }],
  ])('of %s', (_name, options) => {
    const changes = [
      ['a turn', (hosts) => hosts.say('a', 'more')],
      ['a title', (hosts) => hosts.update({ sessionId: 'a', endUserId: 'ada', title: 'New' })],
      ['a rewind', (hosts) => rewind(hosts, 'a', 0)],
      ['a rewrite', (hosts) => hosts.store.commit('a', [user('uno'), assistant('re: uno')], { rewritten: true })],
    ];

    test.each(changes)('takes %s for a change, and copies only that session', async (_change, change) => {
      const { live, backup } = await backedUp(options);
      await change(live);
      expect(await live.copyTo(backup)).toMatchObject({ complete: true, copied: ['a'], unchanged: ['b'] });
      expect(await backup.store.get('a')).toEqual(await live.store.get('a'));
      expect(await backup.problems()).toEqual([]);
      expect((await live.copyTo(backup)).copied).toEqual([]);
    });

    test.each(changes)('does not undo %s when it is run the wrong way round', async (_change, change) => {
      const { live, backup } = await backedUp(options);
      const restored = app(options);
      await backup.copyTo(restored);
      for (const inUse of [live, restored]) {
        await change(inUse);
        const before = await inUse.store.get('a');
        const result = await backup.copyTo(inUse);
        expect([result.complete, codesOf(result)]).toEqual([false, { a: 'history_mismatch' }]);
        expect(await inUse.store.get('a')).toEqual(before);
      }
    });

    test.each(changes)('does not let an older backup undo %s in a newer one', async (_change, change) => {
      const { live, backup: older } = await backedUp(options);
      await change(live);
      const newer = app(options);
      await live.copyTo(newer);
      expect(codesOf(await older.copyTo(newer))).toEqual({ a: 'history_mismatch' });
    });

    test('keeps turns that an app restored from an older backup never had', async () => {
      const { live, backup } = await backedUp(options);
      const restored = app(options);
      await backup.copyTo(restored);
      await live.say('a', 'only in the backup');
      await live.copyTo(backup);
      await restored.say('a', 'later, on another branch');
      expect(codesOf(await restored.copyTo(backup))).toEqual({ a: 'history_mismatch' });
      expect(await backup.texts('a')).toContain('only in the backup');
    });
  });

  test('leaves another session that has the id, and one that is open in the target', async () => {
    const { live, backup } = await backedUp();
    await live.say('c', 'ours');
    await backup.say('c', 'theirs');
    await live.say('a', 'more');
    const open = await backup.openAs('a');
    expect(codesOf(await live.copyTo(backup))).toEqual({ a: 'session_busy', c: 'session_exists' });
    expect(await backup.texts('c')).toContain('theirs');
    await open.closeAsync();
  });

  test('waits for the history of an open session whose archive has the turn first', async () => {
    const root = temporaryDirectory();
    const store = hooked(media.store(root, testKey()));
    const [live, backup] = [app({ root, store }), backupPlace()];
    const session = await live.openAs('a');
    let release;
    const slow = new Promise((resolve) => (release = resolve));
    store.beforeCommit = () => slow;
    await session.run('one');
    while ((await live.archive.verifyArchive({ sessionId: 'a', endUserId: 'ada' })).records === 0);
    setTimeout(() => release(), 200);

    expect(await live.copyTo(backup)).toMatchObject({ complete: true, copied: ['a'] });
    expect(await backup.texts('a')).toEqual(['one', 're: one']);
    expect(await backup.problems()).toEqual([]);
    await session.closeAsync();
  });

  test('as a dry run says the same, and changes nothing', async () => {
    const { live, backup } = await backedUp();
    await live.say('a', 'more');
    await live.erase({ endUserId: 'bob' });
    await live.placeHold({ endUserId: 'ada', reason: 'case 1' });
    const before = await media.contents(backup.root);
    const dry = await live.copyTo(backup, { dryRun: true });
    const nowhere = backupPlace();
    await live.copyTo(nowhere, { dryRun: true });

    expect(await media.contents(backup.root)).toEqual(before);
    expect(await media.contents(nowhere.root)).toEqual({});
    expect(await backup.erasures()).toEqual([]);
    expect(dry).toMatchObject({ copied: ['a'], erased: ['b'], ledgerEntries: 2 });
    expect(await live.copyTo(backup)).toEqual(dry);
  });
});

describe('a store of five methods', () => {
  test('is a target and a source, and the times outlast it', async () => {
    const [live, middle, last] = [app(), backupPlace({ store: memoryStore() }), app()];
    await live.use('a', (session) => session.run([picture('cat')]), 'ada', { title: 'Cats' });
    const changes = [
      async () => {},
      () => live.say('a', 'more'),
      () => live.update({ sessionId: 'a', endUserId: 'ada', title: 'Dogs' }),
      () => rewind(live, 'a', 2),
    ];
    for (const change of changes) {
      await change();
      for (const [from, to] of [
        [live, middle],
        [middle, last],
      ]) {
        expect(await from.copyTo(to)).toMatchObject({ failed: [], copied: ['a'] });
        expect(await from.copyTo(to)).toMatchObject({ complete: true, unchanged: ['a'] });
        expect(await to.problems()).toEqual([]);
        expect(await to.texts('a')).toEqual(await live.texts('a'));
      }
      const [[ours], [theirs]] = [await live.rows(), await last.rows()];
      expect(theirs).toEqual({ ...ours, lastUsedAt: expect.any(String) });
      expect(Math.abs(Date.parse(theirs.lastUsedAt) - Date.parse(ours.lastUsedAt))).toBeLessThan(1000);
    }
  });

  test('that drops meta is refused, since nothing would say whose its sessions are', async () => {
    const store = memoryStore();
    const forgetful = { ...store, create: ({ sessionId }) => store.create({ sessionId }) };
    const live = app({ archive: false, cache: false });
    await live.say('a', 'one');
    expect(codesOf(await live.copyTo(createHosts({ store: forgetful })))).toEqual({ a: 'capability_disabled' });
    expect(await store.get('a')).toBeNull();
  });

  test('cannot keep a hold by itself, and the copy says so', async () => {
    const live = app({ archive: false, cache: false });
    await live.say('a', 'one');
    await live.placeHold({ endUserId: 'ada', reason: 'case 1' });
    const result = await live.copyTo(createHosts({ store: memoryStore() }));
    expect(result).toMatchObject({ complete: false, copied: ['a'], missing: [{ part: 'archive', side: 'target' }] });
  });
});

describe('what was erased', () => {
  test('leaves the backup, with the same record of it', async () => {
    const { live, backup } = await backedUp();
    await live.erase({ endUserId: 'bob', reason: 'request 81' });
    await live.say('b', 'back again', 'bob');
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, erased: ['b'], copied: ['b'] });
    expect(await backup.texts('b')).toEqual(['back again', 're: back again']);
    expect(await backup.erasures()).toEqual(await live.erasures());
  });

  test('is not restored from an older backup', async () => {
    const { live, backup } = await backedUp();
    await live.erase({ endUserId: 'bob' });
    expect(await backup.copyTo(live)).toMatchObject({ complete: true, dropped: ['b'], copied: [] });
    expect(await live.ids()).toEqual(['a']);
  });

  test('is taken from a restored app by a ledger that was kept alone, though a chat is open', async () => {
    const { live, backup: restored } = await backedUp();
    await live.erase({ endUserId: 'bob' });
    const safe = app();
    expect(await live.copyTo(safe, { ledgerOnly: true })).toMatchObject({ complete: true, ledgerEntries: 1 });
    expect(await safe.ids()).toEqual([]);
    await restored.openAs('b', 'bob');
    expect(await safe.copyTo(restored, { ledgerOnly: true })).toMatchObject({ complete: true, erased: ['b'] });
    expect(await restored.ids()).toEqual(['a']);
  });

  test('stays while the target holds it, and its ledger claims only the rest', async () => {
    const { live, backup } = await backedUp();
    await live.say('b2', 'three', 'bob');
    await live.copyTo(backup);
    await backup.placeHold({ sessionIds: ['b'], reason: 'case 1' });
    await live.erase({ endUserId: 'bob' });
    const recorded = async () => (await backup.erasures()).filter(({ kind }) => kind === 'erasure');

    for (const erased of [['b2'], []]) {
      const result = await live.copyTo(backup);
      expect([result.complete, result.erased, codesOf(result)]).toEqual([false, erased, { b: 'legal_hold' }]);
      expect(await recorded()).toMatchObject([{ sessionCount: 1, complete: false }]);
    }
    await backup.liftHold({ sessionIds: ['b'], reason: 'case 1' });
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, erased: ['b'] });
    expect((await recorded()).at(-1)).toMatchObject({ sessionCount: 2, complete: true });
  });

  test('during the copy is not in it', async () => {
    const live = app();
    await live.say('b', 'two', 'bob');
    let erasing;
    const store = memoryStore();
    const commit = async (...args) => {
      await (erasing ??= live.erase({ endUserId: 'bob' }));
      await store.commit(...args);
    };
    const backup = backupPlace({ store: { ...store, commit } });
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, copied: [], erased: ['b'] });
    expect(await backup.ids()).toEqual([]);
  });
});

describe('what was purged', () => {
  test('stays in the backup and can be restored, until its owner is erased', async () => {
    const { live, backup } = await backedUp();
    await live.purge({ sessionIds: ['a', 'b'], all: true, history: true });
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, erased: [] });
    await live.erase({ endUserId: 'bob' });
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, erased: ['b'] });
    expect(await backup.copyTo(live)).toMatchObject({ complete: true, copied: ['a'] });
  });

  test.each([
    ['the session', { history: true }],
    ['its archive', { history: false }],
  ])('makes room when %s is begun anew', async (_name, what) => {
    const { live, backup } = await backedUp();
    await live.purge({ sessionIds: ['a'], endUserId: 'ada', ...what });
    await live.say('a', 'anew');
    expect(await live.copyTo(backup)).toMatchObject({ failed: [], copied: ['a'] });
    expect(await backup.texts('a')).toEqual(await live.texts('a'));
    expect(await backup.problems()).toEqual([]);
  });
});

test('holds are those of both sides, less what either has lifted', async () => {
  const { live, backup } = await backedUp();
  const reasons = async (hosts) => (await hosts.holds()).map(({ reason }) => reason);
  await live.placeHold({ endUserId: 'ada', reason: 'ours' });
  await backup.placeHold({ endUserId: 'bob', reason: 'theirs' });
  await live.copyTo(backup);
  expect(await reasons(backup)).toEqual(['ours', 'theirs']);
  expect(await outcomeOf(backup.store.delete('a'))).toBe('legal_hold');

  await live.liftHold({ endUserId: 'ada', reason: 'ours' });
  await backup.copyTo(live);
  expect(await reasons(live)).toEqual(['theirs']);
  await live.copyTo(backup);
  expect(await reasons(backup)).toEqual(['theirs']);
});

describe('a copy that cannot be right', () => {
  test('onto itself is refused, and changes nothing', async () => {
    const { live } = await backedUp();
    const before = await media.contents(live.root);
    for (const same of [live, app({ root: live.root })])
      await expect(live.copyTo(same)).rejects.toThrow(/source's own store/);
    expect(await media.contents(live.root)).toEqual(before);
  });

  test('from nothing, to no handle, or without leave is refused, and creates nothing', async () => {
    const { live } = await backedUp();
    const target = backupPlace({ authorize: ({ authorization }) => authorization?.token === 'operator' });
    expect(await outcomeOf(app().copyTo(target, { authorization: { token: 'operator' } }))).toBe('medium_not_found');
    expect(await outcomeOf(live.copyTo('./backup'))).toBe('invalid_options');
    expect(await outcomeOf(live.copyTo(target))).toBe('forbidden');
    expect(await media.contents(target.root)).toEqual({});
  });

  test('is not complete where either handle lacks a part', async () => {
    const { live } = await backedUp();
    expect(await app({ root: live.root, archive: false }).copyTo(backupPlace())).toMatchObject({
      complete: false,
      missing: [{ part: 'archive', side: 'source' }],
    });
    expect(await live.copyTo(backupPlace({ cache: false }))).toMatchObject({
      complete: false,
      missing: [{ part: 'cache', side: 'target' }],
    });
  });

  test('names a damaged session, and shows nothing of it in the target', async () => {
    const [live, backup] = [app(), backupPlace()];
    await live.say('a', 'one');
    await media.damage(live.root, 'archive');
    expect(codesOf(await live.copyTo(backup))).toEqual({ a: 'archive_corrupted' });
    expect(await backup.ids()).toEqual([]);
  });
});
