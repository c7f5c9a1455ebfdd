import type { Failure, Receipt } from './receipt.js';

export const FAILURE_WINDOW: number = 32;

/** Whatever can make a failure good again. Any object; only its identity counts. */
export type Remedy = object;

interface Entry extends Omit<Failure, 'recovered'> {
  readonly remedy: Remedy;
  recovered: boolean;
}

const NO_REMEDY: Remedy = {};

/** The latest failures, and a memory of older ones that is just enough to know whether any still stands. */
export class Failures {
  readonly #latest: Entry[] = [];
  #awaitedRemedies: Set<Remedy> | undefined;
  #count = 0;

  get unrecovered(): boolean {
    return Boolean(this.#awaitedRemedies?.size);
  }

  add(failure: Omit<Failure, 'recovered'>, remedy: Remedy = NO_REMEDY): void {
    this.#count += 1;
    (this.#awaitedRemedies ??= new Set()).add(remedy);
    this.#latest.push({ ...failure, remedy, recovered: false });
    if (this.#latest.length > FAILURE_WINDOW) this.#latest.shift();
  }

  recover(remedy: Remedy): void {
    if (!this.#awaitedRemedies?.delete(remedy)) return;
    for (const entry of this.#latest) entry.recovered ||= entry.remedy === remedy;
  }

  report(): Pick<Receipt, 'failures' | 'failureCount' | 'omittedFailures'> {
    const failures = this.#latest.map(toFailure);
    return { failures, failureCount: this.#count, omittedFailures: this.#count - failures.length };
  }
}

export function toFailure({ operationId, phase, code, recovered, cause }: Failure): Failure {
  return Object.defineProperty({ operationId, phase, code, recovered }, 'cause', { value: cause }) as Failure;
}
