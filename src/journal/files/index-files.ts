import { createHmac, randomBytes } from 'node:crypto';
import fs from 'node:fs';
import os from 'node:os';
import { basename, dirname, join, sep } from 'node:path';
import { endUserIn, lastChangeOf, type Header } from '../header.js';
import { decodeDocument, encodeDocument } from '../line.js';
import { FILE_MODE, ifPresent, makeDirectory, readText, statIfPresent, writeAt } from './disk.js';
import { pathIn, readHeader, SESSION_DIRECTORY, statLog } from './layout.js';

/** What the markers were last known to agree with. */
export interface IndexState {
  /** Of the medium's directory. Whoever adds, removes or renames a session's directory changes it. */
  readonly stamp: string;
  /** Of the session directories' names. */
  readonly sum: number;
  /** The names have been summed since we last changed them. */
  readonly isSummed: boolean;
  /** Set once every directory has its marker. Nothing here is synced, so it holds only until the machine restarts. */
  readonly bootedAtMs?: number;
}

/** The names that one directory's marker can have, by what that directory holds now. */
export interface Markers {
  /** While its owner is unknown, or may be changing. */
  readonly unsettled: string;
  /** While it may be written. */
  readonly busy: string;
  readonly resting: string;
}

export const INDEX_DIRECTORY: string = 'owners.index';

const UNSETTLED = 'unsettled';
export const BUCKETS: readonly string[] = Array.from({ length: 256 }, (_, bucket) =>
  bucket.toString(16).padStart(2, '0'),
);
const KEY_DIGITS = 32;
const TAG_DIGITS = 16;
const NAME_DIGITS = 32;
const SUM_MODULUS = 2 ** 48;
/** It is overwritten in place: ext4 flushes a file that was truncated. */
const STATE_BYTES = 320;
/** More than the coarsest time of any file system. */
const BACKDATE_MS = 10_000;
const BOOT_TOLERANCE_MS = 3000;

/**
 * The files of the index. Each session directory has one empty file, its marker. At rest that is
 * `<bucket>/<tag>.<last use>.<name>`, where the tag is a keyed hash of its end user; while it may be written,
 * `<bucket>/<tag>.<name>`; and `unsettled/<name>` while its end user is unknown or may be changing.
 */
export class IndexFiles {
  readonly directory: string;
  readonly #root: string;
  readonly #state: string;
  readonly #key: string;

  constructor(root: string) {
    this.#root = root;
    this.directory = join(root, INDEX_DIRECTORY);
    this.#state = join(this.directory, 'state.json');
    this.#key = join(this.directory, 'key');
  }

  get exist(): boolean {
    return statIfPresent(this.directory) !== undefined;
  }

