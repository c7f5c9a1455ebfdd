import { describe, expect, test } from '@jest/globals';
import { testKey } from '../support/basics.js';
import { memoryStore } from '../support/world.js';
import { app, codesOf, picture } from './copy-app.js';

const CARD = '4111 1111 1111 1111';
/** As long as the text, so that neither a size nor a time shows the change. */
const redact = (hosts) => hosts.redact({ all: true, text: CARD, replacement: '#'.repeat(CARD.length) });
const hits = async (hosts) => (await hosts.search({ all: true, text: CARD })).length;
const kinds = async (hosts) => (await hosts.erasures()).map(({ kind }) => kind);

describe.each([
  ['all parts', () => ({})],
  ['a store alone', () => ({ archive: false, cache: false })],
  ['a store of five methods', () => ({ store: memoryStore() })],
])('a redaction in %s', (_name, options) => {
  async function redactedAfterBackup() {
    const [live, backup] = [app(options()), app({ ...options(), key: testKey(2) })];
    await live.say('a', [{ t: 'text', text: `card ${CARD}` }, picture('cat')]);
    await live.say('b', 'two');
    await live.copyTo(backup);
    expect(await redact(live)).toMatchObject({ complete: true, redacted: ['a'] });
    expect(await hits(backup)).toBeGreaterThan(0);
    return { live, backup };
  }

  test.each([false, true])('reaches the backup once (with a turn since: %s)', async (hasTurn) => {
    const { live, backup } = await redactedAfterBackup();
    if (hasTurn) await live.say('a', 'more');
    expect(await live.copyTo(backup)).toMatchObject({ failed: [], copied: ['a'], unchanged: ['b'] });
    expect([await hits(backup), await backup.problems()]).toEqual([0, []]);
    expect(await backup.texts('a')).toEqual(await live.texts('a'));
    expect(await backup.erasures()).toEqual(await live.erasures());
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, copied: [] });
    await live.say('a', 'and more');
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, copied: ['a'] });
  });

  test('is not undone by an older backup, even once the session is purged', async () => {
    const { live, backup } = await redactedAfterBackup();
    expect(codesOf(await backup.copyTo(live))).toEqual({ a: 'history_mismatch' });
    await live.purge({ sessionIds: ['a'], all: true, history: true });
    expect(codesOf(await backup.copyTo(live))).toEqual({ a: 'history_mismatch' });
    expect(await hits(live)).toBe(0);
  });

  test.each([
    ['redacted again', redact],
    ['erased', (hosts) => hosts.erase({ sessionIds: ['a'], all: true })],
  ])('fails under ledgerOnly, unrecorded, until the session is %s', async (_how, mend) => {
    const { live, backup } = await redactedAfterBackup();
    for (let run = 0; run < 2; run += 1) {
      const result = await live.copyTo(backup, { ledgerOnly: true });
      expect([result.complete, codesOf(result), await kinds(backup)]).toEqual([false, { a: 'history_mismatch' }, []]);
    }
    await mend(backup);
    expect(await live.copyTo(backup, { ledgerOnly: true })).toMatchObject({ complete: true, ledgerEntries: 1 });
  });

  test('waits while the backup holds the session', async () => {
    const { live, backup } = await redactedAfterBackup();
    await backup.placeHold({ endUserId: 'ada', reason: 'case 1' });
    expect(codesOf(await live.copyTo(backup))).toEqual({ a: 'legal_hold' });
    expect(await kinds(backup)).toEqual(['hold']);
    expect(await hits(backup)).toBeGreaterThan(0);
  });

  test('is reported where the source has purged the session since', async () => {
    const { live, backup } = await redactedAfterBackup();
    await live.purge({ sessionIds: ['a'], all: true, history: true });
    expect(codesOf(await live.copyTo(backup))).toEqual({ a: 'history_mismatch' });
    expect(await kinds(backup)).toEqual(['delete']);
  });
});

describe.each([
  ['all parts', {}],
  ['a store alone', { archive: false, cache: false }],
])('where an app and its backup, of %s, are each redacted by hand', (_name, options) => {
  async function redactedApart(textInApp) {
    const [live, backup] = [app(options), app(options)];
    for (const prompt of [`pin 9876, card ${CARD}`, 'two']) await live.say('a', prompt);
    await live.copyTo(backup);
    await live.redact({ all: true, text: textInApp });
    await backup.redact({ all: true, text: CARD });
    await live.say('a', 'more');
    return { live, backup };
  }

  test('of the same text, copies go on', async () => {
    const { live, backup } = await redactedApart(CARD);
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, copied: ['a'] });
    expect(await backup.texts('a')).toEqual(await live.texts('a'));
    expect(await live.copyTo(backup)).toMatchObject({ complete: true, unchanged: ['a'] });
  });

  test('of different texts, neither overwrites the other', async () => {
    const { live, backup } = await redactedApart('9876');
    await live.use('a', (session) => session.rewind({ messageCount: 4 }));
    expect(codesOf(await live.copyTo(backup))).toEqual({ a: 'history_mismatch' });
    expect(codesOf(await backup.copyTo(live))).toEqual({ a: 'history_mismatch' });
    expect([await hits(backup), await kinds(backup)]).toEqual([0, ['redaction']]);
  });
});
