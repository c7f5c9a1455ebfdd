import { hasCode } from '../errors.js';
import type { HostParts } from '../host/core.js';
import type { LogReader } from '../journal/log-reader.js';
import { readArtifact } from './artifacts.js';
import { LiveDigest } from './live-digest.js';
import { digestOf, type StoredRecord } from './record.js';
import { refuseUnfinishedImport } from './unfinished-import.js';

export interface ArchiveProblem {
  /** The record at which it was found. */
  readonly sequence: string;
  /** After a damaged `log`, nothing more can be checked. */
  readonly kind: 'log' | 'chain' | 'artifact';
  readonly message: string;
}

export interface ArchiveVerification {
  readonly ok: boolean;
  /** How many records could be read. */
  readonly records: number;
  readonly problems: ArchiveProblem[];
}

/** Reads every record and artifact, in flat memory. */
export async function verify(open: () => Promise<LogReader>, signal: AbortSignal): Promise<ArchiveVerification> {
  const problems: ArchiveProblem[] = [];
  const checked = new Set<string>();
  let records = 0;
  let predecessorDigest: string | null = null;
  let log: LogReader | undefined;
  try {
    log = await open();
    for await (const batch of log.forwards()) {
      for (const stored of batch) {
        signal.throwIfAborted();
        const { record } = stored.value() as StoredRecord;
        const sequence = String((records += 1));
        if (record.recordDigest !== digestOf({ ...record, sequence, predecessorDigest })) {
          problems.push({
            sequence,
            kind: 'chain',
            message: `Record ${sequence} does not match its place in the chain.`,
          });
        }
        predecessorDigest = record.recordDigest;
        for (const attachment of record.attachments) {
          if (checked.has(attachment.sha256)) continue;
          checked.add(attachment.sha256);
          if (await readArtifact(log, attachment)) continue;
          problems.push({
            sequence,
            kind: 'artifact',
            message: `Artifact ${attachment.sha256} is missing or damaged.`,
          });
        }
      }
    }
  } catch (error) {
    if (!hasCode(error, 'archive_corrupted')) throw error;
    problems.push({ sequence: String(records + 1), kind: 'log', message: error.message });
  } finally {
    log?.close();
  }
  return { ok: problems.length === 0, records, problems };
}

/** For `verify` across the parts: the archive's own damage, and turns that it has and the store has lost. */
export const problemsOf: NonNullable<HostParts['verify']> = async (log, history, signal) => {
  refuseUnfinishedImport(log);
  const last = (await log.last())?.value() as StoredRecord | undefined;
  const { problems } = await verify(async () => log, signal);
  if (problems.length > 0) return problems.map(({ message }) => ({ code: 'archive_corrupted', message }));
  if (!history || last?.record.recordKind !== 'turn') return [];
  const { total, digest } = last.live;
  // A history that is newer than the archive was rewritten on purpose.
  if (
    history.updatedAtMs > log.updatedAtMs ||
    new LiveDigest(history.messages.slice(0, total)).mark().digest === digest
  )
    return [];
  const message =
    'The archive has turns that the history lacks, as after a crash or in a copy of a running app. ' +
    'Run repair before the session is opened, or it goes on without them.';
  return [{ code: 'history_mismatch', message }];
};
