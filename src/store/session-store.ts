import type { Json } from '../input/json.js';
import { withMethods, type Rule } from '../input/options.js';
import type { Settling } from '../lifecycle/await-settled.js';
import type { BudgetOptions } from '../lifecycle/budget.js';
import type { Message } from '../model/messages.js';

export type StoredMeta = { readonly [name: string]: Json | undefined };

export interface SessionMeta {
  readonly sessionId: string;
  /** ISO 8601. */
  readonly createdAt: string;
  readonly updatedAt: string;
  readonly title?: string;
  /** Kept as given. Sessions record their owner here, under `tansr`. */
  readonly meta?: StoredMeta;
}

export interface SessionRecord {
  readonly meta: SessionMeta;
  readonly messages: readonly Message[];
}

export interface NewSessionRecord {
  readonly sessionId?: string;
  readonly title?: string;
  readonly meta?: StoredMeta;
}

export interface SessionChanges {
  readonly title?: string;
  /** Replaces the stored one, and holds its `tansr` as it was. */
  readonly meta?: StoredMeta;
}

export interface CommitOptions {
  /** False promises that the history extends the stored one. */
  readonly rewritten: boolean;
  readonly reason?: string;
  /** Aborts when the writer has been forced. From then on the commit must not be written. */
  readonly signal?: AbortSignal;
}

export interface PageOptions {
  readonly offset?: number;
  readonly limit?: number;
}

export interface HistoryPage {
  readonly messages: readonly Message[];
  /** The length of the whole history. */
  readonly total: number;
}

export interface StoreLease {
  release(): void | Promise<void>;
  /** The holder's word that `delete` may erase the session under it, which is otherwise `session_busy`. */
  permitDelete?(): void;
  /** From now on, a commit of the session that `isOwn` does not accept is `session_busy`. */
  restrictCommits?(isOwn: (options: Partial<CommitOptions>) => boolean): void;
  /** The bytes of a commit that a crash left unfinished, and that the next commit drops. */
  readonly tornBytes?: number;
}

/** Where live histories are kept. Any object with the first five methods will do. It is borrowed: never closed. */
export interface SessionStore extends Settling {
  /** Idempotent: for a used id it changes nothing, and gives the existing record's metadata. */
  create(record?: NewSessionRecord): Promise<SessionMeta>;
  get(sessionId: string): Promise<SessionRecord | null>;
  /** Latest first. */
  list(options?: PageOptions): Promise<readonly SessionMeta[]>;
  /** `history` is always the whole history. */
  commit(sessionId: string, history: readonly Message[], options: CommitOptions): Promise<unknown>;
  delete(sessionId: string): Promise<unknown>;

  /** Whether all commits so far are durable. */
  flush?(options?: BudgetOptions): Promise<boolean>;
  getHistoryPage?(sessionId: string, options?: PageOptions): Promise<HistoryPage | null>;
  /** `get` without the history. */
  getMeta?(sessionId: string): Promise<SessionMeta | null>;
  update?(sessionId: string, changes: SessionChanges): Promise<unknown>;
  /** Excludes every other writer of the session, which need not exist yet; or rejects with `session_busy`. */
  lease?(sessionId: string): Promise<StoreLease>;
}

export const sessionStore: Rule = withMethods('a session store', 'create', 'get', 'list', 'commit', 'delete');
