import type { SessionEvent } from '../session/events.js';

/** The `data` of an event stream. A session event's `seq` is its `id` there, and never starts again. */
export type ServerEvent =
  | SessionEvent
  /** Events up to `seq` may have been missed, and cannot be replayed. The history has what was said. */
  | { readonly type: 'server.replay.gap'; readonly sessionId: string; readonly seq: number; readonly ts: number }
  /** The stream cannot be had just now, and ends. Reconnect with the same `Last-Event-ID`. */
  | { readonly type: 'server.retry'; readonly code: string; readonly message: string };

export interface Reader {
  write(frames: Buffer): void;
  /** With `dropWaiting`, a reader that is behind is cut off instead. */
  end(options?: { dropWaiting?: boolean }): void;
}

interface Kept {
  readonly frame: string;
  next: Kept | undefined;
}

/** The latest events of one opening of a session, as SSE frames, and the readers that follow it. */
export class EventLog {
  readonly #sessionId: string;
  readonly #maxBytes: number;
  readonly #readers = new Set<Reader>();
  #first: Kept | undefined;
  #last: Kept | undefined;
  #sizeBytes = 0;
  /** The `seq` just before the first frame that is kept. */
  #floor: number;
  #seq: number;
  #ended = false;

  /** Events are numbered from `afterSeq + 1`. */
  constructor(sessionId: string, afterSeq: number, maxBytes: number) {
    this.#sessionId = sessionId;
    this.#floor = this.#seq = afterSeq;
    this.#maxBytes = maxBytes;
  }

  get lastSeq(): number {
    return this.#seq;
  }

  get readerCount(): number {
    return this.#readers.size;
  }

  add(event: SessionEvent): void {
    this.#seq += 1;
    const kept: Kept = { frame: toFrame({ ...event, seq: this.#seq }), next: undefined };
    if (this.#last) this.#last.next = kept;
    this.#first ??= kept;
    this.#last = kept;
    this.#sizeBytes += Buffer.byteLength(kept.frame);
    this.#trimTo(this.#maxBytes);
    let bytes: Buffer | undefined;
    for (const reader of this.#readers) reader.write((bytes ??= Buffer.from(kept.frame)));
  }

  /** Ends the readers and frees the frames. A later reader learns only whether it has missed any. */
  end(options: { dropWaiting: boolean }): void {
    this.#ended = true;
    this.#trimTo(0);
    for (const reader of this.#readers) reader.end(options);
    this.#readers.clear();
  }

  isOverAfter(seq: number | undefined): boolean {
    return this.#ended && seq === this.#seq;
  }

  /** Gives `reader` all that follows `afterSeq`, or a gap and all that is kept. Returns what stops it. */
  follow(reader: Reader, afterSeq: number): () => void {
    const isKept = afterSeq >= this.#floor && afterSeq <= this.#seq;
    let frames = isKept ? '' : this.#gapFrame();
    for (let kept = this.#first, seq = this.#floor + 1; kept; kept = kept.next, seq += 1) {
      if (!isKept || seq > afterSeq) frames += kept.frame;
    }
    if (frames) reader.write(Buffer.from(frames));
    if (this.#ended) reader.end();
    else this.#readers.add(reader);
    return () => this.#readers.delete(reader);
  }

  /** It has an id of its own, so that a client that is cut off right after it goes on from there. */
  #gapFrame(): string {
    return toFrame({ type: 'server.replay.gap', sessionId: this.#sessionId, seq: this.#floor, ts: Date.now() });
  }

  #trimTo(maxBytes: number): void {
    while (this.#first && this.#sizeBytes > maxBytes) {
      this.#sizeBytes -= Buffer.byteLength(this.#first.frame);
      this.#first = this.#first.next;
      this.#floor += 1;
    }
    if (!this.#first) this.#last = undefined;
  }
}

/** JSON has no raw line break, so no text can end a frame or start a field. */
export function toFrame(event: ServerEvent): string {
  const id = 'seq' in event ? `id: ${event.seq}\n` : '';
  return `${id}data: ${JSON.stringify(event)}\n\n`;
}
