import { setImmediate } from 'node:timers/promises';
import type { OwnTurn } from '../../index.js';
import type { Thread } from './thread.js';

export interface Change {
  /** Whether it can be the first thing in a thread. */
  readonly isBeginning: boolean;
  readonly isCheckpoint: boolean;
  readonly apply: (thread: Thread) => void | Promise<void>;
}

interface Waiting extends Change {
  readonly resolve: () => void;
  readonly reject: (error: unknown) => void;
}

/** A graph that never pauses must still be authorized now and then, and let readers and other replicas in. */
const MOST_COMMITS = 16;

/**
 * Changes that follow each other without a pause, as one turn of the session. LangGraph waits for each checkpoint
 * before it sends the next, so each needs a commit in the store; but the archive gets one record for them all.
 */
export class Burst {
  readonly endUserId: string | undefined;
  /** Whether it takes more changes. */
  isOpen = true;
  readonly #waiting: Waiting[] = [];

  constructor(endUserId: string | undefined) {
    this.endUserId = endUserId;
  }

  get hasBeginning(): boolean {
    return this.#waiting.some(({ isBeginning }) => isBeginning);
  }

  /** Resolves when the change is durable in the store. */
  add(change: Change): Promise<void> {
    return new Promise((resolve, reject) => this.#waiting.push({ ...change, resolve, reject }));
  }

  async write(thread: Thread, turn: OwnTurn): Promise<void> {
    for (let commit = 1; this.isOpen; commit += 1) {
      // LangGraph makes its next calls before the event loop turns, and they share the commit. A first checkpoint
      // does not wait for them, so that the disk works while the graph does.
      if (commit > 1 || !this.#waiting.some(({ isCheckpoint }) => isCheckpoint)) await setImmediate();
      const { length } = this.#waiting;
      this.isOpen = length > 0 && commit < MOST_COMMITS && !turn.signal.aborted;
      if (length === 0) return;
      for (const { apply, reject } of this.#waiting.slice()) {
        try {
          await apply(thread);
        } catch (error) {
          reject(error);
        }
      }
      await turn.add(thread.take());
      for (const { resolve } of this.#waiting.splice(0, length)) resolve();
    }
  }

  fail(error: unknown): void {
    this.isOpen = false;
    for (const { reject } of this.#waiting.splice(0)) reject(error);
  }
}
