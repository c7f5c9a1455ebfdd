import { setImmediate } from 'node:timers/promises';
import { sharedAbortController } from './abort.js';
import { Budget, type Spent } from './budget.js';
import { Ledger, type Parent } from './ledger.js';
import type { DrainOptions, Phase, Receipt } from './receipt.js';

/** Something a scope owns, and releases after it closes. */
export interface Resource {
  readonly name: string;
  readonly phase: Phase;
  /** The phases whose work may still use it. Without them it waits until nothing is pending and nothing is unsaved. */
  readonly usedBy?: readonly Phase[];
  /** Called again only after it has failed. `forced` aborts when nobody will wait for a graceful end any longer. */
  release(forced: AbortSignal): void | PromiseLike<void>;
}

/** Data that must be saved before the scope lets go of where it goes. */
export interface Persistence {
  readonly unsaved: boolean;
  retry(): void;
}

/**
 * A ledger with an end of life: after `close()` it releases what it owns, last first, as the work that uses each ends.
 * Sessions, queries, MCP hosts, hosts and the server all settle through one.
 */
export class Scope extends Ledger {
  readonly #resources: Resource[] = [];
  readonly #persistence: Persistence[] = [];
  #forcing: AbortController | undefined;
  #state: 'open' | 'closed' | 'forced' = 'open';
  #release: 'waiting' | 'running' | 'failed' = 'waiting';

  constructor(parent?: Parent) {
    super(parent);
    // First of all watchers, so that a release has begun before any waiter sees the ledger quiet.
    this.watch(() => this.#releaseNext());
  }

  get closed(): boolean {
    return this.#state !== 'open';
  }

  get forced(): boolean {
    return this.#state === 'forced';
  }

  /** Aborts when the scope is forced. A write that sees it aborted has lost its right to happen. */
  get fence(): AbortSignal {
    return (this.#forcing ??= sharedAbortController()).signal;
  }

  /** Whether it is closed and has let go of everything, willingly or by force. */
  get released(): boolean {
    return this.closed && this.#resources.length === 0;
  }

  own(resource: Resource): void {
    if (this.forced) return this.#start(resource);
    this.#resources.push(resource);
    this.#releaseNext();
  }

  persist(persistence: Persistence): void {
    this.#persistence.push(persistence);
  }

  /** Closing again tries once more to release what failed to be released. */
  close(): void {
    if (this.#state === 'open') this.#state = 'closed';
    if (this.#release === 'failed') this.#release = 'waiting';
    this.#releaseNext();
  }

  /** Waits within the budget, and resolves whatever went wrong. */
  async drain(options: DrainOptions = {}): Promise<Receipt> {
    if (options.retryPersistence && !this.forced) for (const persistence of this.#persistence) persistence.retry();
    let spent = this.isQuiet() ? undefined : await this.#settle(new Budget(options));
    if (options.force && this.closed && !options.signal?.aborted) {
      // Letting go of a lease takes no time, but it is a promise: it must not be taken for a hang.
      if (this.#release === 'running') await setImmediate();
      if (!this.isQuiet() || !this.released) {
        this.#force();
        spent = await this.#settle(new Budget(options));
      }
    }
    const receipt = this.receipt(this.closed, spent ?? 'timeout');
    return this.forced ? { ...receipt, status: 'failed' } : receipt;
  }

  #settle(budget: Budget): Promise<Spent | undefined> | Spent | undefined {
    if (this.isQuiet()) return undefined;
    return (
      budget.spent ??
      new Promise((resolve) => {
        const unwatch = this.watch(() => {
          if (!this.isQuiet()) return;
          unwatch();
          stop();
          resolve(undefined);
        });
        const stop = budget.onSpent((spent) => {
          unwatch();
          resolve(spent);
        });
      })
    );
  }

  #force(): void {
    this.#state = 'forced';
    const remaining = this.#resources.splice(0).reverse();
    if (this.#release === 'running') remaining.shift();
    this.#release = 'waiting';
    this.abandon(() => {
      (this.#forcing ??= sharedAbortController()).abort();
      for (const resource of remaining) this.#start(resource);
    });
  }

  #releaseNext(): void {
    const resource = this.#resources.at(-1);
    if (this.#state !== 'closed' || this.#release !== 'waiting' || !resource) return;
    if (!this.isQuiet(resource.usedBy)) return;
    if (!resource.usedBy && this.#persistence.some((persistence) => persistence.unsaved)) return;
    this.#release = 'running';
    this.#start(resource);
  }

  #start(resource: Resource): void {
    const work = this.begin(resource.name, resource.phase);
    const succeed = (): void => {
      const index = this.#resources.indexOf(resource);
      if (index >= 0) this.#resources.splice(index, 1);
      this.#release = 'waiting';
      this.recover(resource);
      work.end();
    };
    const fail = (cause: unknown): void => {
      this.#release = 'failed';
      work.fail(cause, resource);
    };
    let result: void | PromiseLike<void>;
    try {
      result = resource.release(this.fence);
    } catch (cause) {
      return fail(cause);
    }
    if (result) result.then(succeed, fail);
    else succeed();
  }
}
