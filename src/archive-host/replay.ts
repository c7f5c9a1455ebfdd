import type { LogReader } from '../journal/log-reader.js';
import type { Block, Message, ToolContent } from '../model/messages.js';
import { readArtifact } from './artifacts.js';
import type { ArchivedBlock, StoredRecord } from './record.js';

/**
 * The live history as the archive's last record left it, with its images and files. One that is damaged becomes a note.
 * After an error, `into` holds the history as it was before the damage.
 */
export async function replayArchive(log: LogReader, into: Message[] = []): Promise<Message[]> {
  const restore = restorerOf(log);
  for await (const batch of log.forwards()) {
    for (const stored of batch) {
      const { record, live } = stored.value() as StoredRecord;
      // A projection or a rewind drops messages, which shows in where its own begin.
      into.length = Math.min(into.length, live.total - record.messages.length);
      for (const message of record.messages) into.push({ ...message, blocks: await restore(message.blocks) });
    }
  }
  return into;
}

/** Each artifact is read once, and its text shared by the blocks that show it. */
function restorerOf(log: LogReader): (blocks: readonly ArchivedBlock[]) => Promise<Block[]> {
  const contents = new Map<string, string | undefined>();
  const restoreBlock = async (block: ArchivedBlock): Promise<Block> => {
    if (block.t === 'tool_result' && typeof block.content !== 'string') {
      return { ...block, content: (await restore(block.content)) as ToolContent };
    }
    if ((block.t !== 'image' && block.t !== 'file') || 'data' in block) return block as Block;
    const { artifact, ...rest } = block;
    if (!contents.has(artifact))
      contents.set(artifact, (await readArtifact(log, { sha256: artifact }))?.toString('base64'));
    const data = contents.get(artifact);
    if (data !== undefined) return { ...rest, data };
    return { t: 'text', text: `[${block.t === 'image' ? 'An image' : 'A file'} was here, and was lost to damage.]` };
  };
  const restore = async (blocks: readonly ArchivedBlock[]): Promise<Block[]> => {
    const restored: Block[] = [];
    for (const block of blocks) restored.push(await restoreBlock(block));
    return restored;
  };
  return restore;
}
