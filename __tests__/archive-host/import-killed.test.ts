import { spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { close, fiveMethods, image, machine, turn } from '../support/archive.js';
import { assistant, temporaryDirectory, user } from '../support/basics.js';

const FIXTURE = '__tests__/fixtures/archive-import-killed.mjs';

async function exported(turns) {
  const source = machine();
  await source.record('s', turns);
  const tar = await source.export();
  const path = join(temporaryDirectory(), 'export.tar');
  writeFileSync(path, tar);
  return { tar, path, records: await source.records('s') };
}

test.each(['file', 'five-method'])(
  'an import into a %s store that is killed at any step never opens in part, and the next run finishes it',
  async (storeKind) => {
    const turns = [turn(1), [{ role: 'user', blocks: [image(randomBytes(100))] }, assistant('a cat')]];
    const { tar, path, records } = await exported(turns);
    const outcomes = new Set();
    for (let step = 1; !outcomes.has('whole'); step += 1) {
      const target = machine({ wrapStore: storeKind === 'file' ? undefined : fiveMethods });
      const child = spawnSync(process.execPath, [FIXTURE, target.directory, path, storeKind, String(step)]);
      expect([child.signal ?? child.status, child.stderr.toString()]).toEqual([child.signal ? 'SIGKILL' : 0, '']);

      const opened = await target.host.open({ mode: 'resume', sessionId: 's' }).catch((error) => error);
      if (!opened.code) {
        expect(opened.messages()).toEqual(turns.flat());
        await close(opened);
      }
      outcomes.add(opened.code ?? 'whole');
      if (opened.code === 'history_mismatch') expect((await target.export()).includes('answer 1')).toBe(false);

      expect((await target.import(tar)).imported).toEqual(opened.code ? ['s'] : []);
      await target.record('s', []);
      expect((await target.store.get('s')).messages).toEqual(turns.flat());
      expect(await target.records('s')).toEqual(records);
      expect((await target.host.verifyArchive({ sessionId: 's' })).ok).toBe(true);
    }
    expect([...outcomes]).toEqual(['session_not_found', 'history_mismatch', 'whole']);
  },
  180_000,
);

test.each(['file', 'five-method'])(
  'an import of a transcript into a %s store is mended by the next run, wherever it is killed',
  async (storeKind) => {
    const text = JSON.stringify([
      { role: 'user', content: 'ask 1' },
      { role: 'assistant', content: 'answer 1' },
    ]);
    const path = join(temporaryDirectory(), 'chat.json');
    writeFileSync(path, text);
    let kills = 0;
    for (let isKilled = true; isKilled; kills += Number(isKilled)) {
      const target = machine({ wrapStore: storeKind === 'file' ? undefined : fiveMethods });
      isKilled =
        spawnSync(process.execPath, [FIXTURE, target.directory, path, storeKind, String(kills + 1)]).signal ===
        'SIGKILL';
      const hosts = createHosts({ hosts: [target.host] });
      const { imported, unchanged } = await hosts.import({ source: Readable.from([Buffer.from(text)]) });
      const [sessionId] = isKilled ? [...imported, ...unchanged] : unchanged;
      expect((await target.store.get(sessionId)).messages).toEqual(turn(1));
      expect((await target.records(sessionId)).map(({ messages }) => messages)).toEqual([turn(1)]);
      expect(await hosts.verify()).toEqual({ ok: true, sessions: 1, problems: [] });
    }
    expect(kills).toBeGreaterThan(5);
  },
  180_000,
);

test('an import that is killed while it stages leaves no temporary file', async () => {
  const { path } = await exported([[user('x'.repeat(3 * 2 ** 20)), assistant('ok')]]);
  const [directory, TMPDIR] = [temporaryDirectory(), temporaryDirectory()];
  const child = spawnSync(process.execPath, [FIXTURE, directory, path, 'file', '5'], {
    env: { ...process.env, TMPDIR },
  });
  expect(child.signal).toBe('SIGKILL');
  expect([readdirSync(directory), readdirSync(TMPDIR)]).toEqual([[], []]);
});
