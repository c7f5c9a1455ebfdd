import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 10;

let sliceStartedAt = 0;
let line: Promise<void> = Promise.resolve();

/** Entry files are written without waiting, so a loop over them would otherwise never let the event loop turn. */
export async function breathe(): Promise<void> {
  if (performance.now() - sliceStartedAt < SLICE_MS) return;
  await setImmediate();
  sliceStartedAt = performance.now();
}

/** Lets callers through one by one, so that a burst of them breathes too. It never waits for their work. */
export function waitInLine(): Promise<void> {
  return (line = line.then(breathe));
}
