import fs from 'node:fs';
import { basename, join, sep } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { pace } from '../../lifecycle/pace.js';
import { Serial } from '../../lifecycle/serial.js';
import { discard, ifPresent, makeDirectory, removeIfEmpty, statIfPresent } from './disk.js';
import { bootTimeMs, IndexFiles, isWhole, sessionNames, sumOf } from './index-files.js';
import { pathIn, SESSION_DIRECTORY } from './layout.js';
import { FileLock } from './lock.js';

/** Fewer sessions are read about as fast as an index is. */
export const INDEXED_FROM: number = 256;
/** After this, the holder is taken for frozen, and work goes on without the index. */
const LOCK_WAIT_MS = 2000;
/** Markers that a rebuild mends before it lets other processes have the lock. */
const MEND_SLICE = 256;
const MEND_PAUSE_MS = 3;

/**
 * Which session directories may be whose. It is believed only while the medium's directory bears the stamp that our own
 * last change left on it. Anything else, be it a crash, an older version, a person with `mv` or a failure here, makes the
 * next reader rebuild it. A reader that can do neither gets `undefined`, and reads every directory.
 */
export class OwnerIndex {
  readonly #root: string;
  readonly #files: IndexFiles;
  readonly #mayBuild: () => Promise<boolean>;
  readonly #queues = new Serial<'lock' | 'rebuild'>();

  constructor(root: string, mayBuild: () => Promise<boolean>) {
    this.#root = root;
    this.#files = new IndexFiles(root);
    this.#mayBuild = mayBuild;
  }

