import { toSdkError } from '../../errors.js';
import type { HostCore } from '../../host/core.js';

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

/** Counts the work of one export or import, and tells the app. */
export class Progress {
  readonly #core: HostCore;
  readonly #listener: ProgressListener | undefined;
  #state: ArchiveProgress = { done: 0, total: undefined, sizeBytes: 0 };

  constructor(core: HostCore, listener: ProgressListener | undefined) {
    this.#core = core;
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
      await this.#core.untilDisposed(Promise.resolve(this.#listener({ ...this.#state })));
    } catch (error) {
      throw toSdkError(error, 'cancelled', 'onProgress threw', "See this error's cause.");
    }
  }
}
