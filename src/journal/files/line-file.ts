import fs from 'node:fs';
import { spentError } from '../../lifecycle/budget.js';
import type { StoredLine } from '../driver.js';
import { decodeLine, HEAD_BYTES, sequenceOf, TIMED_TAIL_BYTES, timeOf } from '../line.js';
import { readAt } from './disk.js';

export const NEWLINE: number = 0x0a;
const FIRST_CHUNK_BYTES = 8 * 1024;
/** Read forwards in one piece. */
const SHORT_LOG_BYTES = 64 * 1024;
const LARGEST_CHUNK_BYTES = 1024 * 1024;

/** Reads the lines of an open log in either direction, from any record, at the cost of what is read. */
export class LineFile {
  /** Where the last whole line ends. What follows is an append that never finished. */
  readonly length: number;
  /** The time of the last whole line, if it has one. */
  readonly lastTimeMs: number | undefined;
  readonly #fd: number;
  #closed = false;
  #reading = 0;

  private constructor(fd: number, length: number, lastTimeMs?: number) {
    this.#fd = fd;
    this.length = length;
    this.lastTimeMs = lastTimeMs;
  }

  static async open(fd: number, size: number): Promise<LineFile> {
    if (size === 0) return new LineFile(fd, 0);
    const endBytes = Math.min(size, TIMED_TAIL_BYTES + 1);
    const end = await readAt(fd, size - endBytes, endBytes);
    if (end.at(-1) === NEWLINE) return new LineFile(fd, size, timeOf(end.subarray(0, -1)));
    const file = new LineFile(fd, size);
    for await (const [tail] of file.#backwardsFrom(size)) {
      const { bytes, offset = 0 } = tail as StoredLine;
      // A crash leaves a prefix, or zeros. A whole record with another byte for its line end is damage: it is kept.
      const damaged = bytes.at(-1) !== 0 && decodeLine(bytes.subarray(0, -1)) !== undefined;
      return damaged ? file : LineFile.open(fd, offset);
    }
    return new LineFile(fd, 0);
  }

  async *forwards(firstSequence: number): AsyncGenerator<StoredLine[]> {
    yield* this.#forwardsFrom(await this.#offsetOf(firstSequence));
  }

  async *backwards(beforeSequence: number): AsyncGenerator<StoredLine[]> {
    yield* this.#backwardsFrom(await this.#offsetOf(beforeSequence));
  }

  /** Closes the descriptor, but not under a read: its number could by then be another file's. */
  close(): void {
    if (!this.#closed && this.#reading === 0) fs.closeSync(this.#fd);
    this.#closed = true;
  }

  async #read(position: number, length: number): Promise<Buffer> {
    if (this.#closed) throw spentError('Reading the log', 'cancelled');
    this.#reading += 1;
    try {
      return await readAt(this.#fd, position, length);
    } finally {
      this.#reading -= 1;
      if (this.#closed && this.#reading === 0) fs.closeSync(this.#fd);
    }
  }

  async *#forwardsFrom(start: number): AsyncGenerator<StoredLine[]> {
    const parts: Buffer[] = [];
    let offset = start;
    let position = start;
    let ahead: Promise<Buffer> | undefined;
    const read = (from: number, size: number): Promise<Buffer> => this.#read(from, Math.min(size, this.length - from));
    const first = this.length <= SHORT_LOG_BYTES ? SHORT_LOG_BYTES : FIRST_CHUNK_BYTES;
    for (let size = first; position < this.length; size = nextChunkBytes(size)) {
      const chunk: Buffer = await (ahead ?? read(position, size));
      // The writer has taken back a failed append since the file was opened.
      if (chunk.length === 0) return;
      // Whoever has read this far will want more. If not, nobody hears of its failure.
      ahead = size === LARGEST_CHUNK_BYTES ? read(position + chunk.length, size) : undefined;
      ahead?.catch(() => {});
      const lines: StoredLine[] = [];
      let from = 0;
      for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, from)) {
        const part = chunk.subarray(from, end);
        lines.push({ bytes: parts.length > 0 ? Buffer.concat([...parts.splice(0), part]) : part, offset });
        from = end + 1;
        offset = position + from;
      }
      if (from < chunk.length) parts.push(chunk.subarray(from));
      position += chunk.length;
      if (lines.length > 0) yield lines;
    }
    if (parts.length > 0) yield [{ bytes: Buffer.concat(parts), offset }];
  }

  async *#backwardsFrom(end: number): AsyncGenerator<StoredLine[]> {
    const parts: Buffer[] = [];
    let position = end;
    for (let size = FIRST_CHUNK_BYTES; position > 0; size = nextChunkBytes(size)) {
      const start = Math.max(0, position - size);
      let rest = await this.#read(start, position - start);
      if (position === end && rest.at(-1) === NEWLINE) rest = rest.subarray(0, -1);
      const lines: StoredLine[] = [];
      for (let before = rest.lastIndexOf(NEWLINE); before >= 0; before = rest.lastIndexOf(NEWLINE)) {
        const part = rest.subarray(before + 1);
        const bytes = parts.length > 0 ? Buffer.concat([part, ...parts.splice(0)]) : part;
        lines.push({ bytes, offset: start + before + 1 });
        rest = rest.subarray(0, before);
      }
      parts.unshift(rest);
      if (start === 0) lines.push({ bytes: Buffer.concat(parts), offset: 0 });
      position = start;
      if (lines.length > 0) yield lines;
    }
  }

  /** Where record `sequence` starts, or the end. Where damage hides it, the damaged line, so that reading reports it. */
  async #offsetOf(sequence: number): Promise<number> {
    if (sequence <= 1) return 0;
    if (sequence === Infinity) return this.length;
    let low = 0;
    for (let high = this.length; high - low > FIRST_CHUNK_BYTES;) {
      const middle = Math.floor((low + high) / 2);
      const start = await this.#nextLineStart(middle, high);
      const found = start === undefined ? undefined : sequenceOf(await this.#read(start, HEAD_BYTES));
      if (start !== undefined && found !== undefined && found < sequence) low = start;
      else high = middle;
    }
    // Only whole lines are believed from here on: a damaged number may have led the search astray.
    let damagedAt: number | undefined;
    for await (const lines of this.#forwardsFrom(low)) {
      for (const { bytes, offset = 0 } of lines) {
        const found = decodeLine(bytes)?.sequence;
        if (found === undefined) damagedAt ??= offset;
        else if (found < sequence) damagedAt = undefined;
        else return found === sequence ? offset : (damagedAt ?? offset);
      }
    }
    return damagedAt ?? this.length;
  }

  async #nextLineStart(from: number, limit: number): Promise<number | undefined> {
    for (let position = from, size = FIRST_CHUNK_BYTES; position < limit; position += size, size *= 2) {
      const index = (await this.#read(position, Math.min(size, limit - position))).indexOf(NEWLINE);
      if (index >= 0) return position + index + 1;
    }
    return undefined;
  }
}

/** Doubling keeps what is read in vain below what was wanted. One page of a history takes several such reads. */
function nextChunkBytes(size: number): number {
  return Math.min(size * 2, LARGEST_CHUNK_BYTES);
}
