import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 8;

/** There is one event loop to keep turning, so all work shares a slice: the steps of one call, and calls side by side. */
let sliceStartMs = performance.now();
let nextSlice: Promise<void> | undefined;

/** Await it after each piece of work that needs no I/O: a loop of those would never let timers and sockets run. */
export function pace(): Promise<void> | undefined {
  if (performance.now() - sliceStartMs < SLICE_MS) return undefined;
  return (nextSlice ??= setImmediate().then(() => {
    nextSlice = undefined;
    sliceStartMs = performance.now();
  }));
}

/** `map`, for a list that may be long. What comes out as `undefined` is left out. */
export async function mapPaced<T, Result>(
  items: Iterable<T>,
  change: (item: T) => Result | undefined | Promise<Result | undefined>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (const item of items) {
    // An `await` of nothing costs more than most items do.
    const changing = change(item);
    const result = changing instanceof Promise ? await changing : changing;
    if (result !== undefined) results.push(result);
    const pause = pace();
    if (pause) await pause;
  }
  return results;
}
