import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { createFileSessionStore, createSession } from '../../src/index.js';
import { assistant, collect, filesBelow, temporaryDirectory, testKey, user } from '../support/basics.js';
import { IS_SOAK, SEED } from '../support/seeded.js';
import { echo, outcomeOf, textsOf, world } from '../support/world.js';

describe.each([
  ['a plain log', 'none'],
  ['a sealed log', testKey()],
])('%s', (_name, key) => {
  /** One commit for each message. `reopen()` is the store after a restart. */
  async function stored(history) {
    const dir = temporaryDirectory();
    const reopen = () => createFileSessionStore({ dir, key });
    const store = reopen();
    await store.create({ sessionId: 's' });
    for (const index of history.keys()) await store.commit('s', history.slice(0, index + 1), { rewritten: false });
    const path = join(store.directoryOf('s'), 'log.jsonl');
    return { dir, reopen, path, bytes: readFileSync(path) };
  }
  const many = Array.from({ length: 40 }, (_, index) => user(`message ${index} ${'é'.repeat(200)}`));

  test('cut at any byte of its last record loads every whole record, and takes a new one', async () => {
    const history = [user('one'), assistant('two'), user('three 🙂')];
    const { reopen, path, bytes } = await stored(history);
    for (let length = bytes.lastIndexOf('\n', -2) + 1; length < bytes.length; length += 1) {
      writeFileSync(path, bytes.subarray(0, length));
      expect((await reopen().get('s')).messages).toEqual(history.slice(0, 2));
      await reopen().commit('s', [...history.slice(0, 2), user('new')], { rewritten: false });
      expect(textsOf((await reopen().get('s')).messages)).toEqual(['one', 'two', 'new']);
    }
  });

  test('reports a torn tail to the session that resumes it, and a reader leaves it as it is', async () => {
    const { reopen, path, bytes } = await stored([user('one'), assistant('two')]);
    writeFileSync(path, Buffer.concat([bytes, bytes.subarray(0, 25)]));
    await reopen().get('s');
    expect(statSync(path).size).toBe(bytes.length + 25);

    const session = await createSession({ resume: { sessionId: 's', store: reopen() }, client: echo() });
    const events = collect(session.events);
    await session.run('three');
    expect((await session.closeAsync()).status).toBe('completed');
    expect((await events)[0]).toMatchObject({ type: 'session.resumed', tornTails: [{ log: 'store', sizeBytes: 25 }] });
    expect(textsOf((await reopen().get('s')).messages)).toEqual(['one', 'two', 'three', 're: three']);
  });

  test('with 500 zeroed bytes in the middle is an error with the position, and stays as it is', async () => {
    const { reopen, path, bytes } = await stored(many);
    const middle = bytes.length >> 1;
    const damaged = Buffer.from(bytes).fill(0, middle, middle + 500);
    writeFileSync(path, damaged);
    const error = {
      code: 'session_store_corrupted',
      message: expect.stringContaining(`at byte ${bytes.lastIndexOf('\n', middle - 1) + 1} of ${path}`),
    };
    await expect(reopen().get('s')).rejects.toMatchObject(error);
    await expect(reopen().commit('s', [...many, user('new')], { rewritten: false })).rejects.toMatchObject(error);
    await expect(reopen().commit('s', [user('new')], { rewritten: true })).rejects.toMatchObject(error);
    await expect(createSession({ resume: { sessionId: 's', store: reopen() } })).rejects.toMatchObject(error);
    expect(readFileSync(path)).toEqual(damaged);
  });

  test.each([
    ['dropped', (lines) => lines.toSpliced(1, 1)],
    ['repeated', (lines) => lines.toSpliced(1, 0, lines[1])],
    ['swapped', (lines) => lines.toSpliced(1, 2, lines[2], lines[1])],
  ])('with a record %s is damaged', async (_how, change) => {
    const { reopen, path, bytes } = await stored(many.slice(0, 4));
    writeFileSync(path, change(bytes.toString().split('\n')).join('\n'));
    expect(await outcomeOf(reopen().get('s'))).toBe('session_store_corrupted');
  });

  test.each(['log.jsonl', 'header.json', '../medium.json'])('in a newer format is refused: %s', async (file) => {
    const { dir, reopen, path } = await stored([user('one')]);
    const newer = join(path, '..', file);
    writeFileSync(newer, readFileSync(newer, 'utf8').replace('{"v":2,', '{"v":3,'));
    const before = filesBelow(dir);
    expect(await outcomeOf(reopen().get('s'))).toBe('format_unsupported');
    expect(await outcomeOf(reopen().commit('s', [user('new')], { rewritten: true }))).toBe('format_unsupported');
    expect(filesBelow(dir)).toEqual(before);
  });

  test('with any bytes changed, added or removed gives a clear error or the right messages', async () => {
    const { reopen, path, bytes } = await stored(many);
    const lastRecordAt = bytes.lastIndexOf('\n', -2) + 1;
    const splice = fc.record({
      at: fc.noBias(fc.nat(bytes.length)),
      removed: fc.nat(600),
      added: fc.uint8Array({ maxLength: 8 }),
      offset: fc.nat(many.length),
    });
    const property = fc.property(splice, async ({ at, removed, added, offset }) => {
      writeFileSync(path, Buffer.concat([bytes.subarray(0, at), added, bytes.subarray(at + removed)]));
      // A log that has lost its end cannot be told from one whose last appends never finished. Its first record is empty.
      const isTorn = at + removed >= bytes.length;
      const whole = isTorn ? bytes.subarray(0, at).filter((byte) => byte === 0x0a).length - 1 : many.length;
      const refused = (error) => {
        expect(error.code).toMatch(/^(session_store_corrupted|format_unsupported)$/);
      };

      const all = await reopen().get('s').catch(refused);
      if (all) expect(all.messages).toEqual(many.slice(0, Math.max(whole, all.messages.length)));
      const page = await reopen().getHistoryPage('s', { offset, limit: 3 }).catch(refused);
      if (page) expect(page.messages).toEqual(many.slice(0, page.total).slice(offset, offset + 3));
      if (page && at + removed < lastRecordAt) expect(page.total).toBe(many.length);
    });
    await fc.assert(property, { seed: SEED, numRuns: IS_SOAK ? 20_000 : 300 });
  }, 600_000);
});

test('damage in the middle of the archive refuses the session by that name', async () => {
  const app = world();
  for (let turn = 0; turn < 3; turn += 1) await app.seed('s');
  const [path, bytes] = [...filesBelow(join(app.root, 'archive'))].find(([name]) => name.endsWith('log.jsonl'));
  writeFileSync(path, bytes.fill(0, 200, 300));
  expect(await outcomeOf(world({ root: app.root }).open('s'))).toBe('archive_corrupted');
  expect(readFileSync(path)).toEqual(bytes);
});
