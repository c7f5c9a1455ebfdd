import { knownAcrossCopies, TansrSdkError } from '../errors.js';
import type { DrainOptions, Failure, Receipt } from './receipt.js';

export interface Cleanup {
  /** Observes the cleanup further; with `force`, gives up on it. */
  drain(options?: DrainOptions): Promise<Receipt>;
}

/** A cleanup that failed or ran out of time, where there was no caller to hand its receipt to. */
export class SdkLifecycleError<Result = unknown> extends TansrSdkError {
  override readonly name: string = 'SdkLifecycleError';
  readonly receipt: Receipt;
  readonly failures: readonly Failure[];
  declare readonly cleanup: Cleanup;
  /** The turn's result, if it finished. Not enumerable: it holds the conversation. */
  declare readonly result: Result | undefined;

  constructor(receipt: Receipt, cleanup: Cleanup, { result, cause }: { result?: Result; cause?: unknown } = {}) {
    const nextStep = 'Use error.cleanup.drain() to wait longer, to retry persistence or to force.';
    super(
      'lifecycle_failed',
      `Cleanup ended as ${describeReceipt(receipt)}. ${nextStep}`,
      cause ? { cause } : undefined,
    );
    this.receipt = receipt;
    this.failures = receipt.failures;
    Object.defineProperties(this, { cleanup: { value: cleanup }, result: { value: result } });
  }

  static {
    knownAcrossCopies(this, 'lifecycle error');
  }
}

/** One line: the status, what is still pending and what has failed. */
export function describeReceipt({ status, pendingWork, failures }: Receipt): string {
  const pending = pendingWork.map(({ name }) => `waiting for ${name}`);
  const failed = failures
    .filter(({ recovered }) => !recovered)
    .map(({ operationId, code }) => `${operationId}: ${code}`);
  const details = [...new Set([...pending, ...failed])];
  return details.length > 0 ? `${status} (${details.join('; ')})` : status;
}
