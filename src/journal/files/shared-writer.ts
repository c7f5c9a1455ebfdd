import { isSealed } from '../line.js';
import type { Piece } from './frames.js';
import { SESSION_DIRECTORY } from './layout.js';
import { Segment, type Member } from './segment.js';

export const SEGMENT_BYTES: number = 8 * 1024 * 1024;
/** Node's pool runs four syncs side by side. An append that would queue for a thread shares one. */
const OWN_SYNCS_AT_ONCE = 3;
/** Sharing saves a lone session a tenth of each turn, and costs about 12 ms to begin and to end. So many appends have lost as much. */
const OWN_SYNCS_PER_LEASE = 128;
/** Writing more than this twice costs more than a sync. */
const PIECE_BYTES = 256 * 1024;
/** One that takes pieces, and one that is being retired. */
const MOST_SEGMENTS = 2;

/** Lines that a lease's holder has just written after durable ones. */
export interface Append extends Piece {
  /** How many that lease has made before. */
  readonly earlier: number;
  readonly syncOwn: () => Promise<void>;
}

/** This process's segments, for all the media that were given it. It holds none once their leases have ended. */
export class SharedWriter {
  readonly #segments = new Set<Segment>();
  #current: Segment | undefined;
  #appending = 0;

  /** Makes the append durable, in a segment or by `syncOwn`. */
  async sync(member: Member, append: Append): Promise<void> {
    const { name, bytes, earlier, syncOwn } = append;
    const isWorthIt =
      (this.#appending >= OWN_SYNCS_AT_ONCE || earlier >= OWN_SYNCS_PER_LEASE) && bytes.length <= PIECE_BYTES;
    const segment = isWorthIt && isSealed(bytes) && SESSION_DIRECTORY.test(name) ? this.#segment() : undefined;
    this.#appending += 1;
    try {
      await (segment?.add(member, append) ?? syncOwn());
    } catch (error) {
      if (!segment) throw error;
      void this.#retire(segment);
      await syncOwn();
    } finally {
      this.#appending -= 1;
    }
  }

  /** From here on, no segment that this process looks after has anything of the session. */
  async release(member: Member, name: string): Promise<void> {
    for (const segment of this.#segments)
      if (segment.has(member, name) && !(await segment.release(member, name))) await this.#retire(segment);
  }

  #segment(): Segment | undefined {
    const current = this.#current;
    if (current?.isOpen && current.sizeBytes < SEGMENT_BYTES) return current;
    if (current) void this.#retire(current);
    this.#current = undefined;
    if (this.#segments.size >= MOST_SEGMENTS) return undefined;
    this.#current = new Segment();
    this.#segments.add(this.#current);
    return this.#current;
  }

  /** After a failure its file is abandoned, and a recovery reports whatever still stands in the way. */
  async #retire(segment: Segment): Promise<void> {
    await segment.retire().catch(() => {});
    this.#segments.delete(segment);
    if (this.#current === segment) this.#current = undefined;
  }
}
