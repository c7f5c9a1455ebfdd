// Export beside node-tar, and a 1 GiB archive under a 256 MiB heap.
import { execFile } from 'node:child_process';
import { createWriteStream, mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import * as tar from 'tar';
import { hostIn, record, turnOf } from './archive-data.mjs';
import { faster, inTurn, newDirectory, timeMs } from './measure.mjs';

const SESSIONS = 1000;
const TURNS = 20;
const HEAP_MIB = 256;

export default async function () {
  return [...(await exportBesideTar(newDirectory())), ...(await largeArchive(newDirectory()))];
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
  const timed = (pack) => () => timeMs(pack).finally(() => rmSync(file));
  const [ours, streaming, blocking] = await inTurn(
    7,
    timed(async () => pipeline(await host.exportArchive(), createWriteStream(file))),
    timed(() => tar.create({ cwd: directory, file }, ['turns'])),
    timed(() => tar.create({ cwd: directory, file, sync: true }, ['turns'])),
  );
  await host.dispose();

  const work = `Export ${SESSIONS.toLocaleString('en')} sessions of ${TURNS} turns`;
  return [
    faster(work, 'node-tar, a file a turn', [ours, streaming], 2),
    faster(work, 'node-tar with `sync: true`, which blocks the event loop', [ours, blocking], 1),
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
  for (const step of ['list', 'last page', 'verify', 'export', 'import and verify']) {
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
  rmSync(directory, { recursive: true });
  return rows;
}
