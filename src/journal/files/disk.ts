import fs from 'node:fs';
import { dirname } from 'node:path';
import { systemCodeOf } from '../../errors.js';
import { renamePastReaders } from './rename.js';

// Calls that only touch the page cache are synchronous: a trip through the thread pool costs ten times the call, and
// would queue behind syncs. Syncs and long reads, which wait for the device, never block the event loop.

export const FILE_MODE: number = 0o600;
const DIRECTORY_MODE = 0o700;
const LONG_READ_BYTES = 128 * 1024;

/** `undefined` where `operation` finds no such file. */
export function ifPresent<T>(operation: () => T): T | undefined {
  try {
    return operation();
  } catch (error) {
    if (systemCodeOf(error) === 'ENOENT') return undefined;
    throw error;
  }
}

export function statIfPresent(path: string): fs.Stats | undefined {
  return fs.statSync(path, { throwIfNoEntry: false });
}

export function readText(path: string): string | undefined {
  return ifPresent(() => fs.readFileSync(path, 'utf8'));
}

/** Gives the first directory that it made, if any. */
export function makeDirectory(path: string): string | undefined {
  return fs.mkdirSync(path, { recursive: true, mode: DIRECTORY_MODE });
}

/** Whether it is this call that has removed it. */
export function removeIfEmpty(directory: string): boolean {
  try {
    fs.rmdirSync(directory);
    return true;
  } catch (error) {
    // The next writer has moved in already, and may have left again.
    if (['ENOTEMPTY', 'EEXIST', 'ENOENT'].includes(systemCodeOf(error) ?? '')) return false;
    throw error;
  }
}

export async function withFile<T>(path: string, flags: string, use: (fd: number) => T | Promise<T>): Promise<T> {
  const fd = fs.openSync(path, flags, FILE_MODE);
  try {
    return await use(fd);
  } finally {
    fs.closeSync(fd);
  }
}

/** Shorter than `length` only where the file ends. */
export async function readAt(fd: number, position: number, length: number): Promise<Buffer> {
  const bytes = Buffer.allocUnsafe(length);
  let filled = 0;
  while (filled < length) {
    const count =
      length > LONG_READ_BYTES
        ? await new Promise<number>((resolve, reject) => {
            fs.read(fd, bytes, filled, length - filled, position + filled, (error, read) =>
              error ? reject(error) : resolve(read),
            );
          })
        : fs.readSync(fd, bytes, filled, length - filled, position + filled);
    if (count === 0) break;
    filled += count;
  }
  return bytes.subarray(0, filled);
}

export function writeAt(fd: number, position: number, bytes: Uint8Array): void {
  for (let written = 0; written < bytes.length;) {
    written += fs.writeSync(fd, bytes, written, bytes.length - written, position + written);
  }
}

export function syncFile(fd: number): Promise<void> {
  return new Promise((resolve, reject) => fs.fdatasync(fd, (error) => (error ? reject(error) : resolve())));
}

/** Makes the names in a directory durable. Windows cannot sync a directory; NTFS journals its names. */
export async function syncDirectory(path: string): Promise<void> {
  if (process.platform === 'win32') return;
  await withFile(path, 'r', (fd) => {
    return new Promise<void>((resolve, reject) => fs.fsync(fd, (error) => (error ? reject(error) : resolve())));
  });
}

/** Runs syncs side by side, which lets the file system share one commit. Even on failure it waits for all. */
export async function together(...syncs: Promise<unknown>[]): Promise<void> {
  const failure = (await Promise.allSettled(syncs)).find((result) => result.status === 'rejected');
  if (failure) throw failure.reason;
}

export function writeSynced(path: string, bytes: Uint8Array): Promise<void> {
  return withFile(path, 'w', (fd) => {
    writeAt(fd, 0, bytes);
    return syncFile(fd);
  });
}

export function stagedPathOf(path: string): string {
  return `${path}.tmp`;
}

/** Replaces a file atomically and durably. The caller holds the lock that guards it. */
export async function replaceFile(path: string, bytes: Uint8Array): Promise<void> {
  const staged = stagedPathOf(path);
  try {
    await writeSynced(staged, bytes); // Otherwise the name could outlive its bytes.
    renamePastReaders(staged, path);
  } catch (error) {
    discard(staged);
    throw error;
  }
  await syncDirectory(dirname(path));
}

/** Tidies up after a failure, whose error is the one worth reporting. What stays is never read as data. */
export function discard(path: string): void {
  try {
    fs.unlinkSync(path);
  } catch {
    // Overwritten by the next attempt, or erased with the session.
  }
}

export function documentBytes(document: string): Buffer {
  return Buffer.from(`${document}\n`);
}
