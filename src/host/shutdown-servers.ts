import { PENDING_COUNT_OF, type Receipt } from '../lifecycle/receipt.js';

/** What a shutdown uses of the server that `startServer` gives. */
export interface ServerLike {
  drain(options: { timeoutMs: number }): Promise<{ readonly interrupted: readonly string[] }>;
  stop(options: { graceMs: number; timeoutMs: number; force?: boolean }): Promise<Receipt>;
}

/** A server reports on its sessions, and so do their hosts. This is its receipt without what `others` say already. */
export function withoutRepeats(receipt: Receipt, others: Receipt): Receipt {
  const names = new Set(others.pendingWork.map(({ name }) => name));
  const operationIds = new Set(others.failures.map(({ operationId }) => operationId));
  const pending = { ...receipt.pending };
  for (const { name, phase } of receipt.pendingWork) if (names.has(name)) pending[PENDING_COUNT_OF[phase]] -= 1;
  const failures = receipt.failures.filter(({ operationId }) => !operationIds.has(operationId));
  return {
    ...receipt,
    pending,
    pendingWork: receipt.pendingWork.filter(({ name }) => !names.has(name)),
    failures,
    failureCount: receipt.omittedFailures + failures.length,
  };
}
