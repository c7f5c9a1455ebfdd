import fs from 'node:fs';
import { basename, join } from 'node:path';
import { systemCodeOf, TansrSdkError } from '../../errors.js';
import { Serial } from '../../lifecycle/serial.js';
import { isDiskFull } from '../faults.js';
import { isSealed } from '../line.js';
import { ifPresent, statIfPresent } from './disk.js';
import { SESSION_DIRECTORY } from './layout.js';
import { FileLock } from './lock.js';
import { findLacking, piecesIn, replay, type Piece } from './replay.js';
import { LOCK_SUFFIX, removeSegments, Segment } from './segment.js';

export const SHARED_DIRECTORY: string = 'shared.log';
export const SEGMENT_BYTES: number = 8 * 1024 * 1024;
/** Node's pool runs four syncs side by side. An append that would queue for a thread shares one. */
const OWN_SYNCS_AT_ONCE = 3;
/** Writing more than this twice costs more than a sync. */
const PIECE_BYTES = 256 * 1024;
/** One that takes pieces, and one that is being retired. */
const MOST_SEGMENTS = 2;
const SEGMENT_NAME = /^[\da-f-]{36}/;

export interface SharedLogOptions {
  readonly makeDirectory: (directory: string) => Promise<void>;
  /** Throws where this process must not write. */
  readonly requireWritable: () => void;
}

/**
 * Lets the appends of many sessions share one sync. Each is written to its own log as ever, so every reader sees it, and
 * under load is made durable by a copy here. The copy is needed only after a power loss, and goes with the lease.
 */
export class SharedLog {
  readonly #root: string;
  readonly #directory: string;
  readonly #options: SharedLogOptions;
  readonly #segments = new Set<Segment>();
  readonly #recoveries = new Serial();
  #current: Segment | undefined;
  #appending = 0;
  /** Once per process is enough: none outlives a power loss. It has the sessions that could not be made whole. */
  #firstLook: Promise<ReadonlySet<string>> | undefined;

  constructor(root: string, options: SharedLogOptions) {
    this.#root = root;
    this.#directory = join(root, SHARED_DIRECTORY);
    this.#options = options;
  }

  /** Makes durable the lines that the lease's holder has just written after durable ones: here, or by `syncOwn`. */
  async sync(directory: string, position: number, bytes: Buffer, syncOwn: () => Promise<void>): Promise<void> {
    const name = basename(directory);
    const isWorthIt = this.#appending >= OWN_SYNCS_AT_ONCE && bytes.length <= PIECE_BYTES;
    const segment = isWorthIt && isSealed(bytes) && SESSION_DIRECTORY.test(name) ? this.#segment() : undefined;
    this.#appending += 1;
    try {
      if (!segment) return await syncOwn();
      await segment.add({ name, position, bytes }).catch(() => {
        void this.#retire(segment);
        return syncOwn();
      });
    } finally {
      this.#appending -= 1;
    }
  }

  /** From here on, the session's own log is whole and durable, and no segment has anything of it. */
  async release(directory: string): Promise<void> {
    const name = basename(directory);
    for (const segment of this.#segments)
      if (segment.has(name) && !(await segment.release(name))) await this.#retire(segment);
    try {
      await this.recover();
    } catch (error) {
      // Other sessions' trouble must not keep this one from being written, or from being erased to make room.
      if (!isDiskFull({ cause: error }) || readPieces(await this.#abandoned()).some((piece) => piece.name === name))
        throw error;
    }
  }

  /** Empties the segments that nobody looks after into their sessions' logs. */
  async recover(): Promise<void> {
    if ((await this.#abandoned()).length === 0) return;
    this.#options.requireWritable();
    await this.#recoveries.run(undefined, async () => {
      const locks = [await FileLock.wait(join(this.#directory, 'recovery.lock'), () => {}, `recovering ${this.#root}`)];
      try {
        const paths: string[] = [];
        for (const path of await this.#abandoned()) {
          if (statIfPresent(path)) {
            // Again, now that the file is known to be there: its process locks first.
            if (!(await FileLock.isTaken(path + LOCK_SUFFIX))) paths.push(path);
            continue;
          }
          // A lock alone may be a new segment's, which its process is about to take.
          const lock = await FileLock.take(path + LOCK_SUFFIX, () => {});
          if (!lock) continue;
          locks.push(lock);
          paths.push(path);
        }
        await replay(this.#root, readPieces(paths));
        await removeSegments(paths);
      } finally {
        for (const lock of locks) lock.release();
      }
    });
  }

  /** Writes only if a power loss has cost a log something. Where it cannot, it refuses only `directory`, if that is one. */
  async beforeReading(directory?: string): Promise<void> {
    const lacking = await (this.#firstLook ??= this.#look().catch((error: unknown) => {
      this.#firstLook = undefined;
      throw error;
    }));
    if (directory === undefined || !lacking.has(basename(directory))) return;
    await this.recover().catch((cause: unknown) => {
      const message =
        `The last records of ${directory} lie in ${this.#directory} since a power loss or a snapshot, and could not be ` +
        `put back (${systemCodeOf(cause) ?? 'failed'}). Open the data, or a copy of it, where it can be written.`;
      throw new TansrSdkError('storage_failed', message, { cause });
    });
  }

  async #look(): Promise<ReadonlySet<string>> {
    const lacking = await findLacking(this.#root, readPieces(await this.#abandoned()));
    if (lacking.size > 0)
      await this.recover().then(
        () => lacking.clear(),
        () => {},
      );
    return lacking;
  }

  async #abandoned(): Promise<string[]> {
    const names = statIfPresent(this.#directory) ? fs.readdirSync(this.#directory) : [];
    const paths: string[] = [];
    for (const name of new Set(names.flatMap((one) => SEGMENT_NAME.exec(one)?.[0] ?? []))) {
      const path = join(this.#directory, name);
      if (!(await FileLock.isTaken(path + LOCK_SUFFIX))) paths.push(path);
    }
    return paths;
  }

  #segment(): Segment | undefined {
    const current = this.#current;
    if (current?.isOpen && current.sizeBytes < SEGMENT_BYTES) return current;
    if (current) void this.#retire(current);
    this.#current = undefined;
    if (this.#segments.size >= MOST_SEGMENTS) return undefined;
    this.#current = new Segment(this.#directory, () => this.#options.makeDirectory(this.#directory));
    this.#segments.add(this.#current);
    return this.#current;
  }

  /** After a failure its file is abandoned, and `recover` reports whatever still stands in the way. */
  async #retire(segment: Segment): Promise<void> {
    await segment.retire().catch(() => {});
    this.#segments.delete(segment);
    if (this.#current === segment) this.#current = undefined;
  }
}

function readPieces(paths: readonly string[]): Piece[] {
  return paths.flatMap((path) => piecesIn(ifPresent(() => fs.readFileSync(path)) ?? Buffer.alloc(0)));
}
