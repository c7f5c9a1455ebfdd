import { knownAcrossCopies, TansrSdkError, type ErrorCode } from '../errors.js';

export interface PlatformFailure {
  /** Absent where no answer came. */
  readonly status?: number;
  /** The `error.code` of the answer. */
  readonly platformCode?: string;
  readonly outcomeUnknown: boolean;
  readonly taskId?: string;
  readonly cause?: unknown;
}

/** A request of the non-chat client that failed. The backend's own message is left out: it may quote the input. */
export class PlatformNonchatError extends TansrSdkError {
  override readonly name: string = 'PlatformNonchatError';
  readonly status: number | undefined;
  readonly platformCode: string | undefined;
  /** The request may have taken effect. Repeat it only with the same idempotency key. */
  readonly outcomeUnknown: boolean;
  readonly taskId: string | undefined;

  constructor(code: ErrorCode, problem: string, failure: PlatformFailure) {
    const nextStep = failure.outcomeUnknown
      ? 'It may have taken effect: repeat it only with the same idempotencyKey.'
      : 'It changed nothing. Mend the cause and try again.';
    super(code, `The request to the backend failed: ${problem}. ${nextStep}`, { cause: failure.cause });
    this.status = failure.status;
    this.platformCode = failure.platformCode;
    this.outcomeUnknown = failure.outcomeUnknown;
    this.taskId = failure.taskId;
  }

  static {
    knownAcrossCopies(this, 'non-chat error');
  }
}
