/** Whose logs a medium holds. One storage can serve all three, each apart from the others. */
export type LogOwner = 'store' | 'archive' | 'cache';

/** No session can have this id. It names the medium's ledger, which is kept like a session and left out of `list`. */
export const LEDGER_ID: string = '';

/** Where journals live, as `createPostgresStorage` gives. */
export interface JournalStorage {
  /** Touches nothing. */
  driver(owner: LogOwner): JournalDriver;
}

/**
 * Keeps documents, lines and blobs that it does not understand: the format, its checks and the sealing lie above.
 * A session *exists* from `create` until `remove`; its intent may outlive it. Reading never creates anything.
 * A driver rejects with `lease_lost`, `format_unsupported` or any foreign error, which becomes `storage_failed`.
 */
export interface JournalDriver {
  /** Names the medium in messages. It holds no secret. */
  readonly location: string;
  /** Where the session of that id is, or would be. */
  locationOf(sessionId: string): string;
  readMedium(): Promise<string | undefined>;
  /** Replaces the medium's document durably, excluding every other caller in any process while `change` runs. */
  updateMedium(change: (current: string | undefined) => Promise<string>): Promise<void>;
  /** Every session that exists or has an intent, in any order. */
  list(): Promise<StoredSession[]>;
  /** At least those whose header names that end user, names none, or is damaged or gone, at about the cost of those. */
  listOf(whose: Whose): Promise<StoredSession[]>;
  /**
   * The `count` that were used last, or more, at about the cost of those. With `endUserId`, of those that `listOf` would
   * give. It is for a page of a list, never for an erasure.
   */
  listLatest(count: number, endUserId: string | null | undefined): Promise<Latest<StoredSession>>;
  /** Compares what `listOf` relies on with every header, and mends it. Gives the locations that it had wrong. */
  verifyIndex(): Promise<string[]>;
  stat(sessionId: string): Promise<StoredSession | undefined>;
  /** Those of these that exist or have an intent, in any order. */
  statEach(sessionIds: readonly string[]): Promise<StoredSession[]>;
  /** The log as it is now; `undefined` unless the session exists. */
  read(sessionId: string): Promise<StoredLog | undefined>;
  readBlob(sessionId: string, name: string): Promise<Buffer | undefined>;
  listBlobs(sessionId: string): Promise<StoredBlob[]>;
  /** `undefined` if someone else holds it. The session need not exist, but the medium does. */
  lease(sessionId: string): Promise<DriverLease | undefined>;
  /** `lease`, by a `location` that this driver has given: for what has no id, or does not lie where its id says. */
  leaseAt(location: string): Promise<DriverLease | undefined>;
  /** The locations of what an interrupted create or remove may have left. Taking and releasing the lease erases it. */
  listRemains(): Promise<string[]>;
  /** Whether anyone holds the session's lease now. */
  isLeased(sessionId: string): Promise<boolean>;
  /** What the session's holder has announced, for as long as it holds the lease. */
  holderOf(sessionId: string): Promise<string | undefined>;
  /** Leaves word for a holder that has announced itself. It lapses with that lease. */
  askToClose(sessionId: string): Promise<void>;
  /** Those of these sessions whose holder has been asked to close. */
  askedToClose(sessionIds: readonly string[]): Promise<string[]>;
}

export interface Whose {
  /** In any scope. `null` is the anonymous user. */
  readonly endUserId: string | null;
  /**
   * Default true. `false` spares a look at every directory's name, and may miss a directory that was moved in by hand
   * in the very instant in which the library made or removed another. That is for a chat list, never for an erasure.
   */
  readonly exhaustive?: boolean;
}

export interface Latest<Session> {
  /** In any order. */
  readonly sessions: Session[];
  /** None is left out that was used later than this. `-Infinity` where none is left out at all. */
  readonly afterMs: number;
}

export interface StoredSession {
  /** Names the session in messages, and in lists when its header is too damaged to. */
  readonly location: string;
  /** Empty if the log is there without it; `undefined` if the session does not exist. */
  readonly header: string | undefined;
  readonly intent: string | undefined;
  /** The log and the blobs. */
  readonly sizeBytes: number;
  /** The last line's time, with fractions. For a line of format 1, when it was written; `undefined` without lines. */
  readonly updatedAtMs: number | undefined;
}

/** One record's bytes, without a line end. Records are numbered from 1. */
export interface StoredLine {
  readonly bytes: Buffer;
  /** Its byte offset, where the driver has such a thing. */
  readonly offset?: number;
}

/** Lines come in batches of bounded size. Later appends are not seen. It must be closed. */
export interface StoredLog {
  readonly location: string;
  readonly header: string;
  readonly updatedAtMs: number | undefined;
  /** Differs whenever the stored lines may differ. */
  readonly version: string;
  /** The bytes of an unfinished append after the last whole record. */
  readonly tornBytes: number;
  forwards(firstSequence: number): AsyncIterable<StoredLine[]>;
  /** Newest first, from the record before `beforeSequence`, which may be `Infinity`. */
  backwards(beforeSequence: number): AsyncIterable<StoredLine[]>;
  close(): void;
}

export type LineBatches = Iterable<readonly Buffer[]> | AsyncIterable<readonly Buffer[]>;

/**
 * The right to write one session. Calls that change the log come one at a time; blob calls may overlap them. Every
 * write is durable when it resolves, and is `lease_lost` once someone else could have taken the lease.
 */
export interface DriverLease {
  /** The session, with any blobs written before, appears whole or not at all. */
  create(header: string, lines: LineBatches): Promise<void>;
  /** `firstSequence` follows the last acknowledged record: whatever a failed append left there is dropped first. */
  append(firstSequence: number, lines: readonly Buffer[]): Promise<void>;
  /** Swaps the whole log, atomically. After a failure either log may be there. */
  replace(lines: LineBatches): Promise<void>;
  /** The `version` that a reader would now see, if this lease's last write to the log succeeded. */
  readonly version: string | undefined;
  writeHeader(header: string): Promise<void>;
  writeIntent(intent: string | undefined): Promise<void>;
  /** Names match `/^[\w-]{1,128}$/`. A blob that is not `durable` may be missing or torn after a crash. */
  writeBlob(name: string, bytes: Uint8Array, durable: boolean): Promise<void>;
  removeBlob(name: string): Promise<void>;
  /** Tells `holderOf` who this is. Need not be durable. */
  announce(holder: string): Promise<void>;
  /** Only checks that the lease is still held. */
  touch(): Promise<void>;
  /** Erases the header, the log and the blobs. The intent and the lease stay. */
  remove(): Promise<void>;
  /** Leaves no trace of a session that does not exist and has no intent. May be called again after a failure. */
  release(): Promise<void>;
}

export interface StoredBlob {
  readonly name: string;
  readonly sizeBytes: number;
  readonly updatedAtMs: number;
}
