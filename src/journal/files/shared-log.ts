import fs from 'node:fs';
import { basename, join } from 'node:path';
import { systemCodeOf, TansrSdkError } from '../../errors.js';
import { Serial } from '../../lifecycle/serial.js';
import { isDiskFull } from '../faults.js';
import { ifPresent, statIfPresent, syncFile, withFile } from './disk.js';
import { eraseFrames, piecesIn, type Piece, type Span } from './frames.js';
import { FileLock } from './lock.js';
import { findLacking, replay } from './replay.js';
import { LOCK_SUFFIX, removeSegments, SEGMENT_NAME, type Member } from './segment.js';
import { SharedWriter, type Append } from './shared-writer.js';

export const SHARED_DIRECTORY: string = 'shared.log';

export interface SharedLogOptions {
  readonly writer: SharedWriter;
  readonly makeDirectory: (directory: string) => Promise<void>;
  /** Throws where this process must not write. */
  readonly requireWritable: () => void;
}

/**
 * Lets appends share one sync, across sessions and media. Each is written to its own log as ever, so every reader sees it,
 * and is made durable by a copy here. The copy is needed only after a power loss, and goes with the lease.
 */
export class SharedLog {
  readonly #root: string;
  readonly #directory: string;
  readonly #options: SharedLogOptions;
  readonly #member: Member;
  /** The last one takes the appends: a medium that cannot share a file with the others goes on by itself. */
  readonly #writers: SharedWriter[];
  readonly #recoveries = new Serial();
  /** Once per process is enough: none outlives a power loss. It has the sessions that could not be made whole. */
  #firstLook: Promise<ReadonlySet<string>> | undefined;

  constructor(root: string, options: SharedLogOptions) {
    this.#root = root;
    this.#directory = join(root, SHARED_DIRECTORY);
    this.#options = options;
    this.#writers = [options.writer];
    this.#member = {
      directory: this.#directory,
      makeDirectory: () => options.makeDirectory(this.#directory),
      cannotLink: () => void this.#writers.push(new SharedWriter()),
    };
  }

  sync(append: Append): Promise<void> {
    return (this.#writers.at(-1) as SharedWriter).sync(this.#member, append);
  }

  /** From here on, the session's own log is whole and durable, and no segment has anything of it. */
  async release(name: string): Promise<void> {
    for (const writer of this.#writers) await writer.release(this.#member, name);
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
        for (const path of paths) await eraseFromOtherMedia(path);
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
}

/** Those of the medium in which the files lie. */
export function readPieces(paths: readonly string[]): (Piece & Span)[] {
  return paths.flatMap((path) => {
    const member = Number(SEGMENT_NAME.exec(basename(path))?.[1] ?? 0);
    return piecesIn(ifPresent(() => fs.readFileSync(path)) ?? Buffer.alloc(0), member);
  });
}

/** The file may live on under another medium's name, until that one is recovered. */
async function eraseFromOtherMedia(path: string): Promise<void> {
  if ((statIfPresent(path)?.nlink ?? 0) <= 1) return;
  await withFile(path, 'r+', (fd) => {
    eraseFrames(fd, readPieces([path]));
    return syncFile(fd);
  });
}
