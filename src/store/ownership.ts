import { TansrSdkError } from '../errors.js';
import { isRecord } from '../input/options.js';
import type { Attributes } from '../journal/header.js';
import type { SessionMeta, StoredMeta } from './session-store.js';

/** `null` is the default scope, or the one anonymous user. It never means "anyone". */
export type Owner = {
  readonly applicationScopeId: string | null;
  readonly endUserId: string | null;
};

export const ANONYMOUS: Owner = { applicationScopeId: null, endUserId: null };

/** Whose a session is, and which of the sessions that have had its id. */
export type Identity = Owner & { readonly incarnation: string };

/** What a session records about itself in the store's `meta.tansr`. */
export type Stamp = Partial<Owner> & {
  readonly incarnation?: string;
  /** The kinds of host that have been joined to it. Format 1 did not record them. */
  readonly hosts?: readonly string[];
  /** Of a fork: its source's. */
  readonly promptCacheKey?: string;
};

type Stamped = Pick<SessionMeta, 'meta'>;

/** The `meta` for a new record. Without an owner, the session is no one's until a host is joined to it. */
export function stamp(
  meta: StoredMeta | undefined,
  incarnation: string,
  owner: Owner | undefined,
  more?: Pick<Stamp, 'hosts' | 'promptCacheKey'>,
): StoredMeta {
  return { ...meta, tansr: { incarnation, ...owner, ...more } };
}

export function stampOf({ meta }: Stamped): Stamp {
  return isRecord(meta?.tansr) ? meta.tansr : {};
}

/** The app's own `meta`. */
export function withoutStamp({ meta }: Stamped): StoredMeta {
  const { tansr: _stamp, ...rest } = meta ?? {};
  return rest;
}

export function ownerOf(stored: Stamped): Owner | undefined {
  const { applicationScopeId = null, endUserId } = stampOf(stored);
  return endUserId === undefined ? undefined : { applicationScopeId, endUserId };
}

/**
 * Whose a stored history is: as it is stamped, else as a host has recorded. One that was made without an owner is the
 * hosts' own user's, never the first comer's.
 */
export function decideOwner(stored: Stamped, inHosts: readonly (Owner | undefined)[], hostsOwn: Owner): Owner {
  return ownerOf(stored) ?? inHosts.find(Boolean) ?? hostsOwn;
}

/** A record that the app created itself has no stamp, and is told apart by its age. */
export function incarnationOf(meta: Pick<SessionMeta, 'meta' | 'createdAt'>): string {
  const { incarnation } = stampOf(meta);
  return typeof incarnation === 'string' ? incarnation : `created ${meta.createdAt}`;
}

/** Our store repeats the stamp beside the seal, so that a listing need unseal nothing. */
export function attributesOf(stored: Stamped): Attributes {
  const { incarnation, hosts } = stampOf(stored);
  if (typeof incarnation !== 'string' || !Array.isArray(hosts)) return {};
  return { ...ownerOf(stored), incarnation, hosts: hosts.join(' ') };
}

/** `undefined` where the stamp must be unsealed. */
export function stampIn({ hosts, ...identity }: Attributes): Stamp | undefined {
  return typeof hosts === 'string' ? { ...identity, hosts: hosts.split(' ').filter(Boolean) } : undefined;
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
