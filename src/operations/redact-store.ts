import { isDeepStrictEqual } from 'node:util';
import type { Redactor } from '../archive-host/text/redactor.js';
import { TansrSdkError } from '../errors.js';
import type { FoundSession } from '../host/found-session.js';
import type { Parts } from '../host/parts.js';
import type { Json } from '../input/json.js';
import { guarded } from '../journal/faults.js';
import type { LogWriter } from '../journal/log-writer.js';
import { pace } from '../lifecycle/pace.js';
import type { Message } from '../model/messages.js';
import type { HistoryLease } from '../store/borrowed.js';
import { unwrapped } from '../store/built-in.js';
import { changeHistory } from '../store/history-log.js';
import type { SessionChanges } from '../store/session-store.js';
import { storedRecord } from './read.js';

/** The history, title and `meta` of a leased session. An app's own store may not have kept it: the caller looks again. */
export async function redactStore(
  parts: Parts,
  session: FoundSession,
  lease: HistoryLease,
  redactor: Redactor,
): Promise<void> {
  const { sessionId, lastUsedAtMs } = session;
  const isDirect = Boolean(unwrapped(parts.store, { toWrite: true }));
  if (!isDirect) await throughItsMethods(parts, session, lease, redactor);
  await parts.journal('store')?.write(sessionId, async (log) => {
    if (!log.exists) return;
    await log.renewKey();
    if (isDirect) await inJournal(log, redactor);
    // What a wrapper has stored is its own matter, but it too must leave the older key.
    else await changeHistory(log, (message) => message, lastUsedAtMs);
    await log.dropOlderKeys();
  });
}

async function inJournal(log: LogWriter, redactor: Redactor): Promise<void> {
  await changeHistory(log, (message) => redactor.message(message));
  await log.setDetails(redactor.details(log.details as SessionChanges) as Json);
}

async function throughItsMethods(
  parts: Parts,
  session: FoundSession,
  lease: HistoryLease,
  redactor: Redactor,
): Promise<void> {
  const { sessionId } = session;
  const { meta, messages } = await storedRecord(parts, session);
  const history: Message[] = [];
  let isChanged = false;
  for (const message of messages) {
    history.push(redactor.message(message));
    isChanged ||= !isDeepStrictEqual(history.at(-1), message);
    await pace();
  }
  await guarded('store', async () => {
    if (isChanged) await lease.call((store) => store.commit(sessionId, history, { rewritten: true, reason: 'redact' }));
    if (redactor.findings(() => redactor.details(meta)).length > 0)
      await lease.call(async (store) => store.update?.(sessionId, redactor.details(meta)));
    if ((await lease.flush({})) === false)
      throw new TansrSdkError('storage_failed', 'The store could not make the redaction durable. Run it again.');
  });
}
