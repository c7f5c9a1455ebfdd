import { TansrSdkError } from '../errors.js';
import { onAbort } from './abort.js';

const DEFAULT_TIMEOUT_MS = 30_000;

/** Node fires a longer timer at once. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

export interface BudgetOptions {
  /** Default 30,000. `0` does not wait; `Infinity` is allowed. */
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
}

export type Spent = 'timeout' | 'cancelled';

/** How long one caller is willing to wait, over any number of steps. It holds a timer only during a wait. */
export class Budget {
  readonly #deadline: number;
  readonly #signal: AbortSignal | undefined;
  #expired = false;

  constructor({ timeoutMs = DEFAULT_TIMEOUT_MS, signal }: BudgetOptions = {}) {
    this.#deadline = performance.now() + timeoutMs;
    this.#signal = signal;
  }

  get remainingMs(): number {
    return this.#expired ? 0 : Math.max(0, this.#deadline - performance.now());
  }

  get spent(): Spent | undefined {
    if (this.#signal?.aborted) return 'cancelled';
    return this.remainingMs === 0 ? 'timeout' : undefined;
  }

  /** Calls `listener` once when the budget is spent, at once if it is already. Returns what stops listening. */
  onSpent(listener: (spent: Spent) => void): () => void {
    const already = this.spent;
    if (already) {
      listener(already);
      return () => {};
    }
    const stop = (): void => {
      clearTimeout(timer);
      stopListening?.();
    };
    const cancel = (): void => {
      stop();
      listener('cancelled');
    };
    const expire = (): void => {
      this.#expired = true;
      stop();
      listener('timeout');
    };
    const timer = this.remainingMs > LONGEST_TIMER_MS ? undefined : setTimeout(expire, Math.ceil(this.remainingMs));
    const stopListening = this.#signal && onAbort(this.#signal, cancel);
    return stop;
  }

  /** Waits for `work` to end, well or badly. The work goes on when the budget is spent first. */
  wait(work: PromiseLike<unknown>): Promise<'settled' | Spent> {
    return new Promise((resolve) => {
      const stop = this.onSpent(resolve);
      const settle = (): void => {
        stop();
        resolve('settled');
      };
      work.then(settle, settle);
    });
  }

  /** The result of `work`, or a `timeout` or `cancelled` error that names `what`. The work itself goes on. */
  async race<T>(what: string, work: T | PromiseLike<T>): Promise<T> {
    const result = Promise.resolve(work);
    const outcome = await this.wait(result);
    if (outcome !== 'settled') throw spentError(what, outcome);
    return result;
  }

  /** Pauses for `delayMs`, or until the budget is spent. */
  async sleep(delayMs: number): Promise<void> {
    await new Budget({ timeoutMs: Math.min(delayMs, this.remainingMs), signal: this.#signal }).wait(
      new Promise(() => {}),
    );
  }
}

export function spentError(what: string, spent: Spent): TansrSdkError {
  return spent === 'timeout'
    ? new TansrSdkError('timeout', `${what} did not finish in time. Try again, or allow more time.`)
    : new TansrSdkError('cancelled', `${what} was cancelled. Call it again if it is still wanted.`);
}

/** A budget that only `signal` can spend. */
export function untilAborted(signal: AbortSignal | undefined): Budget {
  return new Budget({ timeoutMs: Infinity, signal });
}
