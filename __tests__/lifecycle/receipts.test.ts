import { describe, expect, test } from '@jest/globals';
import { createSession, SdkLifecycleError } from '../../src/index.js';
import { collect, gate, user } from '../support/basics.js';
import { echo, failWith, hooked, memoryStore, outcomeOf, stallingModel, textsOf, world } from '../support/world.js';

const NOTHING_PENDING = { query: 0, idleOperations: 0, commits: 0, storeFlush: 0, cleanup: 0 };

async function open(options = {}) {
  const store = hooked(memoryStore());
  const session = await createSession({ store, sessionId: 's', client: echo(), ...options });
  return { store, session, stored: async () => textsOf((await store.get('s')).messages) };
}

describe('statuses', () => {
  test('completed means that the turn is stored and nothing is pending', async () => {
    const { session, stored } = await open();
    session.send('hi');
    await session.idle();
    expect(await session.closeAsync()).toEqual({
      status: 'completed',
      closed: true,
      pending: NOTHING_PENDING,
      pendingWork: [],
      failures: [],
      failureCount: 0,
      omittedFailures: 0,
      cleanupEvidence: [],
    });
    expect(await stored()).toEqual(['hi', 're: hi']);
  });

  test('drain leaves an open session open', async () => {
    const { session, stored } = await open();
    session.send('one');
    expect(await session.drain()).toMatchObject({ status: 'completed', closed: false });
    await session.run('two');
    await session.closeAsync();
    expect(await stored()).toHaveLength(4);
  });

  test('a turn ends while its commit is held, and the receipt names the commit', async () => {
    const { session, store, stored } = await open();
    const held = gate();
    store.beforeCommit = held.pass;
    expect((await session.run('hi')).reason).toBe('completed');
    const receipt = await session.closeAsync({ timeoutMs: 10 });
    expect(receipt).toMatchObject({ status: 'timeout', closed: true });
    expect(receipt.pending.commits).toBeGreaterThan(0);
    expect(receipt.pendingWork[0]).toEqual({ name: 'store commit', phase: 'store_commit', ageMs: expect.any(Number) });
    held.open();
    expect((await session.drain({ timeoutMs: Infinity })).status).toBe('completed');
    expect(await stored()).toEqual(['hi', 're: hi']);
  });

  test('a timeout of 0 reads the present state', async () => {
    const { session } = await open();
    expect((await session.drain({ timeoutMs: 0 })).status).toBe('completed');
    session.send('hi');
    expect((await session.drain({ timeoutMs: 0 })).status).toBe('timeout');
  });

  test('a signal ends one wait, and neither the work nor another waiter', async () => {
    const model = stallingModel(['a']);
    const { session } = await open({ client: model });
    session.send('hi');
    const controller = new AbortController();
    const waits = [session.drain({ signal: controller.signal }), session.drain({ timeoutMs: 2 ** 40 })];
    controller.abort();
    expect(await waits[0]).toMatchObject({ status: 'cancelled', closed: false });
    model.open();
    expect((await waits[1]).status).toBe('completed');
  });

  test('a failed commit fails the receipt, whose JSON holds nothing of the cause', async () => {
    const { session, store } = await open();
    store.beforeCommit = failWith('EIO');
    await session.run('hi');
    await session.drain();
    const receipt = await session.closeAsync();
    expect(receipt.status).toBe('failed');
    expect(receipt.failures[0]).toMatchObject({ phase: 'store_commit', code: 'store_commit_failed', recovered: false });
    expect(receipt.failures[0].cause.code).toBe('EIO');
    const events = await collect(session.events);
    expect(events).toContainEqual(expect.objectContaining({ type: 'turn.error', scope: 'store' }));
    expect(JSON.stringify([receipt, events])).not.toContain('secret');
  });
});

