import type { Json } from '../input/json.js';
import type { AppKeys, WrappedKey } from '../keys/app-keys.js';
import type { SealingKey } from '../keys/sealing-key.js';
import type { LogOwner, StoredSession } from './driver.js';
import { corrupted } from './faults.js';
import { decodeDocument } from './line.js';

export type Attributes = { readonly [name: string]: string | null };

/** What stands before a session's log, and can be replaced without rewriting it. */
export interface Header {
  readonly sessionId: string;
  readonly createdAt: string;
  /** Readable without a key, but the data key does not unwrap if one has changed. */
  readonly attributes: Attributes;
  readonly key?: WrappedKey;
  /** The owner's own metadata: base64 when sealed. */
  readonly details?: Json;
  /** The `updatedAt` that an import has left in an app's own store, which cannot be told the true one. */
  readonly importedAt?: string;
}

/** A delete that has begun. Its owner decides what else it holds. */
export type Intent = { readonly sessionId: string };

/** What is known of a session without its key or its log. */
export interface JournalEntry {
  /** The entry's `location` where damage has taken the id. */
  readonly sessionId: string;
  readonly location: string;
  /** False when only an intent is left. */
  readonly exists: boolean;
  /** `undefined` if it does not exist, or if it is damaged. */
  readonly header: Header | undefined;
  readonly intent: Intent | undefined;
  /** An intent is there, and cannot be read. */
  readonly intentDamaged: boolean;
  readonly sizeBytes: number;
  readonly updatedAtMs: number;
}

export function toEntry(stored: StoredSession): JournalEntry {
  const exists = stored.header !== undefined;
  const header = exists ? decodeDocument<Header>(stored.header) : undefined;
  const intent = stored.intent === undefined ? undefined : decodeDocument<Intent>(stored.intent);
  return {
    sessionId: header?.sessionId ?? intent?.sessionId ?? salvageId(stored.header) ?? stored.location,
    location: stored.location,
    exists,
    header,
    intent,
    intentDamaged: stored.intent !== undefined && !intent,
    sizeBytes: stored.sizeBytes,
    updatedAtMs: lastChangeOf(stored, header),
  };
}

/** The end user that a stored header names, if it names one; `null` is the anonymous one. `undefined` if it is damaged. */
export function endUserIn(document: string): { endUserId: string | null | undefined } | undefined {
  const header = decodeDocument<Partial<Header>>(document);
  const endUserId = header?.attributes?.endUserId;
  return header && { endUserId: typeof endUserId === 'string' || endUserId === null ? endUserId : undefined };
}

export function lastChangeOf({ updatedAtMs }: Pick<StoredSession, 'updatedAtMs'>, header: Header | undefined): number {
  return updatedAtMs ?? (header ? Date.parse(header.createdAt) : 0);
}

/** The header, if it is whole and is that session's. */
export function requireHeader(owner: LogOwner, sessionId: string, header: Header | undefined, at: string): Header {
  if (header?.sessionId !== sessionId) throw corrupted(owner, `the header of ${at} is unreadable or another session's`);
  return header;
}

export function keyContext(owner: LogOwner, header: Pick<Header, 'sessionId' | 'attributes'>): string {
  return JSON.stringify(['data key', owner, header.sessionId, header.attributes]);
}

export function dataKeyOf(owner: LogOwner, header: Header, keys: AppKeys): SealingKey | undefined {
  return keys.unwrap(keyContext(owner, header), header.key, `This session's ${owner}`);
}

export function sealDetails(details: Json | undefined, dataKey: SealingKey | undefined): Json | undefined {
  if (details === undefined || !dataKey) return details;
  return dataKey.seal('details', JSON.stringify(details)).toString('base64');
}

export function detailsOf(
  owner: LogOwner,
  header: Pick<Header, 'details'>,
  dataKey: SealingKey | undefined,
): Json | undefined {
  if (header.details === undefined || !dataKey) return header.details;
  const plain = dataKey.unseal('details', Buffer.from(header.details as string, 'base64'));
  if (!plain) throw corrupted(owner, "a session's header does not match its seal");
  return JSON.parse(plain.toString()) as Json;
}

function salvageId(document: string | undefined): string | undefined {
  // oxlint-disable-next-line no-control-regex -- JSON forbids them in a string.
  const quoted = /"sessionId":("(?:[^"\\\u0000-\u001f]|\\["\\bfnrt]|\\u[\da-f]{4})+")/.exec(document ?? '')?.[1];
  return quoted && (JSON.parse(quoted) as string);
}
