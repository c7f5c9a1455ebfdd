import { randomUUID } from 'node:crypto';
import { hasCode, TansrSdkError } from '../errors.js';
import type { LogWriter } from '../journal/log-writer.js';
import { Budget, spentError } from '../lifecycle/budget.js';
import { confirmDeletion } from '../platform/confirm-deletion.js';
import { leaseHistory, readMeta, refuseIfStranded, type HistoryLease } from '../store/borrowed.js';
import { incarnationOf, notTheOwner, ownerOf, type Owner } from '../store/ownership.js';
import type { SessionMeta, SessionStore } from '../store/session-store.js';
import type { HostCore } from './core.js';
import { requireAuthority, type DeleteRequest, type DeleteResult } from './delete-request.js';
import type { Everyone } from './options.js';
import { intentIn, ownerIn, type DeleteIntent } from './recorded.js';

/**
 * One session's delete, on one host or on several over the same store. In order: `authorize`, `lease`, `erase` for each
 * host, and always `release`. The budget covers every step up to the confirmation; an erase runs to its end.
 */
export class Deletion {
  readonly #cores: readonly HostCore[];
  readonly #store: SessionStore;
  readonly #request: DeleteRequest & Everyone;
  readonly #budget: Budget;
  readonly #logs = new Map<HostCore, LogWriter>();
  #historyLease: HistoryLease | undefined;
  /** `damaged`: the store has a record that it cannot read. */
  #stored: SessionMeta | 'damaged' | undefined;

  constructor(cores: readonly HostCore[], request: DeleteRequest & Everyone, budget: Budget = new Budget(request)) {
    this.#cores = cores;
    this.#store = (cores[0] as HostCore).store;
    this.#request = request;
    this.#budget = budget;
  }

  /** After `lease`: whether the store has the session's history. */
  get hasHistory(): boolean {
    return this.#stored !== undefined;
  }

