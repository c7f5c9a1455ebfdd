import {
  createSession,
  SdkLifecycleError,
  type Message,
  type Receipt,
  type Session,
  type StoredMeta,
} from '../index.js';
import { guarded } from '../journal/faults.js';
import type { Data } from './data.js';
import type { Operator } from './operator.js';

export interface NewSession {
  readonly sessionId: string;
  readonly messages: readonly Message[];
  readonly title?: string;
  readonly meta?: StoredMeta;
}

/** Stores a session as the app would have, durably. It finishes one that an earlier run left half-made. */
export async function saveSession(data: Data, record: NewSession, operator: Operator): Promise<void> {
  const { store, archiveHost, cacheHost } = data;
  const { sessionId, messages, title, meta } = record;
  const { endUserId, authorization } = operator;
  // A cache has nothing to keep yet, but a host is what records the application scope.
  const host = archiveHost ?? cacheHost;
  const isThere = await guarded('store', () => store.get(sessionId));
  const session = await createSession({
    store,
    hosts: host ? [host] : [],
    endUserId,
    authorization,
    ...(isThere ? { resume: { sessionId } } : { sessionId, initialMessages: messages, title, meta }),
  });
  try {
    if (session.messages().length === 0) await session.append(messages);
  } finally {
    const receipt = await session.closeAsync({ timeoutMs: Infinity, flushStore: true });
    await requireCompleted(receipt, session);
  }
}

async function requireCompleted(receipt: Receipt, session: Session): Promise<void> {
  if (receipt.status === 'completed') return;
  // Otherwise it would go on holding the host, whose refusal to be disposed would bury this error.
  await session.closeAsync({ timeoutMs: 0, force: true });
  throw receipt.failures[0]?.cause ?? new SdkLifecycleError(receipt, session);
}
