import fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { LRUCache } from 'lru-cache';
import type { DriverLease, LineBatches } from '../driver.js';
import { leaseLost } from '../faults.js';
import { discard, documentBytes, FILE_MODE, ifPresent, makeDirectory, replaceFile } from './disk.js';
import { stagedPathOf, statIfPresent, syncDirectory, syncFile, together, withFile, writeAt } from './disk.js';
import { writeSynced } from './disk.js';
import { blobPath, FILES, pathIn, sessionFiles, versionOf } from './layout.js';
import { LineFile, NEWLINE } from './line-file.js';
import { FileLock } from './lock.js';
import { renameOverLog, settleLogName, statLogFile } from './log-name.js';
import type { OwnerIndex } from './owner-index.js';
import type { SharedLog } from './shared-log.js';

const LINE_END = Buffer.of(NEWLINE);

/** What the leases of one medium share. */
export interface LeaseContext {
  /** For recent directories, the inode of the log whose name this process has made durable. */
  readonly durableLogs: LRUCache<string, number>;
  readonly index: OwnerIndex;
  readonly sharedLog: SharedLog;
}

/** One session's directory, locked. Between writes it holds the lock's descriptor and no other. */
export class FileLease implements DriverLease {
  readonly #directory: string;
  readonly #name: string;
  readonly #log: string;
  readonly #lock: FileLock;
  readonly #durableLogs: LRUCache<string, number>;
  readonly #index: OwnerIndex;
  readonly #sharedLog: SharedLog;
  /** The last write has succeeded, so all of the log is durable, if only through the shared log. */
  #followsDurable = false;
  /** The shared log may have some of this one's lines. */
  #isSharing = false;
  #logNameIsDurable = false;
  #isAnnounced = false;
  #isMarkedBusy = false;
  #appends = 0;
  /** Where the last acknowledged record ends, once known. */
  #end: number | undefined;

  private constructor(directory: string, lock: FileLock, { durableLogs, index, sharedLog }: LeaseContext) {
    this.#directory = directory;
    this.#name = basename(directory);
    this.#log = pathIn(directory, 'log');
    this.#lock = lock;
    this.#durableLogs = durableLogs;
    this.#index = index;
    this.#sharedLog = sharedLog;
  }

