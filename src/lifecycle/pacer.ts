import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 8;

/** For calls that resolve without I/O: a loop that awaits them would otherwise never let timers and sockets run. */
export class Pacer {
  #sliceStart = performance.now();

  /** Await it after each piece of work. */
  pause(): Promise<void> | undefined {
    if (performance.now() - this.#sliceStart < SLICE_MS) return undefined;
    return setImmediate().then(() => void (this.#sliceStart = performance.now()));
  }
}
