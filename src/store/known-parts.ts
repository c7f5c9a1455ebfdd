import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { TansrSdkError } from '../errors.js';
import type { LogOwner } from '../journal/driver.js';
import type { Journal } from '../journal/journal.js';
import type { MediumNotes } from '../journal/medium.js';
import { changeHolds, readHolds } from './legal-holds.js';
import type { Owner } from './ownership.js';

// Each part records the others that it has been used with, so that a call which lacks one can tell.

/** A store, an archive or a cache, as a call was given it. */
export interface GivenPart {
  readonly kind: LogOwner;
  /** `undefined` for an app's own store. */
  readonly journal: Journal | undefined;
  /** The scope and end user that a host is bound to. */
  readonly defaultOwner?: Owner;
}

export type KnownPart = {
  readonly kind: LogOwner;
  /** `null`, with `location`, for an app's own store. */
  readonly storeId: string | null;
  readonly location: string | null;
  /** Where it was before it moved, or where other machines reach it. */
  readonly otherLocations?: readonly string[];
  /** Set while it has served one scope alone, or one end user, whose id is hashed. */
  readonly onlyScope: string | null;
  readonly onlyUser: string | null;
};

const MOST_OTHER_LOCATIONS = 15;

/** Creates the parts if need be. It writes only when one, or its place, is new to another. */
export async function linkParts(given: readonly GivenPart[]): Promise<void> {
  if (given.length < 2) return;
  const journals = given.flatMap(({ journal }) => journal ?? []);
  for (const { medium } of journals) if (!(await medium.openToRead()).document) await medium.openToWrite();
  const present = await Promise.all(given.map(describe));
  for (const journal of journals) {
    const others = present.filter(({ kind }) => kind !== journal.owner);
    const link = (notes: MediumNotes): MediumNotes => ({
      ...notes,
      parts: others.reduce(
        withPart,
        partsIn(notes).filter((known) => !others.some((other) => replacesCache(other, known))),
      ),
      forgotten: forgottenIn(notes).filter((kind) => !others.some((other) => other.kind === kind)),
    });
    const { notes } = await journal.medium.openToRead();
    if (isDeepStrictEqual(link(notes), notes)) continue;
    // A part that is new to the others must keep their holds too.
    const holds = await readHolds(journals);
    if (holds.length > 0) await changeHolds([journal], { add: holds });
    await journal.medium.changeNotes(link);
  }
}

/** The parts that the given ones know of and that are not among them, and the kinds that are gone for good. */
export async function findMissing(
  given: readonly GivenPart[],
  { fresh }: { fresh: boolean },
): Promise<{ missing: KnownPart[]; forgotten: LogOwner[] }> {
  const notes = await notesOf(given, { fresh });
  const present = await Promise.all(given.map(describe));
  const missing = notes.flatMap(partsIn).filter((known) => !present.some((part) => isSamePart(part, known)));
  return { missing: missing.reduce(withPart, []), forgotten: notes.flatMap(forgottenIn) };
}

/**
 * Format 1 did not record which hosts a store is used with. Until the app has opened a session on it, any host that
 * was not given may exist.
 */
export async function findUnknownHosts(given: readonly GivenPart[]): Promise<LogOwner[]> {
  const notes = await notesOf(given, { fresh: true });
  if (notes.some((one) => partsIn(one).length > 0)) return [];
  const accounted = new Set([...given.map(({ kind }) => kind), ...notes.flatMap(forgottenIn)]);
  return (['archive', 'cache'] as const).filter((kind) => !accounted.has(kind));
}

export async function refuseUnknownHosts(given: readonly GivenPart[]): Promise<void> {
  const unknown = await findUnknownHosts(given);
  if (unknown.length === 0) return;
  throw new TansrSdkError(
    'part_missing',
    `These sessions were stored before parts recorded each other, and may also lie in the app's ${unknown.join(' or ')}. ` +
      'Give that too. If the app has none, say so with forgetPart().',
  );
}

/** Whether the part may hold sessions of that owner. A field that is left out stands for any. */
export function mayServe(
  { onlyScope, onlyUser }: KnownPart,
  { applicationScopeId, endUserId }: Partial<Owner>,
): boolean {
  const isInScope = onlyScope === null || applicationScopeId === undefined || applicationScopeId === onlyScope;
  return isInScope && (onlyUser === null || endUserId === undefined || hashOf(endUserId) === onlyUser);
}

