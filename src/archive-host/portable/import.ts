import { Readable } from 'node:stream';
import { callerRules, everyoneRules, type Caller, type Everyone } from '../../host/options.js';
import { callback, checkOptions, integer, required, rule, type Rules } from '../../input/options.js';
import type { Owner } from '../../store/ownership.js';
import type { Archive } from '../archive.js';
import { checkExport, type StagedSession } from './check.js';
import { planImport } from './plan-import.js';
import { Progress, type ProgressListener } from './progress.js';
import { Spool } from './spool.js';
import { StagedTree } from './staged-tree.js';
import { storeSession } from './store-session.js';
import { unpack, type ImportLimits } from './unpack.js';

export interface ImportRequest extends Caller, Everyone, ImportLimits {
  /** A tar or tar.gz. It is read to its end, and a Readable is destroyed if the import fails before that. */
  readonly source: AsyncIterable<Uint8Array>;
  readonly onProgress?: ProgressListener;
}

/** Session ids. */
export interface ImportResult {
  readonly imported: string[];
  /** These were there already. */
  readonly unchanged: string[];
}

const importRules: Rules<ImportRequest> = {
  source: required(rule('a Readable of tar or tar.gz', (value) => Symbol.asyncIterator in Object(value))),
  ...callerRules,
  ...everyoneRules,
  maxBytes: integer(1),
  maxEntries: integer(1),
  onProgress: callback,
};

export async function importArchive(archive: Archive, request: ImportRequest): Promise<ImportResult> {
  checkOptions('importArchive', request, importRules);
  const { core } = archive;
  const own = { ...request };
  // It may fail before it is read, as a file that is not there does. Reading it then reports that.
  const stream = own.source instanceof Readable ? own.source.on('error', () => {}) : undefined;
  try {
    return await core.operate('importArchive', async (signal) => {
      await core.untilDisposed(core.access.authorize('import', own));
      // A wrong key is known before a long read, not after it.
      await core.journal.medium.openToRead();
      const progress = new Progress(core, own.onProgress);
      const spool = new Spool();
      try {
        const files = await unpack(own.source, { spool, limits: own, progress, signal });
        return await storeAll(archive, own, await checkExport(new StagedTree(files, spool, signal)), progress);
      } finally {
        spool.close();
      }
    });
  } catch (error) {
    stream?.destroy();
    throw error;
  }
}

/** Every session is authorized and compared with what is there before the first is written. */
async function storeAll(
  { core, quota }: Archive,
  request: ImportRequest,
  sessions: readonly StagedSession[],
  progress: Progress,
): Promise<ImportResult> {
  const ownerFor = ({ applicationScopeId, endUserId }: StagedSession): Owner =>
    request.all ? { applicationScopeId, endUserId } : core.access.ownerFor(request);

  const wanted = new Set<StagedSession>();
  for (const session of sessions) {
    await core.untilDisposed(core.access.authorize('import', { ...request, sessionId: session.sessionId }));
    core.access.require(request, ownerFor(session));
    if ((await planImport(core, session, ownerFor(session))) !== 'unchanged') wanted.add(session);
    await session.tree.pause();
  }

  const result: ImportResult = { imported: [], unchanged: [] };
  progress.expect(sessions.length);
  for (const session of sessions) {
    core.signal.throwIfAborted();
    const isStored = wanted.has(session) && (await storeSession(core, session, ownerFor(session)));
    quota?.count(session.sessionId, ownerFor(session));
    (isStored ? result.imported : result.unchanged).push(session.sessionId);
    await progress.addSession();
  }
  return result;
}
