import { describe, expect, test } from '@jest/globals';
import { LEDGER_ID } from '../../src/journal/driver.js';
import { gate, user } from '../support/basics.js';
import { appOn, everywhere, moment, STORES } from '../support/handle.js';
import { media } from '../support/media.js';
import { failWith, outcomeOf, stallingModel } from '../support/world.js';

const ada = { endUserId: 'ada' };
const kindsOf = async (hosts, request) =>
  (await hosts.erasures(request)).map(({ kind, sessionCount }) => `${kind} ${sessionCount}`);

describe.each(STORES)('with %s', (storeKind) => {
  async function seeded() {
    const app = appOn(storeKind);
    for (const [sessionId, endUserId] of Object.entries({ a1: 'ada', a2: 'ada', b: 'bob' }))
      await app.seed(sessionId, endUserId);
    return app;
  }

  test('an erasure takes every part, closes an open chat that hangs, and is recorded once', async () => {
    const { hosts, open, seed, stored } = await seeded();
    const model = stallingModel(['Hel'], { deaf: true });
    const chat = await open('a2', 'ada', { client: model });
    chat.send('still typing');
    await model.reached;
    expect(await hosts.erase({ ...ada, dryRun: true })).toMatchObject({
      complete: true,
      erased: { length: 2 },
      entry: null,
    });
    expect(chat.signal.aborted).toBe(false);

    const result = await hosts.erase({ ...ada, reason: 'request 81' });
    const entry = {
      sequence: 1,
      kind: 'erasure',
      reason: 'request 81',
      parts: ['archive', 'cache', 'store'],
      sessionCount: 2,
    };
    expect(result).toMatchObject({ complete: true, erased: { length: 2 }, entry });
    model.open();
    await chat.closeAsync();
    expect(await stored()).toEqual(everywhere('b'));
    expect(await hosts.erase(ada)).toMatchObject({ complete: true, erased: [], entry: result.entry });
    expect([await hosts.erasures(ada), await hosts.erasures({ sessionId: 'b' })]).toEqual([[result.entry], []]);
    expect(await kindsOf(hosts, { sessionId: 'a1' })).toEqual(['erasure 1']);

    await seed('a1', 'ada', 'I am back');
    expect((await hosts.erase(ada)).entry).toMatchObject({ sequence: 2, sessionCount: 1 });
  });

  test('a chat that other hosts on the same data have open is closed too', async () => {
    const app = await seeded();
    const chat = await app.restart({ wrapStore: (store) => ({ ...store }) }).open('a1', 'ada');
    expect((await app.hosts.erase(ada)).complete).toBe(true);
    expect((await chat.drain()).closed).toBe(true);
    expect(await app.stored()).toEqual(everywhere('b'));
  });

  test('it looks again, and takes a session that was started meanwhile', async () => {
    const app = await seeded();
    const deleting = gate();
    const late = deleting.reached.then(() => app.seed('late', 'ada')).then(deleting.open);
    const authorize = ({ operation }) => operation !== 'delete' || deleting.pass().then(() => true);
    expect(await app.restart({ authorize }).hosts.erase(ada)).toMatchObject({
      complete: true,
      entry: { sessionCount: 3 },
    });
    await late;
    expect(await app.stored()).toEqual(everywhere('b'));
  });

  test('a person of whom nothing is known gets no entry, and one who was purged gets one', async () => {
    const { hosts } = await seeded();
    expect(await hosts.erase({ endUserId: 'adda' })).toMatchObject({ erased: [], entry: null });
    await hosts.purge({ ...ada, history: true });
    expect((await hosts.erase(ada)).entry).toMatchObject({ complete: true, sessionCount: 0 });
    expect(await kindsOf(hosts)).toEqual(['delete 2', 'erasure 0']);
  });

  test('retention takes the idle sessions of everyone, and each person sees their own share', async () => {
    const { hosts, seed, stored } = await seeded();
    const idleSince = await moment();
    await seed('a2', 'ada', 'again');
    expect((await hosts.erase({ all: true, idleSince })).entry).toMatchObject({ sessionCount: 2 });
    expect(await stored()).toEqual(everywhere('a2'));
    expect(await kindsOf(hosts, { endUserId: 'bob' })).toEqual(['erasure 1']);
  });

  test('an erasure that failed half-way says so, and its next run records the rest', async () => {
    const app = await seeded();
    const failing = (store) => ({ ...store, delete: (id) => (id === 'a2' ? failWith('EIO')() : store.delete(id)) });
    const first = await app.restart({ wrapStore: failing }).hosts.erase(ada);
    expect(first).toMatchObject({ complete: false, erased: ['a1'], entry: { complete: false, sessionCount: 1 } });
    expect((await app.hosts.erase(ada)).entry).toMatchObject({ complete: true, sessionCount: 1 });
    expect(await app.stored()).toEqual(everywhere('b'));
  });

  test('a hold stops every delete until it is lifted, of later sessions too', async () => {
    const app = await seeded();
    const hold = { ...ada, reason: 'case 7' };
    const placed = await app.hosts.placeHold(hold);
    expect(await app.hosts.placeHold(hold)).toEqual(placed);
    await app.seed('a3', 'ada');

    const { hosts } = app.restart();
    const a3 = { ...ada, sessionId: 'a3' };
    const calls = [() => hosts.archive.delete(a3), () => hosts.cache.delete({ ...a3, history: true })];
    if (storeKind === STORES[0])
      calls.push(
        () => hosts.store.delete('a3'),
        () => hosts.store.commit('a3', [user('x')], { rewritten: true }),
      );
    for (const call of calls) expect(await outcomeOf(call())).toBe('legal_hold');
    expect(await hosts.purge({ ...ada, history: false })).toMatchObject({
      complete: false,
      failed: Array(3).fill({ code: 'legal_hold' }),
    });
    expect(await hosts.erase({ all: true, idleSince: await moment() })).toMatchObject({
      complete: false,
      erased: ['b'],
      held: { length: 3 },
    });
    expect(await app.stored()).toEqual(everywhere('a1', 'a2', 'a3'));
    expect(await hosts.holds()).toMatchObject([hold]);

    await hosts.liftHold({ ...ada, reason: 'case closed' });
    expect((await hosts.erase(ada)).complete).toBe(true);
    expect(await kindsOf(hosts, ada)).toEqual(['hold 2', 'hold_lifted 3', 'erasure 3']);
  });

  test('lifting one of two holds leaves the other, and a hold on a session spares no other', async () => {
    const { hosts, stored } = await seeded();
    const sessionIds = ['a1'];
    for (const reason of ['tax', 'court']) await hosts.placeHold({ sessionIds, reason });
    await expect(hosts.liftHold({ sessionIds, reason: 'done' })).rejects.toThrow('which of 2 holds');
    expect((await hosts.liftHold({ sessionIds, reason: 'tax' })).others).toMatchObject([{ reason: 'court' }]);
    expect(await hosts.erase(ada)).toMatchObject({ complete: false, erased: ['a2'], held: ['a1'] });
    expect(await stored()).toEqual(everywhere('a1', 'b'));
    expect(await outcomeOf(hosts.placeHold({ sessionIds: ['typo'], reason: 'tax' }))).toBe('session_not_found');
  });

  test('a damaged ledger is a problem, and stops what it could not record', async () => {
    const app = await seeded();
    for (const reason of ['one', 'two']) await app.hosts.placeHold({ sessionIds: ['b'], reason });
    const driver = media.driver(app.root, storeKind === STORES[0] ? 'store' : 'archive');
    const log = await driver.read(LEDGER_ID);
    const lines = [];
    for await (const batch of log.forwards(2)) lines.push(batch.map(({ bytes }) => bytes));
    log.close();
    const lease = await driver.lease(LEDGER_ID);
    await lease.replace(lines).finally(() => lease.release());

    const { hosts } = app.restart();
    expect((await hosts.verify({ all: true })).problems).toMatchObject([{ place: 'ledger', code: 'ledger_corrupted' }]);
    const calls = [
      hosts.erase(ada),
      hosts.purge({ ...ada, history: true }),
      hosts.erasures(),
      hosts.placeHold({ ...ada, reason: 'x' }),
    ];
    expect(await Promise.all(calls.map(outcomeOf))).toEqual(Array(4).fill('ledger_corrupted'));
    expect(await app.stored()).toEqual(everywhere('a1', 'a2', 'b'));
  });
});

test('a held session that has no archive cannot be rewound or compacted', async () => {
  const { hosts, open, seed } = appOn(STORES[0], { archive: false });
  await seed('s', 'ada');
  const session = await open('s', 'ada');
  await hosts.placeHold({ ...ada, reason: 'a case' });
  expect(await outcomeOf(session.rewind({ messageCount: 0 }))).toBe('legal_hold');
  expect(await outcomeOf(session.compact())).toBe('legal_hold');
  expect((await session.closeAsync()).status).toBe('completed');
  expect((await hosts.store.get('s')).messages).toHaveLength(2);
});
