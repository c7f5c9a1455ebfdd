import { setTimeout as sleep } from 'node:timers/promises';
import { systemCodeOf, toSdkError } from '../errors.js';
import type { ModelClient, ModelErrorEvent, ModelEvent, ModelRequest, StreamOptions } from './client.js';

const MAX_RETRIES = 3;
const FIRST_DELAY_MS = 500;
/** A server that asks for a longer wait is not retried: the app should hear of that instead of hanging. */
const MAX_DELAY_MS = 60_000;

/**
 * The client's events. A `recoverable` error before any output is retried, and never after. It does not throw:
 * a client that throws gives an `error` event, or just ends the stream if `signal` has aborted.
 */
export async function* streamWithRetry(
  client: ModelClient,
  request: ModelRequest,
  options: StreamOptions,
): AsyncIterable<ModelEvent> {
  let started = false;
  let hasOutput = false;
  try {
    for (let retries = 0; ; retries += 1) {
      let failure: ModelErrorEvent | undefined;
      for await (const event of client.stream(request, options)) {
        if (event.t === 'error') {
          failure = event;
          break;
        }
        if (event.t !== 'message_start') hasOutput = true;
        else if (started) continue;
        started = true;
        yield event;
      }
      if (!failure) return;
      const delayMs = hasOutput ? undefined : delayBeforeRetry(failure, retries);
      if (delayMs === undefined) return yield failure;
      await sleep(delayMs, undefined, { signal: options.signal });
    }
  } catch (error) {
    if (options.signal.aborted) return;
    const nextStep =
      systemCodeOf(error) === 'EMFILE' ? 'Close some files, then send again.' : 'Check its stream() method.';
    const { message } = toSdkError(error, 'model_error', 'The model client threw', nextStep);
    yield { t: 'error', kind: 'client_failed', message, recoverable: false };
  }
}

function delayBeforeRetry(failure: ModelErrorEvent, retries: number): number | undefined {
  if (!failure.recoverable || retries >= MAX_RETRIES) return undefined;
  // The jitter keeps sessions that failed together from returning together.
  const delayMs = failure.retryAfterMs ?? FIRST_DELAY_MS * 2 ** retries * (1 - Math.random() / 2);
  return delayMs <= MAX_DELAY_MS ? Math.max(0, delayMs) : undefined;
}
