import { corrupted } from '../../journal/faults.js';
import type { LogReader } from '../../journal/log-reader.js';
import type { LogWriter, NewRecord } from '../../journal/log-writer.js';
import { pace } from '../../lifecycle/pace.js';
import type { Message } from '../../model/messages.js';
import { blobNameOf, putBackArtifacts, takeOutArtifacts } from '../artifacts.js';
import { LiveDigest } from '../live-digest.js';
import { digestOf, encodeRecord, type StoredRecord } from '../record.js';
import type { Redactor } from './redactor.js';

/**
 * Writes every record and artifact again without the phrase, under a new generation of the data key, and drops the older
 * ones. Until then both open, so it can be cut off anywhere. The last record is dated `notBeforeMs` at the earliest.
 */
export async function redactArchive(log: LogWriter, redactor: Redactor, notBeforeMs = 0): Promise<void> {
  await log.renewKey();
  const written = new Set<string>();
  const keep = async (sha256: string, bytes: Buffer): Promise<void> => {
    const name = blobNameOf(log, sha256);
    if (!written.has(name)) await log.writeBlob(name, bytes, { durable: true });
    written.add(name);
  };
  await log.read((reader) => log.replace(redactedRecords(reader, redactor, { keep, notBeforeMs })));
  for (const { name } of await log.listBlobs()) if (!written.has(name)) await log.removeBlob(name);
  await log.dropOlderKeys();
}

/** It replays the live history, as an open session holds it, so that each record's mark fits the redacted store. */
async function* redactedRecords(
  log: LogReader,
  redactor: Redactor,
  { keep, notBeforeMs }: { keep: (sha256: string, bytes: Buffer) => Promise<void>; notBeforeMs: number },
): AsyncGenerator<NewRecord[]> {
  const lastSequence = (await log.last())?.sequence;
  const history: Message[] = [];
  let digest = new LiveDigest();
  let oldDigest: string | null = null;
  let newDigest: string | null = null;
  for await (const batch of log.forwards()) {
    const records: NewRecord[] = [];
    for (const stored of batch) {
      const { record, live } = stored.value() as StoredRecord;
      // A new chain must not vouch for a record that the old one did not.
      if (record.recordDigest !== digestOf({ ...record, predecessorDigest: oldDigest }))
        throw corrupted('archive', `record ${stored.sequence} does not match its place in the chain`);
      oldDigest = record.recordDigest;

      const start = live.total - record.messages.length;
      if (start < history.length) {
        history.length = start;
        digest = new LiveDigest(history);
      }
      const redacted: Message[] = [];
      for (const archived of record.messages) {
        const message = redactor.message(await putBackArtifacts(log, archived));
        redacted.push(message);
        history.push(message);
        digest.add(message);
        await pace();
      }

      const { messages, artifacts } = takeOutArtifacts(redacted);
      for (const { sha256, bytes } of artifacts) await keep(sha256, bytes);
      const attachments = artifacts.map(({ bytes: _bytes, ...attachment }) => attachment);
      const encoded = encodeRecord(
        { ...record, messages, attachments, predecessorDigest: newDigest },
        { total: live.total, digest: digest.mark().digest },
      );
      newDigest = encoded.recordDigest;
      const atMs = Math.max(stored.atMs ?? log.updatedAtMs, stored.sequence === lastSequence ? notBeforeMs : 0);
      records.push({ json: encoded.json, atMs });
    }
    yield records;
  }
}
