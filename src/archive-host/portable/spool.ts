import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { toSdkError, type TansrSdkError } from '../../errors.js';
import { FILE_MODE, writeAt } from '../../journal/files/disk.js';
import { SealingKey } from '../../keys/sealing-key.js';

const MEMORY_BYTES = 4 * 1024 * 1024;
/** Sealed one by one, so that reading a small part costs little more than that part. */
const FRAME_BYTES = 64 * 1024;

export interface Span {
  readonly start: number;
  readonly end: number;
}

/**
 * Bytes that are written once and read later, in flat memory. What does not fit goes to a temporary file that has no
 * name, sealed under a key that only this object has: a crash leaves nothing behind. It must be closed.
 */
export class Spool {
  #file: { readonly fd: number; readonly key: SealingKey } | undefined;
  #frames = 0;
  #sealedFrameBytes = 0;
  #tail: Buffer[] = [];
  #sizeBytes = 0;

  get sizeBytes(): number {
    return this.#sizeBytes;
  }

  /** Keeps a buffer as it is, so the caller must not change it afterwards. */
  write(content: string | Buffer): void {
    const bytes = typeof content === 'string' ? Buffer.from(content) : content;
    this.#tail.push(bytes);
    this.#sizeBytes += bytes.length;
    if (this.#sizeBytes - this.#frames * FRAME_BYTES >= MEMORY_BYTES) this.#spill();
  }

  *chunks({ start, end }: Span = { start: 0, end: this.#sizeBytes }): Generator<Buffer> {
    for (let position = start; position < end;) {
      const frame = Math.min(Math.floor(position / FRAME_BYTES), this.#frames);
      const bytes = frame < this.#frames ? this.#readFrame(frame) : this.#joinedTail();
      const chunk = bytes.subarray(position - frame * FRAME_BYTES, end - frame * FRAME_BYTES);
      position += chunk.length;
      yield chunk;
    }
  }

  read(span: Span): Buffer {
    return Buffer.concat([...this.chunks(span)]);
  }

  close(): void {
    if (this.#file) fs.closeSync(this.#file.fd);
    this.#file = undefined;
  }

  #joinedTail(): Buffer {
    if (this.#tail.length !== 1) this.#tail = [Buffer.concat(this.#tail)];
    return this.#tail[0] as Buffer;
  }

  #spill(): void {
    let rest = this.#joinedTail();
    try {
      const { fd, key } = (this.#file ??= { fd: openNameless(), key: SealingKey.random() });
      for (; rest.length >= FRAME_BYTES; rest = rest.subarray(FRAME_BYTES)) {
        const sealed = key.seal(`frame ${this.#frames}`, rest.subarray(0, FRAME_BYTES));
        writeAt(fd, this.#frames * sealed.length, sealed);
        this.#sealedFrameBytes = sealed.length;
        this.#frames += 1;
      }
    } catch (error) {
      throw spoolFailed(error);
    }
    this.#tail = [Buffer.from(rest)];
  }

  #readFrame(frame: number): Buffer {
    const sealed = Buffer.allocUnsafe(this.#sealedFrameBytes);
    try {
      if (this.#file) fs.readSync(this.#file.fd, sealed, 0, sealed.length, frame * sealed.length);
    } catch (error) {
      throw spoolFailed(error);
    }
    const bytes = this.#file?.key.unseal(`frame ${frame}`, sealed);
    if (!bytes) throw spoolFailed(undefined);
    return bytes;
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
