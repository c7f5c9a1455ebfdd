import { randomUUID } from 'node:crypto';
import { TansrSdkError } from '../errors.js';
import { sharedAbortController } from '../lifecycle/abort.js';
import type { StopReason } from '../model/client.js';
import type { EventStream } from './event-stream.js';
import type { AbortReason } from './events.js';
import type { TurnState } from './host-link.js';

/** A turn or a compaction that is under way: how to abort it, and a turn's one first and one last event. */
export class Operation {
  readonly id: string = randomUUID();
  readonly #events: EventStream;
  readonly #controller = sharedAbortController();
  #abortedAs: AbortReason | undefined;
  #isOpenTurn = false;

  constructor(events: EventStream) {
    this.#events = events;
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  get abortedAs(): AbortReason | undefined {
    return this.#abortedAs;
  }

  abort(reason: 'interrupted' | 'closed'): void {
    this.#abortedAs ??= reason;
    this.#controller.abort(new TansrSdkError('cancelled', `The turn was ${reason}.`));
  }

  startTurn(): void {
    this.#isOpenTurn = true;
    this.#events.emit({ type: 'turn.started' }, this.id);
  }

  endTurn(state: TurnState, stopReason?: StopReason): void {
    if (!this.#isOpenTurn) return;
    this.#isOpenTurn = false;
    this.#events.emit(
      state === 'completed' ? { type: 'turn.completed', stopReason } : { type: 'turn.aborted', reason: state },
      this.id,
    );
  }
}
