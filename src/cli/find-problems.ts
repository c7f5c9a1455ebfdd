import { refuseUnfinishedImport } from '../archive-host/unfinished-import.js';
import { hasCode, type ErrorCode } from '../errors.js';
import { coreOf } from '../host/registry.js';
import type { LogOwner } from '../journal/driver.js';
import { CORRUPTED, storageFailed } from '../journal/faults.js';
import type { LogReader } from '../journal/log-reader.js';
import type { Data } from './data.js';
import type { HeldSession } from './inventory.js';
import type { Operator } from './operator.js';

export interface Problem {
  readonly sessionId: string;
  readonly place: LogOwner;
  readonly code: ErrorCode;
  readonly message: string;
}

/** Reads and unseals all that is held of a session. It takes no lease, so the session may be open. */
export async function findProblems(data: Data, session: HeldSession, operator: Operator): Promise<Problem[]> {
  const { sessionId, heldIn, state } = session;
  const { store, archiveHost, cacheHost } = data;
  const problems: Problem[] = [];
  const checks: Record<LogOwner, () => Promise<unknown>> = {
    store: () => store.get(sessionId),
    cache: async () => cacheHost && coreOf(cacheHost).journal.read(sessionId, unsealAll),
    async archive() {
      for (const { message } of (await archiveHost?.verifyArchive({ ...operator, sessionId }))?.problems ?? []) {
        problems.push({ sessionId, place: 'archive', code: 'archive_corrupted', message });
      }
      if (!archiveHost || problems.some(({ place }) => place === 'archive')) return;
      await coreOf(archiveHost).journal.read(sessionId, async (log) => refuseUnfinishedImport(log));
    },
  };
  for (const place of heldIn) {
    await checks[place]().catch((error: unknown) => {
      // What is being erased, or has been since it was listed, is not damaged.
      if (hasCode(error, 'session_not_found', 'delete_pending')) return;
      const { code, message } = storageFailed(place, error);
      problems.push({ sessionId, place, code, message });
    });
  }
  if (state === 'damaged' && problems.length === 0) {
    // It is listed by its location, under which no check finds it.
    const place = heldIn[0] as LogOwner;
    problems.push({
      sessionId,
      place,
      code: CORRUPTED[place],
      message: 'Its header is unreadable. Restore it from a backup.',
    });
  }
  return problems;
}

async function unsealAll(log: LogReader): Promise<void> {
  for await (const records of log.forwards()) for (const record of records) record.value();
}
