import { setTimeout as sleep } from 'node:timers/promises';
import type { Hosts, Reservation } from '../../extensions/index.js';
import { TansrSdkError, type Session, type SessionSettings } from '../../index.js';
import { HeldSession } from './held-session.js';
import { linger } from './linger.js';

/** One conversation, and who asks for it. */
export interface Address {
  readonly sessionId: string;
  /** Default: the handle's, else the one anonymous user. */
  readonly endUserId?: string | undefined;
  /** Passed to `authorize`. */
  readonly authorization?: unknown;
}

export interface TakeOptions extends Address {
  /** How long to wait while the session is open elsewhere. Default 20 s, which outlasts a killed replica's lease. */
  readonly waitMs?: number | undefined;
  /** For the record of a session that this call creates. */
  readonly session?: Pick<SessionSettings, 'title' | 'meta'>;
  /** Opens the session in the handle's place, so that a shutdown lets it. */
  readonly reservation?: Reservation;
}

/** It must not keep `held`, nor take the same session again, which would wait for itself. */
export type Work<T> = (held: HeldSession) => T | Promise<T>;

const DEFAULT_WAIT_MS = 20_000;
/** Calls that never pause would keep another replica waiting for ever. */
const LONGEST_HOLD_MS = 3000;
/** Long enough for a waiting replica to try again. */
const GIVE_WAY_MS = 50;
const CLOSE_MS = 5000;

const seatsByHandle = new WeakMap<Hosts, Map<string, Seat>>();

/**
 * Runs `work` on the session, which is created if need be. Calls for one id run one after another, each owner-checked
 * and authorized. The session stays open for a moment afterwards, so a burst of calls pays for one open.
 */
export function withSession<T>(hosts: Hosts, options: TakeOptions, work: Work<T>): Promise<T> {
  return seatOf(hosts, options.sessionId).run(options, 'auto', work);
}

/** As `withSession`, but it creates nothing: where there is no such session, it gives `undefined`. */
export async function withStoredSession<T>(hosts: Hosts, options: TakeOptions, work: Work<T>): Promise<T | undefined> {
  let isFound = false;
  try {
    return await seatOf(hosts, options.sessionId).run(options, 'resume', (held) => {
      isFound = true;
      return work(held);
    });
  } catch (error) {
    if (!isFound && error instanceof TansrSdkError && error.code === 'session_not_found') return undefined;
    throw error;
  }
}

/** Runs `work` after the calls made so far and before later ones, with the session closed: to erase it, say. */
export function withoutSession<T>(hosts: Hosts, sessionId: string, work: () => Promise<T>): Promise<T> {
  const seat = seatOf(hosts, sessionId);
  return seat.queue(() => seat.release().then(work));
}

/** Resolves when the calls made so far for this id have ended, well or badly. */
export async function callsEnded(hosts: Hosts, sessionId: string): Promise<void> {
  await seatsByHandle.get(hosts)?.get(sessionId)?.tail;
}

function seatOf(hosts: Hosts, sessionId: string): Seat {
  const seats = seatsByHandle.getOrInsertComputed(hosts, () => new Map());
  return seats.getOrInsertComputed(sessionId, () => new Seat(hosts, () => seats.delete(sessionId)));
}

interface Open {
  readonly session: Session;
  readonly caller: Address;
  readonly sinceMs: number;
}

/** The calls for one session id, and the session while it is open. */
class Seat {
  tail: Promise<unknown> = Promise.resolve();
  readonly #hosts: Hosts;
  readonly #forget: () => void;
  #open: Open | undefined;
  #calls = 0;
  #stopLingering: (() => void) | undefined;

  constructor(hosts: Hosts, forget: () => void) {
    this.#hosts = hosts;
    this.#forget = forget;
  }

  run<T>(options: TakeOptions, mode: 'auto' | 'resume', work: Work<T>): Promise<T> {
    return this.queue(async () => {
      await this.#releaseUnlessItServes(options);
      const wasOpen = this.#open !== undefined;
      const { session } = (this.#open ??= await this.#openFor(options, mode));
      const held = new HeldSession(session);
      try {
        const result = await work(held);
        // An open and a write are authorized by themselves, and so is an empty turn.
        if (wasOpen && !held.hasWritten) await session.turn(() => {});
        return result;
      } catch (error) {
        // Its history may hold what the store does not.
        await this.release();
        throw error;
      }
    });
  }

  queue<T>(task: () => Promise<T>): Promise<T> {
    this.#stopLingering?.();
    this.#calls += 1;
    const result = this.tail.then(task);
    const ended = (): void => {
      this.#calls -= 1;
      if (this.#calls > 0) return;
      if (this.#open) this.#stopLingering = linger(() => void this.queue(() => this.release()));
      else this.#forget();
    };
    this.tail = result.then(ended, ended);
    return result;
  }

  /** Each write has had its own receipt, so this one has nothing to add. */
  async release(): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    await open?.session.closeAsync({ timeoutMs: CLOSE_MS, force: true });
  }

  async #releaseUnlessItServes({ endUserId, authorization }: Address): Promise<void> {
    if (!this.#open) return;
    const { session, caller, sinceMs } = this.#open;
    // The session asks `authorize` with what it was opened with. Two objects that look alike may hide a difference.
    const isSameCaller = caller.endUserId === endUserId && Object.is(caller.authorization, authorization);
    const isOverdue = performance.now() - sinceMs > LONGEST_HOLD_MS;
    if (isSameCaller && !isOverdue && !session.signal.aborted) return;
    await this.release();
    // To another replica, or to the erasure that has closed it.
    if (isSameCaller) await sleep(GIVE_WAY_MS);
  }

  async #openFor(options: TakeOptions, mode: 'auto' | 'resume'): Promise<Open> {
    const { sessionId, endUserId, authorization, waitMs = DEFAULT_WAIT_MS, session: settings } = options;
    // Without an id, the handle would make one up.
    if (sessionId === undefined) throw new TansrSdkError('invalid_options', 'sessionId is required.');
    const opener = options.reservation ?? this.#hosts;
    const session = await opener.open({ mode, sessionId, endUserId, authorization, waitMs, session: settings });
    return { session, caller: { sessionId, endUserId, authorization }, sinceMs: performance.now() };
  }
}
