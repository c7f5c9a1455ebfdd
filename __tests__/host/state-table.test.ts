import { afterEach, describe, expect, test } from '@jest/globals';
import { shutdown } from '../../src/extensions/index.js';
import { gate, temporaryDirectory } from '../support/basics.js';
import { media } from '../support/media.js';
import { HOST_KINDS, hooked, outcomeOf, world } from '../support/world.js';

/** A host on a storage whose leases can be made to hang or fail when they are released. */
async function setUp(kind) {
  const control = { authorize: () => true, release: () => {} };
  const driver = media.driver(temporaryDirectory(), kind);
  const takeLease = driver.lease.bind(driver);
  driver.lease = async (sessionId) => {
    const lease = await takeLease(sessionId);
    const release = lease?.release.bind(lease);
    if (lease) lease.release = async () => Promise.resolve(control.release()).then(release);
    return lease;
  };
  const app = world({
    wrapStore: hooked,
    authorize: (request) => control.authorize(request),
    [kind]: { directory: undefined, storage: { driver: () => driver } },
  });
  await app.seed('old');
  await app.seed('other');
  return { ...app, host: app[kind], control };
}

const openOn = (host, sessionId) => host.open({ mode: 'fresh', sessionId });

const heldDeletes = [];

afterEach(async () => {
  for (const { held, deleted } of heldDeletes.splice(0)) {
    held.open();
    await deleted;
  }
});

function holdDelete({ host, control }) {
  const held = gate();
  control.authorize = async ({ sessionId }) => {
    if (sessionId === 'other') await held.pass();
    return true;
  };
  const deleted = host.delete({ sessionId: 'other' });
  heldDeletes.push({ held, deleted });
  return { held, deleted };
}

/** Each puts the host in a state, and gives what lets it move on. */
const STATES = {
  'ready, held by a session': ({ host }) => openOn(host, 'held').then(() => {}),
  'ready, held by an open that has only been called': ({ host }) => void openOn(host, 'held'),
  'ready, held by a closed session with a commit pending': async ({ host, store }) => {
    const session = await openOn(host, 'held');
    store.beforeCommit = gate().pass;
    await session.append([{ role: 'user', blocks: [] }]);
    await session.closeAsync({ timeoutMs: 0 });
  },
  'ready, not held': () => {},
  deleting: (app) => void holdDelete(app),
  'closing, held': async ({ host }) => {
    void (await openOn(host, 'held')).track(gate().opened);
    await shutdown({ hosts: [host], timeoutMs: 0 });
  },
  'closing, not held': async ({ host }) => {
    const session = await openOn(host, 'held');
    const work = gate();
    void session.track(work.opened);
    await shutdown({ hosts: [host], timeoutMs: 0 });
    work.open();
    await session.drain();
  },
  'closing and deleting': (app) => {
    holdDelete(app);
    void shutdown({ hosts: [app.host], timeoutMs: 0 });
  },
  disposing: ({ host }) => void host.dispose(),
  disposed: ({ host }) => host.dispose(),
  'dispose failed': async ({ host, control }) => {
    control.release = () => Promise.reject(new Error('down'));
    await host.delete({ sessionId: 'other' });
    expect(await outcomeOf(host.dispose())).toBe('lifecycle_failed');
    control.release = () => {};
  },
};

const TABLE = [
  ['ready, held by a session', 'ok', 'sessions_active', 'sessions_active'],
  ['ready, held by an open that has only been called', 'ok', 'sessions_active', 'sessions_active'],
  ['ready, held by a closed session with a commit pending', 'ok', 'sessions_active', 'sessions_active'],
  ['ready, not held', 'ok', 'ok', 'ok'],
  ['deleting', 'delete_in_flight', 'ok', 'delete_in_flight'],
  ['closing, held', 'host_closing', 'sessions_active', 'sessions_active'],
  ['closing, not held', 'host_closing', 'ok', 'ok'],
  ['closing and deleting', 'delete_in_flight', 'ok', 'delete_in_flight'],
  ['disposing', 'host_disposed', 'host_disposed', 'ok'],
  ['disposed', 'host_disposed', 'host_disposed', 'ok'],
  ['dispose failed', 'host_disposed', 'host_disposed', 'ok'],
];

const CALLS = {
  open: (host) => openOn(host, 'new'),
  delete: (host) => host.delete({ sessionId: 'old' }),
  dispose: (host) => host.dispose(),
};

const CELLS = TABLE.flatMap(([state, ...outcomes]) =>
  Object.keys(CALLS).map((call, index) => [state, call, outcomes[index]]),
);

describe.each(HOST_KINDS)('the %s host', (kind) => {
  test.each(CELLS)('%s: %s is %s', async (state, call, expected) => {
    const app = await setUp(kind);
    // Not awaited unless it has to be: the state must have moved before the call's first await.
    const entering = STATES[state](app);
    if (entering) await entering;
    expect(await outcomeOf(CALLS[call](app.host))).toBe(expected);
    expect((await app.files.get('new')) !== null).toBe(call === 'open' && expected === 'ok');
  });

  test('a refused delete changes nothing, and points to purge', async () => {
    const { host } = await setUp(kind);
    const session = await openOn(host, 'held');
    await expect(host.delete({ sessionId: 'old' })).rejects.toThrow('purge()');
    expect(host.sessions()).toEqual([session]);
    await session.closeAsync();
    expect(await host.delete({ sessionId: 'old' })).toEqual({
      sessionId: 'old',
      status: 'deleted',
      history: 'kept',
      kept: [kind === 'cache' ? 'archive' : 'cache', 'store'],
    });
  });

  test('a delete of the same id waits its turn, within its budget', async () => {
    const app = await setUp(kind);
    const { held, deleted } = holdDelete(app);
    const second = app.host.delete({ sessionId: 'other' });
    expect(await outcomeOf(app.host.delete({ sessionId: 'other', timeoutMs: 5 }))).toBe('timeout');
    held.open();
    expect([(await deleted).status, (await second).status]).toEqual(['deleted', 'absent']);
  });

  test('dispose gives the same promise while it is pending and after it has succeeded', async () => {
    const { host } = await setUp(kind);
    const first = host.dispose();
    expect(host.dispose()).toBe(first);
    await first;
    expect(host.dispose()).toBe(first);
    expect(await outcomeOf(host.list())).toBe('host_disposed');
  });

  test('dispose ends a read that is waiting for authorization', async () => {
    const { host, control } = await setUp(kind);
    control.authorize = gate().pass;
    const listed = outcomeOf(host.list());
    await host.dispose();
    expect(await listed).toBe('host_disposed');
  });

  test('creating, reading and disposing a host creates nothing', async () => {
    const app = world();
    expect(await app[kind].list()).toEqual([]);
    await app[kind].dispose();
    expect(await media.contents(app.root)).toEqual({});
  });
});
