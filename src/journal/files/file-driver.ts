import fs from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { TansrSdkError } from '../../errors.js';
import { Budget } from '../../lifecycle/budget.js';
import type { DriverLease, JournalDriver, StoredLog, StoredSession } from '../driver.js';
import { Recent } from '../recent.js';
import { documentBytes, ifPresent, makeDirectory, readAt, readText, replaceFile, syncDirectory } from './disk.js';
import { FileLease } from './file-lease.js';
import { blobPath, pathIn, readHeader, SESSION_DIRECTORY, sessionDirectory } from './layout.js';
import { statSession, versionOf } from './layout.js';
import { LineFile } from './line-file.js';
import { FileLock } from './lock.js';

/** Sessions described between two turns of the event loop. */
const LIST_SLICE = 256;
const MEDIUM_LOCK_POLL_MS = 5;
/** Long enough for the holder to wait out a keyring. */
const MEDIUM_LOCK_WAIT_MS = 60_000;

/** A journal in a directory, with one directory for each session. */
export class FileDriver implements JournalDriver {
  readonly location: string;
  readonly #medium: string;
  readonly #durableLogs = new Recent<number | undefined>();

  constructor(directory: string) {
    this.location = resolve(directory);
    this.#medium = join(this.location, 'medium.json');
  }

  directoryOf(sessionId: string): string {
    return sessionDirectory(this.location, sessionId);
  }

  async readMedium(): Promise<string | undefined> {
    return readText(this.#medium)?.trim();
  }

  async updateMedium(change: (current: string | undefined) => Promise<string>): Promise<void> {
    const firstMade = makeDirectory(this.location) ?? this.location;
    const lock = await this.#lockMedium();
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

  async list(): Promise<StoredSession[]> {
    const sessions: StoredSession[] = [];
    const names = ifPresent(() => fs.readdirSync(this.location)) ?? [];
    for (const [index, name] of names.entries()) {
      if (index % LIST_SLICE === LIST_SLICE - 1) await setImmediate();
      const session = SESSION_DIRECTORY.test(name) ? statSession(this.location + sep + name) : undefined;
      if (session) sessions.push(session);
    }
    return sessions;
  }

  async stat(sessionId: string): Promise<StoredSession | undefined> {
    return statSession(this.directoryOf(sessionId));
  }

  async read(sessionId: string): Promise<StoredLog | undefined> {
    const directory = this.directoryOf(sessionId);
    const location = pathIn(directory, 'log');
    const fd = ifPresent(() => fs.openSync(location, 'r'));
    if (fd === undefined) return undefined;
    let log: StoredLog | undefined;
    try {
      const header = readHeader(directory);
      if (header === undefined) return undefined;
      const stats = fs.fstatSync(fd);
      const file = await LineFile.open(fd, stats.size);
      return (log = {
        location,
        header,
        updatedAtMs: stats.mtimeMs,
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
    const fd = ifPresent(() => fs.openSync(blobPath(this.directoryOf(sessionId), name), 'r'));
    if (fd === undefined) return undefined;
    try {
      return await readAt(fd, 0, fs.fstatSync(fd).size);
    } finally {
      fs.closeSync(fd);
    }
  }

  lease(sessionId: string): Promise<DriverLease | undefined> {
    return FileLease.take(this.directoryOf(sessionId), this.#durableLogs);
  }

  async #lockMedium(): Promise<FileLock> {
    const wait = new Budget({ timeoutMs: MEDIUM_LOCK_WAIT_MS });
    while (!wait.spent) {
      const lock = await FileLock.take(join(this.location, 'medium.lock'), () => makeDirectory(this.location));
      if (lock) return lock;
      await wait.sleep(MEDIUM_LOCK_POLL_MS);
    }
    throw new TansrSdkError('timeout', `Another process has been setting up ${this.location} for a minute. End it.`);
  }
}
