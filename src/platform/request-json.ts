import { MAX_VALUE_BYTES } from '../input/json.js';
import { isRecord } from '../input/options.js';
import type { Budget } from '../lifecycle/budget.js';
import { describeSilence, exchange, type Backend, type Outgoing } from './exchange.js';
import { PlatformNonchatError } from './nonchat-error.js';

export interface JsonRequest extends Omit<Outgoing, 'maxReplyBytes'> {
  /** The task that the request is about, for its error. */
  readonly taskId?: string;
  /** Whether a 2xx answer is of the expected shape. */
  readonly accepts?: (reply: unknown) => boolean;
}

const MAX_ERROR_BYTES = 64 * 1024;
const REFUSALS: Readonly<Record<number, 'unauthorized' | 'forbidden'>> = { 401: 'unauthorized', 403: 'forbidden' };

/** The JSON of a 2xx answer, or a `PlatformNonchatError`. It sends once. */
export async function requestJson(backend: Backend, request: JsonRequest, budget: Budget): Promise<unknown> {
  const { taskId, accepts = (): boolean => true } = request;
  const changes = request.method !== 'GET';
  const maxReplyBytes = (status: number): number => (status < 300 ? MAX_VALUE_BYTES : MAX_ERROR_BYTES);
  const outcome = await exchange(backend, { ...request, maxReplyBytes }, budget);
  if (outcome.kind !== 'answered') {
    const { reason, cause, kind } = outcome;
    const code = reason === 'timeout' || reason === 'cancelled' ? reason : 'platform_error';
    const outcomeUnknown = changes && kind === 'unknown';
    throw new PlatformNonchatError(code, describeSilence(outcome), { outcomeUnknown, taskId, cause });
  }

  const { status, body } = outcome;
  const reply = typeof body === 'object' ? body.value : undefined;
  const failure = { status, taskId, outcomeUnknown: changes && (status < 300 || status >= 500) };
  if (status >= 300) {
    const platformCode = platformCodeOf(reply);
    const problem = `it answered ${status}${platformCode ? ` (${platformCode})` : ''}`;
    throw new PlatformNonchatError(REFUSALS[status] ?? 'platform_error', problem, { ...failure, platformCode });
  }
  if (body === 'too-large') {
    throw new PlatformNonchatError('limit_exceeded', `its answer is over ${MAX_VALUE_BYTES / 2 ** 20} MiB`, failure);
  }
  if (body === 'not-json' || !accepts(reply)) {
    throw new PlatformNonchatError('platform_error', 'its answer is not the expected JSON', failure);
  }
  return reply;
}

function platformCodeOf(reply: unknown): string | undefined {
  const code = isRecord(reply) && isRecord(reply.error) ? reply.error.code : undefined;
  return typeof code === 'string' && /^[\w.-]{1,64}$/.test(code) ? code : undefined;
}
