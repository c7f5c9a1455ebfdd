import { LRUCache } from 'lru-cache';
import { hasCode } from '../errors.js';
import type { Json } from '../input/json.js';
import type { Budget } from '../lifecycle/budget.js';
import { mapPaced } from '../lifecycle/pace.js';
import { forgetDecoded, recallDecoded } from './decoded-logs.js';
import type { JournalDriver, Latest, LogOwner, StoredSession, Whose } from './driver.js';
import { CORRUPTED, guarded, sessionBusy } from './faults.js';
import { dataKeyOf, detailsOf, toEntry, type Header, type JournalEntry } from './header.js';
import { LogReader, type LogContext } from './log-reader.js';
import { LogWriter } from './log-writer.js';
import { Medium, type MediumOptions } from './medium.js';
import { Presence } from './presence.js';

const BUSY_POLL_MS = 20;

/** One owner's logs on one medium. Constructing it touches nothing, and it holds nothing but its open leases. */
export class Journal {
  readonly owner: LogOwner;
  readonly medium: Medium;
  readonly presence: Presence;
  readonly #context: LogContext;
  readonly #held = new Map<string, LogWriter>();
  readonly #releasing = new Map<string, Promise<void>>();

  constructor(owner: LogOwner, driver: JournalDriver, options: MediumOptions) {
    this.owner = owner;
    this.medium = new Medium(owner, driver, options);
    this.#context = { owner, driver, wholeVersions: new LRUCache({ max: 1024 }) };
    this.presence = new Presence(driver);
  }

  get location(): string {
    return this.#context.driver.location;
  }

  locationOf(sessionId: string): string {
    return this.#context.driver.locationOf(sessionId);
  }

  /** Whether the entry lies where its id would be looked for. Otherwise only `removeAt` reaches it. */
  isInPlace({ sessionId, location }: JournalEntry): boolean {
    return this.locationOf(sessionId) === location;
  }

  /** Erases whatever lies at a location that `list` has given, its intent included. */
  removeAt(location: string): Promise<void> {
    return guarded(this.owner, async () => {
      const lease = await this.#context.driver.leaseAt(location);
      if (!lease) throw sessionBusy();
      try {
        await lease.remove();
        await lease.writeIntent(undefined);
      } finally {
        forgetDecoded(location);
        await lease.release();
      }
    });
  }

  /** Erases what a killed create, import or erase has left without a log, and counts it. No listing shows such remains. */
  sweep(): Promise<number> {
    const { driver } = this.#context;
    return guarded(this.owner, async () => {
      let swept = 0;
      for (const location of await driver.listRemains()) {
        // If the lease is held, they are a session that is being made.
        const lease = await driver.leaseAt(location);
        await lease?.release();
        if (lease) swept += 1;
      }
      return swept;
    });
  }

  /** Sessions may have been moved in without the medium's document. */
  async exists(): Promise<boolean> {
    return Boolean((await this.medium.openToRead()).document) || (await this.list()).length > 0;
  }

  /** Every session that exists or has an intent, in any order. */
  list(): Promise<JournalEntry[]> {
    return this.#entries(() => this.#context.driver.list());
  }

  /** At least those of `list` that the end user may own: theirs, nobody's, and those with no whole header. */
  listOf(whose: Whose): Promise<JournalEntry[]> {
    return this.#entries(() => this.#context.driver.listOf(whose));
  }

