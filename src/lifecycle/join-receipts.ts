import { FAILURE_WINDOW, toFailure } from './failures.js';
import type { Receipt, ReceiptStatus } from './receipt.js';

const WORST_FIRST: readonly ReceiptStatus[] = ['cancelled', 'timeout', 'failed', 'completed'];

/** One receipt for `own` and its named parts: `completed` only if they all are. */
export function joinReceipts(own: Receipt, parts: readonly (readonly [name: string, receipt: Receipt])[]): Receipt {
  const named = [...parts.map(([name, receipt]) => ({ prefix: `${name}/`, receipt })), { prefix: '', receipt: own }];
  const receipts = named.map(({ receipt }) => receipt);
  const sum = (count: (receipt: Receipt) => number): number => receipts.reduce((total, one) => total + count(one), 0);
  const failures = named
    .flatMap(({ prefix, receipt }) =>
      receipt.failures.map((failure) =>
        toFailure({ ...failure, operationId: prefix + failure.operationId, cause: failure.cause }),
      ),
    )
    .slice(-FAILURE_WINDOW);
  const failureCount = sum((receipt) => receipt.failureCount);
  const evidence = new Map(
    receipts.flatMap((receipt) => receipt.cleanupEvidence.map((one) => [one.level, one] as const)),
  );
  return {
    status: WORST_FIRST.find((status) => receipts.some((receipt) => receipt.status === status)) ?? own.status,
    closed: receipts.every((receipt) => receipt.closed),
    pending: {
      query: sum(({ pending }) => pending.query),
      idleOperations: sum(({ pending }) => pending.idleOperations),
      commits: sum(({ pending }) => pending.commits),
      storeFlush: sum(({ pending }) => pending.storeFlush),
      cleanup: sum(({ pending }) => pending.cleanup),
    },
    pendingWork: named.flatMap(({ prefix, receipt }) =>
      receipt.pendingWork.map((work) => ({ ...work, name: prefix + work.name })),
    ),
    failures,
    failureCount,
    omittedFailures: failureCount - failures.length,
    cleanupEvidence: [...evidence.values()],
  };
}
