import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter, NewRecord } from '../journal/log-writer.js';
import { pace } from '../lifecycle/pace.js';
import type { Message } from '../model/messages.js';
import { RECORD_BYTES, type HistoryRecord } from './history-log.js';

// Each record costs a resume its own checks and its own decryption, which is most of the cost of a small one.

/** A shorter history is read in a few milliseconds however it is stored. */
const FIRST_MERGE_MESSAGES = 1024;
/** So a message is written about five times in all, and at most a fifth of a history awaits its merge. */
const GROWTH = 1.25;
/** Where the records are larger on average, a merge would gain little. */
const SMALL_RECORD_BYTES = RECORD_BYTES / 4;

/** Whether a commit that takes a history from one length to the other is the one to merge its records. */
export function isMergeDue(before: number, after: number): boolean {
  const merges = (total: number): number =>
    Math.max(-1, Math.floor(Math.log(total / FIRST_MERGE_MESSAGES) / Math.log(GROWTH)));
  return merges(after) > merges(before);
}

/** Writes the log again in few records, in flat memory. Its messages and its last use stay, also if this fails. */
export function mergeRecords(log: LogWriter, signal: AbortSignal | undefined): Promise<void> {
  return log.read(async (reader) => {
    if (await hasSmallRecords(reader)) await log.replace(merged(reader, signal));
  });
}

async function hasSmallRecords(log: LogReader): Promise<boolean> {
  let roomBytes = ((await log.last())?.sequence ?? 0) * SMALL_RECORD_BYTES;
  for await (const records of log.forwards()) {
    for (const { sizeBytes } of records) roomBytes -= sizeBytes;
    if (roomBytes < 0) return false;
  }
  return true;
}

async function* merged(log: LogReader, signal: AbortSignal | undefined): AsyncGenerator<NewRecord[]> {
  const last = await log.last();
  const messages: Message[] = [];
  let length = 0;
  for await (const records of log.forwards()) {
    for (const record of records) {
      const { json, value } = record.open();
      const { total, messages: added } = value as HistoryRecord;
      for (const message of added) messages.push(message);
      length += json.length;
      // The first stays apart: its time tells a copy when the history was last rewritten.
      if (length < RECORD_BYTES && record.sequence !== 1 && record.sequence !== last?.sequence) continue;
      const whole: HistoryRecord = { total, messages: messages.splice(0) };
      length = 0;
      yield [{ json: JSON.stringify(whole), atMs: record.atMs ?? log.updatedAtMs }];
      await pace();
      signal?.throwIfAborted();
    }
  }
}
