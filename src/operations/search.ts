import { Finder, Given, type Match } from '../archive-host/text/finder.js';
import { Phrase, phraseText } from '../archive-host/text/phrase.js';
import { hasCode } from '../errors.js';
import { isAllowed } from '../host/authorize.js';
import type { FoundSession } from '../host/found-session.js';
import type { Parts } from '../host/parts.js';
import { selectionRules, type Selection } from '../host/selection.js';
import { checkOptions, integer, required, type Rules } from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import { CORRUPTED, corrupted, sessionNotFound } from '../journal/faults.js';
import { readMeta } from '../store/borrowed.js';
import { unwrapped } from '../store/built-in.js';
import { partMissing } from '../store/known-parts.js';
import { incarnationOf } from '../store/ownership.js';
import type { SessionChanges } from '../store/session-store.js';
import { readInHost, storedRecord } from './read.js';

export interface SearchRequest extends Selection {
  readonly text: string;
  /** The most hits. Default: all. */
  readonly limit?: number;
}

/** One message that has the text, or a session's title and `meta`. */
export interface SearchHit {
  readonly sessionId: string;
  /** Of the archive's record. `null` for what only the store has. */
  readonly sequence: string | null;
  readonly snippet: string;
}

const searchRules: Rules<SearchRequest> = { ...selectionRules, text: required(phraseText), limit: integer(1) };

/** The latest session first, and within each the oldest hit. It takes no lease. */
export async function search(parts: Parts, request: SearchRequest): Promise<SearchHit[]> {
  checkOptions('search', request, searchRules);
  const { text, limit = Infinity, all, sessionIds } = request;
  return parts.operate('search', async (signal) => {
    const sessions = await parts.select('read', request, { exhaustive: true });
    const missing = await parts.missing(request, sessions);
    if (missing.length > 0) throw partMissing(missing);
    const finder = new Finder(new Phrase(text), { signal });
    const latestFirst = sessions
      .map((session) => ({ session, atMs: session.lastUsedAtMs }))
      .sort((a, b) => b.atMs - a.atMs);
    const hits: SearchHit[] = [];
    for (const { session } of latestFirst) {
      if (hits.length === limit) break;
      const admitted = parts.admit('read', request, session);
      if (!(await (all && !sessionIds ? isAllowed(admitted) : admitted.then(() => true)))) continue;
      if (session.state === 'deleting') continue;
      for (const hit of (await hitsIn(parts, session, finder, limit - hits.length)) ?? []) hits.push(hit);
    }
    return hits;
  });
}

/** `undefined` if the session has been deleted since it was found. */
export async function hitsIn(
  parts: Parts,
  session: FoundSession,
  finder: Finder,
  limit: number,
): Promise<SearchHit[] | undefined> {
  if (session.isStray) throw corrupted(session.heldIn[0] as LogOwner, `no session's id leads to ${session.sessionId}`);
  const look = (): Promise<SearchHit[] | undefined> =>
    parts.unlessGone(session, () => gather(parts, session, finder, limit));
  // A log that is rewritten under a reader can look damaged. Real damage is still there the second time.
  return look().catch((error: unknown) =>
    hasCode(error, ...Object.values(CORRUPTED)) ? look() : Promise.reject(error),
  );
}

async function gather(parts: Parts, session: FoundSession, finder: Finder, limit: number): Promise<SearchHit[]> {
  const { sessionId, holdings } = session;
  const hits: SearchHit[] = [];
  const add = (snippet: string, sequence: string | null = null): number => hits.push({ sessionId, sequence, snippet });
  // The store first: what a compaction takes out of it meanwhile is in the archive by then. Up to `limit` of its
  // matches may turn out to be the archive's.
  const live = holdings.store && (await inStore(parts, session, finder, 2 * limit));
  const inDetails = live && finder.inDetails(live.details);
  if (inDetails !== undefined) add(inDetails);
  const given = new Given();
  if (holdings.archive && hits.length < limit) {
    await readInHost(parts, session, 'archive', async (log) => {
      for await (const { snippet, sequence } of finder.inArchive(log, given))
        if (add(snippet, sequence) === limit) break;
    });
  }
  for (const { snippet } of live?.matches.filter(given.startCopy()) ?? []) add(snippet);
  return hits.slice(0, limit);
}

async function inStore(
  parts: Parts,
  session: FoundSession,
  finder: Finder,
  most: number,
): Promise<{ details: SessionChanges; matches: Match[] }> {
  const take = async (found: AsyncIterable<Match>): Promise<Match[]> => {
    const matches: Match[] = [];
    for await (const match of found) if (matches.push(match) === most) break;
    return matches;
  };
  const journal = unwrapped(parts.store)?.journal;
  if (!journal) {
    const { meta, messages } = await storedRecord(parts, session);
    return { details: meta, matches: await take(finder.inMessages(messages)) };
  }
  // It waits for the commits that this process has submitted.
  if (journal.held(session.sessionId)) await readMeta(parts.store, session.sessionId);
  const found = await journal.read(session.sessionId, async (log) => {
    const details = log.details as SessionChanges;
    if (incarnationOf({ ...details, createdAt: log.header.createdAt }) !== session.incarnationIn('store'))
      return undefined;
    return { details, matches: await take(finder.inHistory(log)) };
  });
  return found ?? Promise.reject(sessionNotFound());
}
