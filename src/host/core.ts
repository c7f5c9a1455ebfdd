import type { ErrorCode } from '../errors.js';
import { FileDriver } from '../journal/files/file-driver.js';
import type { JournalEntry } from '../journal/header.js';
import { Journal } from '../journal/journal.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import { keyringKey } from '../keys/keyring.js';
import type { Message } from '../model/messages.js';
import type { HostLink, JoiningSession } from '../session/host-link.js';
import type { HostKind } from '../session/hosts.js';
import { readMeta } from '../store/borrowed.js';
import { decideOwner } from '../store/ownership.js';
import type { AuthorizationRequest } from './authorize.js';
import { HostBase } from './base.js';
import type { Everyone, HostMedium, HostOptions, SessionAddress } from './options.js';
import { deletePending, identityIn, isCondemned, ownerIn } from './recorded.js';

/** What is particular to one kind of host. */
export interface HostParts {
  /** The session's log exists, is leased and is this incarnation's. It has not been checked for damage. */
  join(log: LogWriter, session: JoiningSession): Promise<HostLink>;
  /** Erases what the session has outside the journal, while its data key still exists. The log may be damaged. */
  eraseEntries?(log: LogWriter): Promise<void>;
  /** All that the part holds of the session, unsealed, as files for an export. Their names are safe as paths. */
  contents?(log: LogReader): AsyncIterable<{ readonly name: string; readonly bytes: Buffer }>;
  /** Resolves when the writes of the turns that have ended on this host have ended too. */
  settled?(sessionId: string): Promise<void>;
  /** What is wrong with the log, or between it and the store's history. Without it, each record must unseal. */
  verify?(
    log: LogReader,
    history: { readonly messages: readonly Message[]; readonly updatedAtMs: number } | undefined,
    signal: AbortSignal,
  ): Promise<{ readonly code: ErrorCode; readonly message: string }[]>;
}

/** What both hosts share: a medium, and the leases on it. */
export class HostCore extends HostBase<HostKind> {
  readonly journal: Journal;
  readonly parts: HostParts;
  readonly #unreleased = new Set<LogWriter>();

  /** Touches nothing. */
  constructor(kind: HostKind, options: HostOptions, medium: HostMedium, parts: HostParts) {
    super(kind, options);
    const { directory, storage, key = keyringKey(), storeId, mode } = medium;
    const driver = storage?.driver(kind) ?? new FileDriver(directory as string);
    this.journal = new Journal(kind, driver, { key, storeId, mode });
    this.parts = parts;
    this.scope.own({ name: `${kind} leases`, phase: 'host', release: () => this.#releaseLeft() });
  }

  /** Authorizes, and checks the owner. `undefined` if the host has nothing of the session. */
  async inspect(
    operation: AuthorizationRequest['operation'],
    request: SessionAddress & Everyone,
  ): Promise<JournalEntry | undefined> {
    const { sessionId, all } = request;
    // Only under `all` can the owner be another than the caller.
    if (!all) await this.untilDisposed(this.access.authorize(operation, request));
    const entry = await this.journal.stat(sessionId);
    const stored = ownerIn(entry) ? undefined : await this.untilDisposed(readMeta(this.store, sessionId));
    const owner = stored ? decideOwner(stored, [], this.access.defaultOwner) : ownerIn(entry);
    if (owner) this.access.require(request, owner);
    if (all) await this.untilDisposed(this.access.authorize(operation, request, owner));
    return entry;
  }

  /** `inspect`, then the log, which the caller closes. `delete_pending` once a delete is confirmed. */
  async openReader(request: SessionAddress & Everyone): Promise<LogReader | undefined> {
    if (isCondemned(await this.inspect('read', request))) throw deletePending();
    const log = await this.journal.openReader(request.sessionId);
    try {
      // It may have been deleted, and its id taken by someone else, since it was inspected.
      if (log) this.access.require(request, identityIn(log.header));
      return log;
    } catch (error) {
      log?.close();
      throw error;
    }
  }

  /** Give it back through `release`. Once data has been added under a backend, the medium insists on that backend. */
  async lease(sessionId: string, { toErase = false } = {}): Promise<LogWriter> {
    const log = await this.journal.lease(sessionId);
    try {
      if (this.baseUrl !== undefined && !toErase) await this.journal.medium.requireConfirmation();
      return log;
    } catch (error) {
      await this.release(log).catch(() => {});
      throw error;
    }
  }

  /** `dispose` waits for it, and tries again if it failed: a forced session has nobody else to. */
  async release(log: LogWriter): Promise<void> {
    this.#unreleased.add(log);
    await this.scope.include(`${this.kind} lease`, 'host', log.release());
    this.#unreleased.delete(log);
  }

  async #releaseLeft(): Promise<void> {
    for (const log of this.#unreleased) {
      await log.release();
      this.#unreleased.delete(log);
    }
  }
}
