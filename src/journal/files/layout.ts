import { hash } from 'node:crypto';
import fs from 'node:fs';
import { sep } from 'node:path';
import { LEDGER_ID, type StoredBlob, type StoredSession } from '../driver.js';
import { ifPresent, readText, statIfPresent } from './disk.js';
import { LineFile } from './line-file.js';
import { openLogFile, statLogFile } from './log-name.js';

/** The files of one session. It exists exactly while its log does. */
export const FILES = {
  lock: 'lock',
  header: 'header.json',
  log: 'log.jsonl',
  intent: 'delete.json',
  blobs: 'blobs',
  holder: 'holder.json',
  closeRequest: 'close',
} as const;

/** These belong to the lease, and hold nothing of the session. */
const LEASE_FILES: readonly string[] = [FILES.lock, FILES.holder, FILES.closeRequest];

export const SESSION_DIRECTORY: RegExp = /^[\da-f]{32}$/;

/** By a hash, so that no id is ever a path, and none collides on a file system that folds case. */
export function sessionDirectory(root: string, sessionId: string): string {
  if (sessionId === LEDGER_ID) return `${root}${sep}ledger`;
  return root + sep + hash('sha256', sessionId).slice(0, 32);
}

export function pathIn(directory: string, file: keyof typeof FILES): string {
  return directory + sep + FILES[file];
}

export function blobPath(directory: string, name: string): string {
  return pathIn(directory, 'blobs') + sep + name;
}

/** All that the directory holds of a session, its intent included. */
export function sessionFiles(directory: string): string[] {
  return (ifPresent(() => fs.readdirSync(directory)) ?? []).filter((name) => !LEASE_FILES.includes(name));
}

function readIntent(directory: string): string | undefined {
  const path = pathIn(directory, 'intent');
  // Nearly always absent, and a failed read costs several times a stat.
  return statIfPresent(path) && readText(path);
}

export function listBlobs(directory: string): StoredBlob[] {
  const blobs = pathIn(directory, 'blobs');
  const names = (statIfPresent(blobs) && ifPresent(() => fs.readdirSync(blobs))) ?? [];
  return names.flatMap((name) => {
    const stats = name.includes('.') ? undefined : statIfPresent(blobPath(directory, name));
    return stats ? [{ name, sizeBytes: stats.size, updatedAtMs: stats.mtimeMs }] : [];
  });
}

export function hasLog(directory: string): boolean {
  return statLogFile(pathIn(directory, 'log')) !== undefined;
}

/** `undefined` if the session is gone; empty if its log is there without a header. */
export function readHeader(directory: string): string | undefined {
  return readText(pathIn(directory, 'header')) ?? (statLogFile(pathIn(directory, 'log')) && '');
}

export async function statSession(directory: string, isListed = false): Promise<StoredSession | undefined> {
  const log = await statLog(pathIn(directory, 'log'), isListed);
  const header = log && readHeader(directory);
  const intent = readIntent(directory);
  if (header === undefined && intent === undefined) return undefined;
  return {
    location: directory,
    header,
    intent,
    sizeBytes: listBlobs(directory).reduce((sum, blob) => sum + blob.sizeBytes, log?.sizeBytes ?? 0),
    updatedAtMs: log?.updatedAtMs,
  };
}

export async function statLog(
  path: string,
  isExpected: boolean,
): Promise<Pick<StoredSession, 'sizeBytes' | 'updatedAtMs'> | undefined> {
  const fd = openLogFile(path, isExpected);
  if (fd === undefined) return undefined;
  try {
    const stats = fs.fstatSync(fd);
    return { sizeBytes: stats.size, updatedAtMs: updatedAtOf(await LineFile.open(fd, stats.size), stats) };
  } finally {
    fs.closeSync(fd);
  }
}

/** Format 1 kept the last use in the file's time. */
export function updatedAtOf(file: LineFile, stats: fs.Stats): number | undefined {
  return file.length === 0 ? undefined : (file.lastTimeMs ?? stats.mtimeMs);
}

export function versionOf(log: fs.Stats): string {
  return `${log.ino} ${log.size} ${log.mtimeMs} ${log.ctimeMs}`;
}
