import { afterEach, expect, test } from '@jest/globals';
import { runScript } from './fixture-process.js';

const ERIN = { endUserId: 'erin-3f9c1', text: 'my diagnosis is QX-7731' };
const HAL = { endUserId: 'hal-77b20', text: 'the merger closes in May' };
const CROWD = { endUserId: 'crowd', count: 188 };

/**
 * `storage.place(name)` is where `hosts-at.mjs` keeps that set of data, and `bytesOf(name)` all that is stored there.
 * `dump(name)` copies it by the storage's own tools, and gives what restores that as `restored`.
 * `sharedKeys()`, where cache entries lie outside, lists them.
 */
export function testErasureStory(storage) {
  const running = [];
  afterEach(() => {
    for (const { child } of running.splice(0)) child.kill('SIGKILL');
  });
  // Plain stores, since a search of sealed bytes could not fail. The sealed parts are searched through the handle.
  const place = (name) => ({ ...storage.place(name), key: name.endsWith('backup') ? 2 : 1, plainStore: true });

  async function operate(name, call, request, target) {
    const argument = JSON.stringify([place(name), call, request, target && place(target)]);
    const { code, stdout, stderr } = await runScript('__tests__/fixtures/operator-call.mjs', [argument]).ended;
    expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
    return JSON.parse(stdout);
  }

  async function startApp() {
    const app = runScript('__tests__/fixtures/busy-app.mjs', [JSON.stringify(place('live'))], { stdio: 'pipe' });
    running.push(app);
    let output = '';
    app.child.stdout.on('data', (text) => (output += text));
    await app.printed('ready');
    let commands = 0;
    const tell = (...command) => {
      const line = JSON.stringify(command) + ' '.repeat((commands += 1));
      app.child.stdin.write(`${line}\n`);
      return app.printed(`${line} done`);
    };
    const turns = () => Number([...output.matchAll(/(\d+) turns/g)].at(-1)[1]);
    return { ...app, url: output.split(' ')[0], tell, turns };
  }

  /** Resolves once the reply has streamed. `ended` gives the time at which the server has ended the stream. */
  async function openChat({ url }) {
    const headers = { 'x-user': ERIN.endUserId };
    const body = JSON.stringify({ prompt: ERIN.text });
    const { sessionId } = await (await fetch(`${url}/v2/sessions`, { method: 'POST', headers, body })).json();
    const events = await fetch(`${url}/v2/sessions/${sessionId}/events`, { headers });
    const reader = events.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let seen = ''; !seen.includes('turn.completed');) {
      const { value, done } = await reader.read();
      expect(done).toBe(false);
      seen += value;
    }
    const chat = { sessionId, isOpen: true };
    const ended = (async () => {
      while (!(await reader.read()).done);
      chat.isOpen = false;
      return performance.now();
    })();
    return Object.assign(chat, { ended });
  }

  async function tracesOf({ endUserId, text }, name) {
    const bytes = await storage.bytesOf(name);
    const isThere = (needle) => bytes.includes(needle) || bytes.includes(Buffer.from(needle).toString('hex'));
    const hits = await operate(name, 'search', { all: true, text });
    return { id: isThere(endUserId), text: isThere(text), hits: hits.length > 0 };
  }
  const [ALL, NONE] = [true, false].map((is) => ({ id: is, text: is, hits: is }));

  async function heldUser(name) {
    const { sessions } = await operate(name, 'list', { endUserId: HAL.endUserId });
    const hits = await operate(name, 'search', { endUserId: HAL.endUserId, text: HAL.text });
    return { sessions: sessions.map(({ sizeBytes: _size, ...row }) => row), hits };
  }

  test('an erased person is in no backup or restore of a busy app, and a held one is whole', async () => {
    const [app, replica] = [await startApp(), await startApp()];
    await app.tell('seed', ERIN.endUserId, 5, ERIN.text);
    const erinsKeys = await storage.sharedKeys?.();
    await app.tell('seed', HAL.endUserId, 6, HAL.text);
    await app.tell('seed', CROWD.endUserId, CROWD.count, 'hello');
    const chat = await openChat(replica);
    const hal = await heldUser('live');
    expect([hal.sessions.length, hal.hits.length]).toEqual([6, 12]);
    const restore = await storage.dump('live');

    await app.tell('load', CROWD.endUserId, CROWD.count);
    const first = await operate('live', 'copyTo', {}, 'backup');
    expect([first.complete, first.failed, first.copied.length]).toEqual([true, [], 200]);
    expect(await operate('backup', 'verify', { all: true })).toEqual({ ok: true, sessions: 200, problems: [] });
    expect(await tracesOf(ERIN, 'backup')).toEqual(ALL);

    await operate('live', 'placeHold', { endUserId: HAL.endUserId, reason: 'case 12' });
    expect(chat.isOpen).toBe(true);
    const askedAt = performance.now();
    const erasure = await operate('live', 'erase', { endUserId: ERIN.endUserId, reason: 'request 81' });
    expect(erasure).toMatchObject({ complete: true, erased: expect.arrayContaining([chat.sessionId]) });
    expect(erasure.entry.sessionCount).toBe(6);
    expect((await chat.ended) - askedAt).toBeLessThan(10_000);

    const second = await operate('live', 'copyTo', {}, 'backup');
    expect([second.complete, second.failed, second.erased.toSorted()]).toEqual([true, [], erasure.erased.toSorted()]);
    await app.tell('rest');
    expect(app.turns()).toBeGreaterThan(4);
    expect(second.copied.length).toBeGreaterThan(0);
    for (const { child, ended } of [app, replica]) {
      child.stdin.end();
      expect(await ended).toMatchObject({ code: 0, stderr: '' });
    }
    if (erinsKeys) {
      const keys = await storage.sharedKeys();
      expect([erinsKeys.length, keys.length]).toEqual([5, 194]);
      expect(keys.filter((key) => erinsKeys.includes(key) || key.includes(ERIN.endUserId))).toEqual([]);
    }

    // The dump is from before the hold and the erasure, and knows of neither.
    await restore();
    expect(await tracesOf(ERIN, 'restored')).toEqual(ALL);
    const applied = await operate('backup', 'copyTo', { ledgerOnly: true }, 'restored');
    expect([applied.complete, applied.erased.length, applied.isNewTarget]).toEqual([true, 6, false]);
    expect((await operate('restored', 'copyTo', {}, 'later_backup')).complete).toBe(true);

    const record = await operate('live', 'erasures', {});
    expect(record.map(({ kind }) => kind)).toEqual(['hold', 'erasure']);
    for (const name of ['live', 'backup', 'restored', 'later_backup']) {
      expect([name, await tracesOf(ERIN, name)]).toEqual([name, NONE]);
      expect(await operate(name, 'erasures', {})).toEqual(record);
      expect((await operate(name, 'erase', { endUserId: HAL.endUserId })).held).toHaveLength(6);
      expect(await heldUser(name)).toEqual(hal);
      expect(await operate(name, 'verify', { all: true })).toEqual({ ok: true, sessions: 194, problems: [] });
    }
  }, 300_000);
}
