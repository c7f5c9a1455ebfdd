import { isDiskFull } from '../journal/faults.js';
import type { Journal } from '../journal/journal.js';
import type { LogWriter } from '../journal/log-writer.js';
import { spentError, untilAborted, type Budget } from '../lifecycle/budget.js';
import { leaseHistory, refuseIfStranded, type HistoryLease } from '../store/borrowed.js';
import type { HostCore } from './core.js';
import { findSession } from './find-sessions.js';
import type { FoundSession } from './found-session.js';
import type { Parts } from './parts.js';

export interface LeaseOptions {
  /** It is leased to be erased: a part that does not exist is then not created, and a full disk is no obstacle. */
  readonly toErase?: boolean;
  /** For each step of taking the leases. */
  readonly budget?: Budget;
}

/** One session's leases across its parts, for an operation that changes it. It must be released. */
export class LeasedSession {
  readonly sessionId: string;
  readonly #parts: Parts;
  readonly #toErase: boolean;
  readonly #budget: Budget;
  readonly #logs = new Map<HostCore, LogWriter>();
  #history: HistoryLease | undefined;

  constructor(
    parts: Parts,
    sessionId: string,
    { toErase = false, budget = untilAborted(undefined) }: LeaseOptions = {},
  ) {
    this.sessionId = sessionId;
    this.#parts = parts;
    this.#toErase = toErase;
    this.#budget = budget;
  }

  /** Runs `change` under the leases of all the parts, on what is found under them. */
  static async during<T>(
    parts: Parts,
    sessionId: string,
    change: (leased: LeasedSession, found: FoundSession) => Promise<T>,
  ): Promise<T> {
    const leased = new LeasedSession(parts, sessionId);
    try {
      await leased.takeHistory();
      await leased.takeHosts(parts.cores);
      return await change(leased, await leased.find());
    } finally {
      await leased.release();
    }
  }

  /** `undefined` until it is taken, and where there is nothing to erase. */
  get history(): HistoryLease | undefined {
    return this.#history;
  }

  logOf(core: HostCore): LogWriter | undefined {
    return this.#logs.get(core);
  }

  /** Before the hosts', as an open takes them. */
  async takeHistory(): Promise<void> {
    const { store } = this.#parts;
    const take = (): Promise<HistoryLease> => leaseHistory(store, this.sessionId, this.#toErase ? 'delete' : 'session');
    this.#history ??= await this.#take(this.#parts.journal('store'), take, (late) => late.release());
  }

  async takeHosts(cores: readonly HostCore[]): Promise<void> {
    refuseIfStranded(this.#parts.store, this.sessionId);
    for (const core of cores) {
      if (this.#logs.has(core)) continue;
      const take = (): Promise<LogWriter> => core.lease(this.sessionId, { toErase: this.#toErase });
      // A backend's host must be able to record that it has asked.
      const log = await this.#take(core.baseUrl === undefined ? core.journal : undefined, take, (late) =>
        core.release(late),
      );
      if (log) this.#logs.set(core, log);
    }
  }

  /** What the parts held when their leases were taken. */
  find(): Promise<FoundSession> {
    const { sessionId } = this;
    const inHost = async (core: HostCore): ReturnType<Journal['stat']> => {
      const log = this.#logs.get(core);
      return log ? log.found : core.journal.stat(sessionId);
    };
    return this.step('Reading the store', () => findSession(this.#parts, sessionId, inHost));
  }

  /** A lease that cannot be given back does not undo the result: the host's `dispose` tries again, and reports it. */
  async release(): Promise<void> {
    await Promise.allSettled([...this.#logs].map(([core, log]) => core.release(log)));
    await this.#history?.release().catch(() => {});
  }

  /** Within the budget. What arrives too late is handed to `giveBack`. */
  async step<T>(what: string, start: () => Promise<T>, giveBack?: (late: T) => Promise<void>): Promise<T> {
    const alreadySpent = this.#budget.spent;
    if (alreadySpent) throw spentError(what, alreadySpent);
    const result = start();
    const outcome = await this.#budget.wait(result);
    if (outcome === 'settled') return result;
    result.then(giveBack).catch(() => {});
    throw spentError(what, outcome);
  }

  async #take<T>(
    journal: Journal | undefined,
    take: () => Promise<T>,
    giveBack: (late: T) => Promise<void>,
  ): Promise<T | undefined> {
    const isNeedless = async (): Promise<boolean> =>
      this.#toErase && !!journal && !(await journal.stat(this.sessionId));
    const exists = !journal || (await journal.medium.openToRead()).document;
    if (!exists && (await isNeedless())) return undefined;
    try {
      return await this.step('Taking the lease', take, giveBack);
    } catch (error) {
      if (isDiskFull(error) && (await isNeedless())) return undefined;
      throw error;
    }
  }
}