  /** The directories of that end user, and those that name nobody or cannot be read. */
  candidates(endUserId: string | null, exhaustive: boolean): Promise<string[] | undefined> {
    const files = this.#files;
    return this.#read(exhaustive, () => [
      ...new Set([...files.namesOf(endUserId), ...files.namesOf(undefined), ...files.unsettledNames()]),
    ]);
  }

  /** Among them are all the directories that have no log. */
  unsettled(): Promise<string[] | undefined> {
    return this.#read(false, () => this.#files.unsettledNames());
  }

  /** Compares it with every header, and mends it. Gives the directories that their owner would not have found. */
  async verify(): Promise<string[]> {
    if (!this.#files.exist || !(await this.unsettled())) return [];
    const misfiled = await this.#queues.run('rebuild', () => this.#rebuild());
    return (misfiled ?? []).map((name) => this.#root + sep + name);
  }

  /** Where there is an index. The caller still makes sure of the directory. */
  async make(directory: string): Promise<void> {
    if (statIfPresent(directory)) return;
    await this.#maintain(() => {
      const names = namesAt(directory);
      if (statIfPresent(directory)) return;
      this.#changeRoot(names, 1, () => {
        const isMade = makeDirectory(directory) !== undefined;
        for (const name of names) this.#files.addMarker(this.#files.unsettledMarker(name));
        return isMade;
      });
    });
  }

  /** Removes the directory, unless the next writer has moved in. */
  async remove(directory: string): Promise<void> {
    const isDone = await this.#maintain(() => {
      const names = namesAt(directory);
      this.#changeRoot(names, -1, () => {
        if (!removeIfEmpty(directory)) return false;
        for (const name of names) fs.unlinkSync(this.#files.unsettledMarker(name));
        return true;
      });
    });
    if (!isDone) removeIfEmpty(directory);
  }

  /** Runs a write that may change whose the directory is. Wherever it is cut short, everyone finds the directory. */
  async whileUnsettled(directory: string, write: () => Promise<void>): Promise<void> {
    await this.unsettle(directory);
    await write();
    await this.#maintain(() => {
      for (const name of namesAt(directory))
        fs.renameSync(this.#files.unsettledMarker(name), this.#files.markerOf(name));
      // The write stands, and so does the marker.
    }).catch(() => {});
  }

  async unsettle(directory: string): Promise<void> {
    await this.#maintain(() => {
      const [name] = namesAt(directory);
      if (!name || !statIfPresent(directory)) return;
      const [marker, unsettled] = [this.#files.markerOf(name), this.#files.unsettledMarker(name)];
      try {
        if (!statIfPresent(unsettled)) fs.renameSync(marker, unsettled);
      } finally {
        // Even on a full disk, the owner's tag must not outlive the session.
        if (marker !== unsettled && statIfPresent(marker)) {
          this.#files.dropState();
          discard(marker);
        }
      }
    });
  }

  /** False where there is no index, or it has been given up until its rebuild. */
  async #maintain(change: () => void): Promise<boolean> {
    if (!this.#files.exist) return false;
    try {
      await this.#locked(change);
      return true;
    } catch {
      this.#files.dropState();
      return false;
    }
  }

  /** The state comes last, so that a crash before it leaves a stamp that does not match. */
  #changeRoot(names: readonly string[], sign: 1 | -1, change: () => boolean): boolean {
    const state = this.#files.readState();
    if (!change()) return false;
    // Someone else's change between these lines gets our stamp. Only the sum shows it.
    const stamp = state && this.#files.restamp();
    if (stamp) this.#files.writeState({ ...state, stamp, sum: sumOf(names, state.sum, sign), isSummed: false });
    return true;
  }

  async #read(exhaustive: boolean, read: () => string[]): Promise<string[] | undefined> {
    const attempt = (): Promise<string[] | undefined> =>
      this.#locked(async () => {
        try {
          return (await this.#isBelieved(exhaustive)) ? read() : undefined;
        } catch {
          return undefined; // A part of it is missing, which a rebuild makes anew.
        }
      });
    try {
      if (!this.#files.exist && (await sessionNames(this.#root)).length < INDEXED_FROM) return undefined;
      if (!(await this.#mayBuild())) return undefined;
      makeDirectory(this.#files.directory);
      const names = await this.#queues.run(
        'rebuild',
        async () => (await attempt()) ?? ((await this.#rebuild()) && attempt()),
      );
      return names?.map((name) => this.#root + sep + name);
    } catch {
      // Read-only, full or locked. If the medium itself is at fault, reading every directory says so.
      return undefined;
    }
  }

  async #isBelieved(exhaustive: boolean): Promise<boolean> {
    const state = this.#files.readState();
    if (!isWhole(state)) return false;
    if (!exhaustive || state.isSummed) return true;
    if (sumOf(await sessionNames(this.#root)) !== state.sum) return false;
    this.#files.writeState({ ...state, isSummed: true });
    return true;
  }

  /** Writers go on meanwhile. Gives the names that lacked their marker; `undefined` if another process is at it. */
  async #rebuild(): Promise<string[] | undefined> {
    const files = this.#files;
    const lock = await FileLock.take(join(files.directory, 'rebuild.lock'), () => {});
    if (!lock) return undefined;
    try {
      const names = new Set(await this.#locked(() => files.begin()));
      const markers = await files.allMarkers();
      const key = files.readKey();
      const doubtful = [...markers.keys()].filter((name) => !names.has(name));
      for (const name of names) {
        const found = markers.get(name);
        if (found?.length !== 1 || found[0] !== files.markerOf(name, key)) doubtful.push(name);
        await pace();
      }
      const misfiled: string[] = [];
      for (let start = 0; start < doubtful.length; start += MEND_SLICE) {
        if (start > 0) await setTimeout(MEND_PAUSE_MS);
        await this.#locked(async () => {
          for (const name of doubtful.slice(start, start + MEND_SLICE))
            if (await this.#mend(name, markers.get(name) ?? [], key)) misfiled.push(name);
        });
      }
      await this.#locked(() => {
        const state = files.readState();
        if (state) files.writeState({ ...state, bootedAtMs: bootTimeMs() });
      });
      return misfiled;
    } finally {
      lock.release();
    }
  }

  /** Leaves the one marker that the directory should have, or none if it is gone. True if its owner could not find it. */
  async #mend(name: string, listed: readonly string[], key: string): Promise<boolean> {
    const files = this.#files;
    const directory = this.#root + sep + name;
    const unsettled = files.unsettledMarker(name);
    const wasUnsettled = statIfPresent(unsettled) !== undefined;
    const isChanging = wasUnsettled && (await FileLock.isTaken(pathIn(directory, 'lock')));
    const right = statIfPresent(directory) && (isChanging ? unsettled : files.markerOf(name, key));
    const isLacking = right !== undefined && !statIfPresent(right);
    if (isLacking) files.addMarker(right);
    for (const marker of wasUnsettled ? [...listed, unsettled] : listed)
      if (marker !== right) ifPresent(() => fs.unlinkSync(marker));
    return isLacking && !wasUnsettled && right !== unsettled;
  }

  #locked<T>(work: () => T | Promise<T>): Promise<T> {
    const giveUpAt = performance.now() + LOCK_WAIT_MS;
    return this.#queues.run('lock', async () => {
      do {
        // A try that fails has waited a moment.
        const lock = await FileLock.take(join(this.#files.directory, 'lock'), () => {});
        if (!lock) continue;
        try {
          return await work();
        } finally {
          lock.release();
        }
      } while (performance.now() < giveUpAt);
      throw new Error('The index is locked');
    });
  }
}

/** None for the ledger, whose directory is no session's. */
function namesAt(directory: string): string[] {
  return [basename(directory)].filter((name) => SESSION_DIRECTORY.test(name));
}