  /** At least the `count` that were used last, of `listOf` that end user, or else of `list`. */
  async listLatest(count: number, endUserId?: string | null): Promise<Latest<JournalEntry>> {
    await this.medium.openToRead();
    const { sessions, afterMs } = await guarded(this.owner, () => this.#context.driver.listLatest(count, endUserId));
    return { sessions: await mapPaced(sessions, toEntry), afterMs };
  }

  /**
   * Compares the index by owner with every header, and mends it. Gives the locations of the sessions that `listOf` would
   * have missed. An index that is absent or known to be out of date misleads nobody, and is no finding.
   */
  async verifyIndex(): Promise<string[]> {
    await this.medium.openToRead();
    return guarded(this.owner, () => this.#context.driver.verifyIndex());
  }

  /** What lies where these ids lead, in any order. */
  statEach(sessionIds: readonly string[]): Promise<JournalEntry[]> {
    return this.#entries(() => this.#context.driver.statEach(sessionIds));
  }

  async stat(sessionId: string): Promise<JournalEntry | undefined> {
    await this.medium.openToRead();
    const stored = await guarded(this.owner, () => this.#context.driver.stat(sessionId));
    // Another process may have erased it.
    if (!stored) recallDecoded(this.locationOf(sessionId), undefined);
    return stored && toEntry(stored);
  }

  async detailsOf(header: Header): Promise<Json | undefined> {
    const { keys } = await this.medium.openToRead();
    return detailsOf(this.owner, header, dataKeyOf(this.owner, header, keys));
  }

  /** For a listing, where one session that is damaged, or was moved in from under another key, must not hide the others. */
  async readableDetailsOf(header: Header): Promise<Json | undefined> {
    // A key that does not open the medium is still an error.
    await this.medium.openToRead();
    return this.detailsOf(header).then(
      (details) => details ?? {},
      (error: unknown) =>
        hasCode(error, CORRUPTED[this.owner], 'key_mismatch', 'key_missing') ? undefined : Promise.reject(error),
    );
  }

  /** `undefined` unless the session exists. The caller closes it. */
  async openReader(sessionId: string): Promise<LogReader | undefined> {
    const { keys } = await this.medium.openToRead();
    return LogReader.open(this.#context, sessionId, keys);
  }

  /** Runs `read` on the log as it is now; `undefined` unless the session exists. */
  async read<T>(sessionId: string, read: (log: LogReader) => Promise<T>): Promise<T | undefined> {
    const log = await this.openReader(sessionId);
    try {
      return log && (await read(log));
    } finally {
      log?.close();
    }
  }

  isLeased(sessionId: string): Promise<boolean> {
    return guarded(this.owner, () => this.#context.driver.isLeased(sessionId));
  }

  /** The lease that this journal itself has given out for the session, if any. */
  held(sessionId: string): LogWriter | undefined {
    return this.#held.get(sessionId);
  }

  /** `session_busy` if anyone else holds it. Creates the medium if need be. */
  async lease(sessionId: string): Promise<LogWriter> {
    const { keys } = await this.medium.openToWrite();
    await this.#releasing.get(sessionId);
    const { driver } = this.#context;
    const lease = await guarded(this.owner, () => driver.lease(sessionId));
    if (!lease) throw sessionBusy(await this.presence.openIn(sessionId).catch(() => undefined));
    const entry = await guarded(this.owner, async () => {
      try {
        const stored = await driver.stat(sessionId);
        return stored && toEntry(stored);
      } catch (error) {
        await lease.release();
        throw error;
      }
    });
    const writer: LogWriter = new LogWriter(this.#context, { sessionId, lease, keys, entry }, (released) => {
      if (this.#held.get(sessionId) === writer) {
        this.#held.delete(sessionId);
        this.presence.leave(sessionId);
      }
      const forget = (): void => {
        if (this.#releasing.get(sessionId) === ended) this.#releasing.delete(sessionId);
      };
      const ended = released.then(forget, forget);
      this.#releasing.set(sessionId, ended);
    });
    this.#held.set(sessionId, writer);
    return writer;
  }

  /** Runs `write` under the lease that this journal has given out, or else under one taken just for it. */
  async write<T>(sessionId: string, write: (log: LogWriter) => Promise<T>): Promise<T> {
    const held = this.#held.get(sessionId);
    if (held) return write(held);
    const log = await this.lease(sessionId);
    try {
      return await write(log);
    } finally {
      await log.release();
    }
  }

  async #entries(list: () => Promise<StoredSession[]>): Promise<JournalEntry[]> {
    await this.medium.openToRead();
    return mapPaced(await guarded(this.owner, list), toEntry);
  }
}

/** Tries `take` again while it is `session_busy` and `wait` lasts. */
export async function whenFree<T>(wait: Budget, take: () => Promise<T>): Promise<T> {
  for (;;) {
    try {
      return await take();
    } catch (error) {
      if (!hasCode(error, 'session_busy') || wait.spent) throw error;
    }
    await wait.sleep(BUSY_POLL_MS);
  }
}
