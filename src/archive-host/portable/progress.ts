import { toSdkError } from '../../errors.js';
import { untilAborted } from '../../lifecycle/budget.js';

export interface ArchiveProgress {
  /** Sessions. */
  readonly done: number;
  /** `undefined` while an import is still reading its source. */
  readonly total: number | undefined;
  /** The tar's bytes so far, unpacked. */
  readonly sizeBytes: number;
}

/** It is awaited, and a throw ends the export or import with `cancelled`. */
export type ProgressListener = (progress: ArchiveProgress) => unknown;

/** Waits for the app's or the store's answer, but not once `signal` has aborted. */
export async function untilDisposed<T>(signal: AbortSignal, answer: Promise<T>): Promise<T> {
  await untilAborted(signal).wait(answer);
  signal.throwIfAborted();
  return answer;
}

/** Counts the work of one export or import, and tells the app. */
export class Progress {
  readonly #signal: AbortSignal;
  readonly #listener: ProgressListener | undefined;
  #state: ArchiveProgress = { done: 0, total: undefined, sizeBytes: 0 };

  constructor(signal: AbortSignal, listener: ProgressListener | undefined) {
    this.#signal = signal;
    this.#listener = listener;
  }

  expect(total: number): void {
    this.#state = { ...this.#state, total };
  }

  addBytes(count: number): Promise<void> {
    return this.#report({ sizeBytes: this.#state.sizeBytes + count });
  }

  addSession(): Promise<void> {
    return this.#report({ done: this.#state.done + 1 });
  }

  async #report(change: Partial<ArchiveProgress>): Promise<void> {
    this.#state = { ...this.#state, ...change };
    if (!this.#listener) return;
    try {
      await untilDisposed(this.#signal, Promise.resolve(this.#listener({ ...this.#state })));
    } catch (error) {
      throw toSdkError(error, 'cancelled', 'onProgress threw', "See this error's cause.");
    }
  }
}
