import { Hashes, isSamePerson, toLedgerEntry, type HashedSession, type LedgerEntry } from '../host/ledger-entry.js';
import type { StoredEntry } from '../host/ledger-entry.js';
import { Ledger } from '../host/ledger.js';
import { callerRules, type Caller } from '../host/options.js';
import type { Parts } from '../host/parts.js';
import { selectionRules, type Selection } from '../host/selection.js';
import { checkOptions, identifier, type Rules } from '../input/options.js';

/** Without `endUserId` and `sessionId`, every entry within the hosts' reach. */
export interface ErasuresRequest extends Caller, Pick<Selection, 'applicationScopeId'> {
  readonly sessionId?: string;
}

const erasuresRules: Rules<ErasuresRequest> = {
  ...callerRules,
  sessionId: identifier,
  applicationScopeId: selectionRules.applicationScopeId,
};

export async function erasures(parts: Parts, request: ErasuresRequest = {}): Promise<LedgerEntry[]> {
  checkOptions('erasures', request, erasuresRules);
  const all = parts.hostsOwn.endUserId === null;
  return parts.operate('erasures', async () => {
    await parts.authorize('list', { ...request, all: all && request.endUserId === undefined });
    return entriesAbout(parts, { ...request, all });
  });
}

/** Oldest first. Each counts only the sessions that were asked about. It does not ask `authorize`. */
export async function entriesAbout(parts: Parts, request: Selection & ErasuresRequest): Promise<LedgerEntry[]> {
  const mentions = mentionsOf(parts, await new Ledger(parts).read(), request);
  return mentions.map(({ entry, sessions }) => toLedgerEntry(entry, sessions.length));
}

/** The entries about what was asked, each with those of its sessions. */
export function mentionsOf(
  { hostsOwn }: Parts,
  entries: readonly StoredEntry[],
  request: Selection & ErasuresRequest,
): { entry: StoredEntry; sessions: HashedSession[] }[] {
  const { sessionId, all, endUserId = hostsOwn.endUserId ?? undefined } = request;
  const { applicationScopeId = hostsOwn.applicationScopeId ?? (all ? undefined : null) } = request;
  return entries.flatMap((entry) => {
    const { hashKey, about, sessions } = entry.body;
    const hashes = new Hashes(hashKey);
    const person = hashes.person({ applicationScopeId, endUserId: endUserId ?? null });
    const session = sessionId === undefined ? undefined : hashes.of('session', sessionId);
    const isTheirs = (one: Partial<HashedSession>): boolean =>
      isSamePerson(endUserId === undefined ? { ...one, person: person.person } : one, person);
    const asked = sessions.filter((one) => isTheirs(one) && one.session === (session ?? one.session));
    return asked.length > 0 || (about && !session && isTheirs(about)) ? [{ entry, sessions: asked }] : [];
  });
}
