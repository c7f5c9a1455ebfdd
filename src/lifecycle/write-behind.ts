import { TansrSdkError } from '../errors.js';
import type { Phase } from './receipt.js';
import type { Persistence, Scope } from './scope.js';

export interface WriteBehindOptions {
  readonly name: string;
  readonly phase: Phase;
  /** Saves everything that is unsaved at the moment of the call. After a failure it is asked to save that again. */
  write(): Promise<void>;
  onError?(cause: unknown): void;
}

/** The error of a write, or `undefined` if it succeeded. */
export type WriteOutcome = { readonly cause: unknown } | undefined;

/**
 * Saves in the background, one write at a time; requests made during a write merge into the next. A failure stands
 * in the scope's receipt, and keeps its leases held, until a later write makes it good.
 */
export class WriteBehind implements Persistence {
  readonly #scope: Scope;
  readonly #options: WriteBehindOptions;
  #latest: Promise<WriteOutcome> = Promise.resolve(undefined);
  #queued = false;
  #requested = 0;
  #saved = 0;

  constructor(scope: Scope, options: WriteBehindOptions) {
    this.#scope = scope;
    this.#options = options;
    scope.persist(this);
  }

  get unsaved(): boolean {
    return this.#saved < this.#requested;
  }

  /** Says that there is something new to save. Resolves, and never rejects, when the write that covers it has ended. */
  request(): Promise<WriteOutcome> {
    this.#requested += 1;
    return this.#schedule();
  }

  retry(): void {
    if (this.unsaved) void this.#schedule();
  }

  /** Resolves once all that was requested so far is saved, trying again if need be; rejects if it cannot be. */
  async flush(): Promise<void> {
    const outcome = this.unsaved ? await this.#schedule() : undefined;
    if (outcome) throw outcome.cause;
  }

  /** Resolves when the writes requested so far have ended, well or badly. */
  settled(): Promise<WriteOutcome> {
    return this.#latest;
  }

  #schedule(): Promise<WriteOutcome> {
    if (this.#scope.forced) return Promise.resolve(givenUp());
    if (this.#queued) return this.#latest;
    this.#queued = true;
    const work = this.#scope.begin(this.#options.name, this.#options.phase);
    this.#latest = this.#latest.then(async () => {
      this.#queued = false;
      if (this.#scope.forced) return givenUp();
      const covered = this.#requested;
      try {
        if (this.unsaved) await this.#options.write();
      } catch (cause) {
        this.#options.onError?.(cause);
        work.fail(cause, this);
        return { cause };
      }
      this.#saved = covered;
      if (!this.#scope.forced) this.#scope.recover(this);
      work.end();
      return undefined;
    });
    return this.#latest;
  }
}

function givenUp(): WriteOutcome {
  return {
    cause: new TansrSdkError('lease_lost', 'The session was forced, so this was not saved. Resume it to go on.'),
  };
}
