import fs from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { LRUCache } from 'lru-cache';
import { TansrSdkError } from '../../errors.js';
import { mapPaced } from '../../lifecycle/pace.js';
import type { DriverLease, JournalDriver, Latest, StoredBlob, StoredLog, StoredSession, Whose } from '../driver.js';
import { isCurrentFormat } from '../line.js';
import { documentBytes, ifPresent, makeDirectory, readAt, readText, replaceFile, syncDirectory } from './disk.js';
import { FILE_MODE, statIfPresent } from './disk.js';
import { FileLease, type LeaseContext } from './file-lease.js';
import { sessionNames } from './index-files.js';
import { blobPath, pathIn, readHeader, hasLog, sessionDirectory } from './layout.js';
import { FILES, listBlobs, sessionFiles, statSession, updatedAtOf, versionOf } from './layout.js';
import { LineFile } from './line-file.js';
import { FileLock } from './lock.js';
import { openLogFile } from './log-name.js';
import { OwnerIndex } from './owner-index.js';
import { SharedLog } from './shared-log.js';
import { SharedWriter } from './shared-writer.js';

/** A journal in a directory, with one directory for each session. */
export class FileDriver implements JournalDriver {
  readonly location: string;
  readonly #medium: string;
  readonly #shared: LeaseContext;

  /** Drivers that are given one `writer` share their syncs. */
  constructor(directory: string, writer: SharedWriter = new SharedWriter()) {
    this.location = resolve(directory);
    this.#medium = join(this.location, 'medium.json');
    const mayIndex = async (): Promise<boolean> => {
      // The index takes its times from the logs.
      await sharedLog.beforeReading();
      // Format 1 is read as it is.
      return !this.#anotherUser() && isCurrentFormat((await this.readMedium()) ?? '');
    };
    const index = new OwnerIndex(this.location, mayIndex);
    const sharedLog: SharedLog = new SharedLog(this.location, {
      writer,
      makeDirectory: (path) => index.make(path),
      requireWritable: () => this.#refuseAnotherUsers(),
    });
    this.#shared = { durableLogs: new LRUCache({ max: 1024 }), index, sharedLog };
  }

  locationOf(sessionId: string): string {
    return sessionDirectory(this.location, sessionId);
  }

