import { randomBytes } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const scratch = mkdtempSync(join(tmpdir(), 'tansr-bench-'));
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

export const newDirectory = () => mkdtempSync(join(scratch, 'run-'));

/** New text each time, so that nothing can share or compress it. */
export const textOf = (sizeBytes) => randomBytes((sizeBytes * 3) / 4).toString('base64');

export async function timeMs(work) {
  const start = performance.now();
  await work();
  return performance.now() - start;
}

/** The time of each of `count` calls, one after another. */
export async function timeEach(count, work) {
  const times = [];
  for (let index = 0; index < count; index += 1) times.push(await timeMs(() => work(index)));
  return times;
}

/** Runs the steps once each, in order, and gives their times by name. */
export async function timeSteps(steps) {
  const times = {};
  for (const name in steps) times[name] = await timeMs(steps[name]);
  return times;
}

/** `count` calls, ten at a time. */
export function inParallel(count, work) {
  return Promise.all(Array.from({ length: 10 }, () => timeEach(count / 10, work)));
}

export const figure = (value) => Number(value.toPrecision(3)).toLocaleString('en', { maximumFractionDigits: 3 });

export function percentile(values, fraction) {
  return values.toSorted((a, b) => a - b)[Math.min(values.length - 1, Math.floor(values.length * fraction))];
}

export const median = (values) => percentile(values, 0.5);
export const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Runs the contenders in turn, after one round to warm up, and gives the median of each one's figures. */
export async function inTurn(rounds, ...contenders) {
  const figures = contenders.map(() => []);
  for (let round = 0; round <= rounds; round += 1) {
    for (const [index, contender] of contenders.entries()) {
      const figure = await contender();
      if (round > 0) figures[index].push(figure);
    }
  }
  return figures.map(median);
}

/** The median time of appending 1 KiB to an open file and syncing it. */
export async function syncedWriteMs() {
  const file = await open(join(newDirectory(), 'file'), 'a');
  const bytes = randomBytes(1024);
  const times = await timeEach(300, () => file.write(bytes).then(() => file.datasync()));
  await file.close();
  return median(times);
}

/** A row whose ratio says how many times as fast ours is. */
export function faster(work, beside, [ours, peer], atLeast, unit = 'ms') {
  return {
    work,
    beside,
    ours,
    peer,
    unit,
    ratio: unit.endsWith('/s') ? ours / peer : peer / ours,
    target: { atLeast },
  };
}

/** A row whose ratio says how many times as much ours costs. */
export function costs(work, beside, [ours, peer], atMost, unit = 'ms') {
  return { work, beside, ours, peer, unit, ratio: ours / peer, target: { atMost } };
}