  /** After `lease`: the latest use that the store or any of the hosts knows of. */
  get lastUsedAtMs(): number {
    const inStore = typeof this.#stored === 'object' ? new Date(this.#stored.updatedAt).getTime() || 0 : 0;
    return Math.max(inStore, ...[...this.#logs.values()].map((log) => log.found?.updatedAtMs ?? 0));
  }

  /** After `lease`: whether that host has data of the session, or an unfinished delete. */
  isIn(core: HostCore): boolean {
    return this.#logs.get(core)?.found !== undefined;
  }

  /** After `lease`: whether that host has an unfinished delete. */
  isPendingIn(core: HostCore): boolean {
    const found = this.#logs.get(core)?.found;
    return Boolean(found?.intent || found?.intentDamaged);
  }

  async authorize(): Promise<void> {
    for (const core of this.#cores) {
      requireAuthority(core);
      await this.#step('Authorization', () => core.access.authorize('delete', this.#request));
    }
  }

  /** Takes the store's lease, if the history is to go, and those of `cores`; then checks whose the session is. */
  async lease(cores: readonly HostCore[] = this.#cores): Promise<void> {
    const { sessionId, history } = this.#request;
    refuseIfStranded(this.#store, sessionId);
    if (history) await this.#claimHistory();
    for (const core of cores) {
      const take = (): Promise<LogWriter> => core.lease(sessionId);
      this.#logs.set(core, await this.#step('Taking the lease', take, (late) => core.release(late)));
    }
    if ([...this.#logs.values()].some((log) => intentIn(log.found)?.history)) await this.#claimHistory();
    this.#stored = await this.#step('Reading the store', () =>
      readMeta(this.#store, sessionId).catch((error: unknown) => {
        if (hasCode(error, 'session_store_corrupted')) return 'damaged' as const;
        throw error;
      }),
    );
    for (const core of this.#cores) this.#requireOwner(core);
  }

  async erase(core: HostCore): Promise<DeleteResult> {
    const { sessionId, history = false } = this.#request;
    const log = this.#logs.get(core) as LogWriter;
    const earlier = intentIn(log.found);
    const hadData = log.exists || earlier?.confirmed;
    if (earlier) await this.#finish(core, log, earlier, { isNew: false });
    if (!earlier || (history && (!earlier.history || this.hasHistory))) {
      // An intent that cannot be read may be confirmed, so it stays in place until this one is.
      await this.#finish(core, log, this.#newIntent(core, log), { isNew: !log.found?.intentDamaged });
    }
    const isHistoryGone = (history || earlier?.history) && !this.hasHistory;
    return { sessionId, status: hadData ? 'deleted' : 'absent', history: isHistoryGone ? 'deleted' : 'kept' };
  }

  /** A lease that cannot be given back does not undo the result: the host's `dispose` tries again, and reports it. */
  async release(): Promise<void> {
    await Promise.allSettled([...this.#logs].map(([core, log]) => core.release(log)));
    await this.#historyLease?.release().catch(() => {});
  }

  async #finish(core: HostCore, log: LogWriter, intent: DeleteIntent, { isNew }: { isNew: boolean }): Promise<void> {
    if (!intent.confirmed) {
      await this.#confirm(core, log, intent, isNew);
      await log.setIntent({ ...intent, confirmed: true } as DeleteIntent);
    }
    // Also where the record is gone already: an earlier attempt may have died half-way through erasing it.
    if (intent.history && (!this.hasHistory || intent.incarnation === this.#incarnation)) {
      await this.#historyLease?.deleteHistory();
      this.#stored = undefined;
    }
    if (log.exists) await core.parts.eraseEntries?.(log);
    await log.remove();
    await log.setIntent(undefined);
  }

  async #confirm(core: HostCore, log: LogWriter, intent: DeleteIntent, isNew: boolean): Promise<void> {
    const { baseUrl, kind } = core;
    const spent = this.#budget.spent;
    if (spent) throw spentError('The delete', spent);
    if (baseUrl === undefined) {
      const { document } = await core.journal.medium.openToRead({ fresh: true });
      if (!document?.requiresConfirmation) return;
      throw new TansrSdkError(
        'authorization_not_configured',
        `Deletes from this ${kind} must be confirmed by the app's backend. Give the host its baseUrl.`,
      );
    }
    const { token, fetchImpl } = this.#request.authorization ?? {};
    if (!token)
      throw new TansrSdkError('unauthorized', 'The backend must confirm this delete. Pass authorization.token.');

    const { applicationScopeId, endUserId, sessionId, history, idempotencyKey } = intent;
    try {
      if (isNew) await log.setIntent(intent);
      const body = { kind, applicationScopeId, endUserId, sessionId, history };
      await confirmDeletion({ baseUrl, token, fetchImpl }, body, idempotencyKey, this.#budget);
    } catch (error) {
      // An earlier attempt's outcome is still unknown, whatever this one was told.
      if (isNew && !hasCode(error, 'delete_unconfirmed')) await log.setIntent(undefined);
      throw error;
    }
  }

  #newIntent(core: HostCore, log: LogWriter): DeleteIntent {
    const { sessionId, history = false } = this.#request;
    const owner = ownerIn(log.found) ?? this.#storedOwner(core) ?? core.access.ownerFor(this.#request);
    return {
      sessionId,
      ...owner,
      history,
      incarnation: this.#incarnation,
      idempotencyKey: randomUUID(),
      confirmed: false,
    };
  }

  get #incarnation(): string | null {
    return typeof this.#stored === 'object' ? incarnationOf(this.#stored) : null;
  }

  #storedOwner(core: HostCore): Owner | undefined {
    if (typeof this.#stored !== 'object') return undefined;
    return ownerOf(this.#stored) ?? this.#hostOwners()[0] ?? core.access.defaultOwner;
  }

  #hostOwners(): Owner[] {
    return [...this.#logs.values()].flatMap((log) => ownerIn(log.found) ?? []);
  }

  /** The host's own record decides about its data, and the store's about the history, or where the host has none. */
  #requireOwner(core: HostCore): void {
    const { history, all } = this.#request;
    const inHosts = this.#hostOwners();
    const inStore = history || inHosts.length === 0 ? this.#storedOwner(core) : undefined;
    const owners = inStore ? [...inHosts, inStore] : inHosts;
    for (const owner of owners) core.access.require(this.#request, owner);
    // Damage has taken every record of the owner: only an operator may erase it.
    if (owners.length === 0 && !all && (this.isIn(core) || (history && this.hasHistory))) throw notTheOwner();
  }

  async #claimHistory(): Promise<void> {
    const take = (): Promise<HistoryLease> => leaseHistory(this.#store, this.#request.sessionId, 'delete');
    this.#historyLease ??= await this.#step("Taking the store's lease", take, (late) => late.release());
  }

  async #step<T>(what: string, start: () => Promise<T>, giveBack?: (late: T) => Promise<void>): Promise<T> {
    const alreadySpent = this.#budget.spent;
    if (alreadySpent) throw spentError(what, alreadySpent);
    const result = start();
    const outcome = await this.#budget.wait(result);
    if (outcome === 'settled') return result;
    result.then(giveBack).catch(() => {});
    throw spentError(what, outcome);
  }
}
