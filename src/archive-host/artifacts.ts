import { corrupted } from '../journal/faults.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import type { SealingKey } from '../keys/sealing-key.js';
import type { Block, Message } from '../model/messages.js';
import { sha256, type ArchivedBlock, type ArchivedMessage, type Attachment, type StoredRecord } from './record.js';

export interface Artifact extends Attachment {
  readonly bytes: Buffer;
}

/** The messages with their images and files taken out, and those, each once. */
export function takeOutArtifacts(messages: readonly Message[]): { messages: ArchivedMessage[]; artifacts: Artifact[] } {
  const artifacts = new Map<string, Artifact>();
  const takeOut = (block: Block): ArchivedBlock => {
    if (block.t === 'tool_result' && typeof block.content !== 'string') {
      return { ...block, content: block.content.map(takeOut) } as ArchivedBlock;
    }
    if (block.t !== 'image' && block.t !== 'file') return block;
    const { data, ...rest } = block;
    const bytes = Buffer.from(data, 'base64');
    // Data that is not plain base64 could not be given back as it came, so it stays in the record.
    if (bytes.toString('base64') !== data) return block;
    const artifact = sha256(bytes);
    artifacts.set(artifact, { sha256: artifact, mime: block.mime, sizeBytes: bytes.length, bytes });
    return { ...rest, artifact };
  };
  const archived = messages.map((message) => ({ ...message, blocks: message.blocks.map(takeOut) }));
  return { messages: archived, artifacts: [...artifacts.values()] };
}

/** The reverse, for the types that are `wanted`: the others' data is left empty. A lost artifact is an error. */
export async function putBackArtifacts(
  log: LogReader,
  message: ArchivedMessage,
  wanted: (mime: string) => boolean = () => true,
): Promise<Message> {
  const putBack = async (archived: readonly ArchivedBlock[]): Promise<Block[]> => {
    const blocks: Block[] = [];
    for (const block of archived) {
      if (block.t === 'tool_result' && typeof block.content !== 'string') {
        blocks.push({ ...block, content: await putBack(block.content) } as Block);
      } else if ((block.t === 'image' || block.t === 'file') && !('data' in block)) {
        const { artifact, ...rest } = block;
        const bytes = wanted(block.mime) ? await readArtifact(log, { sha256: artifact }) : Buffer.alloc(0);
        if (!bytes) throw corrupted('archive', `artifact ${artifact} is missing or changed`);
        blocks.push({ ...rest, data: bytes.toString('base64') });
      } else blocks.push(block as Block);
    }
    return blocks;
  };
  return { ...message, blocks: await putBack(message.blocks) };
}

/** By a keyed name: a plain hash would tell whoever has a file that the session holds it. */
export function blobNameOf(log: LogReader | LogWriter, artifactSha256: string): string {
  return (log.dataKey as SealingKey).nameOf(`artifact ${artifactSha256}`);
}

/** `undefined` if it is missing, or if its length or SHA-256 is not as recorded. */
export async function readArtifact(
  log: LogReader,
  artifact: Pick<Attachment, 'sha256'> & Partial<Attachment>,
): Promise<Buffer | undefined> {
  const bytes = await log.readBlob(blobNameOf(log, artifact.sha256));
  const isWhole = bytes && bytes.length === (artifact.sizeBytes ?? bytes.length) && sha256(bytes) === artifact.sha256;
  return isWhole ? bytes : undefined;
}

/** Tells an artifact that was lost from one that never was. It reads the records, so it is for errors only. */
export async function isRecorded(log: LogReader, artifactSha256: string): Promise<boolean> {
  for await (const batch of log.forwards()) {
    const attachments = batch.flatMap((stored) => (stored.value() as StoredRecord).record.attachments);
    if (attachments.some((attachment) => attachment.sha256 === artifactSha256)) return true;
  }
  return false;
}