export async function forgetParts(given: readonly GivenPart[], kind: LogOwner): Promise<void> {
  const present = await Promise.all(given.map(describe));
  const stays = (known: KnownPart): boolean => known.kind !== kind || present.some((part) => isSamePart(part, known));
  for (const { journal } of given) {
    if (!journal || !(await journal.medium.openToRead()).document) continue;
    await journal.medium.changeNotes((notes) => ({
      ...notes,
      parts: partsIn(notes).filter(stays),
      forgotten: [...new Set([...forgottenIn(notes), kind])],
    }));
  }
}

/** A part that a call needed, and was not given. */
export interface MissingPart {
  readonly part: LogOwner;
  /** Where it was last seen, if that is known. */
  readonly location: string | undefined;
}

export function partMissing(missing: readonly MissingPart[]): TansrSdkError {
  const names = missing.map(({ part, location }) => `the ${part}${location === undefined ? '' : ` at ${location}`}`);
  return new TansrSdkError(
    'part_missing',
    `The sessions also lie in ${names.join(' and ')}, which this call was not given. ` +
      'Give it too. If it is gone for good, say so with forgetPart().',
  );
}

/** A medium that does not exist has no id, and so stands for no part that is known. */
async function describe({ kind, journal, defaultOwner }: GivenPart): Promise<KnownPart & { isAbsent?: true }> {
  const document = journal && (await journal.medium.openToRead()).document;
  return {
    kind,
    storeId: document?.storeId ?? null,
    location: journal?.location ?? null,
    onlyScope: defaultOwner?.applicationScopeId ?? null,
    onlyUser: hashOf(defaultOwner?.endUserId ?? null),
    ...(journal && !document && { isAbsent: true }),
  };
}

/** A cache may be cleared at any time, so an app that starts a new one in its place does not miss the old. */
function replacesCache(part: KnownPart, known: KnownPart): boolean {
  const isAnew = locationsOf(known).includes(part.location) && part.storeId !== known.storeId;
  return isAnew && part.kind === 'cache' && known.kind === 'cache';
}

/**
 * Its place does not tell: where a volume is not mounted, the first write makes an empty part there, and the old one
 * still has everything. An app's own store cannot be told from another.
 */
function isSamePart(part: KnownPart & { isAbsent?: true }, known: KnownPart): boolean {
  if (part.kind !== known.kind || part.isAbsent) return false;
  return part.storeId === known.storeId || !part.location || !known.location;
}

function withPart(parts: readonly KnownPart[], part: KnownPart): KnownPart[] {
  const index = parts.findIndex((known) => isSamePart(part, known));
  const known = parts[index];
  if (!known) return [...parts, part];
  return parts.with(index, {
    ...(part.storeId === known.storeId ? seenAt(known, part.location) : part.storeId === null ? known : part),
    onlyScope: part.onlyScope === known.onlyScope ? known.onlyScope : null,
    onlyUser: part.onlyUser === known.onlyUser ? known.onlyUser : null,
  });
}

/** Two machines may reach one part by different paths, and must not take turns at rewriting the record. */
function seenAt(known: KnownPart, location: string | null): KnownPart {
  if (locationsOf(known).includes(location)) return known;
  const otherLocations = locationsOf(known).filter((one) => one !== null);
  return { ...known, location, otherLocations: otherLocations.slice(0, MOST_OTHER_LOCATIONS) };
}

function locationsOf({ location, otherLocations = [] }: KnownPart): (string | null)[] {
  return [location, ...otherLocations];
}

async function notesOf(given: readonly GivenPart[], reading: { fresh: boolean }): Promise<MediumNotes[]> {
  const notes: MediumNotes[] = [];
  for (const { journal } of given) if (journal) notes.push((await journal.medium.openToRead(reading)).notes);
  return notes;
}

function partsIn(notes: MediumNotes): KnownPart[] {
  return (notes.parts ?? []) as KnownPart[];
}

function forgottenIn(notes: MediumNotes): LogOwner[] {
  return (notes.forgotten ?? []) as LogOwner[];
}

function hashOf(endUserId: string | null): string | null {
  return endUserId === null ? null : createHash('sha256').update(endUserId).digest('base64url').slice(0, 16);
}
