import type { Message } from '../../model/messages.js';
import type { Owner } from '../../store/ownership.js';
import type { ExportedRecord, HistoryDetails } from './format.js';

/** A checked session that is to be stored. */
export interface Incoming {
  /** A transcript has lost detail, so it is never compared with what is stored. A `copy` needs an unused id. */
  readonly origin: 'tar' | 'transcript' | 'copy';
  readonly sessionId: string;
  readonly owner: Owner;
  /** Without one, it is whichever session has its id. */
  readonly incarnation?: string;
  /** Default: now. */
  readonly createdAt?: string;
  readonly lastUsedAt?: string;
  readonly redactions?: readonly string[];
  /** It has turns that its history lacks. */
  readonly needsArchive?: boolean;
  readonly history?: IncomingHistory;
  readonly records?: {
    readonly count: number;
    readonly lastRecordDigest: string | null;
    read(): AsyncIterable<readonly ExportedRecord[]>;
    artifacts(): Iterable<{ readonly sha256: string; readonly bytes: Buffer }>;
  };
  /** In place of `records`: all that was said, where that is more than the history. */
  readonly archived?: readonly Message[];
}

export interface IncomingHistory {
  readonly total: number;
  readonly sizeBytes?: number;
  details(): HistoryDetails;
  read(): AsyncIterable<readonly Message[]> | Iterable<readonly Message[]>;
}

export function historyOf(messages: readonly Message[], details: HistoryDetails): IncomingHistory {
  return { total: messages.length, details: () => details, read: () => [messages] };
}
