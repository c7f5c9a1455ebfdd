import { invalidOption, isRecord } from '../../input/options.js';
import { checkMessage, type Message } from '../../model/messages.js';
import { digestOf } from '../record.js';
import { artifactPathOf, invalidEntry, MANIFEST, SESSION_FILES, type ExportedRecord } from './format.js';
import type { SessionDescription } from './format.js';
import type { Incoming } from './incoming.js';
import { asDescription, asManifest, asRecord } from './schemas.js';
import { parseChecked, type StagedTree } from './staged-tree.js';

/** Checks all of an export. Anyone can write checksums, so nothing in it is believed for matching them. */
export async function checkExport(tree: StagedTree): Promise<Incoming[]> {
  await tree.verifyChecksums();
  const sessions = new Map<string, Incoming>();
  for (const { sessionId, directory } of tree.json(MANIFEST, asManifest).sessions) {
    if (sessions.has(sessionId)) throw invalidEntry(MANIFEST, 'names a session twice');
    const session = await checkSession(tree, directory);
    if (session.sessionId !== sessionId) throw invalidEntry(directory, `is not the session that ${MANIFEST} names`);
    sessions.set(sessionId, session);
  }
  return [...sessions.values()];
}

async function checkSession(tree: StagedTree, directory: string): Promise<Incoming> {
  const pathOf = (file: keyof typeof SESSION_FILES): string => `${directory}/${SESSION_FILES[file]}`;
  const describe = (): SessionDescription => tree.json(pathOf('description'), asDescription);
  const { history, records, lastRecordDigest, ...facts } = describe();
  const endsEarly = `does not end as ${SESSION_FILES.description} says`;
  async function* read<T>(file: 'records' | 'history', check = (value: unknown) => value as T): AsyncGenerator<T[]> {
    for await (const lines of tree.lines(pathOf(file)))
      yield lines.map(({ text, number }) => parseChecked(text, check, pathOf(file), ` on line ${number}`));
  }

  const artifacts = new Map<string, string>();
  let last: ExportedRecord | undefined;
  let isRewritten = false;
  for await (const batch of records === null ? [] : read('records', (value) => checkRecord(asRecord(value)))) {
    for (const record of batch) {
      const sequence = String(Number(last?.sequence ?? 0) + 1);
      const isChained = record.sequence === sequence && record.predecessorDigest === (last?.recordDigest ?? null);
      if (!isChained || record.recordDigest !== digestOf(record))
        throw invalidEntry(pathOf('records'), `has a changed, missing or misplaced record on line ${sequence}`);
      for (const attachment of record.attachments) {
        const path = artifacts.get(attachment.sha256) ?? `${directory}/${artifactPathOf(attachment)}`;
        const { sha256, start, end } = tree.file(path);
        if (sha256 !== attachment.sha256 || end - start !== attachment.sizeBytes)
          throw invalidEntry(path, 'is not as recorded');
        artifacts.set(sha256, path);
      }
      isRewritten ||= record.recordKind !== 'turn';
      last = record;
    }
  }
  if (Number(last?.sequence ?? 0) !== (records ?? 0) || (last?.recordDigest ?? null) !== lastRecordDigest)
    throw invalidEntry(pathOf('records'), endsEarly);

  let total = 0;
  for await (const batch of history ? read('history', (value) => checkMessage(value, 'message')) : [])
    total += batch.length;
  if (total !== (history?.messages ?? 0)) throw invalidEntry(pathOf('history'), endsEarly);

  const { sessionId, applicationScopeId, endUserId, incarnation, createdAt, redactions } = facts;
  const span = history && tree.file(pathOf('history'));
  return {
    origin: 'tar',
    sessionId,
    owner: { applicationScopeId, endUserId },
    incarnation,
    createdAt,
    lastUsedAt: facts.lastUsedAt ?? last?.createdAt ?? createdAt,
    redactions,
    needsArchive: isRewritten || total < (last?.live.total ?? 0),
    // Titles and meta are read again when wanted, so that an export of many sessions keeps little of each.
    history: span
      ? {
          total,
          sizeBytes: span.end - span.start,
          details: () => describe().history ?? {},
          read: () => read<Message>('history'),
        }
      : undefined,
    records:
      records === null
        ? undefined
        : {
            count: records,
            lastRecordDigest,
            read: () => read<ExportedRecord>('records'),
            *artifacts() {
              for (const [sha256, path] of artifacts) yield { sha256, bytes: tree.spool.read(tree.file(path)) };
            },
          },
  };
}

function checkRecord(found: ExportedRecord): ExportedRecord {
  const isRewind = found.recordKind === 'rewind';
  if (found.messageCount !== (isRewind ? found.live.total : undefined) || (isRewind && found.messages.length > 0)) {
    throw invalidOption('record.messageCount', 'must be what a rewind leaves, in a record without messages');
  }
  if (found.live.total < found.messages.length)
    throw invalidOption('record.live.total', "must cover the record's messages");
  const attached = new Set(found.attachments.map(({ sha256 }) => sha256));
  /** As a live message would have it, so that one check serves both. */
  const asLive = (block: unknown, isNested: boolean): unknown => {
    if (!isRecord(block)) return block;
    if (!isNested && block.t === 'tool_result' && Array.isArray(block.content)) {
      return { ...block, content: block.content.map((part) => asLive(part, true)) };
    }
    if ((block.t !== 'image' && block.t !== 'file') || 'data' in block) return block;
    if (!attached.has(block.artifact as string))
      throw invalidOption('record', 'shows an image or file that is not attached');
    return { ...block, data: '' };
  };
  for (const [index, message] of found.messages.entries()) {
    const blocks = message.blocks.map((block) => asLive(block, false));
    checkMessage({ ...message, blocks }, `record.messages[${index}]`);
  }
  return found;
}