describe('failures', () => {
  test('retryPersistence commits the whole history again and replays no callback', async () => {
    const calls = [];
    const { session, store, stored } = await open({ onHistoryCommit: (_, meta) => calls.push(meta.saved) });
    store.beforeCommit = failWith('ENOSPC');
    await session.run('hi');
    expect((await session.closeAsync()).status).toBe('failed');
    expect((await session.drain({ retryPersistence: true })).status).toBe('failed');
    store.beforeCommit = () => {};
    const receipt = await session.drain({ retryPersistence: true });
    expect(receipt.status).toBe('completed');
    expect(new Set(receipt.failures.map(({ recovered }) => recovered))).toEqual(new Set([true]));
    expect(await stored()).toEqual(['hi', 're: hi']);
    expect(calls).toEqual([false]);
  });

  test("a later turn's commit makes an earlier failure good", async () => {
    const { session, store, stored } = await open();
    store.beforeCommit = failWith('EIO');
    await session.run('one');
    expect((await session.drain()).status).toBe('failed');
    store.beforeCommit = () => {};
    await session.run('two');
    expect((await session.closeAsync()).status).toBe('completed');
    expect(await stored()).toHaveLength(4);
  });

  test('a failure that has left the window of 32 still fails the receipt', async () => {
    const { session, store } = await open();
    await outcomeOf(session.track(Promise.reject(new Error('first'))));
    store.beforeCommit = failWith('EIO');
    await session.run('hi');
    for (let attempt = 0; attempt < 40; attempt += 1) await session.drain({ retryPersistence: true });
    store.beforeCommit = () => {};
    const receipt = await session.drain({ retryPersistence: true });
    expect(receipt.failures.map(({ recovered }) => recovered)).toEqual(Array(32).fill(true));
    expect(receipt.omittedFailures).toBe(receipt.failureCount - 32);
    expect(receipt.status).toBe('failed');
  });

  test('flushStore calls flush after the commits, and only when asked', async () => {
    const { session, store, stored } = await open();
    const seen = [];
    let answer = false;
    store.flush = async () => {
      seen.push(await stored());
      return answer;
    };
    await session.drain();
    session.send('hi');
    const receipt = await session.drain({ flushStore: true });
    expect(seen).toEqual([['hi', 're: hi']]);
    expect(receipt).toMatchObject({ status: 'failed', failures: [{ phase: 'store_flush' }] });
    answer = true;
    expect((await session.closeAsync({ flushStore: true })).status).toBe('completed');
  });

  test('flushStore also covers a turn that is handed in while it waits', async () => {
    const { session, store, stored } = await open();
    const firstFlush = gate();
    const flushed = [];
    store.flush = async () => {
      flushed.push(await stored());
      firstFlush.open();
      return true;
    };
    void session.track(() => firstFlush.opened.then(() => session.append([user('late')])));
    expect((await session.closeAsync({ flushStore: true })).status).toBe('completed');
    expect(flushed).toEqual([[], ['late']]);
  });

  test('a prompt that is refused after the close fails the receipt, since no event can tell of it', async () => {
    const app = world({ authorize: ({ operation }) => operation !== 'run' });
    const session = await app.open('s');
    session.send('told of by an event');
    expect((await session.drain()).status).toBe('completed');
    session.send('dropped');
    expect(await session.closeAsync()).toMatchObject({ status: 'failed', failures: [{ code: 'forbidden' }] });
    expect(app.cache.sessions()).toEqual([]);
  });

  test('a refused append fails the receipt only if nobody has heard of it', async () => {
    const { session } = await open();
    await expect(session.append([{ role: 'nobody' }])).rejects.toMatchObject({ code: 'invalid_options' });
    expect(await session.drain()).toMatchObject({ status: 'completed', failureCount: 0 });
    void session.append([{ role: 'nobody' }]);
    expect((await session.drain()).status).toBe('failed');
  });
});

