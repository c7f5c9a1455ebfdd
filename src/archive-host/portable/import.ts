import { Readable } from 'node:stream';
import { TansrSdkError } from '../../errors.js';
import { callerRules, everyoneRules, type Caller, type Everyone } from '../../host/options.js';
import type { Parts } from '../../host/parts.js';
import { callback, checkOptions, integer, required, rule, type Rules } from '../../input/options.js';
import { pace } from '../../lifecycle/pace.js';
import { notTheOwner, type Owner } from '../../store/ownership.js';
import { sha256 } from '../record.js';
import { checkExport } from './check.js';
import { quoted } from './format.js';
import { historyOf, type Incoming } from './incoming.js';
import { idTaken, planImport } from './plan-import.js';
import { Progress, untilDisposed, type ProgressListener } from './progress.js';
import { readTranscripts, type Transcript } from './read-transcripts.js';
import { Spool } from './spool.js';
import { StagedTree } from './staged-tree.js';
import { storeSession } from './store-session.js';
import { takenBackIn } from './taken-back.js';
import { openSource, unpack, unreadable, type ImportLimits } from './unpack.js';

export interface ImportRequest extends Caller, Everyone, ImportLimits {
  /** It may be gzipped. It is read to its end, and a Readable is destroyed if the import fails before that. */
  readonly source: AsyncIterable<Uint8Array>;
  readonly onProgress?: ProgressListener;
}

/** Session ids. */
export interface ImportResult {
  readonly imported: string[];
  /** These were there already. */
  readonly unchanged: string[];
  /** Left out: they have been erased here, or redacted since the source was made. */
  readonly erased: string[];
}

const importRules: Rules<ImportRequest> = {
  source: required(rule('a Readable of bytes', (value) => Symbol.asyncIterator in Object(value))),
  ...callerRules,
  ...everyoneRules,
  maxBytes: integer(1),
  maxEntries: integer(1),
  onProgress: callback,
};

/** Transcripts are held in memory, because all are checked before any is stored. */
const TRANSCRIPT_LIMIT_BYTES = 256 * 2 ** 20;

/** `importArchive` takes only a tar. */
export async function importSessions(
  parts: Parts,
  call: 'import' | 'importArchive',
  given: ImportRequest,
): Promise<ImportResult> {
  checkOptions(call, given, importRules);
  const request = { ...given };
  // It may fail before it is read, as a file that is not there does. Reading it then reports that.
  const stream = request.source instanceof Readable ? request.source.on('error', () => {}) : undefined;
  const spool = new Spool();
  try {
    return await parts.operate(call, async (signal) => {
      await parts.authorize('import', request);
      // A wrong key is known before a long read, not after it.
      for (const { medium } of parts.journals) await medium.openToRead();
      const progress = new Progress(signal, request.onProgress);
      const { isTar, chunks } = await untilDisposed(signal, openSource(request.source, request, progress));
      const caller = { ...parts.hostsOwn, endUserId: request.endUserId ?? parts.hostsOwn.endUserId };
      const sessions =
        isTar || call === 'importArchive'
          ? await checkExport(new StagedTree(await unpack(chunks, spool, request, signal), spool, signal))
          : fromTranscripts(readTranscripts(await untilDisposed(signal, readWhole(chunks))), caller);
      return storeAll(parts, request, sessions, { caller, progress, signal });
    });
  } catch (error) {
    stream?.destroy();
    throw error;
  } finally {
    await spool.clear();
  }
}

/** Every session is authorized and compared with what is there before the first is written. */
async function storeAll(
  parts: Parts,
  request: ImportRequest,
  sessions: readonly Incoming[],
  { caller, progress, signal }: { caller: Owner; progress: Progress; signal: AbortSignal },
): Promise<ImportResult> {
  const isTakenBack = takenBackIn(parts);
  const wanted = new Map<Incoming, Incoming>();
  const ids = new Set<string>();
  // Of a session that only the cache had, nothing is imported.
  const held = sessions.filter(({ history, records }) => history ?? records);
  for (const recorded of held) {
    const session = request.all ? recorded : { ...recorded, owner: caller };
    const { sessionId, owner } = session;
    if (ids.size === ids.add(sessionId).size) throw idTaken(session);
    if (!parts.covers(request, owner)) throw notTheOwner();
    await parts.authorize('import', { ...request, sessionId }, owner);
    await pace();
    if (await isTakenBack(recorded)) continue;
    if (session.needsArchive && !parts.core('archive')) {
      const problem = `Session ${quoted(sessionId)} has turns that only an archive can keep, and there is none here.`;
      throw new TansrSdkError('part_missing', `${problem} Nothing was imported. Add an archive, and import again.`);
    }
    if (await planImport(parts, session, await parts.find(sessionId), signal)) wanted.set(recorded, session);
  }

  const result: ImportResult = { imported: [], unchanged: [], erased: [] };
  progress.expect(held.length);
  for (const recorded of held) {
    signal.throwIfAborted();
    const session = wanted.get(recorded);
    if (await isTakenBack(recorded)) result.erased.push(recorded.sessionId);
    else
      result[session && (await storeSession(parts, session, signal)) ? 'imported' : 'unchanged'].push(
        recorded.sessionId,
      );
    await progress.addSession();
    await pace();
  }
  return result;
}

/** Ids come from the content, so that another run adds nothing, and finishes what a killed one began. */
function fromTranscripts(transcripts: readonly Transcript[], caller: Owner): Incoming[] {
  const copies = new Map<string, number>();
  return transcripts.map(({ system, messages, title, exported, archived }) => {
    const meta = { ...exported?.meta, ...(system !== undefined && { systemPrompt: system }) };
    const history = historyOf(messages, { title, meta, promptCacheKey: exported?.promptCacheKey });
    if (exported) {
      const { sessionId, applicationScopeId, endUserId, incarnation, createdAt, lastUsedAt, redactions } = exported;
      const facts = {
        sessionId,
        owner: { applicationScopeId, endUserId },
        incarnation,
        createdAt,
        lastUsedAt,
        redactions,
      };
      return { origin: 'transcript', ...facts, history, archived, needsArchive: !!archived };
    }
    const id = `transcript-${sha256(JSON.stringify([caller.applicationScopeId, caller.endUserId, system, messages])).slice(0, 20)}`;
    const copy = (copies.get(id) ?? 0) + 1;
    copies.set(id, copy);
    return { origin: 'transcript', sessionId: copy === 1 ? id : `${id}-${copy}`, owner: caller, history };
  });
}

async function readWhole(chunks: AsyncIterable<Buffer>): Promise<Buffer> {
  const read: Buffer[] = [];
  let sizeBytes = 0;
  try {
    for await (const chunk of chunks) {
      if ((sizeBytes += chunk.length) > TRANSCRIPT_LIMIT_BYTES)
        throw new TansrSdkError(
          'limit_exceeded',
          'A file of transcripts may hold 256 MiB. Split it, and import each part.',
        );
      read.push(chunk);
    }
  } catch (error) {
    throw unreadable(error, `after ${sizeBytes} bytes`);
  }
  return Buffer.concat(read);
}
