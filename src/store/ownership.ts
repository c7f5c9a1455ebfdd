import { TansrSdkError } from '../errors.js';
import { isRecord } from '../input/options.js';
import type { SessionMeta, StoredMeta } from './session-store.js';

/** `null` is the default scope, or the one anonymous user. It never means "anyone". */
export type Owner = {
  readonly applicationScopeId: string | null;
  readonly endUserId: string | null;
};

/** Whose a session is, and which of the sessions that have had its id. */
export type Identity = Owner & { readonly incarnation: string };

/** The `meta` for a new record. Without an owner, the session is no one's until a host is joined to it. */
export function stamp(meta: StoredMeta | undefined, incarnation: string, owner: Owner | undefined): StoredMeta {
  return { ...meta, tansr: { incarnation, ...owner } };
}

export function ownerOf({ meta }: Pick<SessionMeta, 'meta'>): Owner | undefined {
  const stamped = meta?.tansr;
  if (!isRecord(stamped) || !('endUserId' in stamped)) return undefined;
  const { applicationScopeId = null, endUserId = null } = stamped as Partial<Owner>;
  return { applicationScopeId, endUserId };
}

/** A record that the app created itself has no stamp, and is told apart by its age. */
export function incarnationOf({ meta, createdAt }: SessionMeta): string {
  const stamped = meta?.tansr;
  return isRecord(stamped) && typeof stamped.incarnation === 'string' ? stamped.incarnation : `created ${createdAt}`;
}

export function isSameOwner(one: Owner, other: Owner): boolean {
  return one.applicationScopeId === other.applicationScopeId && one.endUserId === other.endUserId;
}

export function notTheOwner(): TansrSdkError {
  return new TansrSdkError(
    'forbidden',
    'The session belongs to another end user or application scope. Pass the endUserId that created it.',
  );
}
