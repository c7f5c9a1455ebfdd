import type { Finder } from '../archive-host/text/finder.js';
import { redactArchive } from '../archive-host/text/redact-archive.js';
import type { Redactor } from '../archive-host/text/redactor.js';
import { refuseUnfinishedImport } from '../archive-host/unfinished-import.js';
import type { RequestResult } from '../cache-host/relationship-log.js';
import { TansrSdkError } from '../errors.js';
import type { FoundSession } from '../host/found-session.js';
import type { LeasedSession } from '../host/leased-session.js';
import type { Parts } from '../host/parts.js';
import { untilDamage } from '../journal/faults.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import type { HostKind } from '../session/hosts.js';
import { readMeta } from '../store/borrowed.js';
import { readInHost } from './read.js';
import { redactStore } from './redact-store.js';
import { hitsIn } from './search.js';

/** `cache`: the text was not seen, but the cache has what may hide it. */
export type Need = 'text' | 'cache' | undefined;

export interface Redacting {
  readonly parts: Parts;
  readonly finder: Finder;
  readonly redactor: Redactor;
}

/** It takes no lease. */
export async function needOf({ parts, finder }: Redacting, session: FoundSession): Promise<Need> {
  const hits = await hitsIn(parts, session, finder, 1);
  if (hits?.length) return 'text';
  const cache = parts.core('cache')?.parts;
  if (!hits || !cache || !session.holdings.cache) return undefined;
  const inCache = async (log: LogReader): Promise<{ need: Need }> => {
    let need: Need;
    for await (const { name, bytes } of cache.contents?.(log) ?? []) {
      const isEntry = name !== 'requests.json';
      if (isEntry ? finder.isInBytes(bytes) : await isInAnswers(finder, bytes)) return { need: 'text' };
      if (isEntry) need = 'cache';
    }
    return { need };
  };
  const look = async (): Promise<Need> =>
    ((await untilDamage(() => readInHost(parts, session, 'cache', inCache))) ?? { need: 'cache' as const }).need;
  return parts.unlessGone(session, look);
}

/**
 * The store first: a resume after a kill then sends no model the text, and the archive catches up with a history that
 * is free of it. `isRerun`: an earlier attempt may have moved the time in an app's own store.
 */
export async function redactSession(
  { parts, finder, redactor }: Redacting,
  leased: LeasedSession,
  session: FoundSession,
  isRerun: boolean,
): Promise<void> {
  const { holdings, sessionId } = session;
  const archive = logIn(parts, leased, session, 'archive');
  if (archive) refuseUnfinishedImport(archive);
  if (holdings.store && leased.history) await redactStore(parts, session, leased.history, redactor);
  if (archive) {
    // An app's own store dates the redaction as a use, so the archive keeps the true time.
    const keepsTime = holdings.store && !holdings.store.entry;
    const stored = keepsTime && (await readMeta(parts.store, sessionId));
    const updatedAt = stored && new Date(stored.updatedAt).toJSON();
    if (updatedAt) await archive.setImportedAt(updatedAt);
    await redactArchive(archive, redactor, keepsTime && !isRerun ? session.lastUsedAtMs : 0);
  }
  await dropCache(parts, leased, session);
  if (!(await hitsIn(parts, session, finder, 1))?.length) return;
  throw new TansrSdkError(
    'capability_disabled',
    'The store still has the text. Its commit() must replace a rewritten history, and for a title, meta or system ' +
      'prompt it needs update(id, { title, meta }).',
  );
}

/** It starts again under a new data key. That is no delete, so no backend is asked. */
export async function dropCache(parts: Parts, leased: LeasedSession, session: FoundSession): Promise<void> {
  const log = logIn(parts, leased, session, 'cache');
  if (!log) return;
  const header = log.found?.header;
  await parts.core('cache')?.parts.eraseEntries?.(log);
  await log.remove();
  if (header) await log.create({ attributes: header.attributes, createdAt: header.createdAt });
}

function logIn(parts: Parts, leased: LeasedSession, session: FoundSession, kind: HostKind): LogWriter | undefined {
  const core = parts.core(kind);
  return core && session.holdings[kind] && leased.logOf(core);
}

async function isInAnswers(finder: Finder, requestsFile: Buffer): Promise<boolean> {
  const requests = JSON.parse(requestsFile.toString()) as { result?: RequestResult }[];
  return !(await finder.inMessages(requests.flatMap(({ result }) => result?.message ?? [])).next()).done;
}
