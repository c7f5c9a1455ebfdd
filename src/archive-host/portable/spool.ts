import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { toSdkError, type TansrSdkError } from '../../errors.js';
import { FILE_MODE } from '../../journal/files/disk.js';
import { SealingKey } from '../../keys/sealing-key.js';

/** Sealed one by one, so that reading a small part costs little more than that part. */
const FRAME_BYTES = 256 * 1024;
const MEMORY_FRAMES = (4 * 1024 * 1024) / FRAME_BYTES;
/** A character may begin in one frame and end in the next. */
const OVERHANG_BYTES = 3;

const encoder = new TextEncoder();

export interface Span {
  readonly start: number;
  readonly end: number;
}

/** Bytes that are written once and read later, in flat memory: what does not fit goes to a file. It must be cleared. */
export class Spool {
  /** The frame that is being filled. */
  readonly #tail = Buffer.allocUnsafeSlow(FRAME_BYTES + OVERHANG_BYTES);
  #tailBytes = 0;
  #frames = 0;
  #inMemory: Buffer[] = [];
  #file: SealedFile | undefined;

  get sizeBytes(): number {
    return this.#frames * FRAME_BYTES + this.#tailBytes;
  }

  /** One at a time. */
  async write(content: string | Buffer): Promise<void> {
    for (let position = 0; position < content.length;) {
      const room = this.#tail.subarray(this.#tailBytes);
      if (typeof content === 'string') {
        // One more than can fit, so that a surrogate pair is never cut.
        const { read, written } = encoder.encodeInto(content.slice(position, position + room.length + 1), room);
        position += read;
        this.#tailBytes += written;
      } else {
        const copied = content.copy(room, 0, position);
        position += copied;
        this.#tailBytes += copied;
      }
      if (this.#tailBytes >= FRAME_BYTES) await this.#endFrame();
    }
  }

  /** They are valid until `clear`, or the next `write`. */
  *chunks({ start, end }: Span = { start: 0, end: this.sizeBytes }): Generator<Buffer> {
    for (let position = start; position < end;) {
      const frame = Math.floor(position / FRAME_BYTES);
      const chunk = this.#frameAt(frame).subarray(position - frame * FRAME_BYTES, end - frame * FRAME_BYTES);
      position += chunk.length;
      yield chunk;
    }
  }

  read(span: Span): Buffer {
    return Buffer.concat([...this.chunks(span)]);
  }

  /** Releases the file. It may be written to again. */
  async clear(): Promise<void> {
    const file = this.#file;
    this.#file = undefined;
    this.#inMemory = [];
    this.#frames = this.#tailBytes = 0;
    await file?.close();
  }

  async #endFrame(): Promise<void> {
    const frame = this.#tail.subarray(0, FRAME_BYTES);
    try {
      if (this.#frames < MEMORY_FRAMES) this.#inMemory.push(Buffer.from(frame));
      else await (this.#file ??= new SealedFile()).append(frame);
    } catch (error) {
      throw spoolFailed(error);
    }
    this.#frames += 1;
    this.#tailBytes = this.#tail.copy(this.#tail, 0, FRAME_BYTES, this.#tailBytes);
  }

  #frameAt(frame: number): Buffer {
    if (frame === this.#frames) return this.#tail;
    try {
      return this.#inMemory[frame] ?? (this.#file as SealedFile).read(frame - MEMORY_FRAMES);
    } catch (error) {
      throw spoolFailed(error);
    }
  }
}

/** Frames in a file that has no name, sealed under a key that only this object has: a crash leaves nothing behind. */
class SealedFile {
  readonly #key = SealingKey.random();
  readonly #fd = openNameless();
  #frames = 0;
  /** Sealed. It is read from here, since its write may be under way, or have failed. */
  #newest: Buffer = Buffer.alloc(0);
  #writing: Promise<void> | undefined;
  #readBuffer: Buffer | undefined;
  /** Small files are read in turn, and share a frame. */
  #lastRead: { readonly frame: number; readonly bytes: Buffer } | undefined;

  /** The thread pool writes it while the caller makes the next, whose `append` tells of a failure. */
  async append(frame: Buffer): Promise<void> {
    const sealed = this.#key.seal(`frame ${this.#frames}`, frame);
    await this.#writing;
    this.#writing = this.#write(sealed, this.#frames * sealed.length);
    this.#writing.catch(() => {});
    this.#newest = sealed;
    this.#frames += 1;
  }

  read(frame: number): Buffer {
    if (this.#lastRead?.frame === frame) return this.#lastRead.bytes;
    let sealed = this.#newest;
    if (frame < this.#frames - 1) {
      sealed = this.#readBuffer ??= Buffer.allocUnsafe(sealed.length);
      fs.readSync(this.#fd, sealed, 0, sealed.length, frame * sealed.length);
    }
    const bytes = this.#key.unseal(`frame ${frame}`, sealed);
    if (!bytes) throw new Error('A frame has changed');
    this.#lastRead = { frame, bytes };
    return bytes;
  }

  /** In the thread pool too: freeing a large file takes the system about a second for each GiB. */
  async close(): Promise<void> {
    await this.#writing?.catch(() => {});
    await promisify(fs.close)(this.#fd);
  }

  async #write(bytes: Buffer, position: number): Promise<void> {
    for (let written = 0; written < bytes.length;) {
      written += await new Promise<number>((resolve, reject) => {
        fs.write(this.#fd, bytes, written, bytes.length - written, position + written, (error, count) =>
          error ? reject(error) : resolve(count),
        );
      });
    }
  }
}

function openNameless(): number {
  const path = join(tmpdir(), `tansr-${randomUUID()}`);
  const fd = fs.openSync(path, 'wx+', FILE_MODE);
  try {
    fs.unlinkSync(path);
  } catch (error) {
    fs.closeSync(fd);
    throw error;
  }
  return fd;
}

function spoolFailed(error: unknown): TansrSdkError {
  const nextStep = 'Free space in the temporary directory, or point TMPDIR at another, then try again.';
  return toSdkError(error, 'storage_failed', 'A temporary file could not be written or read', nextStep);
}
