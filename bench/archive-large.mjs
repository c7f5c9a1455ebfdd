// One step on an archive of over 1 GiB. It is a single session that was never compacted, so its history is as large.
import assert from 'node:assert/strict';
import { createReadStream, createWriteStream } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { hostIn, record, storeIn, turnOf } from './archive-data.mjs';

const TURNS = 4096;
const TURN_LENGTH = 200_000;

const [step, directory] = process.argv.slice(2);
const sessionId = 'large';
const file = join(directory, 'export.tar');
const host = hostIn(directory);
const lastTurn = turnOf(TURNS, TURN_LENGTH);
const whole = { ok: true, records: TURNS, problems: [] };

function* turns() {
  for (let turn = 1; turn <= TURNS; turn += 1) yield turnOf(turn, TURN_LENGTH);
}

const steps = {
  fill: () => record(host, sessionId, turns()),
  list: async () => assert.ok((await host.list())[0].sizeBytes >= 2 ** 30),
  async 'last page'() {
    const { records } = await host.readArchiveRecords({ sessionId, beforeSequence: Infinity });
    assert.deepEqual(records.at(-1).messages, lastTurn);
  },
  verify: async () => assert.deepEqual(await host.verifyArchive({ sessionId }), whole),
  export: async () => pipeline(await host.exportArchive(), createWriteStream(file)),
  async 'import and verify'() {
    const elsewhere = join(directory, 'elsewhere');
    const target = hostIn(elsewhere, 2);
    assert.deepEqual((await target.importArchive({ source: createReadStream(file) })).imported, [sessionId]);
    assert.deepEqual(await target.verifyArchive({ sessionId }), whole);
    const end = await storeIn(elsewhere, 2).getHistoryPage(sessionId, { offset: 2 * TURNS - 2 });
    assert.deepEqual(end.messages, lastTurn);
    await target.dispose();
  },
};

const startedAt = performance.now();
await steps[step]();
const seconds = (performance.now() - startedAt) / 1000;
const archiveMib = (await host.list())[0].sizeBytes / 2 ** 20;
await host.dispose();
console.log(JSON.stringify({ seconds, archiveMib, peakMib: process.resourceUsage().maxRSS / 1024 }));
