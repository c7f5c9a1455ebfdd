import { TansrSdkError } from '../errors.js';
import type { Journal } from '../journal/journal.js';
import type { Owner } from './ownership.js';

/** On an end user's sessions, those to come included, or on one session. Each part keeps its own copy. */
export type StoredHold = {
  readonly id: string;
  readonly endUserId?: string;
  /** With `endUserId`. Absent: in every scope. */
  readonly applicationScopeId?: string;
  readonly sessionId?: string;
  readonly reason: string;
  /** ISO 8601. */
  readonly placedAt: string;
};

/** As they are now, in any of these parts. */
export async function readHolds(journals: readonly Journal[]): Promise<StoredHold[]> {
  const holds = new Map<string, StoredHold>();
  for (const { medium } of journals) {
    const { notes } = await medium.openToRead({ fresh: true });
    for (const hold of (notes.holds ?? []) as StoredHold[]) holds.set(hold.id, hold);
  }
  return [...holds.values()];
}

/** Adds some, and takes out others by their ids, in each of these parts. */
export async function changeHolds(
  journals: readonly Journal[],
  { add = [], lift = [] }: { add?: readonly StoredHold[]; lift?: readonly string[] },
): Promise<void> {
  const replaced = new Set([...lift, ...add.map(({ id }) => id)]);
  for (const { medium } of journals) {
    await medium.changeNotes((notes) => {
      const others = ((notes.holds ?? []) as StoredHold[]).filter(({ id }) => !replaced.has(id));
      return { ...notes, holds: [...others, ...add] };
    });
  }
}

/** Where damage has taken a session's owner, it may be any held person's. */
export function isHeld(holds: readonly StoredHold[], sessionId: string, owners: readonly Owner[]): boolean {
  return holds.some((hold) => {
    if (hold.endUserId === undefined) return hold.sessionId === sessionId;
    const isTheirs = ({ applicationScopeId, endUserId }: Owner): boolean =>
      endUserId === hold.endUserId && applicationScopeId === (hold.applicationScopeId ?? applicationScopeId);
    return owners.length === 0 || owners.some(isTheirs);
  });
}

export async function refuseIfHeld(
  journals: readonly Journal[],
  { sessionId, owners }: { readonly sessionId: string; readonly owners: readonly Owner[] },
): Promise<void> {
  if (isHeld(await readHolds(journals), sessionId, owners)) throw legalHold();
}

export function legalHold(): TansrSdkError {
  return new TansrSdkError('legal_hold', 'The session is under a legal hold, and was left as it is. See holds().');
}
