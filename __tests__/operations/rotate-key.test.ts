import { describe, expect, test } from '@jest/globals';
import { testKey } from '../support/basics.js';
import { appOn, STORES } from '../support/handle.js';
import { media } from '../support/media.js';
import { outcomeOf } from '../support/world.js';

const [OLD, NEW] = [testKey(1), testKey(2)];

describe.each(STORES)('with %s', (storeKind) => {
  test.each([
    ['the old key alone', OLD],
    ['the old key before the new', [OLD, NEW]],
    ['the old key, twice', [OLD, { ...OLD, id: 'new' }]],
  ])('a rotation to %s would change nothing, and is refused', async (_, key) => {
    const app = appOn(storeKind);
    await app.seed('s');
    const { hosts } = app.restart({ key });
    await expect(hosts.rotateKey()).rejects.toThrow('would change nothing');
    await expect(hosts.archive.rotateKey()).rejects.toThrow('would change nothing');
  });

  test('a rotation keeps sessions, entries, holds and the ledger, and can be run again', async () => {
    const app = appOn(storeKind);
    for (const endUserId of ['ada', 'bob']) await app.seed(endUserId, endUserId);
    await app.hosts.erase({ endUserId: 'bob' });
    await app.hosts.placeHold({ endUserId: 'ada', reason: 'a case' });
    const ada = { sessionId: 'ada', endUserId: 'ada' };
    const { relationshipId } = await app.hosts.cache.readCacheContinuity(ada);

    const rotating = app.restart({ key: [NEW, OLD] });
    const session = await rotating.open('ada', 'ada');
    const entries = rotating.hosts.cache.entries(ada);
    await entries.set('before', 1);
    for (const rewrapped of [['ada'], []])
      expect(await rotating.hosts.rotateKey()).toMatchObject({ complete: true, archive: { rewrapped } });
    await Promise.all([entries.set('after', 2), session.run('later')]);
    await session.closeAsync();

    const { hosts, open } = app.restart({ key: NEW });
    expect(await hosts.verify({ all: true })).toEqual({ ok: true, sessions: 1, problems: [] });
    expect(await hosts.erasures({ endUserId: 'bob' })).toMatchObject([{ kind: 'erasure' }]);
    expect((await hosts.erase({ endUserId: 'ada' })).held).toEqual(['ada']);
    expect(await hosts.cache.readCacheContinuity(ada)).toMatchObject({ relationshipId });
    const resumed = await open('ada', 'ada');
    expect(await Promise.all(['before', 'after'].map((key) => hosts.cache.entries(ada).get(key)))).toEqual([1, 2]);
    await resumed.closeAsync();
    expect(await outcomeOf(app.restart({ key: OLD }).hosts.archive.list())).toBe('key_mismatch');
  });

  test('the old key and an old copy of the header do not open later turns', async () => {
    const app = appOn(storeKind);
    await app.seed('s');
    const driver = media.driver(app.root, 'archive');
    const { header } = await driver.stat('s');
    const rotating = app.restart({ key: [NEW, OLD] });
    await rotating.hosts.rotateKey();
    await rotating.seed('s', undefined, 'later');

    const lease = await driver.lease('s');
    await lease.writeHeader(header.trim()).finally(() => lease.release());
    const { archive } = app.restart({ key: [NEW, OLD] }).hosts;
    expect((await archive.readArchiveRecords({ sessionId: 's', beforeSequence: 2 })).records).toHaveLength(1);
    expect(await outcomeOf(archive.readArchiveRecords({ sessionId: 's', afterSequence: 1 }))).toBe('archive_corrupted');
  });
});
