import { TansrSdkError } from '../errors.js';
import { onAbort, sharedAbortController } from '../lifecycle/abort.js';
import { spentError, untilAborted } from '../lifecycle/budget.js';
import { SdkLifecycleError } from '../lifecycle/lifecycle-error.js';
import type { DrainOptions, Receipt } from '../lifecycle/receipt.js';
import { Scope } from '../lifecycle/scope.js';
import { assemble } from './assemble.js';
import type { ActiveSession } from './hosts.js';
import { rememberOpen } from './open-sessions.js';
import type { Plan } from './plan.js';
import type { Session } from './session.js';

/** Counts as active on the hosts before its first `await`. */
export async function openSession(plan: Plan): Promise<Session> {
  for (const host of plan.hosts) host.admit();
  if (plan.options.signal?.aborted) throw spentError(`${plan.call}()`, 'cancelled');
  return new Opening(plan).open();
}

/** What the hosts see of a session, from before it exists. */
class Opening implements ActiveSession {
  readonly sessionId: string;
  session: Session | undefined;
  readonly #plan: Plan;
  readonly #scope = new Scope();
  readonly #closing = sharedAbortController();

  constructor(plan: Plan) {
    this.sessionId = plan.sessionId;
    this.#plan = plan;
  }

  async open(): Promise<Session> {
    const plan = this.#plan;
    const scope = this.#scope;
    const { signal } = this.#closing;
    // First owned, last released.
    for (const host of plan.hosts)
      scope.own({ name: `use of the ${host.kind}`, phase: 'host', release: host.countActive(this) });
    if (plan.store)
      rememberOpen(plan.sessionId, { store: plan.store, scope, closeAsync: (options) => this.closeAsync(options) });
    this.#follow(plan.options.signal);

    const assembly = scope.include('open', 'background', async () => {
      this.session = await assemble(plan, scope, this.#closing);
      return this.session;
    });
    await untilAborted(signal).wait(assembly);
    try {
      if (this.session) return this.session;
      signal.throwIfAborted();
      return await assembly;
    } catch (error) {
      throw await this.#rollBack(error);
    }
  }

  closeAsync(options: DrainOptions): Promise<Receipt> {
    if (this.session) return this.session.closeAsync(options);
    this.#closing.abort(
      new TansrSdkError('host_closing', 'The host began to shut down while the session was opening.'),
    );
    this.#scope.close();
    return this.#scope.drain(options);
  }

  #follow(signal: AbortSignal | undefined): void {
    if (!signal) return;
    const close = (): void => this.#closing.abort(spentError(`${this.#plan.call}()`, 'cancelled'));
    this.#closing.signal.addEventListener('abort', onAbort(signal, close));
  }

  /** Forced if need be: the caller has no session with which to release anything later. */
  async #rollBack(error: unknown): Promise<unknown> {
    this.#closing.abort(error);
    this.#scope.close();
    const receipt = await this.#scope.drain({ force: true });
    if (receipt.status === 'completed') return error;
    return new SdkLifecycleError(receipt, { drain: (options) => this.#scope.drain(options) }, { cause: error });
  }
}
