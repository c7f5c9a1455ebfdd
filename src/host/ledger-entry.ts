import { createHash, createHmac } from 'node:crypto';
import type { LogOwner } from '../journal/driver.js';
import { mapPaced } from '../lifecycle/pace.js';
import type { Owner } from '../store/ownership.js';

export type LedgerKind = 'erasure' | 'delete' | 'redaction' | 'hold' | 'hold_lifted';

/** One thing that was done, as an auditor reads it. It names nobody. */
export interface LedgerEntry {
  /** From 1. */
  readonly sequence: number;
  /** ISO 8601. */
  readonly at: string;
  readonly kind: LedgerKind;
  readonly reason: string | null;
  readonly parts: readonly LogOwner[];
  readonly sessionCount: number;
  /** Of an erasure or a redaction: whether nothing that was asked for was left. */
  readonly complete?: boolean;
  /** SHA-256, in hex, of this entry and the digest of the one before. */
  readonly digest: string;
}

/** A session, as much as the ledger needs of it. */
export interface Subject {
  readonly sessionId: string;
  readonly incarnation: string | undefined;
  readonly owner: Owner | undefined;
}

/** Keyed hashes. `scope` is absent where the entry is about that id in every scope. */
export type HashedPerson = { readonly person: string; readonly scope?: string };
export type HashedSession = Partial<HashedPerson> & { readonly session: string; readonly incarnation?: string };

/** What an entry says, wherever in a chain it stands. */
export interface EntryBody extends Pick<LedgerEntry, 'at' | 'kind' | 'reason' | 'parts' | 'complete'> {
  /** The same in every copy of the ledger. */
  readonly id: string;
  /** The key of the hashes below. It is sealed with the entry, so a rotation of the app's key leaves them valid. */
  readonly hashKey: string;
  /** Set where the entry is about all that a person had. */
  readonly about?: HashedPerson;
  readonly sessions: readonly HashedSession[];
  /** Of an erasure that went by idle time: no session had been used after this, in milliseconds since 1970. */
  readonly idleSinceMs?: number;
  /** The holds that it places or lifts. */
  readonly holdIds?: readonly string[];
}

export interface StoredEntry extends Pick<LedgerEntry, 'sequence' | 'digest'> {
  readonly body: EntryBody;
}

export function digestOf(sequence: number, body: EntryBody, previous: StoredEntry | undefined): string {
  return createHash('sha256')
    .update(JSON.stringify([sequence, previous?.digest ?? null, body]))
    .digest('hex');
}

export function toLedgerEntry(
  { sequence, digest, body }: StoredEntry,
  sessionCount = body.sessions.length,
): LedgerEntry {
  const { at, kind, reason, parts, complete } = body;
  return { sequence, at, kind, reason, parts, sessionCount, ...(complete !== undefined && { complete }), digest };
}

/** Names people and sessions under one key. */
export class Hashes {
  readonly #key: string;

  constructor(key: string) {
    this.#key = key;
  }

  of(...what: readonly (string | null)[]): string {
    return createHmac('sha256', this.#key).update(JSON.stringify(what)).digest().toString('base64url', 0, 15);
  }

  person({ applicationScopeId, endUserId }: Partial<Owner> & Pick<Owner, 'endUserId'>): HashedPerson {
    const scope = applicationScopeId === undefined ? {} : { scope: this.of('scope', applicationScopeId) };
    return { person: this.of('person', endUserId), ...scope };
  }

  session({ sessionId, incarnation, owner }: Subject): HashedSession {
    return {
      session: this.of('session', sessionId),
      ...(incarnation !== undefined && { incarnation: this.of('incarnation', sessionId, incarnation) }),
      ...(owner && this.person(owner)),
    };
  }

  /** Those that are hashed already stay as they are. */
  sessions(subjects: readonly (Subject | HashedSession)[]): Promise<HashedSession[]> {
    return mapPaced(subjects, (one) => ('session' in one ? one : this.session(one)));
  }
}

/** A side without a scope matches any. */
export function isSamePerson(one: Partial<HashedPerson> | undefined, other: HashedPerson): boolean {
  return one?.person === other.person && (!one.scope || !other.scope || one.scope === other.scope);
}
