import { Budget, untilAborted } from '../../lifecycle/budget.js';
import type { ModelEvent, ModelRequest, StreamOptions } from '../client.js';
import type { AiSdkModel, Endpoint } from './source.js';
import { failureOf, INCOMPLETE, stalled } from './failures.js';
import { ReplyReader } from './reply-reader.js';
import { send } from './send.js';
import { targetOf } from './target.js';

/** One attempt at a reply. It ends with `message_stop` or `error`, or with neither when `signal` aborts. */
export async function* streamReply(
  source: AiSdkModel | Endpoint,
  request: ModelRequest,
  options: StreamOptions & { readonly stallTimeoutMs: number },
): AsyncIterable<ModelEvent> {
  const { signal, stallTimeoutMs } = options;
  const attempt = new AbortController();
  let heardAt = -Infinity;
  // A wait of its own for each step: neither a model that ignores its signal nor a slow consumer can upset the limit.
  const unlessSilent = async <T>(work: Promise<T>): Promise<T> => {
    let timeoutMs = stallTimeoutMs;
    do {
      if ((await new Budget({ timeoutMs, signal }).wait(work)) === 'settled') return work;
      timeoutMs = heardAt + stallTimeoutMs - performance.now();
    } while (timeoutMs > 0 && !signal.aborted);
    attempt.abort();
    throw attempt.signal.reason;
  };
  // The connection must also end while the consumer is not asking for more.
  const stopListening = untilAborted(signal).onSpent(() => attempt.abort());
  let parts: ReadableStreamDefaultReader | undefined;
  try {
    const target = await unlessSilent(targetOf(source, () => (heardAt = performance.now())));
    const { stream } = await unlessSilent(send(target, request, { ...options, signal: attempt.signal }));
    const reader = stream.getReader();
    parts = reader;
    const reply = new ReplyReader(target);
    yield { t: 'message_start' };
    for (let next = await unlessSilent(reader.read()); !next.done; next = await unlessSilent(reader.read())) {
      for (const event of reply.eventsOf(next.value)) yield event;
      if (next.value.type === 'finish' || next.value.type === 'error') return;
    }
    yield INCOMPLETE;
  } catch (error) {
    if (!signal.aborted) yield attempt.signal.aborted ? stalled(stallTimeoutMs) : failureOf(error);
  } finally {
    stopListening();
    // The reply's outcome is settled; a stream that has failed only repeats its error here.
    parts?.cancel().catch(() => {});
    attempt.abort();
  }
}
