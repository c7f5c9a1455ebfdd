import { isDeepStrictEqual } from 'node:util';
import { replayArchive } from '../archive-host/replay.js';
import { TansrSdkError } from '../errors.js';
import type { FoundSession } from '../host/found-session.js';
import { Ledger } from '../host/ledger.js';
import type { Parts } from '../host/parts.js';
import { sessionErased, Tombstones } from '../host/tombstones.js';
import { checkOptions, identifier } from '../input/options.js';
import { guarded, sessionNotFound, untilDamage } from '../journal/faults.js';
import type { Message } from '../model/messages.js';
import { readMeta } from '../store/borrowed.js';
import { unwrapped } from '../store/built-in.js';
import { readHistory } from '../store/history-log.js';
import { partMissing } from '../store/known-parts.js';
import type { HistoryPage } from '../store/session-store.js';
import { findSource, sourceRules, storeCopy, type SourceRequest } from './copy-session.js';
import { Checker } from './verify.js';

/** `as` defaults to the id with `-repaired`. */
export type RepairRequest = SourceRequest;

export type RepairResult =
  | { readonly repaired: false; readonly sessionId: string }
  | {
      readonly repaired: true;
      readonly sessionId: string;
      readonly source: 'store' | 'archive';
      readonly messages: number;
    };

/** Saves what is intact as a new session. The original is only read. */
export async function repair(parts: Parts, request: RepairRequest): Promise<RepairResult> {
  checkOptions('repair', request, sourceRules);
  const { as: sessionId = `${request.sessionId}-repaired` } = request;
  identifier(sessionId, 'repair.as');
  return parts.operate('repair', async (signal) => {
    const found = await findSource(parts, request);
    // Without its archive, neither "intact" nor "all that is left" could be said.
    const missing = (await parts.missing({ ...request, ...(found.owner && { all: true }) }, [found])).filter(
      ({ part }) => part !== 'cache',
    );
    if (missing.length > 0) throw partMissing(missing);
    const tombstones = new Tombstones(await new Ledger(parts).read());
    if (tombstones.isErased(found, found.createdAtMs)) throw sessionErased();
    const problems = await new Checker(parts, tombstones, signal).settledProblemsOf(found);
    if (!problems) throw sessionNotFound();
    if (problems.length === 0 && found.holdings.store) return { repaired: false, sessionId: found.sessionId };

    const isBehind = problems.some(({ place, code }) => place === 'archive' && code === 'history_mismatch');
    const { source, messages } = await salvage(parts, found, isBehind);
    if (messages.length === 0)
      throw new TansrSdkError(
        'session_store_corrupted',
        'No message of the session is intact. Restore it from a backup.',
      );
    const stored = await untilDamage(() => readMeta(parts.store, found.sessionId));
    const [createdAt, lastUsedAt] = [found.createdAtMs, found.lastUsedAtMs].map((ms) =>
      ms ? new Date(Math.round(ms)).toISOString() : undefined,
    );
    await storeCopy(parts, request, found, { sessionId, messages, stored, createdAt, lastUsedAt }, signal);
    return { repaired: true, sessionId, source, messages: messages.length };
  });
}

/** The store's history, unless the archive has more of the same session. */
async function salvage(
  parts: Parts,
  found: FoundSession,
  isBehind: boolean,
): Promise<{ source: 'store' | 'archive'; messages: readonly Message[] }> {
  const { sessionId } = found;
  const whole = await untilDamage(() => guarded('store', async () => parts.store.get(sessionId)));
  const stored = whole?.messages ?? (await storedBeforeDamage(parts, sessionId));
  const archived: Message[] = [];
  if (found.incarnationIn('archive') === found.incarnation)
    await untilDamage(async () => parts.journal('archive')?.read(sessionId, (log) => replayArchive(log, archived)));
  const isLonger =
    archived.length > stored.length && (!whole || isDeepStrictEqual(archived.slice(0, stored.length), stored));
  return isLonger || (isBehind && archived.length > 0)
    ? { source: 'archive', messages: archived }
    : { source: 'store', messages: stored };
}

async function storedBeforeDamage({ store }: Parts, sessionId: string): Promise<readonly Message[]> {
  let intact: Message[] = [];
  const journal = unwrapped(store)?.journal;
  if (journal) return untilDamage(() => journal.read(sessionId, (log) => readHistory(log, intact))).then(() => intact);
  // The app's own store shows its records only through pages, and only one from the start avoids later damage.
  const firstPage = (limit: number): Promise<HistoryPage | null | undefined> =>
    untilDamage(() => guarded('store', async () => store.getHistoryPage?.(sessionId, { limit })));
  for (let tooLong = ((await firstPage(0))?.total ?? 0) + 1; intact.length + 1 < tooLong;) {
    const limit = Math.floor((intact.length + tooLong) / 2);
    const page = await firstPage(limit);
    if (page?.messages.length === limit) intact = [...page.messages];
    else tooLong = limit;
  }
  return intact;
}
