import { TansrSdkError } from '../errors.js';
import { Serial } from '../lifecycle/serial.js';
import type { ActiveSession } from '../session/hosts.js';

type Situation = 'held' | 'free' | 'deleting' | 'closing_held' | 'closing_free' | 'disposing' | 'dispose_failed';
type Call = 'open' | 'delete' | 'dispose';
type Refusal = 'sessions_active' | 'delete_in_flight' | 'host_closing' | 'host_disposed';

/** The ordering rule: close and drain every session, then delete, then dispose. A call that is not listed runs. */
const REFUSALS: Record<Situation, Partial<Record<Call, Refusal>>> = {
  held: { delete: 'sessions_active', dispose: 'sessions_active' },
  free: {},
  deleting: { open: 'delete_in_flight', dispose: 'delete_in_flight' },
  closing_held: { open: 'host_closing', delete: 'sessions_active', dispose: 'sessions_active' },
  closing_free: { open: 'host_closing' },
  disposing: { open: 'host_disposed', delete: 'host_disposed' },
  dispose_failed: { open: 'host_disposed', delete: 'host_disposed' },
};

/** Decides each call, and moves the state, before that call's first `await`. */
export class HostState {
  readonly #active = new Set<ActiveSession>();
  readonly #deletes = new Serial<string>();
  /** Set once a shutdown has begun: the sessions that it has found, which each later call reports again. */
  #departing: Set<ActiveSession> | undefined;
  #disposal:
    { readonly phase: 'disposing'; readonly done: Promise<void> } | { readonly phase: 'dispose_failed' } | undefined;

  get active(): ActiveSession[] {
    return [...this.#active];
  }

  /** Whether `dispose` has been accepted, however it went. */
  get disposed(): boolean {
    return this.#disposal !== undefined;
  }

  admit(call: Call): void {
    const refusal = REFUSALS[this.#situation][call];
    if (refusal) throw refused(refusal, call, this.#active.size);
  }

  countActive(session: ActiveSession): () => void {
    this.#active.add(session);
    return () => void this.#active.delete(session);
  }

  /** The same id waits its turn. */
  delete<T>(sessionId: string, run: () => Promise<T>): Promise<T> {
    this.admit('delete');
    return this.#deletes.run(sessionId, run);
  }

  get deleting(): boolean {
    return !this.#deletes.idle;
  }

  /** Those that are in flight now. More may have begun by then. */
  deletesEnded(): Promise<void> {
    return this.#deletes.settled();
  }

  /** One promise while it is pending or has succeeded; after a failure, `release` runs again. */
  dispose(release: () => Promise<void>): Promise<void> {
    this.admit('dispose');
    if (this.#disposal?.phase === 'disposing') return this.#disposal.done;
    const done = release();
    this.#disposal = { phase: 'disposing', done };
    done.catch(() => (this.#disposal = { phase: 'dispose_failed' }));
    return done;
  }

  /** Refuses new sessions from now on, and gives those that a shutdown has to see closed. */
  beginClosing(): ActiveSession[] {
    this.#departing ??= new Set();
    for (const session of this.#active) this.#departing.add(session);
    return [...this.#departing];
  }

  /** The same object for as long as new sessions are refused without a break; else `undefined`. */
  get closing(): object | undefined {
    return this.#departing;
  }

  /** For a quit that the user has called off. */
  cancelClosing(): void {
    this.#departing = undefined;
  }

  get #situation(): Situation {
    if (this.#disposal) return this.#disposal.phase;
    if (this.deleting) return 'deleting';
    if (this.#active.size > 0) return this.#departing ? 'closing_held' : 'held';
    return this.#departing ? 'closing_free' : 'free';
  }
}

export function hostDisposed(call: string): TansrSdkError {
  return refused('host_disposed', call, 0);
}

function refused(code: Refusal, call: string, active: number): TansrSdkError {
  const sessions = active === 1 ? '1 session is' : `${active} sessions are`;
  const why: Record<Refusal, string> = {
    sessions_active:
      `${sessions} not closed and drained. Await closeAsync() on each, or call shutdown(). ` +
      'To erase one session while others stay open, use purge().',
    delete_in_flight: 'a delete is in flight. Await it first.',
    host_closing: 'the host is shutting down. Create a new host to go on.',
    host_disposed: 'the host is disposed. Create a new host to go on.',
  };
  return new TansrSdkError(code, `Cannot ${call}: ${why[code]}`);
}
