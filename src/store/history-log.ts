import { isDeepStrictEqual } from 'node:util';
import { TansrSdkError } from '../errors.js';
import { processWide } from '../input/process-wide.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter, NewRecord, NewSession } from '../journal/log-writer.js';
import { pace } from '../lifecycle/pace.js';
import { checkMessage, ownMessage, type Message } from '../model/messages.js';
import type { HistoryPage } from './session-store.js';

/** What one commit added. */
export interface HistoryRecord {
  /** The history's length with these messages. */
  readonly total: number;
  readonly messages: readonly Message[];
}

/** A larger commit is split between messages, so that reading a page costs about that page. */
export const RECORD_BYTES: number = 64 * 1024;
/** Records are mostly alike in length, so a search guesses by proportion before it falls back on halving. */
const GUESSED_PROBES = 3;

/** How the stored history ends, for each lease that has looked or written. */
const ends = processWide(
  'history ends',
  () => new WeakMap<LogWriter, { readonly total: number; readonly last: Message | undefined }>(),
);

/** Stores what `history` adds, at the cost of that alone; or all of it anew, if `rewritten`. Gives how many stayed. */
export async function writeHistory(log: LogWriter, history: readonly Message[], rewritten: boolean): Promise<number> {
  let kept = 0;
  if (rewritten) {
    const records = toRecords(history, 0);
    ends.delete(log);
    await log.replace(records.map((record) => [record]));
  } else {
    const end = ends.get(log) ?? (await findEnd(log));
    ends.set(log, end);
    if (history.length < end.total || !isSame(history[end.total - 1], end.last)) {
      throw new TansrSdkError(
        'history_mismatch',
        'The history does not extend the stored one. Read it again, or commit it with rewritten: true to replace it.',
      );
    }
    const atMs = history.length === end.total ? await log.read(async ({ updatedAtMs }) => updatedAtMs) : undefined;
    await log.append(toRecords(history, end.total), atMs);
    kept = end.total;
  }
  ends.set(log, { total: history.length, last: history.at(-1) });
  return kept;
}

/** Swaps each message for what `change` gives, in flat memory. The records keep their times, unless `atMs` is given. */
export async function changeHistory(
  log: LogWriter,
  change: (message: Message) => Message,
  atMs?: number,
): Promise<void> {
  async function* changed(reader: LogReader): AsyncGenerator<NewRecord[]> {
    for await (const records of reader.forwards()) {
      yield records.map((record) => {
        const { total, messages } = record.value() as HistoryRecord;
        const json = JSON.stringify({ total, messages: messages.map(change) } satisfies HistoryRecord);
        return { json, atMs: atMs ?? record.atMs ?? reader.updatedAtMs };
      });
      await pace();
    }
  }
  ends.delete(log);
  await log.read((reader) => log.replace(changed(reader)));
}

/** A session without messages. Its log has a record, whose time orders it among the others. */
export async function createHistory(log: LogWriter, session: NewSession): Promise<void> {
  ends.delete(log);
  await log.create(session, [toRecords([], 0)]);
  ends.set(log, { total: 0, last: undefined });
}

export async function countMessages(log: LogReader): Promise<number> {
  return ((await log.last())?.value() as HistoryRecord | undefined)?.total ?? 0;
}

/** After an error, `into` holds what was intact before the damage. */
export async function readHistory(log: LogReader, into: Message[] = []): Promise<Message[]> {
  for await (const records of log.forwards()) {
    for (const record of records) for (const message of (record.value() as HistoryRecord).messages) into.push(message);
  }
  return into;
}

export async function readHistoryPage(log: LogReader, offset: number, limit: number): Promise<HistoryPage> {
  const last = await log.last();
  const total = last ? (last.value() as HistoryRecord).total : 0;
  const end = Math.min(offset + limit, total);
  const messages: Message[] = [];
  if (!last || offset >= end) return { messages, total };

  for await (const records of log.forwards(await recordHolding(log, offset, last.sequence, total))) {
    for (const record of records) {
      const stored = record.value() as HistoryRecord;
      const start = stored.total - stored.messages.length;
      for (const message of stored.messages.slice(Math.max(0, offset - start), end - start)) messages.push(message);
      if (stored.total >= end) return { messages, total };
    }
  }
  return { messages, total };
}

/** The sequence of the record that holds the message at `offset`. */
async function recordHolding(log: LogReader, offset: number, records: number, total: number): Promise<number> {
  // The records from `low` to `high` hold the messages from `start` up to `end`.
  let [low, high, start, end] = [1, records, 0, total];
  for (let probe = 0; low < high && offset > start; probe += 1) {
    const share = probe < GUESSED_PROBES ? (offset - start) / (end - start) : 0.5;
    const sequence = low + Math.floor((high - low + 1) * share);
    const stored = await recordAt(log, sequence);
    if (!stored) break;
    const first = stored.total - stored.messages.length;
    if (offset < first) [high, end] = [sequence - 1, first];
    else if (offset >= stored.total) [low, start] = [sequence + 1, stored.total];
    else return sequence;
  }
  return low;
}

async function recordAt(log: LogReader, sequence: number): Promise<HistoryRecord | undefined> {
  for await (const [record] of log.forwards(sequence)) return record?.value() as HistoryRecord | undefined;
  return undefined;
}

async function findEnd(log: LogWriter): Promise<{ total: number; last: Message | undefined }> {
  const record = (await log.lastRecord())?.value() as HistoryRecord | undefined;
  if (!record?.total || record.messages.length > 0) return { total: record?.total ?? 0, last: record?.messages.at(-1) };
  const { messages } = await log.read((reader) => readHistoryPage(reader, record.total - 1, 1));
  return { total: record.total, last: messages[0] };
}

/** Never none: a commit that adds nothing still syncs what an earlier, failed one may have left. */
function toRecords(history: readonly Message[], from: number): string[] {
  const records: string[] = [];
  let start = from;
  let sizeBytes = 0;
  const endRecord = (total: number): void => {
    records.push(JSON.stringify({ total, messages: history.slice(start, total) } satisfies HistoryRecord));
    start = total;
    sizeBytes = 0;
  };
  for (let index = from; index < history.length; index += 1) {
    if (sizeBytes >= RECORD_BYTES) endRecord(index);
    sizeBytes += checkMessage(history[index], `commit.history[${index}]`);
  }
  endRecord(history.length);
  return records;
}

/** As a session would hold them: it mends broken surrogates on resume, and JSON drops undefined fields. */
function isSame(given: Message | undefined, stored: Message | undefined): boolean {
  if (given === stored) return true;
  if (!given || !stored) return false;
  return isDeepStrictEqual(ownMessage(given, 'commit.history'), ownMessage(stored, 'commit.history'));
}
