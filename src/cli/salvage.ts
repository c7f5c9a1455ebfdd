import { readArtifact } from '../archive-host/artifacts.js';
import type { StoredRecord } from '../archive-host/record.js';
import { hasCode } from '../errors.js';
import type { ArchivedBlock, ArchiveHost } from '../extensions/index.js';
import { coreOf } from '../host/registry.js';
import type { Block, HistoryPage, Message, SessionStore, ToolContent } from '../index.js';
import type { LogReader } from '../journal/log-reader.js';
import { readHistory } from '../store/history-log.js';
import type { Data } from './data.js';
import type { Operator } from './operator.js';

export interface Salvage {
  readonly source: 'store' | 'archive';
  readonly messages: readonly Message[];
}

/** The store's history if it is whole; else the longer of what the store and the archive have before their damage. */
export async function salvage(data: Data, sessionId: string, operator: Operator): Promise<Salvage> {
  const whole = await untilDamage(() => data.store.get(sessionId));
  if (whole) return { source: 'store', messages: whole.messages };
  const stored = await fromStore(data, sessionId);
  const archived = data.archiveHost ? await fromArchive(data.archiveHost, sessionId, operator) : [];
  return archived.length > stored.length
    ? { source: 'archive', messages: archived }
    : { source: 'store', messages: stored };
}

/** `undefined` where `read` meets damage. */
export async function untilDamage<T>(read: () => Promise<T>): Promise<T | undefined> {
  try {
    return await read();
  } catch (error) {
    if (hasCode(error, 'session_store_corrupted', 'archive_corrupted')) return undefined;
    throw error;
  }
}

async function fromStore({ store, storeJournal }: Data, sessionId: string): Promise<readonly Message[]> {
  if (!storeJournal) return longestFirstPage(store, sessionId);
  const messages: Message[] = [];
  await untilDamage(() => storeJournal.read(sessionId, (log) => readHistory(log, messages)));
  return messages;
}

/** The app's own store shows its records only through pages, and only one from the start avoids later damage. */
async function longestFirstPage(store: SessionStore, sessionId: string): Promise<readonly Message[]> {
  const firstPage = (limit: number): Promise<HistoryPage | null | undefined> =>
    untilDamage(async () => store.getHistoryPage?.(sessionId, { limit }));
  let intact: readonly Message[] = [];
  for (let tooLong = ((await firstPage(0))?.total ?? 0) + 1; intact.length + 1 < tooLong;) {
    const limit = Math.floor((intact.length + tooLong) / 2);
    const page = await firstPage(limit);
    if (page?.messages.length === limit) intact = page.messages;
    else tooLong = limit;
  }
  return intact;
}

async function fromArchive(host: ArchiveHost, sessionId: string, operator: Operator): Promise<Message[]> {
  const messages: Message[] = [];
  const log = await untilDamage(() => coreOf(host).openReader({ ...operator, sessionId }));
  if (log) await untilDamage(() => replay(log, messages)).finally(() => log.close());
  return messages;
}

async function replay(log: LogReader, history: Message[]): Promise<void> {
  for await (const batch of log.forwards()) {
    for (const stored of batch) {
      const { record, live } = stored.value() as StoredRecord;
      // A projection starts the history anew, which shows in where its messages end.
      history.length = Math.min(history.length, live.total - record.messages.length);
      for (const { role, blocks } of record.messages) history.push({ role, blocks: await withImages(log, blocks) });
    }
  }
}

function withImages(log: LogReader, blocks: readonly ArchivedBlock[]): Promise<Block[]> {
  const restore = async (block: ArchivedBlock): Promise<Block> => {
    if (block.t === 'tool_result' && typeof block.content !== 'string') {
      return { ...block, content: (await withImages(log, block.content)) as ToolContent };
    }
    if (!('artifact' in block)) return block as Block;
    const bytes = await readArtifact(log, { sha256: block.artifact });
    if (!bytes) return { t: 'text', text: '[An image was here, and was lost to damage.]' };
    return { t: 'image', mime: block.mime, data: bytes.toString('base64') };
  };
  return Promise.all(blocks.map(restore));
}
