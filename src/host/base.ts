import { invalidOption } from '../input/options.js';
import { forgetAllDecoded } from '../journal/decoded-logs.js';
import type { LogOwner } from '../journal/driver.js';
import { sharedAbortController } from '../lifecycle/abort.js';
import { untilAborted } from '../lifecycle/budget.js';
import { SdkLifecycleError } from '../lifecycle/lifecycle-error.js';
import { Scope } from '../lifecycle/scope.js';
import { builtInOf } from '../store/built-in.js';
import type { SessionStore } from '../store/session-store.js';
import { Access } from './access.js';
import type { HostOptions } from './options.js';
import { hostDisposed, HostState } from './state.js';

/** A host without its data: its state, who may do what, and its disposal. A handle around a store alone has just this. */
export class HostBase<Kind extends LogOwner = LogOwner> {
  readonly kind: Kind;
  readonly store: SessionStore;
  readonly baseUrl: string | undefined;
  readonly access: Access;
  readonly state: HostState = new HostState();
  protected readonly scope: Scope = new Scope();
  readonly #disposing = sharedAbortController();
  readonly #awaited = new Set<Promise<unknown>>();

  /** Touches nothing. */
  constructor(kind: Kind, options: HostOptions) {
    if (builtInOf(options.store)?.isPlainByDefault) {
      const nextStep = "Give it the hosts' key. For data that is plain already, or is meant to be, give it key: 'none'";
      throw invalidOption('The store', `has no key, so conversations would be stored as plain text. ${nextStep}`);
    }
    this.kind = kind;
    this.store = options.store;
    this.baseUrl = options.baseUrl;
    this.access = new Access(options);
  }

  /** Aborts at `dispose`, with `host_disposed`. */
  get signal(): AbortSignal {
    return this.#disposing.signal;
  }

  /** A read, export or import. `dispose` aborts `signal`, and waits for `run` to let go of what it holds. */
  async operate<T>(call: string, run: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.state.disposed) throw hostDisposed(call);
    return this.scope.include(call, 'host', () => run(this.signal));
  }

  /** Work that `dispose` waits for, however long it takes, and does not abort. */
  async awaitBeforeDispose<T>(work: Promise<T>): Promise<T> {
    this.#awaited.add(work);
    try {
      return await work;
    } finally {
      this.#awaited.delete(work);
    }
  }

  /** Waits for the app's or the store's answer, but not beyond `dispose`. */
  async untilDisposed<T>(answer: Promise<T>): Promise<T> {
    await untilAborted(this.signal).wait(answer);
    this.signal.throwIfAborted();
    return answer;
  }

  /** Throws, rather than rejects, if the state refuses it. */
  dispose(): Promise<void> {
    return this.state.dispose(async () => {
      await Promise.allSettled(this.#awaited);
      this.#disposing.abort(hostDisposed('go on'));
      this.scope.close();
      const receipt = await this.scope.drain();
      const medium = builtInOf(this.store)?.journal.location;
      if (medium !== undefined) forgetAllDecoded(medium);
      if (receipt.status !== 'completed') {
        throw new SdkLifecycleError(receipt, { drain: (options) => this.scope.drain(options) });
      }
    });
  }
}
