import { setTimeout as sleep } from 'node:timers/promises';
import type { UIMessageChunk } from 'ai';
import type { Reservation } from '../../extensions/index.js';
import { hasCode } from '../shared/checks.js';
import type { Reply } from './reply.js';

/** `finish` follows the last step at once, and often brings metadata. Waiting for it saves writing the reply twice. */
const FINISH_WAIT_MS = 20;
const NOT_SAVED = 'The reply could not be saved.';

/**
 * Passes `source` on, and saves the reply as it goes. `finish` and the stream's end come only after the last save. It
 * reads at the model's pace and not the client's, so a client that goes away in silence holds nothing up.
 */
export function savingStream<Chunk extends UIMessageChunk>(
  source: ReadableStream<Chunk>,
  reply: Reply,
  reservation: Reservation,
  onError: (error: unknown) => void,
): ReadableStream<Chunk> {
  const reader = source.getReader();
  let isCancelled = false;
  let ended: Promise<void>;
  // If this fails, the reply is still pending in the receipt, and its next save says why.
  reservation.overdue.addEventListener('abort', () => void reply.save().catch(() => {}));

  async function pump(send: (chunk: UIMessageChunk) => void): Promise<void> {
    let isStepUnsaved = false;
    for (;;) {
      // The source's failure is passed on by `reader.closed`, once what came before it is saved.
      const reading = reader.read().then(
        ({ value }) => value,
        () => undefined,
      );
      if (isStepUnsaved && (await Promise.race([reading, sleep(FINISH_WAIT_MS)]))?.type !== 'finish')
        await reply.save();
      const chunk = await reading;
      if (!chunk) return reply.save();
      const sent = reply.add(chunk);
      if (chunk.type === 'finish' || chunk.type === 'abort' || chunk.type === 'error' || reply.endsEarlierCall(chunk)) {
        await reply.save();
      }
      sent.forEach(send);
      isStepUnsaved = chunk.type === 'finish-step';
    }
  }

  return new ReadableStream<Chunk>({
    start(controller) {
      const send = (chunk: UIMessageChunk): void => {
        if (!isCancelled) controller.enqueue(chunk as Chunk);
      };
      const failed = (error: unknown): void => {
        // A reply whose prompt is gone is not data that a shutdown has lost.
        if (hasCode(error, 'history_mismatch', 'session_erased')) reservation.end();
        else reservation.fail(error);
        reader.cancel(error).catch(() => {});
        send({ type: 'error', errorText: NOT_SAVED });
        // To stop a reply and edit its prompt is no fault.
        if (!isCancelled || !hasCode(error, 'history_mismatch')) onError(error);
      };
      ended = pump(send)
        .then(() => reservation.end(), failed)
        .then(() => reader.closed)
        .then(() => (isCancelled ? undefined : controller.close()))
        .catch((error: unknown) => controller.error(error));
    },
    async cancel(reason) {
      isCancelled = true;
      // Not awaited: one branch of a tee, as `streamText` gives, is cancelled only when the other is too.
      reader.cancel(reason).catch(() => {});
      await ended;
    },
  });
}
