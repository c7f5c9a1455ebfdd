import { setTimeout } from 'node:timers/promises';
import { Budget } from '../lifecycle/budget.js';
import { joinReceipts } from '../lifecycle/join-receipts.js';
import { Ledger } from '../lifecycle/ledger.js';
import type { DrainOptions, Phase, Receipt } from '../lifecycle/receipt.js';
import type { Session } from '../session/session.js';

/** The app's own code, which is never run again. A failure in any other phase may yet be mended. */
const FINAL_PHASES: readonly Phase[] = ['background', 'history_callback'];
const REOPEN_WAIT_MS = 5000;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 30_000;

/** Closed sessions, each until nothing more can come of it. From then on only its receipt is kept, joined to the rest. */
export class Cleanups {
  readonly #sessions = new Set<Session>();
  readonly #isStopping: () => boolean;
  #past: Receipt = new Ledger().receipt(true, 'timeout');

  /** Once the server is stopping, whether to try a save again is for the caller of `settle` to say. */
  constructor(isStopping: () => boolean) {
    this.#isStopping = isStopping;
  }

  get size(): number {
    return this.#sessions.size;
  }

  /** Closes the session. */
  add(session: Session): void {
    this.#sessions.add(session);
    void this.#closeAndSave(session);
  }

  /** Gives an earlier opening the chance to save and to let go of its leases. If it does not, they refuse the next. */
  async makeWayFor(sessionId: string): Promise<void> {
    const options = { timeoutMs: REOPEN_WAIT_MS, retryPersistence: true };
    const earlier = [...this.#sessions].filter((session) => session.sessionId === sessionId);
    await Promise.all(earlier.map((session) => this.#settle(session, options)));
  }

  /** `opening` is the receipt of the opens in flight, whose sessions are added as they arrive. */
  async settle(options: DrainOptions, opening: Promise<Receipt>): Promise<Receipt> {
    const budget = new Budget(options);
    const early = new Set(this.#sessions);
    const settlingEarly = Promise.all([...early].map((session) => this.#settle(session, options)));
    const own = await opening;
    const late = [...this.#sessions].filter((session) => !early.has(session));
    const rest = { ...options, timeoutMs: budget.remainingMs };
    await Promise.all([settlingEarly, ...late.map((session) => this.#settle(session, rest))]);

    // Both are read in one step, so that no session is counted twice or not at all.
    const past = this.#past;
    const present = [...this.#sessions].map(async (session) => {
      return [session.sessionId, await session.drain({ timeoutMs: 0, signal: options.signal })] as const;
    });
    return joinReceipts(past, [...(await Promise.all(present)), ['server', own]]);
  }

  /** Nobody may ever ask for an unsaved session again, and until it is saved it keeps its lease and its place. */
  async #closeAndSave(session: Session): Promise<void> {
    const options = { timeoutMs: Infinity, flushStore: true };
    await this.#settle(session, options);
    const isWaiting = (): boolean => this.#sessions.has(session) && !this.#isStopping();
    for (let delayMs = FIRST_RETRY_MS; isWaiting(); delayMs = Math.min(delayMs * 2, LONGEST_RETRY_MS)) {
      await setTimeout(delayMs, undefined, { ref: false });
      if (isWaiting()) await this.#settle(session, { ...options, retryPersistence: true });
    }
  }

  async #settle(session: Session, options: DrainOptions): Promise<void> {
    const receipt = await session.closeAsync(options);
    // No retry can save it, and until it lets go this process could never open the session again.
    const isLost = receipt.failures.some(({ code, recovered }) => code === 'lease_lost' && !recovered);
    if (isLost && receipt.pendingWork.length === 0 && !options.force)
      return this.#settle(session, { ...options, force: true });
    const isGivenUp = options.force === true && !options.signal?.aborted;
    if (receipt.pendingWork.length > 0 || (isMendable(receipt) && !isGivenUp)) return;
    if (this.#sessions.delete(session)) this.#past = joinReceipts(this.#past, [[session.sessionId, receipt]]);
  }
}

function isMendable({ status, failures, omittedFailures }: Receipt): boolean {
  if (status === 'completed') return false;
  return omittedFailures > 0 || failures.some(({ recovered, phase }) => !recovered && !FINAL_PHASES.includes(phase));
}
