import fs from 'node:fs';
import { basename, join, sep } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { mapPaced, pace } from '../../lifecycle/pace.js';
import { Serial } from '../../lifecycle/serial.js';
import type { Latest } from '../driver.js';
import { discard, ifPresent, makeDirectory, removeIfEmpty, statIfPresent } from './disk.js';
import { bootTimeMs, BUCKETS, IndexFiles, isWhole, leadsAsWell, nameIn } from './index-files.js';
import { sessionNames, sumOf, timeIn, type Markers } from './index-files.js';
import { pathIn, SESSION_DIRECTORY } from './layout.js';
import { FileLock } from './lock.js';

/** Fewer sessions are read about as fast as an index is. */
export const INDEXED_FROM: number = 256;
/** After this, the holder is taken for frozen, and work goes on without the index. */
const LOCK_WAIT_MS = 2000;
/** Markers that a rebuild mends before it lets other processes have the lock. */
const MEND_SLICE = 256;
const MEND_PAUSE_MS = 3;
const BUCKETS_AT_ONCE = 16;

/**
 * Which session directories may be whose, and when each was last used. It is believed only while the medium's directory bears the stamp that our own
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
  async candidates(endUserId: string | null, exhaustive: boolean): Promise<string[] | undefined> {
    return this.#directoriesOf(await this.#read(exhaustive, () => this.#files.markersFor(endUserId)));
  }

  /** Of that end user's `candidates`, or of all directories: those that may be in use, and the `count` latest others. */
  async latest(count: number, endUserId: string | null | undefined): Promise<Latest<string> | undefined> {
    const markers = await (endUserId === undefined
      ? this.#everyMarker()
      : this.#read(false, () => this.#files.markersFor(endUserId)));
    if (!markers) return undefined;
    const times = await mapPaced(markers, timeIn);
    const resting = Float64Array.from(times.filter(Number.isFinite)).sort();
    const afterMs = resting[resting.length - 1 - count] ?? -Infinity;
    const later = markers.filter((_marker, index) => (times[index] as number) > afterMs);
    return { sessions: this.#directoriesOf(later) as string[], afterMs };
  }

  /** Among them are all the directories that have no log. */
  async unsettled(): Promise<string[] | undefined> {
    return this.#directoriesOf(await this.#read(false, () => this.#files.unsettledNames()));
  }

  /** Compares it with every header, and mends it. Gives the directories that a listing could have missed. */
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
    // The write stands, and so does the marker.
    await this.mark(directory, 'busy').catch(() => {});
  }

  unsettle(directory: string): Promise<void> {
    return this.mark(directory, 'unsettled');
  }

  /** A lease's holder says `busy` before it changes the log, and `resting` after its last write. */
  async mark(directory: string, state: keyof Markers): Promise<void> {
    await this.#maintain(async () => {
      const [name] = namesAt(directory);
      if (!name || !statIfPresent(directory)) return;
      const markers = await this.#files.markersOf(name);
      const found = this.#files.find(markers);
      if (!found) throw new Error('The directory has no marker');
      try {
        if (found !== markers[state]) fs.renameSync(found, markers[state]);
      } catch (error) {
        // Even on a full disk, the owner's tag must not outlive the session.
        this.#files.dropState();
        discard(found);
        throw error;
      }
    });
  }

  #directoriesOf(markers: readonly string[] | undefined): string[] | undefined {
    return markers && Array.from(new Set(markers.map(nameIn)), (name) => this.#root + sep + name);
  }

  /** Writers get the lock between the buckets. A marker leaves its bucket only for `unsettled`, which is read with each. */
  async #everyMarker(): Promise<string[] | undefined> {
    const files = this.#files;
    const markers: string[][] = [];
    for (let start = 0; start < BUCKETS.length; start += BUCKETS_AT_ONCE) {
      const some = await this.#read(false, () => [
        ...BUCKETS.slice(start, start + BUCKETS_AT_ONCE).flatMap((bucket) => files.markersIn(bucket)),
        ...files.unsettledNames(),
      ]);
      if (!some) return undefined;
      markers.push(some);
      await pace();
    }
    return markers.flat();
  }

  /** False where there is no index, or it has been given up until its rebuild. */
  async #maintain(change: () => void | Promise<void>): Promise<boolean> {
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
      return await this.#queues.run('rebuild', async () => (await attempt()) ?? ((await this.#rebuild()) && attempt()));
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
        if (found?.length !== 1 || found[0] !== (await this.#rightMarker(name, key)).right) doubtful.push(name);
        await pace();
      }
      const misfiled: string[] = [];
      for (let start = 0; start < doubtful.length; start += MEND_SLICE) {
        if (start > 0) await setTimeout(MEND_PAUSE_MS);
        await this.#locked(async () => {
          for (const name of doubtful.slice(start, start + MEND_SLICE)) {
            if (await this.#mend(name, markers.get(name) ?? [], key)) misfiled.push(name);
            await pace();
          }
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

  /** Leaves the one marker that the directory should have, or none if it is gone. True if a listing could miss it. */
  async #mend(name: string, listed: readonly string[], key: string): Promise<boolean> {
    const { right, markers } = await this.#rightMarker(name, key);
    const present = [...new Set([...listed, ...Object.values(markers)])].filter((marker) => statIfPresent(marker));
    if (right && !present.includes(right)) this.#files.addMarker(right);
    for (const marker of present) if (marker !== right) ifPresent(() => fs.unlinkSync(marker));
    if (!right || right === markers.unsettled) return false;
    return !present.some((marker) => marker === markers.unsettled || leadsAsWell(marker, right));
  }

  async #rightMarker(name: string, key: string): Promise<{ right: string | undefined; markers: Markers }> {
    const directory = this.#root + sep + name;
    // First: a holder that lets go after this has written all that is read next, or is taken to be at it still.
    const isHeld = await FileLock.isTaken(pathIn(directory, 'lock'));
    const markers = await this.#files.markersOf(name, key);
    const whileHeld = isHeld && (statIfPresent(markers.unsettled) ? markers.unsettled : markers.busy);
    return { right: statIfPresent(directory) && (whileHeld || markers.resting), markers };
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
