import { randomUUID } from 'node:crypto';
import { isAbsolute } from 'node:path';
import type { Parts } from '../../host/parts.js';
import { invalidOption } from '../../input/options.js';
import { guarded } from '../../journal/faults.js';
import { statIfPresent } from '../../journal/files/disk.js';
import type { Journal } from '../../journal/journal.js';

/** Even one shared part would make a backup that is lost with what it backs up. */
export async function refuseCopyOntoItself(source: Parts, target: Parts): Promise<void> {
  for (const { kind, journal } of source.given) {
    const other = target.journal(kind);
    const isShared =
      journal && other ? await isSamePlace(journal, other) : kind === 'store' && source.store === target.store;
    if (isShared) throw invalidOption('copyTo', `was given the source's own ${kind} as its target. Name another place`);
  }
}

async function isSamePlace(one: Journal, other: Journal): Promise<boolean> {
  if (isAbsolute(one.location) && isAbsolute(other.location)) {
    const [a, b] = await guarded(one.owner, async () => [one, other].map(({ location }) => statIfPresent(location)));
    return a && b ? a.dev === b.dev && a.ino === b.ino : one.location === other.location;
  }
  if (one.location !== other.location) return false;
  const [a, b] = [await one.medium.openToRead(), await other.medium.openToRead()];
  if (!a.document || a.document.storeId !== b.document?.storeId) return false;
  // A dump that was restored into another database has the same name and id. Only the same one shows our lease.
  const probe = randomUUID();
  return other.write(probe, () => one.isLeased(probe));
}
