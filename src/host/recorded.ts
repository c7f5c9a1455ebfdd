import { TansrSdkError } from '../errors.js';
import type { Header, JournalEntry } from '../journal/header.js';
import type { HostKind } from '../session/hosts.js';
import type { Identity, Owner } from '../store/ownership.js';

/** A delete that has begun, as it is stored beside the session's log. */
export type DeleteIntent = Owner & {
  readonly sessionId: string;
  /** The hosts that this one decision erases from. Format 1 knew only the one that has the intent. */
  readonly hosts?: readonly HostKind[];
  readonly history: boolean;
  /** The history that `history` means, so that a late finish spares a newer one under the same id. */
  readonly incarnation: string | null;
  readonly idempotencyKey: string;
  readonly confirmed: boolean;
};

export function identityIn(header: Header): Identity {
  return header.attributes as Identity;
}

export function intentIn(entry: JournalEntry | undefined): DeleteIntent | undefined {
  return entry?.intent as DeleteIntent | undefined;
}

/** `undefined` where the host has nothing of the session, or nothing readable. */
export function ownerIn(entry: JournalEntry | undefined): Owner | undefined {
  const recorded = entry?.header ? identityIn(entry.header) : intentIn(entry);
  return recorded && { applicationScopeId: recorded.applicationScopeId, endUserId: recorded.endUserId };
}

/** Whether a delete may have been confirmed, after which nothing is read. */
export function isCondemned(entry: JournalEntry | undefined): boolean {
  return Boolean(entry?.intentDamaged || intentIn(entry)?.confirmed);
}

export function deletePending(): TansrSdkError {
  return new TansrSdkError(
    'delete_pending',
    'A delete of this session has begun. Call delete() again to finish it, or abandonDelete() if it is unconfirmed.',
  );
}
