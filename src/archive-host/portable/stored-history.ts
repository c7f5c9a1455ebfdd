import { hasCode } from '../../errors.js';
import { guarded } from '../../journal/faults.js';
import type { Journal } from '../../journal/journal.js';
import { pace } from '../../lifecycle/pace.js';
import type { Message } from '../../model/messages.js';
import { readMeta } from '../../store/borrowed.js';
import { unwrapped } from '../../store/built-in.js';
import type { HistoryRecord } from '../../store/history-log.js';
import { incarnationOf } from '../../store/ownership.js';
import type { HistoryPage, SessionMeta, SessionStore } from '../../store/session-store.js';
import { untilDisposed } from './progress.js';

/** A session that is smaller is read with one call. */
const WHOLE_BYTES = 16 * 1024 * 1024;
const PAGE_BYTES = 16 * 1024 * 1024;
/** Small enough for a run of large messages to follow small ones. */
const MOST_PAGE_MESSAGES = 256;

/** A session's live history, as the borrowed store has it. */
export interface StoredHistory {
  readonly meta: SessionMeta;
  /** Read it once. It ends with `'rewritten'` if the history was replaced between two pages. */
  readonly pages: Iterable<readonly Message[]> | AsyncIterable<readonly Message[] | 'rewritten'>;
}

/** In flat memory where the store can page. `expectedBytes` is about how large the session is. */
export async function openHistory(
  store: SessionStore,
  sessionId: string,
  expectedBytes: number,
  signal: AbortSignal,
): Promise<StoredHistory | undefined> {
  if (expectedBytes > WHOLE_BYTES && store.getHistoryPage) {
    const meta = await untilDisposed(signal, readMeta(store, sessionId));
    if (!meta) return undefined;
    const ours = unwrapped(store);
    return store.getHistoryPage === ours?.methods.getHistoryPage
      ? { meta, pages: recordsOf(store, ours.journal, meta, signal) }
      : { meta, pages: pagesOf(store, sessionId, expectedBytes, signal) };
  }
  const record = await untilDisposed(
    signal,
    guarded('store', async () => store.get(sessionId)),
  );
  return record ? { meta: record.meta, pages: [record.messages] } : undefined;
}

/** Our store's log in one pass. Each of its pages would open the log again, and search it. */
async function* recordsOf(
  store: SessionStore,
  journal: Journal,
  meta: SessionMeta,
  signal: AbortSignal,
): AsyncGenerator<readonly Message[] | 'rewritten'> {
  const log = await journal.openReader(meta.sessionId);
  try {
    if (!log || incarnationOf({ ...log.header, ...(log.details as object) }) !== incarnationOf(meta))
      return yield 'rewritten';
    for await (const records of log.forwards()) {
      signal.throwIfAborted();
      await pace();
      yield records.flatMap((record) => (record.value() as HistoryRecord).messages);
    }
  } catch (error) {
    // PostgreSQL does not keep a replaced log for its readers.
    if (!hasCode(error, 'storage_failed')) throw error;
    if ((await readMeta(store, meta.sessionId))?.updatedAt === meta.updatedAt) throw error;
    yield 'rewritten';
  } finally {
    log?.close();
  }
}

/** Each page starts with the last message of the one before, which shows that it is still the same history. */
async function* pagesOf(
  store: SessionStore,
  sessionId: string,
  expectedBytes: number,
  signal: AbortSignal,
): AsyncGenerator<readonly Message[] | 'rewritten'> {
  const read = (offset: number, limit: number): Promise<HistoryPage | null> =>
    untilDisposed(
      signal,
      guarded('store', async () => (await store.getHistoryPage?.(sessionId, { offset, limit })) ?? null),
    );

  const first = await read(0, 1);
  if (!first) return yield 'rewritten';
  yield first.messages;
  const { total } = first;
  const limit = Math.min(Math.ceil((PAGE_BYTES * total) / expectedBytes), Math.max(MOST_PAGE_MESSAGES, total / 256));
  let last = JSON.stringify(first.messages[0]);
  for (let offset = 1; offset < total;) {
    const page = await read(offset - 1, Math.floor(Math.min(limit, total - offset)) + 1);
    if (!page || page.total < total || page.messages.length < 2 || JSON.stringify(page.messages[0]) !== last) {
      return yield 'rewritten';
    }
    last = JSON.stringify(page.messages.at(-1));
    offset += page.messages.length - 1;
    yield page.messages.slice(1);
  }
}