  async readMedium(): Promise<string | undefined> {
    return readText(this.#medium)?.trim();
  }

  async updateMedium(change: (current: string | undefined) => Promise<string>): Promise<void> {
    this.#refuseAnotherUsers();
    const firstMade = makeDirectory(this.location) ?? this.location;
    const lock = await FileLock.wait(
      join(this.location, 'medium.lock'),
      () => makeDirectory(this.location),
      `setting up ${this.location}`,
    );
    try {
      const current = await this.readMedium();
      const next = await change(current);
      if (next === current) return;
      if (current === undefined) {
        // Before the document, whose presence tells later writers that the path to it is durable.
        for (
          let made = this.location;
          made.length >= firstMade.length && made !== dirname(made);
          made = dirname(made)
        ) {
          await syncDirectory(dirname(made));
        }
      }
      await replaceFile(this.#medium, documentBytes(next));
    } finally {
      lock.release();
    }
  }

  list(): Promise<StoredSession[]> {
    return this.#fromEach(undefined, (directory) => statSession(directory, true));
  }

  async listOf({ endUserId, exhaustive = true }: Whose): Promise<StoredSession[]> {
    return this.#statCandidates(await this.#shared.index.candidates(endUserId, exhaustive));
  }

  async listLatest(count: number, endUserId: string | null | undefined): Promise<Latest<StoredSession>> {
    const isAll = count === Infinity && endUserId === undefined;
    const latest = isAll ? undefined : await this.#shared.index.latest(count, endUserId);
    return { sessions: await this.#statCandidates(latest?.sessions), afterMs: latest?.afterMs ?? -Infinity };
  }

  verifyIndex(): Promise<string[]> {
    return this.#shared.index.verify();
  }

  async listRemains(): Promise<string[]> {
    // A killed process's shared log may have records of a directory that has been moved away since.
    await this.#shared.sharedLog.recover();
    return this.#fromEach(await this.#shared.index.unsettled(), async (directory) => {
      const files = hasLog(directory) ? [] : sessionFiles(directory);
      return files.length > 0 && !files.includes(FILES.intent) ? directory : undefined;
    });
  }

  statEach(sessionIds: readonly string[]): Promise<StoredSession[]> {
    return this.#fromEach(sessionIds, (sessionId) => this.stat(sessionId));
  }

  async stat(sessionId: string): Promise<StoredSession | undefined> {
    await this.#shared.sharedLog.beforeReading();
    return statSession(this.locationOf(sessionId));
  }

  async read(sessionId: string): Promise<StoredLog | undefined> {
    const directory = this.locationOf(sessionId);
    await this.#shared.sharedLog.beforeReading(directory);
    const location = pathIn(directory, 'log');
    const fd = openLogFile(location);
    if (fd === undefined) return undefined;
    let log: StoredLog | undefined;
    try {
      // In this order, so that the header has the key of every record that is seen.
      const stats = fs.fstatSync(fd);
      const header = readHeader(directory);
      if (header === undefined) return undefined;
      const file = await LineFile.open(fd, stats.size);
      return (log = {
        location,
        header,
        updatedAtMs: updatedAtOf(file, stats),
        version: versionOf(stats),
        tornBytes: stats.size - file.length,
        forwards: (firstSequence) => file.forwards(firstSequence),
        backwards: (beforeSequence) => file.backwards(beforeSequence),
        close: () => file.close(),
      });
    } finally {
      if (!log) fs.closeSync(fd);
    }
  }

  async readBlob(sessionId: string, name: string): Promise<Buffer | undefined> {
    const fd = ifPresent(() => fs.openSync(blobPath(this.locationOf(sessionId), name), 'r'));
    if (fd === undefined) return undefined;
    try {
      return await readAt(fd, 0, fs.fstatSync(fd).size);
    } finally {
      fs.closeSync(fd);
    }
  }

  async listBlobs(sessionId: string): Promise<StoredBlob[]> {
    return listBlobs(this.locationOf(sessionId));
  }

  lease(sessionId: string): Promise<DriverLease | undefined> {
    return this.leaseAt(this.locationOf(sessionId));
  }

  async leaseAt(directory: string): Promise<DriverLease | undefined> {
    this.#refuseAnotherUsers();
    return FileLease.take(directory, this.#shared);
  }

  isLeased(sessionId: string): Promise<boolean> {
    return FileLock.isTaken(pathIn(this.locationOf(sessionId), 'lock'));
  }

  async holderOf(sessionId: string): Promise<string | undefined> {
    const path = pathIn(this.locationOf(sessionId), 'holder');
    // A holder that was killed has left its file, but not its lock.
    return statIfPresent(path) && (await this.isLeased(sessionId)) ? readText(path) : undefined;
  }

  async askToClose(sessionId: string): Promise<void> {
    const directory = this.locationOf(sessionId);
    if (!statIfPresent(pathIn(directory, 'holder'))) return;
    this.#refuseAnotherUsers();
    ifPresent(() => fs.writeFileSync(pathIn(directory, 'closeRequest'), '', { mode: FILE_MODE }));
  }

  async askedToClose(sessionIds: readonly string[]): Promise<string[]> {
    return sessionIds.filter((sessionId) => statIfPresent(pathIn(this.locationOf(sessionId), 'closeRequest')));
  }

  /** Without them, every session. */
  #statCandidates(candidates: readonly string[] | undefined): Promise<StoredSession[]> {
    return this.#fromEach(candidates, async (directory) => {
      const stored = await statSession(directory, true);
      // If its log was removed by hand, only this tells a sweep of the rest.
      if (!stored && candidates) await this.#shared.index.unsettle(directory);
      return stored;
    });
  }

  /** Without `some`, from every session's directory. */
  async #fromEach<T>(
    some: readonly string[] | undefined,
    describe: (one: string) => Promise<T | undefined>,
  ): Promise<T[]> {
    await this.#shared.sharedLog.beforeReading();
    return mapPaced(some ?? (await sessionNames(this.location)).map((name) => this.location + sep + name), describe);
  }

  /** Root could write here, but the app could never again open the files that root had made. */
  #refuseAnotherUsers(): void {
    const uid = this.#anotherUser();
    if (!uid) return;
    throw new TansrSdkError(
      'storage_failed',
      `${this.location} belongs to the user ${uid}, who could not open files that root writes there. ` +
        `Run this as that user, for example with sudo -u '#${uid}'.`,
    );
  }

  #anotherUser(): number | undefined {
    return process.geteuid?.() === 0 ? statIfPresent(this.#medium)?.uid : undefined;
  }
}
