// Export beside node-tar, and a 1 GiB archive under a 256 MiB heap.
import { execFile } from 'node:child_process';
import { createWriteStream, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import * as tar from 'tar';
import { hostIn, record, turnOf } from './archive-data.mjs';
import { faster } from './measure.mjs';

const SESSIONS = 1000;
const TURNS = 20;
const ROUNDS = 5;
const HEAP_MIB = 256;

export default async function () {
  const directory = mkdtempSync(join(tmpdir(), 'tansr-bench-'));
  try {
    return [...(await exportBesideTar(join(directory, 'many'))), ...(await largeArchive(join(directory, 'large')))];
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

async function exportBesideTar(directory) {
  const host = hostIn(directory);
  for (let index = 0; index < SESSIONS; index += 1) {
    const turns = Array.from({ length: TURNS }, (_, turn) => turnOf(`${index}.${turn}`, 1000));
    await record(host, `session-${index}`, turns);
    const files = join(directory, 'turns', `session-${index}`);
    mkdirSync(files, { recursive: true });
    for (const [turn, messages] of turns.entries())
      writeFileSync(join(files, `${turn}.json`), JSON.stringify(messages));
  }

  const file = join(directory, 'out.tar');
  const contenders = {
    ours: async () => pipeline(await host.exportArchive(), createWriteStream(file)),
    streaming: () => tar.create({ cwd: directory, file }, ['turns']),
    blocking: () => tar.create({ cwd: directory, file, sync: true }, ['turns']),
  };
  const times = { ours: [], streaming: [], blocking: [] };
  for (let round = 0; round < ROUNDS; round += 1) {
    for (const [name, run] of Object.entries(contenders)) {
      const startedAt = performance.now();
      await run();
      times[name].push(performance.now() - startedAt);
      rmSync(file);
    }
  }
  await host.dispose();

  const [ours, streaming, blocking] = Object.values(times).map((list) => list.sort((a, b) => a - b)[ROUNDS >> 1]);
  const work = `Export ${SESSIONS.toLocaleString('en')} sessions of ${TURNS} turns`;
  return [
    faster(work, 'node-tar, a file a turn', [ours, streaming], 2),
    faster(work, 'node-tar with `sync: true`, which blocks the event loop', [ours, blocking]),
  ];
}

/** Each step is a process that dies if its heap outgrows the limit. Its whole memory is set against the data. */
async function largeArchive(directory) {
  const script = fileURLToPath(new URL('archive-large.mjs', import.meta.url));
  const run = async (step, heapMib) => {
    const args = [`--max-old-space-size=${heapMib}`, script, step, directory];
    return JSON.parse((await promisify(execFile)(process.execPath, args)).stdout);
  };
  const { archiveMib } = await run('fill', 3072);
  const rows = [];
  for (const step of ['list', 'last page', 'verify', 'export', 'import']) {
    const { peakMib, seconds } = await run(step, HEAP_MIB);
    rows.push({
      work: `Peak memory of ${step} with a ${HEAP_MIB} MiB heap (took ${seconds.toFixed(1)} s)`,
      beside: "the archive's size",
      ours: peakMib,
      peer: archiveMib,
      unit: 'MiB',
      ratio: peakMib / archiveMib,
      target: { atMost: 0.5 },
    });
  }
  return rows;
}
