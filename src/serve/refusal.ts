import { hasCode, TansrSdkError, type ErrorCode } from '../errors.js';
import { SdkLifecycleError } from '../lifecycle/lifecycle-error.js';

/** All that a client is ever told. */
const ANSWERS = {
  invalid_request: [400, 'The request is malformed. Check its URL and headers.'],
  unauthorized: [401, 'The request is not authenticated. Send valid credentials.'],
  forbidden: [403, 'The app does not allow this. Ask for access.'],
  route_not_found: [404, 'There is no such route. Check the method and the path.'],
  session_not_found: [404, 'You have no session with this id. Check it, or create a session.'],
  session_busy: [409, 'The session is open elsewhere, or is still closing. Try again shortly.'],
  session_closed: [409, 'The session has just been closed. Try again to resume it.'],
  delete_pending: [409, 'The session is being deleted. Create a new one.'],
  history_mismatch: [409, 'The history of this session is gone. Create a new one.'],
  limit_exceeded: [413, 'The request is too large. Send less.'],
  too_many_requests: [429, 'A limit is reached. Try again shortly.'],
  internal_error: [500, 'The server failed. Try again, or ask its operator.'],
  model_error: [502, 'The model failed, and nothing was changed. Try again.'],
  draining: [503, 'The server is stopping. Try again shortly.'],
  delete_in_flight: [503, 'The server is deleting data. Try again shortly.'],
  storage_failed: [503, 'The storage of the server failed. Try again shortly.'],
} as const satisfies Partial<Record<ErrorCode, readonly [status: number, message: string]>>;

type AnswerCode = keyof typeof ANSWERS;

/** An error whose message is written for the client. */
export class Refusal extends TansrSdkError {
  readonly status: number;

  constructor(code: AnswerCode, message: string = ANSWERS[code][1]) {
    super(code, message);
    this.status = ANSWERS[code][0];
  }

  /** Whether the same request may succeed in a moment. */
  get isTemporary(): boolean {
    return this.status === 429 || this.status === 503 || hasCode(this, 'session_busy', 'session_closed');
  }

  toResponse(): Response {
    const headers = new Headers({ 'cache-control': 'no-store' });
    if (this.isTemporary) headers.set('retry-after', '1');
    return Response.json({ error: { code: this.code, message: this.message } }, { status: this.status, headers });
  }
}

/** Keeps at most the code of any other error: its message is for the operator. */
export function toRefusal(error: unknown): Refusal {
  if (error instanceof Refusal) return error;
  if (error instanceof SdkLifecycleError) return toRefusal(error.cause);
  if (hasCode(error, 'host_closing', 'host_disposed')) return new Refusal('draining');
  const isKnown = error instanceof TansrSdkError && Object.hasOwn(ANSWERS, error.code);
  return new Refusal(isKnown ? (error.code as AnswerCode) : 'internal_error');
}

/** Runs option rules on a client's input, whose faults are the client's and not the app's. */
export function checkRequest(check: () => void): void {
  try {
    check();
  } catch (error) {
    throw hasCode(error, 'invalid_options', 'limit_exceeded') ? new Refusal('invalid_request', error.message) : error;
  }
}
