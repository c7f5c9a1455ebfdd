import { hasCode } from '../errors.js';
import type { LogReader } from '../journal/log-reader.js';
import { readArtifact } from './artifacts.js';
import { digestOf, type StoredRecord } from './record.js';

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
