import { EventEmitter, once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { describe, expect, jest, test } from '@jest/globals';
import { createHosts, installElectronQuit, installShutdownHooks, shutdown } from '../../src/extensions/index.js';
import { createSession } from '../../src/index.js';
import { gate, temporaryDirectory } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { failWith, hooked, memoryStore, outcomeOf, stallingModel, textsOf, world } from '../support/world.js';

const storedIn = async (app) => textsOf((await app.store.get('s')).messages);

describe('shutdown', () => {
  test('closes and drains, then deletes, then disposes; and says the same when called again', async () => {
    const app = world();
    await app.seed('old');
    const client = stallingModel(['part']);
    (await app.open('s', { client })).send('hi');
    await client.reached;
    const loose = await createSession();
    const options = { hosts: app.hosts, sessions: new Set([loose]), deletes: [{ host: app.cache, sessionId: 'old' }] };
    for (let call = 0; call < 2; call += 1) {
      expect(await shutdown(options)).toMatchObject({
        status: 'completed',
        sessions: [{ sessionId: 's', status: 'completed' }, { sessionId: loose.sessionId }],
        deletes: [{ host: 'cache', sessionId: 'old', status: 'deleted' }],
        disposed: true,
      });
    }
    expect(await storedIn(app)).toEqual(['hi', 'part']);
    expect(await outcomeOf(app.open('new'))).toBe('host_disposed');
  });

  test('a running turn may finish within graceMs, while new sessions are refused', async () => {
    const app = world();
    const client = stallingModel(['whole']);
    const turn = (await app.open('s', { client })).run('hi');
    const stopping = shutdown({ hosts: app.hosts, graceMs: 20_000 });
    expect(await outcomeOf(app.open('new'))).toBe('host_closing');
    await client.reached;
    client.open();
    expect([(await turn).reason, (await stopping).status]).toEqual(['completed', 'completed']);
  });

  test('names what hangs, disposes only what is not held, and can then force', async () => {
    const app = world();
    const session = await app.cache.open({ mode: 'fresh', sessionId: 's' });
    void session.track(gate().opened, { name: 'memory extraction' });
    const receipt = await shutdown({ hosts: app.hosts, timeoutMs: 300 });
    expect(receipt).toMatchObject({
      status: 'timeout',
      disposed: false,
      pendingWork: [{ name: 's/memory extraction' }],
    });
    expect([await outcomeOf(app.archive.list()), await outcomeOf(app.cache.list())]).toEqual(['host_disposed', 'ok']);
    const forced = await shutdown({ hosts: app.hosts, timeoutMs: 1000, force: true });
    expect(forced).toMatchObject({
      status: 'failed',
      disposed: true,
      failures: [{ code: 'background_settlement_forced' }],
    });
  });

  test('saves on a second call what the first could not', async () => {
    const app = world({ wrapStore: hooked });
    const session = await app.open('s');
    app.store.beforeCommit = failWith('ENOSPC');
    await session.run('hi');
    expect(await shutdown({ hosts: app.hosts })).toMatchObject({ status: 'failed', disposed: false });
    app.store.beforeCommit = () => {};
    expect(await shutdown({ hosts: app.hosts })).toMatchObject({ status: 'completed', disposed: true });
    expect(await storedIn(app)).toHaveLength(2);
  });

  test('ends an open that is under way, and reports a delete that is refused', async () => {
    const app = world({ authorize: ({ operation }) => operation === 'open' && gate().opened });
    const opening = outcomeOf(app.open('s'));
    const receipt = await shutdown({ hosts: app.hosts, deletes: [{ host: app.archive, sessionId: 'x' }] });
    expect(await opening).toBe('host_closing');
    expect(receipt).toMatchObject({
      status: 'failed',
      disposed: true,
      deletes: [{ status: 'failed', code: 'forbidden' }],
    });
  });

  test('await using a host runs it', async () => {
    const app = world();
    {
      await using host = app.cache;
      await (await host.open({ mode: 'fresh', sessionId: 's' })).append([{ role: 'user', blocks: [] }]);
    }
    expect(await storedIn(app)).toHaveLength(1);
    expect(await outcomeOf(app.cache.list())).toBe('host_disposed');
  });
});

describe('installShutdownHooks', () => {
  test.each([
    ['SIGTERM', 143],
    ['SIGINT', 130],
  ])(
    '%s in the middle of a turn leaves the prompt and the partial reply in the store and the archive',
    async (signal, code) => {
      const app = world();
      const { child, printed, ended } = runScript('__tests__/fixtures/signalled-app.mjs', [app.root]);
      await printed('streaming');
      child.kill(signal);
      expect(await ended).toMatchObject({ code, stdout: 'streaming\nclosing\ncompleted\n', stderr: '' });
      expect(await storedIn(app)).toEqual(['hi', 'half a']);
      const { records } = await app.archive.readArchiveRecords({ sessionId: 's' });
      expect(textsOf(records[0].messages)).toEqual(['hi', 'half a']);
    },
  );

  test.each([
    ['instant', 'completed'],
    ['hangs', 'failed'],
  ])('two signals, with a cleanup that is %s, clean up once and exit', async (cleanup, status) => {
    const app = world();
    const { child, printed, ended } = runScript('__tests__/fixtures/signalled-app.mjs', [app.root, cleanup]);
    await printed('streaming');
    child.kill('SIGINT');
    await printed('closing');
    await setTimeout(600);
    child.kill('SIGINT');
    const { code, signal, stdout } = await ended;
    // A second signal that comes as the process is exiting ends it the usual way, which a shell also shows as 130.
    expect([130, 'SIGINT']).toContain(code ?? signal);
    expect(stdout).toBe(`streaming\nclosing\n${status}\n`);
    expect(await storedIn(app)).toEqual(['hi', 'half a']);
  });

  test.each([
    ['other hooks finish first', 'more hooks', 143, /^$/],
    ['the signal arrives twice, as under npm', 'echo', 143, /^$/],
    ["the app does not catch a call's refusal", 'uncaught', 1, /host_closing/],
  ])('a turn keeps its grace and is saved where %s', async (_, mishap, code, stderr) => {
    const app = world();
    const ended = await runScript('__tests__/fixtures/signalled-in-grace.mjs', [app.root, mishap]).ended;
    expect(ended).toMatchObject({ code, stderr: expect.stringMatching(stderr) });
    expect(await storedIn(app)).toEqual(['hi', 'half a reply']);
  });

  test.each([undefined, { graceMs: 5000 }, { hosts: undefined }])(
    'given %j, hooks refuse to close nothing',
    (given) => {
      expect(() => installShutdownHooks(given)).toThrow('has nothing to close');
      const electron = Object.assign(new EventEmitter(), { quit() {} });
      expect(() => installElectronQuit(electron, { ...given, onIncomplete() {} })).toThrow('has nothing to close');
    },
  );

  const unsaved = (status) => new RegExp(`^@tansr/sdk: the shutdown ended as ${status} \\(.*two lines/.*\\n$`);

  test.each([
    ['work', {}, 143, /^$/],
    ['fail', {}, 1, unsaved('failed')],
    ['hang', { timeoutMs: 200 }, 1, unsaved('timeout')],
    ['fail', { receipt: 'taken' }, 143, /^$/],
    ['fail', { receipt: 'dropped' }, 1, unsaved('failed')],
  ])('where commits %s, with %j, it exits with %i, and no loss goes untold', async (commits, options, code, line) => {
    const args = [temporaryDirectory(), commits, JSON.stringify(options)];
    const { child, printed, ended } = runScript('__tests__/fixtures/signalled-store.mjs', args);
    await printed('ready');
    child.kill('SIGTERM');
    expect(await ended).toMatchObject({ code, stderr: expect.stringMatching(line) });
  });

  test('by default, a store that hangs is reported within 25 seconds', async () => {
    jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate', 'queueMicrotask'] });
    const exit = jest.spyOn(process, 'exit').mockImplementation(() => {});
    const error = jest.spyOn(process.stderr, 'write').mockImplementation(() => true);
    const hosts = createHosts({ store: { ...memoryStore(), commit: () => gate().opened } });
    const uninstall = installShutdownHooks({ hosts });
    try {
      await (await hosts.open()).append([{ role: 'user', blocks: [] }]);
      process.listeners('SIGTERM').at(-1)('SIGTERM');
      await jest.advanceTimersByTimeAsync(25_000);
      expect([exit.mock.calls, error.mock.calls]).toEqual([[[1]], [[expect.stringContaining('ended as timeout')]]]);
    } finally {
      uninstall();
      jest.useRealTimers();
      jest.restoreAllMocks();
    }
  });

  test('its uninstaller leaves no listener', () => {
    const count = () => process.listenerCount('SIGINT') + process.listenerCount('SIGTERM');
    const before = count();
    const uninstall = installShutdownHooks({ hosts: [] });
    expect(count()).toBe(before + 2);
    uninstall();
    expect(count()).toBe(before);
  });
});

describe('installElectronQuit', () => {
  /** Electron's documented behaviour: `quit()` emits `before-quit`, and goes on unless that is prevented. */
  class App extends EventEmitter {
    quits = 0;
    quit() {
      let isPrevented = false;
      this.emit('before-quit', { preventDefault: () => (isPrevented = true) });
      if (!isPrevented) this.emit('quit', (this.quits += 1));
    }
  }

  async function setUp(onIncomplete, timeoutMs = 100) {
    const app = world();
    const electron = new App();
    const session = await app.cache.open({ mode: 'fresh', sessionId: 's' });
    const uninstall = installElectronQuit(electron, { hosts: app.hosts, timeoutMs, onIncomplete });
    return { app, electron, session, uninstall, quit: once(electron, 'quit') };
  }

  test.each(['instant', 'slow'])(
    'quit pressed twice with %s cleanup gives one cleanup, then one exit',
    async (speed) => {
      const { app, electron, session, quit } = await setUp(() => 'cancel', 30_000);
      const work = gate();
      if (speed === 'slow') void session.track(work.opened);
      electron.quit();
      electron.quit();
      expect(electron.quits).toBe(0);
      work.open();
      await quit;
      await new Promise((resolve) => setImmediate(resolve));
      expect(electron.quits).toBe(1);
      expect(await outcomeOf(app.cache.list())).toBe('host_disposed');
    },
  );

  test.each([
    ['made later', 'query-session-end', (app, window) => app.emit('browser-window-created', {}, window)],
    ['made earlier, and then used', 'query-session-end', (app, window) => app.emit('browser-window-blur', {}, window)],
    ['that is given', 'query-session-end', undefined],
    ['that is not asked first', 'session-end', undefined],
  ])('a Windows logout, told to a window %s, saves the turn and quits once', async (_, name, announce) => {
    const app = world();
    const client = stallingModel(['part']);
    (await app.open('s', { client })).send('hi');
    await client.reached;
    const electron = new App();
    const windows = [new EventEmitter(), new EventEmitter()];
    const options = { hosts: createHosts({ hosts: app.hosts }), onIncomplete: () => 'cancel' };
    const uninstall = installElectronQuit(electron, announce ? options : { ...options, windows });
    for (const window of windows) announce?.(electron, window);

    const preventDefault = jest.fn();
    for (const window of windows) window.emit(name, { preventDefault });
    expect(preventDefault).toHaveBeenCalledTimes(name === 'session-end' ? 0 : 2);
    await once(electron, 'quit');
    expect([await storedIn(app), electron.quits]).toEqual([['hi', 'part'], 1]);
    uninstall();
    expect([electron, ...windows].flatMap((emitter) => emitter.eventNames())).toEqual([]);
  });

  test("'wait' goes on waiting for the same sessions", async () => {
    const work = gate();
    const asked = [];
    const { electron, session, quit } = await setUp(({ pendingWork }) => {
      if (asked.push(pendingWork[0]?.name) === 2) work.open();
      return 'wait';
    });
    void session.track(work.opened, { name: 'sync' });
    electron.quit();
    await quit;
    expect(asked.slice(0, 2)).toEqual(['s/sync', 's/sync']);
    expect((await session.drain()).status).toBe('completed');
  });

  test("'wait' keeps an unfinished session that the app has dropped from its set", async () => {
    const electron = new App();
    const session = await createSession();
    const sessions = new Set([session]);
    session.signal.addEventListener('abort', () => sessions.delete(session));
    void session.track(gate().opened);
    const choices = ['wait', 'force'];
    installElectronQuit(electron, { sessions, timeoutMs: 10, onIncomplete: () => choices.shift() });
    electron.quit();
    await once(electron, 'quit');
    expect([choices, (await session.drain({ timeoutMs: 0 })).status]).toEqual([[], 'failed']);
  });

  test("'force' gives up and quits", async () => {
    const { electron, session, quit } = await setUp(() => 'force');
    void session.track(gate().opened);
    electron.quit();
    await quit;
    expect((await session.drain()).status).toBe('failed');
  });

  test.each([['cancel'], [undefined]])('%s keeps the app and its hosts alive', async (choice) => {
    const asked = gate();
    const { app, electron, session, uninstall } = await setUp(() => {
      void asked.pass();
      return choice;
    });
    void session.track(gate().opened);
    electron.quit();
    await asked.reached;
    await new Promise((resolve) => setImmediate(resolve));
    await app.seed('new');
    expect([electron.quits, app.cache.sessions()]).toEqual([0, [session]]);
    uninstall();
    expect(electron.listenerCount('before-quit')).toBe(0);
  });
});

test('an iterator of sessions is refused, since a second shutdown would find it empty', async () => {
  await expect(shutdown({ hosts: undefined })).rejects.toThrow('has nothing to close');
  await expect(shutdown({ sessions: new Set().values() })).rejects.toMatchObject({ code: 'invalid_options' });
});
