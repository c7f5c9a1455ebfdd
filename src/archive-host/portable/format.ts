import { TansrSdkError } from '../../errors.js';
import type { Identity } from '../../store/ownership.js';
import type { StoredMeta } from '../../store/session-store.js';
import type { ArchiveRecord, Attachment, LiveMark } from '../record.js';

export const FORMAT = 'tansr-archive';
export const FORMAT_VERSION: number = 2;

export const MANIFEST = 'manifest.json';
export const CHECKSUMS = 'SHA256SUMS';

/** In each session's directory. */
export const SESSION_FILES = {
  description: 'session.json',
  records: 'records.jsonl',
  history: 'history.jsonl',
  transcript: 'transcript.md',
} as const;

export interface Manifest {
  readonly format: typeof FORMAT;
  readonly version: number;
  readonly sessions: readonly { readonly sessionId: string; readonly directory: string }[];
}

/** Format 1 has none of the optional fields. */
export type SessionFacts = Identity & {
  readonly sessionId: string;
  readonly createdAt: string;
  readonly lastUsedAt?: string;
  /** The ledger's ids of the redactions that it has been through. */
  readonly redactions?: readonly string[];
};

export type SessionDescription = SessionFacts & {
  /** `null` where the session has no archive. */
  readonly records: number | null;
  readonly lastRecordDigest: string | null;
  /** `null` where the store no longer had the session's history. */
  readonly history: (HistoryDetails & { readonly messages: number }) | null;
};

export interface HistoryDetails {
  readonly title?: string;
  /** Without the owner's stamp, which an import makes anew. */
  readonly meta?: StoredMeta;
  /** Of a fork. */
  readonly promptCacheKey?: string;
}

/** A line of `records.jsonl`. */
export type ExportedRecord = ArchiveRecord & { readonly live: LiveMark };

/** Only formats that a viewer shows rather than runs get their own extension. */
const EXTENSIONS = new Map([
  ['image/png', 'png'],
  ['image/jpeg', 'jpg'],
  ['image/gif', 'gif'],
  ['image/webp', 'webp'],
]);

/** The number keeps it unique and legal on every file system; the rest only helps a person find the session. */
export function directoryOf(index: number, sessionId: string): string {
  const hint = sessionId
    .toLowerCase()
    .match(/[a-z\d]+/g)
    ?.join('-')
    .slice(0, 36);
  return `sessions/${String(index + 1).padStart(5, '0')}${hint ? `-${hint}` : ''}`;
}

/** Within the session's directory, by the first attachment that names these bytes. */
export function artifactPathOf({ sha256, mime }: Attachment): string {
  return `artifacts/${sha256}.${EXTENSIONS.get(mime) ?? 'bin'}`;
}

export function invalidArchive(problem: string, cause?: unknown): TansrSdkError {
  const message = `The export is not valid: ${problem}. Nothing was imported. Get a whole copy, or export it again.`;
  return new TansrSdkError('archive_invalid', message, { cause });
}

export function invalidEntry(name: string, problem: string): TansrSdkError {
  return invalidArchive(`${quoted(name)} ${problem}`);
}

/** A name from outside, as it may appear in a message: short, and with nothing that a terminal would act on. */
export function quoted(name: string): string {
  return visible(JSON.stringify(name.length > 200 ? `${name.slice(0, 200)}…` : name));
}

/** Spells out control characters and those that reorder text. Tabs and line ends stay. */
export function visible(text: string): string {
  // oxlint-disable-next-line no-control-regex -- They are what it is for.
  return text.replace(/[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g, (character, index: number) => {
    if (character === '\r' && text[index + 1] === '\n') return '';
    return `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;
  });
}
