import { TansrSdkError } from '../errors.js';
import { Failures, type Remedy } from './failures.js';
import { PENDING_COUNT_OF, type CleanupEvidence, type Phase, type Receipt } from './receipt.js';

/** One piece of pending work. Only the first `end` or `fail` counts, and none after it was forced. */
export interface Work {
  end(): void;
  /** The failure stands until `ledger.recover(remedy)`; without a remedy, for good. */
  fail(cause: unknown, remedy?: Remedy): void;
}

/** Another ledger that also shows this one's pending work and failures, under `prefix`. */
export interface Parent {
  readonly ledger: Ledger;
  readonly prefix: string;
  /** The phase under which the parent shows them. Without it, each keeps its own. */
  readonly phase?: Phase;
}

interface Entry {
  readonly id: number;
  readonly name: string;
  readonly phase: Phase;
  readonly startedAt: number;
  readonly inParent: Work | undefined;
}

/** The book of what is pending and what has failed, from which every receipt is read. */
export class Ledger {
  readonly #pending = new Set<Entry>();
  readonly #failures = new Failures();
  readonly #evidence: CleanupEvidence[] = [];
  readonly #parent: Parent | undefined;
  #watchers: readonly (() => void)[] = [];
  #nextId = 1;

  constructor(parent?: Parent) {
    this.#parent = parent;
  }

  /** Begin what follows from a piece of work before ending it, so that the ledger is never quiet in between. */
  begin(name: string, phase: Phase): Work {
    const parent = this.#parent;
    const inParent = parent?.ledger.begin(`${parent.prefix}/${name}`, parent.phase ?? phase);
    const entry: Entry = { id: this.#nextId++, name, phase, startedAt: performance.now(), inParent };
    this.#pending.add(entry);
    return {
      end: () => this.#finish(entry),
      fail: (cause, remedy) => {
        const code = cause instanceof TansrSdkError ? cause.code : `${phase}_failed`;
        if (this.#pending.has(entry)) this.#record(entry, code, cause, remedy);
        this.#finish(entry);
      },
    };
  }

  /** Pending until `work` settles; a rejection is a failure. */
  track(name: string, phase: Phase, work: PromiseLike<unknown>): void {
    const tracked = this.begin(name, phase);
    work.then(
      () => tracked.end(),
      (cause: unknown) => tracked.fail(cause),
    );
  }

  /** Pending until `work` settles, for work whose errors reach someone else. An async function is pending as it starts. */
  include<T>(name: string, phase: Phase, work: Promise<T> | (() => Promise<T>)): Promise<T> {
    const tracked = this.begin(name, phase);
    const end = (): void => tracked.end();
    const result = typeof work === 'function' ? work() : work;
    result.then(end, end);
    return result;
  }

  recover(remedy: Remedy): void {
    this.#failures.recover(remedy);
    this.#parent?.ledger.recover(remedy);
  }

  addEvidence(evidence: CleanupEvidence): void {
    if (!this.#evidence.some((known) => known.level === evidence.level)) this.#evidence.push(evidence);
    this.#parent?.ledger.addEvidence(evidence);
  }

  /** Whether nothing is pending, or nothing in the given phases. */
  isQuiet(phases?: readonly Phase[]): boolean {
    if (!phases) return this.#pending.size === 0;
    for (const entry of this.#pending) if (phases.includes(entry.phase)) return false;
    return true;
  }

  /** Calls `watcher` whenever work ends, in the order of watching. Returns what stops it. */
  watch(watcher: () => void): () => void {
    this.#watchers = [...this.#watchers, watcher];
    return () => {
      this.#watchers = this.#watchers.filter((other) => other !== watcher);
    };
  }

  /**
   * Records all that is pending as forced, and stops waiting for it. What `next` begins is not abandoned, and is
   * pending before any watcher can find the ledger quiet.
   */
  protected abandon(next: () => void): void {
    const hanging = [...this.#pending];
    for (const entry of hanging) {
      const kind = entry.phase === 'idle_operation' ? 'compaction' : entry.phase;
      const cause = new TansrSdkError('timeout', `"${entry.name}" had not finished when it was forced.`);
      this.#record(entry, `${kind}_settlement_forced`, cause);
    }
    next();
    for (const entry of hanging) this.#finish(entry);
  }

  /** `ifPending` is the status to give when work is still pending. */
  receipt(closed: boolean, ifPending: Receipt['status']): Receipt {
    const now = performance.now();
    const pending = { query: 0, idleOperations: 0, commits: 0, storeFlush: 0, cleanup: 0 };
    const pendingWork = Array.from(this.#pending, ({ name, phase, startedAt }) => {
      pending[PENDING_COUNT_OF[phase]] += 1;
      return { name, phase, ageMs: Math.round(now - startedAt) };
    });
    const ifQuiet = this.#failures.unrecovered ? 'failed' : 'completed';
    return {
      status: pendingWork.length > 0 ? ifPending : ifQuiet,
      closed,
      pending,
      pendingWork,
      ...this.#failures.report(),
      cleanupEvidence: this.#evidence.map((evidence) => ({ ...evidence })),
    };
  }

  #record(entry: Pick<Entry, 'id' | 'name' | 'phase'>, code: string, cause: unknown, remedy?: Remedy): void {
    const { id, name, phase } = entry;
    this.#failures.add({ operationId: `${name}#${id}`, phase, code, cause }, remedy);
    if (!this.#parent) return;
    const inParent = { id, name: `${this.#parent.prefix}/${name}`, phase: this.#parent.phase ?? phase };
    this.#parent.ledger.#record(inParent, code, cause, remedy);
  }

  #finish(entry: Entry): void {
    if (!this.#pending.delete(entry)) return;
    for (const watcher of this.#watchers) watcher();
    entry.inParent?.end();
  }
}
