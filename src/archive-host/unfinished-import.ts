import { TansrSdkError } from '../errors.js';
import type { Json } from '../input/json.js';
import { isRecord } from '../input/options.js';
import type { LogReader } from '../journal/log-reader.js';
import { quoted } from './portable/format.js';

/** The details of a session's archive from before an import's first write to the store until after its last. */
export const IMPORTING: Json = { importing: true };
export const IMPORTED: Json = {};

export function isImporting({ details }: Pick<LogReader, 'details'>): boolean {
  return isRecord(details) && details.importing === true;
}

/** The store may have only a part of the history. */
export function refuseUnfinishedImport(log: Pick<LogReader, 'details' | 'header'>): void {
  if (!isImporting(log)) return;
  throw new TansrSdkError(
    'history_mismatch',
    `An import or copy of session ${quoted(log.header.sessionId)} has not finished. ` +
      'Run it again, or delete the session with its history.',
  );
}
