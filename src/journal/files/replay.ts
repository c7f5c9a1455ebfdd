import fs from 'node:fs';
import { sep } from 'node:path';
import { decodeLine, endBefore } from '../line.js';
import { ifPresent, readAt, syncFile, together, writeAt } from './disk.js';
import type { Piece } from './frames.js';
import { pathIn } from './layout.js';
import { NEWLINE } from './line-file.js';

// How the frames of a shared log get back into the sessions' own logs.

/** As many as Node's pool has threads. */
const LOGS_AT_ONCE = 4;

/** Makes them durable in their own logs. It writes even what is there: after a failed sync, Linux only seems to have it. */
export function replay(root: string, pieces: readonly Piece[]): Promise<void> {
  return inEachLog(root, pieces, 'r+', async (fd, runs) => {
    for (const run of runs) writeAt(fd, run.position, (await compare(fd, run)).belonging);
    await syncFile(fd);
  });
}

/** The names of the sessions whose own log lacks some of them. It writes nothing. */
export async function findLacking(root: string, pieces: readonly Piece[]): Promise<Set<string>> {
  const lacking = new Set<string>();
  await inEachLog(root, pieces, 'r', async (fd, runs) => {
    for (const run of runs) if ((await compare(fd, run)).isLacking) lacking.add(run.name);
  });
  return lacking;
}

/** A log that is gone stays gone. */
async function inEachLog(
  root: string,
  pieces: readonly Piece[],
  flags: string,
  use: (fd: number, runs: Piece[]) => Promise<void>,
): Promise<void> {
  const queue = Map.groupBy(pieces, ({ name }) => name).entries();
  const work = async (): Promise<void> => {
    for (const [name, own] of queue) {
      const fd = ifPresent(() => fs.openSync(pathIn(root + sep + name, 'log'), flags));
      if (fd !== undefined) await use(fd, runsOf(own)).finally(() => fs.closeSync(fd));
    }
  };
  await together(...Array.from({ length: LOGS_AT_ONCE }, work));
}

/** In order, with neighbours joined. */
function runsOf(pieces: readonly Piece[]): Piece[] {
  const runs: Piece[][] = [];
  let end = -1;
  for (const piece of pieces.toSorted((a, b) => a.position - b.position)) {
    if (piece.position === end) runs.at(-1)?.push(piece);
    else runs.push([piece]);
    end = piece.position + piece.bytes.length;
  }
  return runs.map((run) => ({ ...(run[0] as Piece), bytes: Buffer.concat(run.map(({ bytes }) => bytes)) }));
}

/**
 * A copy of a live medium may pair a shared log with a session's log of another moment. So lines belong only after the
 * very line that they followed, and never in the place of another whole one.
 */
async function compare(fd: number, { position, bytes }: Piece): Promise<{ belonging: Buffer; isLacking: boolean }> {
  const before = Buffer.from(`${endBefore(bytes)}\n`);
  const found = await readAt(fd, position - before.length, before.length + bytes.length);
  if (!found.subarray(0, before.length).equals(before)) return { belonging: Buffer.alloc(0), isLacking: false };
  const there = found.subarray(before.length);
  if (there.equals(bytes)) return { belonging: bytes, isLacking: false };

  const differsAt = bytes.findIndex((byte, index) => byte !== there[index]);
  const same = bytes.subarray(0, bytes.subarray(0, differsAt).lastIndexOf(NEWLINE) + 1);
  const start = position + same.length;
  const rest = await readAt(fd, start, Math.max(0, fs.fstatSync(fd).size - start));
  const isTaken = decodeLine(rest.subarray(0, Math.max(0, rest.indexOf(NEWLINE)))) !== undefined;
  return { belonging: isTaken ? same : bytes, isLacking: !isTaken };
}
