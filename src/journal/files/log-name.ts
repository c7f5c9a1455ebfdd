import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { systemCodeOf } from '../../errors.js';
import { ifPresent, statIfPresent } from './disk.js';

// Windows will move a file that a reader has open, but will not put another in its place. So there the old log is first
// moved aside, and counts as the log for as long as nothing has the log's name. Every system reads it so, because a
// directory may be copied from one to another.

const asideOf = (log: string): string => `${log}.aside`;
const spentPrefixOf = (log: string): string => `${log}.spent-`;

/** Gives `staged` the log's name. At each step, `atLog` finds either the old log or the new one. */
export function renameOverLog(staged: string, log: string): void {
  try {
    fs.renameSync(staged, log);
  } catch (error) {
    if (systemCodeOf(error) !== 'EPERM' || !statIfPresent(log)) throw error;
    settleAside(log);
    fs.renameSync(log, asideOf(log));
    fs.renameSync(staged, log);
  } finally {
    settleAside(log);
  }
}

/** What `look` finds of the log, wherever it lies. The last look is for a writer that finished between the other two. */
export function atLog<T>(log: string, look: (path: string) => T | undefined): T | undefined {
  return look(log) ?? (statIfPresent(asideOf(log)) && look(asideOf(log))) ?? look(log);
}

export function statLogFile(log: string): fs.Stats | undefined {
  return atLog(log, statIfPresent);
}

/** A failed open costs ten times a stat, so it looks first unless the log `isExpected`. */
export function openLogFile(log: string, isExpected = false): number | undefined {
  return atLog(log, (path) => (isExpected || statIfPresent(path)) && ifPresent(() => fs.openSync(path, 'r')));
}

/** Undoes or finishes a `renameOverLog` that was interrupted. The caller holds the session's lock. */
export function settleLogName(log: string): void {
  const directory = dirname(log);
  for (const name of ifPresent(() => fs.readdirSync(directory)) ?? []) {
    if (name === basename(asideOf(log))) settleAside(log);
    else if (name.startsWith(basename(spentPrefixOf(log)))) removeSpent(join(directory, name));
  }
}

function settleAside(log: string): void {
  const aside = asideOf(log);
  if (!statIfPresent(aside)) return;
  if (!statIfPresent(log)) return fs.renameSync(aside, log);
  // A removed file may keep its name until its last reader is done, and the next rewrite needs this one.
  const spent = spentPrefixOf(log) + randomUUID();
  fs.renameSync(aside, spent);
  fs.unlinkSync(spent);
}

function removeSpent(path: string): void {
  try {
    ifPresent(() => fs.unlinkSync(path));
  } catch (error) {
    // It is removed already, and waits for its last reader.
    if (systemCodeOf(error) !== 'EPERM') throw error;
  }
}
