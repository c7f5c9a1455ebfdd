import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import {
  discard,
  FILE_MODE,
  ifPresent,
  makeDirectory,
  readAt,
  syncDirectory,
  syncFile,
  together,
  writeAt,
} from './disk.js';
import { FileLock } from './lock.js';
import { FRAME_HEAD_BYTES, frameOf, piecesIn, replay, type Piece } from './replay.js';

export const LOCK_SUFFIX: string = '.lock';

/** Where a frame lies. Its bytes are read back when they are needed, so that a segment costs little memory. */
interface Span {
  readonly start: number;
  readonly end: number;
}

/**
 * One file of a shared log, locked for as long as its process looks after it. It has a session's pieces only while that
 * session's lease is held. After any failure it takes nothing more, so nothing acknowledged follows a torn frame.
 */
export class Segment {
  readonly #root: string;
  readonly #path: string;
  readonly #opened: Promise<number>;
  readonly #bySession = new Map<string, Span[]>();
  readonly #unwritten: Buffer[] = [];
  #lock: FileLock | undefined;
  #sizeBytes = 0;
  #writtenBytes = 0;
  #nextCommit: Promise<void> | undefined;
  #lastCommit: Promise<void>;
  #retired: Promise<void> | undefined;

  /** `prepare` makes `directory`, which lies in the medium. */
  constructor(directory: string, prepare: () => Promise<void>) {
    this.#root = dirname(directory);
    this.#path = join(directory, randomUUID());
    this.#opened = prepare().then(() => this.#open(directory));
    this.#lastCommit = this.#opened.then(() => {});
  }

  get sizeBytes(): number {
    return this.#sizeBytes;
  }

  get isOpen(): boolean {
    return !this.#retired;
  }

  has(name: string): boolean {
    return this.#bySession.has(name);
  }

  /** Durable when it resolves. Only while it `isOpen`. */
  add(piece: Piece): Promise<void> {
    const frame = frameOf(piece);
    const own = this.#bySession.getOrInsertComputed(piece.name, () => []);
    own.push({ start: this.#sizeBytes, end: this.#sizeBytes + frame.length });
    this.#sizeBytes += frame.length;
    this.#unwritten.push(frame);
    return this.#commit();
  }

  /** Moves the session's pieces to its own log, and erases them here. False if only `retire` can do that. */
  async release(name: string): Promise<boolean> {
    const own = this.#bySession.get(name) ?? [];
    if (!this.isOpen || this.#bySession.size === 1) return false;
    try {
      const fd = await this.#opened;
      const pieces = this.isOpen ? own.flatMap((span) => piecesAt(fd, span)) : [];
      if (pieces.length < own.length) return false;
      await replay(this.#root, pieces);
      if (!this.isOpen) return false;
      for (const { start, end } of own)
        writeAt(fd, start + FRAME_HEAD_BYTES, Buffer.alloc(end - start - FRAME_HEAD_BYTES));
      // Before the commit, so that a retirement from here on leaves that session's log alone.
      this.#bySession.set(name, []);
      await this.#commit();
    } catch {
      return false;
    }
    this.#bySession.delete(name);
    return this.#bySession.size > 0;
  }

  /** Moves every piece to its own log, and removes the file. If that fails, the file is left to a recovery. */
  retire(): Promise<void> {
    return (this.#retired ??= this.#retire());
  }

  async #open(directory: string): Promise<number> {
    // First: a file without a locked lock is taken for a dead process's.
    this.#lock = await FileLock.take(this.#path + LOCK_SUFFIX, () => makeDirectory(directory));
    if (!this.#lock) throw new Error('A recovery has the new lock');
    const fd = fs.openSync(this.#path, 'wx+', FILE_MODE);
    try {
      await together(syncDirectory(directory), syncDirectory(this.#root));
    } catch (error) {
      fs.closeSync(fd);
      throw error;
    }
    return fd;
  }

  /** One write and one sync for all who ask before it begins. A failure fails every later one too. */
  #commit(): Promise<void> {
    this.#nextCommit ??= this.#lastCommit = this.#lastCommit.then(async () => {
      const fd = await this.#opened;
      await setImmediate();
      this.#nextCommit = undefined;
      const frames = Buffer.concat(this.#unwritten.splice(0));
      writeAt(fd, this.#writtenBytes, frames);
      this.#writtenBytes += frames.length;
      await syncFile(fd);
      if (fs.fstatSync(fd).nlink === 0) throw new Error('The shared log was removed');
    });
    return this.#nextCommit;
  }

  async #retire(): Promise<void> {
    await this.#lastCommit.catch(() => {});
    try {
      const fd = await this.#opened.catch(() => undefined);
      // By its descriptor, since the file may have been removed.
      const pieces =
        fd === undefined
          ? []
          : await readAt(fd, 0, this.#writtenBytes)
              .then(piecesIn)
              .finally(() => fs.closeSync(fd));
      await replay(this.#root, pieces);
      await removeSegments([this.#path]);
    } finally {
      this.#lock?.release();
    }
  }
}

/** Without a wait, in which a retirement could close the descriptor. */
function piecesAt(fd: number, { start, end }: Span): Piece[] {
  const frame = Buffer.allocUnsafe(end - start);
  return piecesIn(frame.subarray(0, fs.readSync(fd, frame, 0, frame.length, start)));
}

/** The lock's file goes last: while it is there, the next recovery makes sure that the segment cannot come back. */
export async function removeSegments(paths: readonly string[]): Promise<void> {
  for (const path of paths) ifPresent(() => fs.unlinkSync(path));
  for (const directory of new Set(paths.map((path) => dirname(path))))
    if (fs.existsSync(directory)) await syncDirectory(directory);
  for (const path of paths) discard(path + LOCK_SUFFIX);
}