  /** Makes what is missing, and a state that awaits its markers. Gives the session directories' names. */
  async begin(): Promise<string[]> {
    fs.writeFileSync(this.#state, '', { mode: FILE_MODE });
    for (const bucket of [UNSETTLED, ...BUCKETS]) makeDirectory(join(this.directory, bucket));
    if (readText(this.#key)?.length !== KEY_DIGITS)
      fs.writeFileSync(this.#key, randomBytes(KEY_DIGITS / 2).toString('hex'), { mode: FILE_MODE });
    this.#requireDirectoryTimes();
    const stamp = this.restamp();
    const names = await sessionNames(this.#root);
    this.writeState({ stamp, sum: sumOf(names), isSummed: true });
    return names;
  }

  /** `undefined` if it is missing or damaged, or someone else has changed the medium's directory since. */
  readState(): IndexState | undefined {
    const state = decodeDocument<IndexState>(readText(this.#state) ?? '');
    return state?.stamp === this.#stamp() ? state : undefined;
  }

  /** It never brings back a state that was dropped. */
  writeState(state: IndexState): void {
    const fd = fs.openSync(this.#state, 'r+');
    try {
      writeAt(fd, 0, Buffer.from(encodeDocument(state).padEnd(STATE_BYTES)));
    } finally {
      fs.closeSync(fd);
    }
  }

  /** The next reader rebuilds the index. This needs neither the lock nor free space. */
  dropState(): void {
    ifPresent(() => fs.unlinkSync(this.#state));
  }

  /** Sets the directory's time back, so that a change within the same tick of the clock shows too. */
  restamp(): string {
    const earlier = new Date(Date.now() - BACKDATE_MS);
    fs.utimesSync(this.#root, earlier, earlier);
    return this.#stamp();
  }

  unsettledMarker(name: string): string {
    return this.directory + sep + UNSETTLED + sep + name;
  }

  async markersOf(name: string, key: string = this.readKey()): Promise<Markers> {
    const directory = this.#root + sep + name;
    const unsettled = this.unsettledMarker(name);
    const log = await statLog(pathIn(directory, 'log'), false);
    const header = (log && readHeader(directory)) ?? '';
    const named = endUserIn(header);
    if (!log || !named) return { unsettled, busy: unsettled, resting: unsettled };
    const tag = tagOf(key, named.endUserId);
    const start = `${this.directory}${sep}${tag.slice(0, 2)}${sep}${tag}`;
    const usedAtMs = Math.ceil(log.updatedAtMs ?? lastChangeOf(log, decodeDocument<Header>(header)));
    const busy = `${start}.${name}`;
    return { unsettled, busy, resting: usedAtMs >= 0 ? `${start}.${usedAtMs}.${name}` : busy };
  }

  /** The one that is there, even with the time of a log that has since been replaced by hand. */
  find({ unsettled, busy, resting }: Markers): string | undefined {
    const expected = [resting, busy, unsettled].find((marker) => statIfPresent(marker));
    if (expected || busy === unsettled) return expected;
    const stale = fs.readdirSync(dirname(busy)).find((marker) => nameIn(marker) === nameIn(busy));
    return stale && dirname(busy) + sep + stale;
  }

  readKey(): string {
    const key = readText(this.#key);
    if (key?.length !== KEY_DIGITS) throw new Error('The index has lost its key');
    return key;
  }

  addMarker(marker: string): void {
    fs.closeSync(fs.openSync(marker, 'a', FILE_MODE));
  }

  unsettledNames(): string[] {
    return this.markersIn(UNSETTLED);
  }

  /** The markers of that end user, of the headers that name nobody, and the unsettled ones. */
  markersFor(endUserId: string | null): string[] {
    const key = this.readKey();
    const tagged = [tagOf(key, endUserId), tagOf(key, undefined)].flatMap((tag) =>
      this.markersIn(tag.slice(0, 2)).filter((marker) => marker.startsWith(tag)),
    );
    return [...tagged, ...this.unsettledNames()];
  }

  markersIn(bucket: string): string[] {
    return fs.readdirSync(this.directory + sep + bucket).filter((marker) => SESSION_DIRECTORY.test(nameIn(marker)));
  }

  /** By the name of their session's directory. */
  async allMarkers(): Promise<Map<string, string[]>> {
    const markers = new Map<string, string[]>();
    for (const bucket of [...BUCKETS, UNSETTLED]) {
      const directory = join(this.directory, bucket);
      for (const marker of await fs.promises.readdir(directory)) {
        const name = nameIn(marker);
        if (SESSION_DIRECTORY.test(name)) markers.getOrInsert(name, []).push(directory + sep + marker);
      }
    }
    return markers;
  }

  #stamp(): string {
    const { ino, nlink, mtimeMs, ctimeMs } = fs.statSync(this.#root);
    return `${ino} ${nlink} ${mtimeMs} ${ctimeMs}`;
  }

  /** FAT and some network file systems leave a directory's time alone when its names change. */
  #requireDirectoryTimes(): void {
    const probe = `${this.directory}.tmp`;
    const before = this.restamp();
    this.addMarker(probe);
    fs.unlinkSync(probe);
    if (this.#stamp() === before) throw new Error(`${basename(this.#root)} does not show when it has changed`);
  }
}

export async function sessionNames(root: string): Promise<string[]> {
  const names = statIfPresent(root) ? await fs.promises.readdir(root) : [];
  return names.filter((name) => SESSION_DIRECTORY.test(name));
}

/** The names are hashes, so their sum stands for the set. */
export function sumOf(names: readonly string[], start = 0, sign: 1 | -1 = 1): number {
  return names.reduce((sum, name) => (sum + SUM_MODULUS + sign * parseInt(name.slice(-12), 16)) % SUM_MODULUS, start);
}

export function bootTimeMs(): number {
  return Math.round(Date.now() - os.uptime() * 1000);
}

export function isWhole(state: IndexState | undefined): state is IndexState {
  return Math.abs((state?.bootedAtMs ?? Infinity) - bootTimeMs()) < BOOT_TOLERANCE_MS;
}

function tagOf(key: string, endUserId: string | null | undefined): string {
  return createHmac('sha256', key).update(JSON.stringify({ endUserId })).digest('hex').slice(0, TAG_DIGITS);
}

export function nameIn(marker: string): string {
  return marker.slice(-NAME_DIGITS);
}

/** Its session was not used later than this. */
export function timeIn(marker: string): number {
  return Number(/\.(\d+)\.[\da-f]+$/.exec(marker)?.[1] ?? Infinity);
}

/** Whether a listing that would go by the marker `right` finds the directory by `marker` too. */
export function leadsAsWell(marker: string, right: string): boolean {
  const ownerIn = (one: string): string => basename(one).slice(0, TAG_DIGITS);
  return ownerIn(marker) === ownerIn(right) && (timeIn(right) === Infinity || timeIn(marker) >= timeIn(right));
}
