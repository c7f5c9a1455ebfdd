import { AsyncLocalStorage } from 'node:async_hooks';
import { TansrSdkError } from '../errors.js';
import type { Entry } from './entry-value.js';

const current = new AsyncLocalStorage<Computation>();

/** One run of `getOrCompute`. It knows which others it has asked for, so that a circle is an error and not a hang. */
export class Computation {
  readonly #result: Promise<Entry>;
  /** `undefined` once it has ended. */
  #waitsFor: Set<Computation> | undefined = new Set();

  constructor(run: () => Promise<Entry>) {
    this.#result = current.run(this, run).finally(() => (this.#waitsFor = undefined));
  }

  async join(): Promise<Entry> {
    const caller = current.getStore();
    if (caller && caller.#waitsFor) {
      if (this.#leadsTo(caller)) {
        throw new TansrSdkError(
          'drain_reentrant',
          "getOrCompute was called inside that key's own compute, directly or through other keys, " +
            'and would wait for itself. Give the inner call another key.',
        );
      }
      caller.#waitsFor.add(this);
    }
    return this.#result;
  }

  #leadsTo(other: Computation): boolean {
    const reached = new Set<Computation>([this]);
    for (const one of reached) for (const next of one.#waitsFor ?? []) reached.add(next);
    return reached.has(other);
  }
}
