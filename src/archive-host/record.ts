import { hash } from 'node:crypto';
import type { Usage } from '../model/client.js';
import type { Block, FileBlock, ImageBlock, Message, TextBlock, ToolResultBlock } from '../model/messages.js';
import type { TurnState } from '../session/host-link.js';

/** An image or file that is stored once for its session, apart from the records that show it. */
export interface Attachment {
  /** Hex. It is also the artifact's id. */
  readonly sha256: string;
  readonly mime: string;
  readonly sizeBytes: number;
}

/** An image or file block whose `data` is the artifact with this SHA-256. */
export type ArtifactBlock = (Omit<ImageBlock, 'data'> | Omit<FileBlock, 'data'>) & { readonly artifact: string };

export type ArchivedBlock =
  | Exclude<Block, ToolResultBlock>
  | ArtifactBlock
  | (Omit<ToolResultBlock, 'content'> & {
      readonly content: string | readonly (TextBlock | ImageBlock | FileBlock | ArtifactBlock)[];
    });

export interface ArchivedMessage extends Omit<Message, 'blocks'> {
  readonly blocks: readonly ArchivedBlock[];
}

export interface ArchiveRecord {
  /** From `'1'`. */
  readonly sequence: string;
  /**
   * A `projection` holds the whole live history, where that stopped extending the records before it. A `rewind` holds
   * no messages: it cuts the live history to `messageCount`.
   */
  readonly recordKind: 'turn' | 'projection' | 'rewind';
  /** `recovered`: taken from the history when the session was opened, so how the turn ended is not known. */
  readonly turnState: TurnState | 'recovered' | null;
  /** Present where a very large turn or projection goes on in the next record. */
  readonly continues?: true;
  /** Of a rewind. */
  readonly messageCount?: number;
  /** In a turn's last record, where it is known. */
  readonly usage?: Usage;
  readonly createdAt: string;
  readonly messages: readonly ArchivedMessage[];
  readonly attachments: readonly Attachment[];
  readonly predecessorDigest: string | null;
  /** SHA-256, in hex, of the JSON of all the fields above, in this order. */
  readonly recordDigest: string;
}

/** How much of the live history the records up to one cover, by which a resume knows what is new. */
export interface LiveMark {
  readonly total: number;
  readonly digest: string;
}

/** What the journal holds. */
export interface StoredRecord {
  readonly record: ArchiveRecord;
  readonly live: LiveMark;
}

type Undigested = Omit<ArchiveRecord, 'recordDigest'>;

/** The JSON of a `StoredRecord`. The messages are serialized once, for the digest and the journal alike. */
export function encodeRecord(record: Undigested, live: LiveMark): { json: string; recordDigest: string } {
  const fields = digestedJson(record);
  const recordDigest = sha256(fields);
  const json = `{"record":${fields.slice(0, -1)},"recordDigest":"${recordDigest}"},"live":${JSON.stringify(live)}}`;
  return { json, recordDigest };
}

/** What `encodeRecord` gave, with `live` as the record's last field. It spares serializing the messages again. */
export function flattenRecord(json: string): string {
  const recordEnd = json.lastIndexOf('},"live":');
  return json.slice('{"record":'.length, recordEnd) + json.slice(recordEnd + 1);
}

export function digestOf(record: Undigested): string {
  return sha256(digestedJson(record));
}

export function sha256(content: string | Uint8Array): string {
  return hash('sha256', content);
}

/** An absent field adds nothing, so records from before it existed keep their digests. */
function digestedJson(record: Undigested): string {
  const { sequence, recordKind, turnState, continues, createdAt, messages, attachments, predecessorDigest } = record;
  return JSON.stringify({
    sequence,
    recordKind,
    turnState,
    continues,
    messageCount: record.messageCount,
    usage: record.usage,
    createdAt,
    messages,
    attachments,
    predecessorDigest,
  });
}
