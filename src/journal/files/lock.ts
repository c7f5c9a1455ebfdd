import fs from 'node:fs';
import { setTimeout } from 'node:timers/promises';
import { TansrSdkError } from '../../errors.js';
import { loadLocking, type Locking } from '../../input/native.js';
import { Budget } from '../../lifecycle/budget.js';
import { FILE_MODE, ifPresent, statIfPresent } from './disk.js';

/** Beyond this, a missing directory is not a race but a fault, such as a dangling link. */
const MOST_ATTEMPTS = 100;

/** Longer than `isTaken` keeps a free lock. */
const PROBE_MS = 2;

const POLL_MS = 5;
/** Long enough for the holder to wait out a keyring. */
const WAIT_MS = 60_000;

/** An OS lock on a file. It excludes other processes and descriptors, and dies with its process. */
export class FileLock {
  readonly #path: string;
  readonly #locking: Locking;
  readonly #inode: number;
  #fd: number | undefined;

  private constructor(path: string, fd: number, native: Locking) {
    this.#path = path;
    this.#fd = fd;
    this.#inode = fs.fstatSync(fd).ino;
    this.#locking = native;
  }

  /** `undefined` if it is held. `prepare` makes the file's directory, again if its last holder has just removed it. */
  static async take(path: string, prepare: () => void): Promise<FileLock | undefined> {
    const native = await loadLocking();
    const open = (): number => fs.openSync(path, fs.constants.O_RDWR | fs.constants.O_CREAT, FILE_MODE);
    for (let attempt = 1; ; attempt += 1) {
      prepare();
      const fd = attempt < MOST_ATTEMPTS ? ifPresent(open) : open();
      if (fd === undefined) continue;
      let kept = false;
      try {
        if (!native.tryLock(fd) && !(await setTimeout(PROBE_MS).then(() => native.tryLock(fd)))) return undefined;
        const lock = new FileLock(path, fd, native);
        // The last holder may have unlinked the file between our open and our lock.
        kept = lock.held;
        if (kept) return lock;
      } finally {
        if (!kept) fs.closeSync(fd);
      }
    }
  }

  /** `take`, once it is free. `doing` says what its holder would be at. */
  static async wait(path: string, prepare: () => void, doing: string): Promise<FileLock> {
    const wait = new Budget({ timeoutMs: WAIT_MS });
    while (!wait.spent) {
      const lock = await FileLock.take(path, prepare);
      if (lock) return lock;
      await wait.sleep(POLL_MS);
    }
    throw new TansrSdkError('timeout', `Another process has been ${doing} for a minute. End it.`);
  }

  /** Whether anyone has it now. Creates nothing. */
  static async isTaken(path: string): Promise<boolean> {
    const native = await loadLocking();
    const fd = ifPresent(() => fs.openSync(path, 'r'));
    if (fd === undefined) return false;
    try {
      if (!native.tryLock(fd, { shared: true })) return true;
      native.unlock(fd);
      return false;
    } finally {
      fs.closeSync(fd);
    }
  }

  /** Whether the path still names the locked file. The open descriptor keeps its inode from being reused. */
  get held(): boolean {
    return this.#fd !== undefined && statIfPresent(this.#path)?.ino === this.#inode;
  }

  release(): void {
    const fd = this.#fd;
    if (fd === undefined) return;
    this.#fd = undefined;
    try {
      // Closing is not enough while a child between fork and exec shares the descriptor.
      this.#locking.unlock(fd);
    } finally {
      fs.closeSync(fd);
    }
  }
}
