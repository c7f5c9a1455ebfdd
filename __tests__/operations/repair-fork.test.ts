import { describe, expect, test } from '@jest/globals';
import { turn } from '../support/archive.js';
import { appOn, everywhere, STORES } from '../support/handle.js';
import { media } from '../support/media.js';
import { echo, outcomeOf, textsOf } from '../support/world.js';

const textsIn = async ({ hosts }, sessionId) => textsOf((await hosts.store.get(sessionId)).messages);
const ada = { sessionId: 's', endUserId: 'ada' };

/** A model that notes what each request would be cached under. */
function noting(seen) {
  const model = echo();
  return {
    stream: (request, options) => (
      seen.push([request.system, options.promptCache?.key]),
      model.stream(request, options)
    ),
  };
}

describe.each(STORES)('with %s', (storeKind) => {
  test('a fork of an open session keeps its system prompt and prompt cache key, and is erased on its own', async () => {
    const app = appOn(storeKind);
    const seen = [];
    const source = await app.open('s', 'ada', { system: 'Be brief.', client: noting(seen) });
    await source.run('one');
    await source.append(turn(2));
    const whole = await app.hosts.fork(ada);
    expect(await textsIn(app, whole.sessionId)).toEqual(['one', 're: one', 'ask 2', 'answer 2']);
    expect(await app.hosts.fork({ ...whole, endUserId: 'ada', messageCount: 2, as: 'f' })).toEqual({ sessionId: 'f' });
    await app.hosts.erase({ sessionIds: ['s', whole.sessionId], endUserId: 'ada' });

    const fork = await app.open('f', 'ada', { client: noting(seen) });
    await fork.run('three');
    await fork.closeAsync();
    expect(seen).toEqual([['Be brief.', expect.any(String)], seen[0]]);
    expect(await textsIn(app, 'f')).toEqual(['one', 're: one', 'three', 're: three']);
    expect(await app.stored()).toEqual(everywhere('f'));
    expect((await app.hosts.verify({ all: true })).ok).toBe(true);
  });

  test('a fork that cannot be made changes nothing', async () => {
    const app = appOn(storeKind);
    for (const sessionId of ['s', 'used']) await app.seed(sessionId, 'ada');
    const changes = [{ endUserId: 'bob' }, { sessionId: 'none' }, { messageCount: 3 }, { as: 'used' }, { as: 's' }];
    const outcomes = [];
    for (const change of changes) outcomes.push(await outcomeOf(app.hosts.fork({ ...ada, ...change })));
    expect(outcomes).toEqual(['forbidden', 'session_not_found', 'invalid_options', 'session_exists', 'session_exists']);
    expect(await app.stored()).toEqual(everywhere('s', 'used'));
  });

  test('a store alone forks', async () => {
    const app = appOn(storeKind, { archive: false, cache: false });
    await app.seed('s', 'ada');
    await app.hosts.fork({ ...ada, messageCount: 0, as: 'f' });
    expect(await textsIn(app, 'f')).toEqual([]);
    expect(await outcomeOf(app.open('f', 'bob'))).toBe('forbidden');
  });

  test.each([
    ['archive', 'its history is gone', (app) => app.hosts.store.delete('s')],
    ['store', 'its archive is damaged', (app) => media.damage(app.root, 'archive')],
  ])('a session is repaired from the %s when %s, with its owner and times', async (source, _, harm) => {
    const app = appOn(storeKind);
    await app.seed('s', 'ada');
    expect(await app.hosts.repair(ada)).toEqual({ repaired: false, sessionId: 's' });
    await harm(app);
    expect(await app.hosts.repair({ sessionId: 's', all: true })).toEqual({
      repaired: true,
      sessionId: 's-repaired',
      source,
      messages: 2,
    });
    expect(await textsIn(app, 's-repaired')).toEqual(['hello s', 're: hello s']);
    const { sessions } = await app.hosts.list({ endUserId: 'ada' });
    expect(sessions.map(({ lastUsedAt }) => lastUsedAt)).toEqual([sessions[0].lastUsedAt, sessions[0].lastUsedAt]);
    expect((await app.hosts.verify({ sessionIds: ['s-repaired'], all: true })).ok).toBe(true);
    expect(await outcomeOf(app.hosts.repair(ada))).toBe('session_exists');
    expect(await outcomeOf(app.restart({ archive: false }).hosts.repair(ada))).toBe('part_missing');
  });

  test('a repair has the turns that verify says the history lacks', async () => {
    const app = appOn(storeKind);
    await app.seed('s', 'ada');
    const forgetful = app.restart({ wrapStore: (store) => ({ ...store, commit: async () => {} }) });
    await forgetful.seed('s', 'ada', 'lost');
    expect((await app.hosts.verify({ all: true })).problems).toMatchObject([{ code: 'history_mismatch' }]);
    expect(await app.hosts.repair({ ...ada, as: 'r' })).toMatchObject({ source: 'archive', messages: 4 });
    expect((await textsIn(app, 'r')).at(-1)).toBe('re: lost');
  });
});
