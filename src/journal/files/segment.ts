import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { dirname, join } from 'node:path';
import { discard, FILE_MODE, ifPresent, makeDirectory, readAt, syncDirectory } from './disk.js';
import { syncFile, together, writeAt } from './disk.js';
import { eraseFrames, frameOf, piecesIn, type Piece, type Span } from './frames.js';
import { FileLock } from './lock.js';
import { replay } from './replay.js';

export const LOCK_SUFFIX: string = '.lock';
/** An id, and for each medium but the first its number among those that share the file. */
export const SEGMENT_NAME: RegExp = /^[\da-f-]{36}(?:\.(\d))?/;
/** A sync that finds the file's length and blocks as they were takes half the time. So zeros go ahead of small commits. */
const ZEROS_BYTES = 256 * 1024;
const SMALL_COMMIT_BYTES = ZEROS_BYTES / 8;
/** So many do not wait for the rest of the event loop's turn, which then runs while the disk works. */
const ENOUGH_FRAMES = 24;

/** A medium that writes to segments. */
export interface Member {
  /** Where its segments lie, directly in the medium. */
  readonly directory: string;
  makeDirectory(): Promise<void>;
  /** Tells it that it cannot have a name for another medium's file. */
  cannotLink(): void;
}

/** The file's name in one medium. */
interface Link {
  readonly number: number;
  readonly path: string;
  /** Frames are read back when they are needed, so that a segment costs little memory. */
  readonly bySession: Map<string, Span[]>;
  /** Until the name is durable. */
  making?: Promise<void>;
  lock?: FileLock;
}

/**
 * One file of a shared log. Each medium that uses it has a hard link to it, locked for as long as this process looks after
 * it, and so is recovered by itself. It has a session's pieces only while that session's lease is held. After any failure
 * it takes nothing more, so nothing acknowledged follows a torn frame.
 */
export class Segment {
  readonly #id = randomUUID();
  readonly #links = new Map<Member, Link>();
  readonly #unwritten: Buffer[] = [];
  #file: { readonly fd: number; readonly path: string; names: number } | undefined;
  #sizeBytes = 0;
  #writtenBytes = 0;
  #zeroedBytes = 0;
  #nextCommit: PromiseWithResolvers<void> | undefined;
  #isCommitting = false;
  #failed: Promise<void> | undefined;
  #lastCommit = Promise.resolve();
  #retired: Promise<void> | undefined;

  get sizeBytes(): number {
    return this.#sizeBytes;
  }

  get isOpen(): boolean {
    return !this.#retired;
  }

  has(member: Member, name: string): boolean {
    return this.#links.get(member)?.bySession.has(name) ?? false;
  }

