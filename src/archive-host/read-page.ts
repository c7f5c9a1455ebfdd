import { integer, rule, type Rule, type Rules } from '../input/options.js';
import type { LogReader } from '../journal/log-reader.js';
import type { ArchiveRecord, StoredRecord } from './record.js';

export interface PageRequest {
  /** The page starts after this record. Default: at the first. */
  readonly afterSequence?: string | number | null;
  /** The page ends before this record. `Infinity` gives the last page. */
  readonly beforeSequence?: string | number;
  /** Default 100. */
  readonly limit?: number;
  /** Stored bytes; default 8 MiB. A page always holds one record, if there is one. */
  readonly maxBytes?: number;
}

export interface ArchivePage {
  /** Oldest first, in either direction. */
  readonly records: ArchiveRecord[];
  /** Where to go on forwards. Backwards, go on before the first record's `sequence`. */
  readonly nextAfterSequence: string | null;
  /** Nothing more lies in the direction of paging. */
  readonly complete: boolean;
}

const sequence: Rule = rule("a record's sequence, such as '12'", (value) => {
  return (
    value === Infinity || ((typeof value === 'string' || typeof value === 'number') && /^\d{1,20}$/.test(String(value)))
  );
});

export const pageRules: Rules<PageRequest> = {
  afterSequence: (value, path) => (value === null ? undefined : sequence(value, path)),
  beforeSequence: sequence,
  limit: integer(1),
  maxBytes: integer(1),
};

export async function readPage(log: LogReader, request: PageRequest): Promise<ArchivePage> {
  const { afterSequence, beforeSequence, limit = 100, maxBytes = 8 * 2 ** 20 } = request;
  const isBackwards = beforeSequence !== undefined;
  const records: ArchiveRecord[] = [];
  let sizeBytes = 0;
  const page = (complete: boolean): ArchivePage => {
    if (isBackwards) records.reverse();
    return { records, nextAfterSequence: records.at(-1)?.sequence ?? afterSequence?.toString() ?? null, complete };
  };

  const before = Math.max(1, Number(beforeSequence));
  const batches = isBackwards ? log.backwards(before) : log.forwards(Number(afterSequence ?? 0) + 1);
  for await (const batch of batches) {
    for (const stored of batch) {
      sizeBytes += stored.sizeBytes;
      if (records.length === limit || (records.length > 0 && sizeBytes > maxBytes)) return page(false);
      records.push((stored.value() as StoredRecord).record);
    }
  }
  return page(true);
}
