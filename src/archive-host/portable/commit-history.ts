import { TansrSdkError } from '../../errors.js';
import { guarded } from '../../journal/faults.js';
import type { Message } from '../../model/messages.js';
import type { HistoryLease } from '../../store/borrowed.js';
import type { SessionStore } from '../../store/session-store.js';
import type { StagedSession } from './check.js';
import type { Span, Spool } from './spool.js';

const STEP_BYTES = 16 * 1024 * 1024;

/** Brings the store from the first `from` messages of the exported history to all of them, durably. */
export async function commitHistory(
  store: SessionStore,
  historyLease: HistoryLease,
  session: StagedSession,
  from: number,
): Promise<void> {
  const { sessionId, tree, paths } = session;
  const history: Message[] = [];
  const commit = (): Promise<unknown> =>
    guarded('store', () =>
      historyLease.call(() => store.commit(sessionId, history.slice(), { rewritten: false, reason: 'import' })),
    );

  // A commit takes the whole history. A store on the journal looks only at what is new, and keeps nothing, so it can
  // be fed in steps while the rest stays in the spool. Any other store may keep what it is given.
  const isStepwise = 'rotateKey' in store;
  const inMemory: (Span & { readonly index: number })[] = [];
  for await (const lines of tree.lines(paths.history)) {
    for (const { text, start, end } of lines) {
      inMemory.push({ index: history.length, start, end });
      history.push(JSON.parse(text) as Message);
    }
    if (!isStepwise || (inMemory.at(-1)?.end ?? 0) - (inMemory[0]?.start ?? 0) < STEP_BYTES) continue;
    if (history.length > from) await commit();
    for (const span of inMemory.splice(0))
      history[span.index] = spooled((history[span.index] as Message).role, tree.spool, span);
  }
  if (inMemory.length > 0) await commit();

  if ((await guarded('store', () => historyLease.flush({ timeoutMs: Infinity }))) === false) {
    throw new TansrSdkError('storage_failed', "The store's flush answered false. Check the store, and import again.");
  }
}

/** The same message, read from the spool whenever it is looked at. */
function spooled(role: Message['role'], spool: Spool, span: Span): Message {
  const read = (): Message => JSON.parse(spool.read(span).toString()) as Message;
  return {
    role,
    get blocks() {
      return read().blocks;
    },
  };
}
