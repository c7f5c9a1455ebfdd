import type { ServerResponse } from 'node:http';
import type { Reader } from './event-log.js';
import type { Settings } from './options.js';

/** What may arrive for a reader that takes nothing, beyond a whole replay. */
const UNTAKEN_BYTES = 4 * 2 ** 20;
/** The most that one burst counts towards that: no reader, however fast, could have taken any of it yet. */
const BURST_BYTES = 2 ** 18;
/** What may wait for a reader that is still taking some, beyond a whole replay. */
const WAITING_BYTES = 64 * 2 ** 20;
/** A socket tells of progress only when a whole write has gone. */
export const PIECE_BYTES: number = 2 ** 16;
export const STALLED_HEARTBEATS: number = 4;

/** Starts an SSE response. It never makes the session wait: a reader that falls behind is cut off, and may reconnect. */
export class EventWriter implements Reader {
  readonly #response: ServerResponse;
  readonly #replayBytes: number;
  readonly #waiting = new Set<Buffer>();
  #waitingBytes = 0;
  #burstBytes = 0;
  #untakenBytes = 0;
  #stalledHeartbeats = 0;
  #ending = false;

  constructor(response: ServerResponse, { heartbeatMs, replayBytes }: Settings) {
    this.#response = response;
    this.#replayBytes = replayBytes;
    // It runs on after `end`, which a reader that has stopped reading would never let finish.
    const heartbeat = setInterval(() => this.#beat(), heartbeatMs).unref();
    response.once('close', () => clearInterval(heartbeat));
    response.on('drain', () => {
      this.#untakenBytes = this.#stalledHeartbeats = 0;
      this.#sendWaiting();
    });
    response.writeHead(200, {
      'content-type': 'text/event-stream; charset=utf-8',
      'cache-control': 'no-store, no-transform',
      'x-accel-buffering': 'no',
      connection: 'close',
    });
    this.write(Buffer.from('retry: 1000\n\n'));
  }

  write(frames: Buffer): void {
    if (this.#waitingBytes > this.#replayBytes + WAITING_BYTES) this.#cutOff();
    if (this.#ending || this.#response.destroyed) return;
    for (let start = 0; start < frames.length; start += PIECE_BYTES) {
      this.#waiting.add(frames.subarray(start, start + PIECE_BYTES));
    }
    this.#waitingBytes += frames.length;
    this.#sendWaiting();
    if (this.#waiting.size === 0) return;
    if (this.#burstBytes === 0) setImmediate(() => this.#endBurst());
    this.#burstBytes += frames.length;
  }

  end({ dropWaiting = false } = {}): void {
    if (dropWaiting && this.#waiting.size > 0) this.#cutOff();
    this.#ending = true;
    this.#sendWaiting();
  }

  #sendWaiting(): void {
    const response = this.#response;
    for (const piece of this.#waiting) {
      if (response.writableNeedDrain || response.destroyed) return;
      this.#waiting.delete(piece);
      this.#waitingBytes -= piece.length;
      response.write(piece);
    }
    if (this.#ending && !response.destroyed) response.end();
  }

  #endBurst(): void {
    this.#untakenBytes += Math.min(this.#burstBytes, BURST_BYTES);
    this.#burstBytes = 0;
    if (this.#waiting.size > 0 && this.#untakenBytes > this.#replayBytes + UNTAKEN_BYTES) this.#cutOff();
  }

  #beat(): void {
    this.#stalledHeartbeats = this.#response.writableLength > 0 ? this.#stalledHeartbeats + 1 : 0;
    if (this.#stalledHeartbeats >= STALLED_HEARTBEATS) this.#cutOff();
    else this.write(Buffer.from(': heartbeat\n\n'));
  }

  #cutOff(): void {
    this.#waiting.clear();
    this.#response.destroy();
  }
}
