import { toSdkError } from '../errors.js';
import type { ErrorScope, EventBody, SessionEvent } from './events.js';

interface Bound {
  readonly events: number;
  readonly bytes: number;
}

/** For events that nobody may ever read. */
const BACKLOG: Bound = { events: 1000, bytes: 2 * 2 ** 20 };
/** For a subscriber that is only slow: several of the longest replies. */
const SUBSCRIBER: Bound = { events: 200_000, bytes: 64 * 2 ** 20 };
const ENVELOPE_BYTES = 128;

/** Gives each subscriber every event from its start, and the first one the backlog too. It never makes a turn wait. */
export class EventStream {
  readonly #sessionId: string;
  readonly #subscribers = new Set<Subscriber>();
  #backlog: Subscriber | undefined;
  #seq = 0;
  #ended = false;

  constructor(sessionId: string) {
    this.#sessionId = sessionId;
    this.#backlog = this.#add();
  }

  subscribe(): AsyncIterableIterator<SessionEvent> {
    const subscriber = this.#backlog ?? this.#add();
    this.#backlog = undefined;
    subscriber.bound = SUBSCRIBER;
    return subscriber;
  }

  emit(body: EventBody, turnId?: string): void {
    if (this.#ended) return;
    this.#seq += 1;
    if (this.#subscribers.size === 0) return;
    const envelope = { sessionId: this.#sessionId, seq: this.#seq, ts: Date.now() };
    const event: SessionEvent = Object.assign(turnId ? { turnId } : {}, body, envelope);
    const sizeBytes = ENVELOPE_BYTES + payloadBytes(body);
    for (const subscriber of this.#subscribers) subscriber.push(event, sizeBytes);
  }

  emitError(
    scope: ErrorScope,
    cause: unknown,
    { recoverable = true, turnId }: { recoverable?: boolean; turnId?: string } = {},
  ): void {
    const code = scope === 'callback' ? 'lifecycle_failed' : 'storage_failed';
    const error = toSdkError(cause, code, `The ${scope} failed`, "The receipt's failures hold the cause.");
    this.emit({ type: 'turn.error', scope, code: error.code, message: error.message, recoverable }, turnId);
  }

  end(): void {
    this.emit({ type: 'session.ended' });
    this.#ended = true;
    for (const subscriber of this.#subscribers) subscriber.end();
  }

  #add(): Subscriber {
    const subscriber: Subscriber = new Subscriber(() => this.#subscribers.delete(subscriber));
    this.#subscribers.add(subscriber);
    if (this.#ended) subscriber.end();
    return subscriber;
  }
}

interface Queued {
  readonly event: SessionEvent;
  readonly sizeBytes: number;
  next: Queued | undefined;
}

class Subscriber implements AsyncIterableIterator<SessionEvent> {
  bound: Bound = BACKLOG;
  readonly #leave: () => void;
  readonly #waiting: ((result: IteratorResult<SessionEvent>) => void)[] = [];
  #first: Queued | undefined;
  #last: Queued | undefined;
  #count = 0;
  #bytes = 0;
  #dropped: { count: number; latest: SessionEvent } | undefined;
  #ended = false;

  constructor(leave: () => void) {
    this.#leave = leave;
  }

  push(event: SessionEvent, sizeBytes: number): void {
    const waiter = this.#waiting.shift();
    if (waiter) return waiter({ done: false, value: event });
    const queued: Queued = { event, sizeBytes, next: undefined };
    if (this.#last) this.#last.next = queued;
    this.#first ??= queued;
    this.#last = queued;
    this.#count += 1;
    this.#bytes += sizeBytes;
    while (this.#count > this.bound.events || this.#bytes > this.bound.bytes) {
      this.#dropped = { count: (this.#dropped?.count ?? 0) + 1, latest: this.#take() as SessionEvent };
    }
  }

  end(): void {
    this.#ended = true;
    this.#leave();
    for (const waiter of this.#waiting.splice(0)) waiter({ done: true, value: undefined });
  }

  next(): Promise<IteratorResult<SessionEvent>> {
    const value = this.#takeDropped() ?? this.#take();
    if (value) return Promise.resolve({ done: false, value });
    if (this.#ended) return Promise.resolve({ done: true, value: undefined });
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  return(): Promise<IteratorResult<SessionEvent>> {
    this.#first = this.#last = this.#dropped = undefined;
    this.end();
    return this.next();
  }

  [Symbol.asyncIterator](): this {
    return this;
  }

  #take(): SessionEvent | undefined {
    const first = this.#first;
    if (!first) return undefined;
    this.#first = first.next;
    if (!first.next) this.#last = undefined;
    this.#count -= 1;
    this.#bytes -= first.sizeBytes;
    return first.event;
  }

  #takeDropped(): SessionEvent | undefined {
    if (!this.#dropped) return undefined;
    const { count, latest } = this.#dropped;
    this.#dropped = undefined;
    return { type: 'session.events_dropped', count, sessionId: latest.sessionId, seq: latest.seq, ts: latest.ts };
  }
}

function payloadBytes(body: EventBody): number {
  const payload = 'text' in body ? body.text : 'content' in body ? body.content : 'args' in body ? body.args : '';
  return Buffer.byteLength(typeof payload === 'string' ? payload : JSON.stringify(payload));
}