describe('force', () => {
  test('does nothing to an open session, nor to one that settles', async () => {
    const model = stallingModel();
    const { session } = await open({ client: model });
    session.send('hi');
    expect(await session.drain({ timeoutMs: 0, force: true })).toMatchObject({ status: 'timeout', failureCount: 0 });
    expect((await session.closeAsync({ force: true })).status).toBe('completed');
    const idle = await world().open('idle');
    await idle.drain();
    expect((await idle.closeAsync({ timeoutMs: 0, force: true })).status).toBe('completed');
  });

  test.each([
    ['query_settlement_forced', (session) => session.send('hi')],
    ['compaction_settlement_forced', (session) => void session.compact()],
  ])('records %s, releases the hosts, and stays failed', async (code, start) => {
    const { open: openHosted, cache } = world();
    const model = stallingModel([], { deaf: true });
    const session = await openHosted('s', { client: model, initialMessages: [user('earlier')] });
    start(session);
    await model.reached;
    expect((await session.closeAsync({ timeoutMs: 5 })).status).toBe('timeout');
    const receipt = await session.closeAsync({ timeoutMs: 200, force: true });
    expect(receipt.status).toBe('failed');
    expect(receipt.failures.map((failure) => failure.code)).toContain(code);
    expect(cache.sessions()).toEqual([]);
    model.open();
    expect(await session.drain({ retryPersistence: true })).toMatchObject({
      status: 'failed',
      pending: NOTHING_PENDING,
    });
  });

  test('an aborted signal never forces', async () => {
    const model = stallingModel([], { deaf: true });
    const { session } = await open({ client: model });
    session.send('hi');
    await model.reached;
    const receipt = await session.closeAsync({ force: true, timeoutMs: 0, signal: AbortSignal.abort() });
    expect(receipt).toMatchObject({ status: 'cancelled', failureCount: 0 });
  });

  test('unsaved history holds the hosts until it is given up', async () => {
    const { open: openHosted, store, cache } = world({ wrapStore: hooked });
    const session = await openHosted('s');
    store.beforeCommit = failWith('EIO');
    await session.run('hi');
    expect((await session.closeAsync()).status).toBe('failed');
    expect(await outcomeOf(cache.dispose())).toBe('sessions_active');
    expect((await session.drain({ force: true })).status).toBe('failed');
    expect(await outcomeOf(cache.dispose())).toBe('ok');
  });

  test('a commit that is released after force and delete is refused, and the session stays gone', async () => {
    const app = world({ wrapStore: hooked });
    const held = gate();
    const session = await app.open('s');
    app.store.beforeCommit = held.pass;
    await session.run('hi');
    const receipt = await session.closeAsync({ timeoutMs: 200, force: true });
    expect(receipt.failures.map(({ code }) => code)).toContain('store_commit_settlement_forced');
    expect(await outcomeOf(app.open('s'))).toBe('session_busy');
    expect(await outcomeOf(app.cache.delete({ sessionId: 's' }))).toBe('session_busy');

    const other = world({ root: app.root });
    for (const host of other.hosts) await host.delete({ sessionId: 's', history: true });
    held.open();
    await app.files.flush();
    expect(await world({ root: app.root }).store.get('s')).toBeNull();
  });

  test("a forced session's late commit cannot write into its successor", async () => {
    const app = world({ wrapStore: hooked });
    const held = gate();
    const session = await app.open('s');
    app.store.beforeCommit = held.pass;
    await session.run('stale');
    await session.closeAsync({ timeoutMs: 200, force: true });
    await (await world({ root: app.root }).open('s')).closeAsync();
    held.open();
    const reopened = await app.open('s', {}, { waitMs: 5000 });
    expect(reopened.messages()).toEqual([]);
    await reopened.closeAsync();
  });
});

describe('waiting from inside', () => {
  test('a history callback that waits for its own session is refused, and nothing deadlocks', async () => {
    const outcomes = [];
    const { session } = await open({
      async onHistoryCommit() {
        await Promise.resolve();
        outcomes.push(await outcomeOf(session.drain()), await outcomeOf(session.closeAsync()));
      },
    });
    await session.run('hi');
    expect(await session.drain()).toMatchObject({ status: 'completed', closed: false });
    expect(outcomes).toEqual(['drain_reentrant', 'drain_reentrant']);
  });

  test('a callback may wait for another session, and what it leaves behind may wait for its own', async () => {
    const other = await createSession();
    const later = gate();
    let outcomes;
    const { session } = await open({
      async onHistoryCommit() {
        outcomes = [await outcomeOf(other.closeAsync()), later.opened.then(() => outcomeOf(session.drain()))];
      },
    });
    await session.run('hi');
    await session.drain();
    later.open();
    expect([outcomes[0], await outcomes[1]]).toEqual(['ok', 'ok']);
  });
});

describe('await using', () => {
  test('closes and drains', async () => {
    const { session: opened, stored } = await open();
    {
      await using session = opened;
      session.send('hi');
    }
    expect((await stored())[0]).toBe('hi');
  });

  test('throws where the turn would otherwise be lost in silence', async () => {
    const { session, store, stored } = await open();
    store.beforeCommit = failWith('EIO');
    await session.run('hi');
    const error = await session[Symbol.asyncDispose]().catch((thrown) => thrown);
    expect(error).toBeInstanceOf(SdkLifecycleError);
    store.beforeCommit = () => {};
    expect((await error.cleanup.drain({ retryPersistence: true })).status).toBe('completed');
    expect(await stored()).toHaveLength(2);
  });
});