  static async take(directory: string, context: LeaseContext): Promise<FileLease | undefined> {
    await context.index.make(directory);
    let isNew = false;
    const lock = await FileLock.take(pathIn(directory, 'lock'), () => {
      isNew = makeDirectory(directory) !== undefined;
    });
    if (!lock) return undefined;
    const lease = new FileLease(directory, lock, context);
    try {
      if (!isNew) settleLogName(lease.#log);
      // If it fails, this session can still be erased, and every other write tries again first.
      await context.sharedLog.recover().catch(() => (lease.#isSharing = true));
      // What an interrupted create or remove has left.
      if (!isNew && !statIfPresent(lease.#log) && lease.#dataFiles().length > 0) await lease.remove();
    } catch (error) {
      lock.release();
      throw error;
    }
    return lease;
  }

  get version(): string | undefined {
    const stats = this.#end === undefined ? undefined : statIfPresent(this.#log);
    return stats && stats.size === this.#end ? versionOf(stats) : undefined;
  }

  async create(header: string, lines: LineBatches): Promise<void> {
    try {
      // The log's name is the commit point, so all that it implies is durable before it.
      await this.#changeOwner(() =>
        this.#swapLog(lines, () => [
          writeSynced(pathIn(this.#directory, 'header'), documentBytes(header)),
          syncDirectory(this.#directory),
          syncDirectory(dirname(this.#directory)),
        ]),
      );
    } catch (error) {
      if (this.#lock.held) discard(this.#log);
      throw error;
    }
  }

  async replace(lines: LineBatches): Promise<void> {
    if (!this.#isMarkedBusy) await this.#markBusy();
    return this.#swapLog(lines, () => []);
  }

  async append(_firstSequence: number, lines: readonly Buffer[]): Promise<void> {
    const mayShare = this.#followsDurable;
    this.#followsDurable = false;
    // A failed append must not be replayed over the one that takes its place.
    if (!mayShare) await this.#stopSharing();
    if (!this.#isMarkedBusy) await this.#markBusy();
    this.#requireLock();
    await withFile(this.#log, 'r+', async (fd) => {
      const { size, ino } = fs.fstatSync(fd);
      const end = (this.#end ??= (await LineFile.open(fd, size)).length);
      if (size < end) throw leaseLost();
      if (size > end) await cut(fd, end);
      const bytes = joinLines(lines);
      try {
        writeAt(fd, end, bytes);
        this.#isSharing ||= mayShare;
        // The writer that named this log may have died before it synced the name.
        this.#logNameIsDurable ||= this.#durableLogs.get(this.#directory) === ino;
        const earlier = this.#appends++;
        if (mayShare)
          await this.#sharedLog.sync({ name: this.#name, position: end, bytes, earlier, syncOwn: () => syncFile(fd) });
        else await (this.#logNameIsDurable ? syncFile(fd) : together(syncFile(fd), this.#syncLogName(ino)));
      } catch (error) {
        // If this fails too, the next append cuts it first.
        await cut(fd, end).catch(() => {});
        throw error;
      }
      this.#end = end + bytes.length;
      this.#followsDurable = this.#end > 0;
    });
  }

  writeHeader(header: string): Promise<void> {
    return this.#changeOwner(() => replaceFile(pathIn(this.#directory, 'header'), documentBytes(header)));
  }

  async writeIntent(intent: string | undefined): Promise<void> {
    this.#requireLock();
    const path = pathIn(this.#directory, 'intent');
    if (intent === undefined) {
      ifPresent(() => fs.unlinkSync(path));
      return syncDirectory(this.#directory);
    }
    // The directory's own name is durable only if a session was created in it.
    await together(replaceFile(path, documentBytes(intent)), syncDirectory(dirname(this.#directory)));
  }

  async writeBlob(name: string, bytes: Uint8Array, durable: boolean): Promise<void> {
    this.#requireLock();
    const blobs = pathIn(this.#directory, 'blobs');
    if (!statIfPresent(blobs)) makeDirectory(blobs);
    const path = blobPath(this.#directory, name);
    if (durable) await together(replaceFile(path, bytes), syncDirectory(this.#directory));
    else fs.writeFileSync(path, bytes, { mode: FILE_MODE });
  }

  async removeBlob(name: string): Promise<void> {
    this.#requireLock();
    ifPresent(() => fs.unlinkSync(blobPath(this.#directory, name)));
  }

  async announce(holder: string): Promise<void> {
    this.#requireLock();
    this.#withdraw();
    this.#isAnnounced = true;
    fs.writeFileSync(pathIn(this.#directory, 'holder'), documentBytes(holder), { mode: FILE_MODE });
  }

  async touch(): Promise<void> {
    this.#requireLock();
  }

  async remove(): Promise<void> {
    // On a full disk this may need the room, so the second try is the one that counts.
    await this.#stopSharing().catch(() => {});
    await this.#removeFiles();
    await this.#stopSharing();
  }

  async #removeFiles(): Promise<void> {
    await this.#index.unsettle(this.#directory);
    this.#requireLock();
    this.#forgetLog();
    settleLogName(this.#log);
    ifPresent(() => fs.unlinkSync(this.#log));
    // Otherwise a crash could bring the log back without its header, which would read as damage.
    await syncDirectory(this.#directory);
    const files = this.#dataFiles();
    if (files.length === 0) return;
    // The data key first: from here on, whatever is left cannot be read.
    ifPresent(() => fs.unlinkSync(pathIn(this.#directory, 'header')));
    for (const name of files.filter((file) => file !== FILES.header)) {
      await fs.promises.rm(join(this.#directory, name), { recursive: true, force: true });
    }
    await syncDirectory(this.#directory);
  }

  async release(): Promise<void> {
    try {
      await this.#stopSharing();
      if (!this.#lock.held) return;
      const stays = statLogFile(this.#log) ?? statIfPresent(pathIn(this.#directory, 'intent'));
      if (this.#isAnnounced || !stays) this.#withdraw();
      // Without this, it is only read by more listings than need it.
      if (stays) return await this.#index.mark(this.#directory, 'resting').catch(() => {});
      if (this.#dataFiles().length > 0) await this.remove();
      fs.unlinkSync(pathIn(this.#directory, 'lock'));
      this.#lock.release();
      await this.#index.remove(this.#directory);
    } finally {
      this.#lock.release();
    }
  }

  async #markBusy(): Promise<void> {
    this.#requireLock();
    await this.#index.mark(this.#directory, 'busy');
    this.#isMarkedBusy = true;
  }

  async #changeOwner(write: () => Promise<void>): Promise<void> {
    await this.#index.whileUnsettled(this.#directory, () => {
      this.#requireLock();
      return write();
    });
    this.#isMarkedBusy = true;
  }

  async #swapLog(lines: LineBatches, alongside: () => Promise<void>[]): Promise<void> {
    await this.#stopSharing();
    this.#requireLock();
    this.#forgetLog();
    const staged = stagedPathOf(this.#log);
    let end = 0;
    let inode: number;
    try {
      inode = await withFile(staged, 'w', async (fd) => {
        for await (const batch of lines) {
          const bytes = joinLines(batch);
          writeAt(fd, end, bytes);
          end += bytes.length;
        }
        const { ino } = fs.fstatSync(fd);
        await together(syncFile(fd), ...alongside());
        return ino;
      });
      this.#requireLock();
      renameOverLog(staged, this.#log);
    } catch (error) {
      discard(staged);
      throw error;
    }
    await this.#syncLogName(inode);
    this.#end = end;
    this.#followsDurable = end > 0;
  }

  async #stopSharing(): Promise<void> {
    if (this.#isSharing) await this.#sharedLog.release(this.#name);
    this.#isSharing = false;
  }

  async #syncLogName(inode: number): Promise<void> {
    await syncDirectory(this.#directory);
    this.#logNameIsDurable = true;
    this.#durableLogs.set(this.#directory, inode);
  }

  /** Also what a holder that was killed has left. */
  #withdraw(): void {
    for (const file of ['holder', 'closeRequest'] as const) {
      const path = pathIn(this.#directory, file);
      if (statIfPresent(path)) discard(path);
    }
  }

  #forgetLog(): void {
    this.#end = undefined;
    this.#followsDurable = false;
    this.#logNameIsDurable = false;
    this.#durableLogs.delete(this.#directory);
  }

  #dataFiles(): string[] {
    return sessionFiles(this.#directory).filter((name) => name !== FILES.intent);
  }

  /** The directory may have been moved or removed, and its path taken by another writer. */
  #requireLock(): void {
    if (!this.#lock.held) throw leaseLost();
  }
}

function joinLines(lines: readonly Buffer[]): Buffer {
  const parts: Buffer[] = [];
  for (const line of lines) parts.push(line, LINE_END);
  return Buffer.concat(parts);
}

/** Synced, so that a crash cannot mix the old bytes into the record that takes their place. */
async function cut(fd: number, length: number): Promise<void> {
  fs.ftruncateSync(fd, length);
  await syncFile(fd);
}
