import { describe, expect, test } from '@jest/globals';
import { purge } from '../../src/extensions/index.js';
import { appOn, everywhere, moment, STORES } from '../support/handle.js';
import { media } from '../support/media.js';
import { failWith, outcomeOf } from '../support/world.js';

const BACKEND = 'http://127.0.0.1';

/** A backend that answers each kind of host with its status. */
function answering(statuses) {
  const asked = [];
  const fetchImpl = async (_url, { body, headers }) => {
    const { kind, sessionId } = JSON.parse(body);
    asked.push([kind, new Headers(headers).get('idempotency-key')]);
    return Response.json({ deleted: true, sessionId }, { status: statuses[kind] ?? 200 });
  };
  return { asked, authorization: { token: 'token', fetchImpl } };
}

describe.each(STORES)('with %s', (storeKind) => {
  test('a purge that ended just after the history went is finished in every part', async () => {
    const app = appOn(storeKind);
    await app.seed('s', 'ada');
    const dying = (store) => ({ ...store, delete: (id) => store.delete(id).then(failWith('EIO')) });
    const request = { sessionIds: ['s'], endUserId: 'ada', history: true };
    expect((await app.restart({ wrapStore: dying }).hosts.purge(request)).complete).toBe(false);
    expect(await app.stored()).toEqual({ ...everywhere('s'), store: [] });

    const { hosts } = app.restart();
    expect(await outcomeOf(hosts.archive.readArchiveRecords({ sessionId: 's', endUserId: 'ada' }))).toBe(
      'delete_pending',
    );
    const alone = await purge({ hosts: [hosts.cache], pending: true, all: true });
    expect(alone).toMatchObject({ complete: false, failed: [{ code: 'part_missing' }] });
    expect(await hosts.purge({ pending: true, all: true })).toMatchObject({ complete: true, deleted: ['s'] });
    expect(await app.stored()).toEqual(everywhere());
  });

  test.each(['archive', 'cache'])('nothing is erased when the backend refuses the %s', async (refused) => {
    const app = appOn(storeKind, { baseUrl: BACKEND });
    await app.seed('s');
    const { authorization } = answering({ [refused]: 403 });
    const result = await app.hosts.purge({ sessionIds: ['s'], history: true, authorization });
    expect(result).toMatchObject({ complete: false, deleted: [], failed: [{ code: 'forbidden' }] });
    const resumed = await app.open('s');
    expect(resumed.messages()).toHaveLength(2);
    const { deletes } = await app.hosts.shutdown({ deletes: [{ sessionId: 's', history: true, authorization }] });
    expect(deletes.map(({ status }) => status)).toEqual(['failed', 'failed']);
    expect(await app.stored()).toEqual(everywhere('s'));
  });

  test('an unanswered part keeps the whole delete pending, and the same requests finish it', async () => {
    const app = appOn(storeKind, { baseUrl: BACKEND });
    await app.seed('s');
    const [silent, well] = [answering({ cache: 503 }), answering({})];
    const { failed } = await app.hosts.purge({ sessionIds: ['s'], history: true, authorization: silent.authorization });
    expect(failed).toMatchObject([{ code: 'delete_unconfirmed' }]);
    expect(await app.stored()).toEqual(everywhere('s'));
    expect((await app.restart().hosts.purge({ pending: true, authorization: well.authorization })).deleted).toEqual([
      's',
    ]);
    expect(well.asked).toEqual(silent.asked);
    expect(await app.stored()).toEqual(everywhere());
  });

  test('authorize is asked about each session with its real owner, whatever the call', async () => {
    const app = appOn(storeKind);
    for (const endUserId of ['ada', 'vip']) await app.seed(`of ${endUserId}`, endUserId);
    const { hosts } = app.restart({ authorize: ({ endUserId }) => endUserId !== 'vip' });
    const named = { sessionId: 'of vip', all: true };
    const refusals = [
      hosts.archive.readArchiveRecords(named),
      hosts.cache.readCacheContinuity(named),
      hosts.update({ ...named, title: 'x' }),
    ];
    expect(await Promise.all(refusals.map(outcomeOf))).toEqual(Array(3).fill('forbidden'));
    for (const rows of [(await hosts.list({ all: true })).sessions, await hosts.archive.list({ all: true })]) {
      expect(rows.map(({ sessionId }) => sessionId)).toEqual(['of ada']);
    }
    const failed = [{ sessionId: 'of vip', code: 'forbidden' }];
    expect(await hosts.verify({ all: true })).toMatchObject({ ok: false, problems: failed });
    const idle = { all: true, idleSince: await moment() };
    expect(await hosts.purge({ ...idle, history: true })).toMatchObject({
      complete: false,
      deleted: ['of ada'],
      failed,
    });
    expect(await hosts.erase(idle)).toMatchObject({ complete: false, erased: [], failed });
    expect(await app.stored()).toEqual(everywhere('of vip'));
  });

  test('sessions whose headers are lost go too, or it is not complete', async () => {
    const app = appOn(storeKind);
    for (const sessionId of ['partly', 'wholly']) await app.seed(sessionId, 'ada');
    const emptyHeader = async (kind, sessionId) => {
      const lease = await media.driver(app.root, kind).lease(sessionId);
      await lease.writeHeader('').finally(() => lease.release());
    };
    await emptyHeader('archive', 'partly');
    for (const kind of ['archive', 'cache']) await emptyHeader(kind, 'wholly');
    await (storeKind === STORES[0] ? emptyHeader('store', 'wholly') : app.hosts.store.delete('wholly'));

    const { hosts } = app.restart();
    const byUser = await hosts.purge({ endUserId: 'ada', history: true });
    expect(byUser).toMatchObject({ complete: false, deleted: ['partly'] });
    expect(byUser.failed).toContainEqual(expect.objectContaining({ code: 'archive_corrupted' }));
    expect((await hosts.erase({ endUserId: 'ada' })).complete).toBe(false);
    expect(
      (await hosts.purge({ sessionIds: [byUser.failed[0].sessionId], all: true, history: true })).deleted,
    ).toHaveLength(1);
    expect((await hosts.purge({ all: true, idleSince: await moment(), history: true })).complete).toBe(true);
    expect(await app.stored()).toEqual(everywhere());
  });

  test("a selection that would pass over named users' sessions is refused", async () => {
    const { hosts, seed, stored } = appOn(storeKind);
    await seed('anonymous');
    expect((await hosts.purge({ idleSince: await moment(), history: true })).deleted).toEqual(['anonymous']);
    await seed('s', 'ada');
    const idleSince = await moment();
    const calls = [hosts.purge({ idleSince, history: true }), hosts.erase({ idleSince }), hosts.verify()];
    expect(await Promise.all(calls.map(outcomeOf))).toEqual(Array(3).fill('invalid_options'));
    expect(await stored()).toEqual(everywhere('s'));
  });

  test('a purge by selection must say whether conversations go, and each names what it kept', async () => {
    const { hosts, seed, stored } = appOn(storeKind);
    for (const sessionId of ['a', 'b']) await seed(sessionId, 'ada');
    await expect(purge({ hosts, endUserId: 'ada' })).rejects.toThrow('purge.history is required');
    const byId = await hosts.purge({ endUserId: 'ada', sessionIds: ['a'] });
    expect(byId).toMatchObject({ complete: true, deleted: ['a'], kept: ['store'] });
    const cacheOnly = await hosts.purge({ endUserId: 'ada', history: false, archive: false });
    expect(cacheOnly).toMatchObject({ complete: true, deleted: ['b'], kept: ['archive', 'store'] });
    expect(await stored()).toEqual({ store: ['a', 'b'], archive: ['b'], cache: [] });
  });

  test('one end user id in two scopes is two people', async () => {
    const app = appOn(storeKind);
    for (const scope of ['shop', 'bank']) await app.restart({ applicationScopeId: scope }).seed(scope, '42');
    const { hosts } = app.restart();
    const person = { endUserId: '42', all: true };
    await expect(hosts.purge({ ...person, history: true })).rejects.toThrow('ambiguous');
    await expect(hosts.erase(person)).rejects.toThrow('ambiguous');
    expect((await hosts.list(person)).sessions.map((row) => row.applicationScopeId)).toEqual(['bank', 'shop']);
    expect((await hosts.erase({ ...person, applicationScopeId: 'shop' })).erased).toEqual(['shop']);
    expect(await app.stored()).toEqual(everywhere('bank'));
    expect(await app.restart({ applicationScopeId: 'bank' }).hosts.erasures({ endUserId: '42' })).toEqual([]);
  });

  test("a person's old archive goes, and another's later session under that id stays", async () => {
    const app = appOn(storeKind);
    await app.seed('s', 'ada');
    await app.hosts.store.delete('s');
    await app.restart({ archive: false, cache: false }).seed('s', 'bob');
    expect(await app.hosts.erase({ endUserId: 'ada' })).toMatchObject({ complete: true, erased: ['s'] });
    expect(await app.stored()).toEqual({ ...everywhere(), store: ['s'] });
  });
});
