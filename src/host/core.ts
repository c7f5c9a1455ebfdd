import { FileDriver } from '../journal/files/file-driver.js';
import type { JournalEntry } from '../journal/header.js';
import { Journal } from '../journal/journal.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import { keyringKey } from '../keys/keyring.js';
import { sharedAbortController } from '../lifecycle/abort.js';
import { untilAborted } from '../lifecycle/budget.js';
import { SdkLifecycleError } from '../lifecycle/lifecycle-error.js';
import { Scope } from '../lifecycle/scope.js';
import type { HostLink, JoiningSession } from '../session/host-link.js';
import type { HostKind } from '../session/hosts.js';
import { readMeta } from '../store/borrowed.js';
import { ownerOf, type Owner } from '../store/ownership.js';
import type { SessionStore } from '../store/session-store.js';
import { Access } from './access.js';
import type { AuthorizationRequest } from './authorize.js';
import type { Everyone, HostMedium, HostOptions, SessionAddress } from './options.js';
import { deletePending, identityIn, isCondemned, ownerIn } from './recorded.js';
import { hostDisposed, HostState } from './state.js';

/** What is particular to one kind of host. */
export interface HostParts {
  /** The session's log exists, is leased and is this incarnation's. It has not been checked for damage. */
  join(log: LogWriter, session: JoiningSession): Promise<HostLink>;
  /** Erases what the session has outside the journal, while its data key still exists. The log may be damaged. */
  eraseEntries?(log: LogWriter): Promise<void>;
  /** All that the part holds of the session, unsealed, as files for an export. Their names are safe as paths. */
  contents?(log: LogReader): AsyncIterable<{ readonly name: string; readonly bytes: Buffer }>;
}

/** What both hosts share: the medium, the state, who may do what, and the handles that `dispose` releases. */
export class HostCore {
  readonly kind: HostKind;
  readonly store: SessionStore;
  readonly baseUrl: string | undefined;
  readonly journal: Journal;
  readonly access: Access;
  readonly parts: HostParts;
  readonly state: HostState = new HostState();
  readonly #scope = new Scope();
  readonly #disposing = sharedAbortController();
  readonly #awaited = new Set<Promise<unknown>>();
  readonly #unreleased = new Set<LogWriter>();

  /** Touches nothing. */
  constructor(kind: HostKind, options: HostOptions, medium: HostMedium, parts: HostParts) {
    const { directory, storage, key = keyringKey(), storeId, mode } = medium;
    this.kind = kind;
    this.store = options.store;
    this.baseUrl = options.baseUrl;
    this.journal = new Journal(kind, storage?.driver(kind) ?? new FileDriver(directory as string), {
      key,
      storeId,
      mode,
    });
    this.access = new Access(options);
    this.parts = parts;
    this.#scope.own({ name: `${kind} leases`, phase: 'host', release: () => this.#releaseLeft() });
  }

  /** Aborts at `dispose`, with `host_disposed`. */
  get signal(): AbortSignal {
    return this.#disposing.signal;
  }

  /** A read, export or import. `dispose` aborts `signal`, and waits for `run` to let go of what it holds. */
  async operate<T>(call: string, run: (signal: AbortSignal) => Promise<T>): Promise<T> {
    if (this.state.disposed) throw hostDisposed(call);
    return this.#scope.include(call, 'host', () => run(this.signal));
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

  /** Authorizes, and checks the owner. `undefined` if the host has nothing of the session. */
  async inspect(
    operation: AuthorizationRequest['operation'],
    request: SessionAddress & Everyone,
  ): Promise<JournalEntry | undefined> {
    await this.untilDisposed(this.access.authorize(operation, request));
    const entry = await this.journal.stat(request.sessionId);
    const owner = ownerIn(entry) ?? (await this.untilDisposed(this.storedOwner(request.sessionId)));
    if (owner) this.access.require(request, owner);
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

  /** The owner in the store's record, which outlives a host's delete. */
  async storedOwner(sessionId: string): Promise<Owner | undefined> {
    const meta = await readMeta(this.store, sessionId);
    return meta && (ownerOf(meta) ?? this.access.defaultOwner);
  }

  /** Give it back through `release`. */
  async lease(sessionId: string): Promise<LogWriter> {
    const log = await this.journal.lease(sessionId);
    try {
      if (this.baseUrl !== undefined) await this.journal.medium.requireConfirmation();
      return log;
    } catch (error) {
      await this.release(log).catch(() => {});
      throw error;
    }
  }

  /** `dispose` waits for it, and tries again if it failed: a forced session has nobody else to. */
  async release(log: LogWriter): Promise<void> {
    this.#unreleased.add(log);
    await this.#scope.include(`${this.kind} lease`, 'host', log.release());
    this.#unreleased.delete(log);
  }

  /** Throws, rather than rejects, if the state refuses it. */
  dispose(): Promise<void> {
    return this.state.dispose(async () => {
      await Promise.allSettled(this.#awaited);
      this.#disposing.abort(hostDisposed('go on'));
      this.#scope.close();
      const receipt = await this.#scope.drain();
      if (receipt.status !== 'completed') {
        throw new SdkLifecycleError(receipt, { drain: (options) => this.#scope.drain(options) });
      }
    });
  }

  async #releaseLeft(): Promise<void> {
    for (const log of this.#unreleased) {
      await log.release();
      this.#unreleased.delete(log);
    }
  }
}
