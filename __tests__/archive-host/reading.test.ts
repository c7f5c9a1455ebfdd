import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, jest, test } from '@jest/globals';
import { coreOf } from '../support/core-of.js';
import { image, machine, sha256, turn } from '../support/archive.js';
import { assistant, filesBelow } from '../support/basics.js';

const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => String(first + index));
const sequences = ({ records }) => records.map(({ sequence }) => sequence);
let long;
const page = (request) => long.host.readArchiveRecords({ sessionId: 's', ...request });

beforeAll(async () => {
  long = machine();
  await long.record(
    's',
    range(1, 1000).map((n) => turn(n.padEnd(1000))),
  );
  await long.record('empty', []);
});

test.each([1000, 250, 333])('pages of %i give every record once, in either direction', async (limit) => {
  const [forwards, backwards] = [[], []];
  for (let last = { nextAfterSequence: null }; !last.complete;) {
    last = await page({ afterSequence: last.nextAfterSequence, limit });
    forwards.push(sequences(last));
  }
  for (let last; !last?.complete;) {
    last = await page({ beforeSequence: last?.records[0].sequence ?? Infinity, limit });
    backwards.unshift(sequences(last));
  }
  for (const pages of [forwards, backwards]) {
    expect(pages.flat()).toEqual(range(1, 1000));
    expect(pages).toHaveLength(Math.ceil(1000 / limit));
  }
});

test('the ends of an archive, and its limits', async () => {
  expect(sequences(await page({}))).toEqual(range(1, 100));
  expect(await page({ afterSequence: '1000' })).toEqual({ records: [], nextAfterSequence: '1000', complete: true });
  expect(await page({ afterSequence: '9'.repeat(20) })).toMatchObject({ records: [], complete: true });
  expect(await page({ beforeSequence: 1 })).toMatchObject({ records: [], complete: true });
  expect(await page({ beforeSequence: 0 })).toMatchObject({ records: [], complete: true });
  expect(sequences(await page({ beforeSequence: 5000, limit: 2 }))).toEqual(['999', '1000']);
  expect(sequences(await page({ maxBytes: 1 }))).toEqual(['1']);
  expect(sequences(await page({ maxBytes: 8000 }))).toEqual(['1', '2']);
  expect(await page({ sessionId: 'empty' })).toEqual({ records: [], nextAfterSequence: null, complete: true });
});

test.each([{ afterSequence: 600 }, { beforeSequence: 600 }, { beforeSequence: Infinity }])(
  'a page at %o reads a small part of the log',
  async (from) => {
    const reads = [jest.spyOn(fs, 'readSync'), jest.spyOn(fs, 'read')];
    const { records } = await page({ ...from, limit: 2 });
    const readBytes = reads.flatMap((spy) => spy.mock.calls).reduce((sum, call) => sum + call[3], 0);
    jest.restoreAllMocks();
    expect(records).toHaveLength(2);
    expect(readBytes).toBeGreaterThan(0);
    expect(readBytes).toBeLessThan(fs.statSync(join(long.archiveFiles('s'), 'log.jsonl')).size / 10);
  },
);

test.each([
  [{ afterSequence: 1, beforeSequence: 5 }, 'invalid_options'],
  [{ afterSequence: -1 }, 'invalid_options'],
  [{ limit: 0 }, 'invalid_options'],
  [{ sessionId: 'none' }, 'session_not_found'],
  [{ endUserId: 'bob' }, 'forbidden'],
])('%o is %s', async (request, code) => {
  await expect(page(request)).rejects.toMatchObject({ code });
});

const picture = randomBytes(100);

async function damaged(damage) {
  const app = machine();
  await app.record('s', [turn(1), turn(2), [{ role: 'user', blocks: [image(picture)] }, assistant('ok')], turn(4)]);
  expect(await app.host.verifyArchive({ sessionId: 's' })).toEqual({ ok: true, records: 4, problems: [] });
  await damage(app.archiveFiles('s'), app);
  return app;
}

const inLog = (change) => (directory) => {
  const path = join(directory, 'log.jsonl');
  fs.writeFileSync(path, change(fs.readFileSync(path, 'utf8').split('\n')).join('\n'));
};

test.each([
  ['changed', inLog((lines) => lines.with(1, lines[1].replace(/sealed":"./, 'sealed":"!')))],
  ['dropped', inLog((lines) => lines.toSpliced(1, 1))],
  ['reordered', inLog(([a, b, c, ...rest]) => [a, c, b, ...rest])],
])('a %s record is found by verify, and refused by reading, export and resume', async (_, damage) => {
  const app = await damaged(damage);
  const before = filesBelow(app.archiveFiles('s'));
  expect(await app.host.verifyArchive({ sessionId: 's' })).toMatchObject({
    ok: false,
    records: 1,
    problems: [{ kind: 'log', sequence: '2' }],
  });
  const calls = [
    () => app.records('s'),
    () => app.records('s', { beforeSequence: Infinity }),
    app.export,
    () => app.record('s', []),
  ];
  for (const call of calls) await expect(call()).rejects.toMatchObject({ code: 'archive_corrupted' });
  expect(filesBelow(app.archiveFiles('s'))).toEqual(before);
});

test('a record that was changed by someone with the key breaks the chain of digests', async () => {
  const app = await damaged((_, { host }) =>
    coreOf(host).journal.write('s', async (log) => {
      const records = [];
      await log.read(async (reader) => {
        for await (const batch of reader.forwards()) records.push(...batch.map((one) => JSON.stringify(one.value())));
      });
      await log.replace([records.map((json) => json.replace('answer 2', 'forged'))]);
    }),
  );
  expect((await app.host.verifyArchive({ sessionId: 's' })).problems).toMatchObject([{ kind: 'chain', sequence: '2' }]);
});

test.each([
  ['cut', (path) => fs.truncateSync(path, 50)],
  ['changed', (path) => fs.writeFileSync(path, randomBytes(fs.statSync(path).size))],
  ['missing', (path) => fs.rmSync(path)],
])('a %s artifact is found by verify, and never given out', async (_, damage) => {
  const app = await damaged((directory) => damage([...filesBelow(join(directory, 'blobs')).keys()][0]));
  expect(await app.host.verifyArchive({ sessionId: 's' })).toMatchObject({
    ok: false,
    records: 4,
    problems: [{ kind: 'artifact', sequence: '3' }],
  });
  await expect(app.host.readArchiveArtifact({ sessionId: 's', artifact: sha256(picture) })).rejects.toMatchObject({
    code: 'archive_corrupted',
  });
});
