import { abortSignal, boolean, duration, type Rules } from '../input/options.js';
import type { BudgetOptions } from './budget.js';

/** Each phase, and the count in `Receipt.pending` that it adds to. */
export const PENDING_COUNT_OF = {
  query: 'query',
  idle_operation: 'idleOperations',
  store_commit: 'commits',
  history_callback: 'commits',
  store_flush: 'storeFlush',
  mcp_close: 'cleanup',
  assembly_rollback: 'cleanup',
  background: 'cleanup',
  host: 'cleanup',
} as const;

export type Phase = keyof typeof PENDING_COUNT_OF;

export type ReceiptStatus = 'completed' | 'failed' | 'timeout' | 'cancelled';

/** What has finished, and what has not. Safe to log or to send to another process. */
export interface Receipt {
  /** `completed`: nothing is pending, and no failure, listed or omitted, is unrecovered. */
  readonly status: ReceiptStatus;
  readonly closed: boolean;
  readonly pending: Readonly<Record<(typeof PENDING_COUNT_OF)[Phase], number>>;
  readonly pendingWork: readonly PendingWork[];
  /** The latest 32. */
  readonly failures: readonly Failure[];
  readonly failureCount: number;
  readonly omittedFailures: number;
  readonly cleanupEvidence: readonly CleanupEvidence[];
}

export interface PendingWork {
  readonly name: string;
  readonly phase: Phase;
  readonly ageMs: number;
}

export interface Failure {
  /** The work's name and a serial number. */
  readonly operationId: string;
  readonly phase: Phase;
  readonly code: string;
  /** Later work made it good, so it no longer fails the receipt. */
  readonly recovered: boolean;
  /** Not enumerable: it may hold anything. */
  readonly cause: unknown;
}

export interface CleanupEvidence {
  readonly resource: 'mcp';
  readonly level: 'transport-completion' | 'connector-close-promise';
}

export interface DrainOptions extends BudgetOptions {
  /** Also call the store's `flush`. */
  readonly flushStore?: boolean;
  /** Write again whatever failed to be saved. */
  readonly retryPersistence?: boolean;
  /** On a closed session: when the budget is spent, give up on what hangs or is unsaved, and release the rest. */
  readonly force?: boolean;
}

export const drainRules: Rules<DrainOptions> = {
  timeoutMs: duration,
  signal: abortSignal,
  flushStore: boolean,
  retryPersistence: boolean,
  force: boolean,
};
