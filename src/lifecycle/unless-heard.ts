import type { Ledger } from './ledger.js';
import type { Phase } from './receipt.js';

/**
 * For work whose rejection means that data was not taken. A caller who awaits it hears that, and decides; for one who
 * does not, it is a failure in the ledger, so that no receipt says `completed` over it.
 */
export function failUnlessHeard<T>(ledger: Ledger, name: string, phase: Phase, start: () => Promise<T>): Promise<T> {
  const tracked = ledger.begin(name, phase);
  const work = start();
  const promise = new Heard<T>((resolve) => resolve(work));
  let heard = false;
  promise.catch(() => {}); // Before `onHeard`: this only keeps it from being an unhandled rejection.
  promise.onHeard = () => {
    heard = true;
    ledger.recover(promise);
  };
  work.then(
    () => tracked.end(),
    // `await` subscribes one step after the call, and a refusal may be there sooner.
    (cause: unknown) => queueMicrotask(() => (heard ? tracked.end() : tracked.fail(cause, promise))),
  );
  return promise;
}

/** `await` and `catch` go through `then` for a subclass, though not for a native promise. */
class Heard<T> extends Promise<T> {
  onHeard: (() => void) | undefined;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  // oxlint-disable-next-line unicorn/no-thenable -- It is a promise.
  override then<Fulfilled = T, Rejected = never>(
    onFulfilled?: ((value: T) => Fulfilled | PromiseLike<Fulfilled>) | null,
    onRejected?: ((reason: unknown) => Rejected | PromiseLike<Rejected>) | null,
  ): Promise<Fulfilled | Rejected> {
    this.onHeard?.();
    return super.then(onFulfilled, onRejected);
  }
}