  /** Durable when it resolves. */
  add(member: Member, piece: Piece): Promise<void> {
    if (!this.isOpen) return Promise.reject(new Error('The segment is retired'));
    const link = this.#links.getOrInsertComputed(member, () => this.#newLink(member));
    const own = link.bySession.getOrInsertComputed(piece.name, () => []);
    // A frame that its own medium cannot reach could not be erased by it.
    if (link.making) return link.making.then(() => this.add(member, piece));
    const frame = frameOf(piece, link.number);
    own.push({ start: this.#sizeBytes, end: this.#sizeBytes + frame.length });
    this.#sizeBytes += frame.length;
    this.#unwritten.push(frame);
    return this.#commit();
  }

  /** Moves the session's pieces to its own log, and erases them here. False if only `retire` can do that. */
  async release(member: Member, name: string): Promise<boolean> {
    const { bySession, number } = this.#links.get(member) as Link;
    const own = bySession.get(name) ?? [];
    if (!this.isOpen || !this.#file || this.#sessionCount() === 1) return false;
    const { fd } = this.#file;
    try {
      const pieces = own.flatMap((span) => piecesIn(readSpan(fd, span), number));
      if (pieces.length < own.length) return false;
      await replay(dirname(member.directory), pieces);
      if (!this.isOpen) return false;
      eraseFrames(fd, own);
      // Before the commit, so that a retirement from here on leaves that session's log alone.
      bySession.set(name, []);
      await this.#commit();
    } catch {
      return false;
    }
    bySession.delete(name);
    return this.#sessionCount() > 0;
  }

  /** Moves every piece to its own log, and removes the file. If that fails, the file is left to a recovery. */
  retire(): Promise<void> {
    return (this.#retired ??= this.#retire());
  }

  #sessionCount(): number {
    return this.#links.values().reduce((count, { bySession }) => count + bySession.size, 0);
  }

  #newLink(member: Member): Link {
    const number = this.#links.size;
    const path = join(member.directory, number === 0 ? this.#id : `${this.#id}.${number}`);
    const link: Link = { number, path, bySession: new Map() };
    link.making = this.#make(member, link);
    return link;
  }

  async #make(member: Member, link: Link): Promise<void> {
    const { directory } = member;
    const { path } = link;
    await member.makeDirectory();
    // First: a file without a locked lock is taken for a dead process's.
    link.lock = await FileLock.take(path + LOCK_SUFFIX, () => makeDirectory(directory));
    if (!link.lock) throw new Error('A recovery has the new lock');
    if (!this.#file) this.#file = { fd: fs.openSync(path, 'wx+', FILE_MODE), path, names: 0 };
    else {
      try {
        fs.linkSync(this.#file.path, path);
        // Commits and recoveries go by that count, which some network file systems do not keep.
        if (fs.fstatSync(this.#file.fd).nlink <= this.#file.names) throw new Error('The link is not counted');
      } catch (error) {
        member.cannotLink();
        throw error;
      }
    }
    this.#file.names += 1;
    await together(syncDirectory(directory), syncDirectory(dirname(directory)));
    link.making = undefined;
  }

  /** One write and one sync for all who ask before it begins. A failure fails every later one too. */
  #commit(): Promise<void> {
    const next = (this.#nextCommit ??= Promise.withResolvers());
    if (this.#lastCommit !== next.promise) setImmediate(() => this.#beginCommit());
    this.#lastCommit = next.promise;
    if (this.#unwritten.length >= ENOUGH_FRAMES) this.#beginCommit();
    return next.promise;
  }

  #beginCommit(): void {
    const commit = this.#nextCommit;
    if (!commit || this.#isCommitting) return;
    this.#nextCommit = undefined;
    this.#isCommitting = true;
    void (this.#failed ?? this.#writeAndSync())
      .then(commit.resolve, (error: unknown) => {
        this.#failed = commit.promise;
        commit.reject(error);
      })
      .then(() => {
        this.#isCommitting = false;
        this.#beginCommit();
      });
  }

  async #writeAndSync(): Promise<void> {
    const { fd, names } = this.#file as { fd: number; names: number };
    const start = this.#writtenBytes;
    const end = this.#sizeBytes;
    const zeros = end > this.#zeroedBytes && end - start <= SMALL_COMMIT_BYTES ? ZEROS_BYTES : 0;
    writeAt(fd, start, Buffer.concat(this.#unwritten.splice(0), end - start + zeros));
    this.#writtenBytes = end;
    if (zeros > 0) this.#zeroedBytes = end + zeros;
    await syncFile(fd);
    if (fs.fstatSync(fd).nlink < names) throw new Error('The shared log was removed');
  }

  async #retire(): Promise<void> {
    const links = [...this.#links.values()];
    await Promise.allSettled([this.#lastCommit, ...links.flatMap(({ making }) => making ?? [])]);
    try {
      if (this.#file) await this.#empty(this.#file, links);
      await removeSegments(links.map(({ path }) => path));
    } finally {
      for (const { lock } of links) lock?.release();
    }
  }

  /** By its descriptor, since the file may have been removed. */
  async #empty({ fd, names }: { fd: number; names: number }, links: readonly Link[]): Promise<void> {
    try {
      const frames = await readAt(fd, 0, this.#writtenBytes);
      await together(...links.map(({ path, number }) => replay(dirname(dirname(path)), piecesIn(frames, number))));
      if (names === 1) return;
      // One name may outlast the others, and would keep their frames.
      fs.ftruncateSync(fd, 0);
      await syncFile(fd);
    } finally {
      fs.closeSync(fd);
    }
  }
}

/** Without a wait, in which a retirement could close the descriptor. */
function readSpan(fd: number, { start, end }: Span): Buffer {
  const frame = Buffer.allocUnsafe(end - start);
  return frame.subarray(0, fs.readSync(fd, frame, 0, frame.length, start));
}

/** The lock's file goes last: while it is there, the next recovery makes sure that the segment cannot come back. */
export async function removeSegments(paths: readonly string[]): Promise<void> {
  for (const path of paths) ifPresent(() => fs.unlinkSync(path));
  const directories = [...new Set(paths.map((path) => dirname(path)))].filter((directory) => fs.existsSync(directory));
  await together(...directories.map((directory) => syncDirectory(directory)));
  for (const path of paths) discard(path + LOCK_SUFFIX);
}
