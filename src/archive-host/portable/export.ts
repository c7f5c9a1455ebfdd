import { Readable } from 'node:stream';
import { hasCode } from '../../errors.js';
import type { HostCore } from '../../host/core.js';
import { entriesFor } from '../../host/list.js';
import { callerRules, everyoneRules, type Caller, type Everyone } from '../../host/options.js';
import { deletePending, isCondemned } from '../../host/recorded.js';
import { callback, checkOptions, identifier, listOf, type Rules } from '../../input/options.js';
import { corrupted, sessionNotFound, storageFailed } from '../../journal/faults.js';
import { spentError } from '../../lifecycle/budget.js';
import type { Archive } from '../archive.js';
import { readArtifact } from '../artifacts.js';
import { artifactPathOf, directoryOf, FORMAT, FORMAT_VERSION, MANIFEST, SESSION_FILES } from './format.js';
import type { Manifest } from './format.js';
import { packTar, type TarFile } from './pack.js';
import { Progress, type ProgressListener } from './progress.js';
import { Snapshot } from './snapshot.js';

export interface ExportRequest extends Caller, Everyone {
  /** Default: every session of the end user, or with `all` of everyone. `[]` is none. */
  readonly sessionIds?: readonly string[];
  readonly onProgress?: ProgressListener;
}

const exportRules: Rules<ExportRequest> = {
  sessionIds: listOf(identifier),
  ...callerRules,
  ...everyoneRules,
  onProgress: callback,
};

export async function exportArchive(archive: Archive, request: ExportRequest = {}): Promise<Readable> {
  checkOptions('exportArchive', request, exportRules);
  const { core } = archive;
  const own = { ...request };
  return core.operate('exportArchive', async (signal) => {
    const sessionIds = await (own.sessionIds?.length ? namedSessions(core, own) : coveredSessions(core, own));
    signal.throwIfAborted();

    const proceed = (): void => {
      if (stream.destroyed) throw spentError('The export', 'cancelled');
    };
    const stream = Readable.from(tarOf(archive, own, sessionIds, proceed), { objectMode: false });
    const end = (): void => void stream.destroy(signal.reason as Error);
    signal.addEventListener('abort', end);
    // `dispose` may end a stream that nobody listens to yet. A later reader still gets the error.
    stream.on('error', () => {});
    const closed = new Promise((resolve) => stream.once('close', resolve));
    void core
      .operate('exportArchive', () => closed)
      .catch(end)
      .finally(() => signal.removeEventListener('abort', end));
    return stream;
  });
}

async function namedSessions(core: HostCore, request: ExportRequest): Promise<string[]> {
  const sessionIds = [...new Set(request.sessionIds)];
  for (const sessionId of sessionIds) {
    const entry = await core.inspect('export', { ...request, sessionId });
    if (isCondemned(entry)) throw deletePending();
    if (!entry?.exists) throw sessionNotFound();
  }
  return sessionIds;
}

/** Oldest first. `authorize` is asked about each too, so that leaving an id out reaches no further than naming it. */
async function coveredSessions(core: HostCore, request: ExportRequest): Promise<string[]> {
  await core.untilDisposed(core.access.authorize('export', request));
  if (request.sessionIds) return [];
  const entries = (await entriesFor(core, request)).filter((entry) => entry.exists && !isCondemned(entry));
  const damaged = entries.find((entry) => !entry.header);
  if (damaged) throw corrupted('archive', `the header of ${damaged.location} is unreadable`);
  const sessionIds = entries.sort((a, b) => a.updatedAtMs - b.updatedAtMs).map(({ sessionId }) => sessionId);
  for (const sessionId of core.access.asks ? sessionIds : []) {
    await core.untilDisposed(core.access.authorize('export', { ...request, sessionId }));
  }
  return sessionIds;
}

async function* tarOf(
  archive: Archive,
  request: ExportRequest,
  sessionIds: readonly string[],
  proceed: () => void,
): AsyncGenerator<Buffer> {
  const createdAt = new Date();
  const progress = new Progress(archive.core, request.onProgress);
  progress.expect(sessionIds.length);

  async function* files(): AsyncGenerator<TarFile> {
    const sessions: Manifest['sessions'][number][] = [];
    for (const sessionId of sessionIds) {
      const snapshot = await Snapshot.take(archive, { ...request, sessionId }, proceed).catch((error: unknown) => {
        // One that nobody named may have gone since it was listed, or may not be whole yet.
        const isAbsent = hasCode(error, 'session_not_found', 'delete_pending', 'forbidden', 'history_mismatch');
        if (request.sessionIds || !isAbsent) throw error;
      });
      if (snapshot) {
        const directory = directoryOf(sessions.length, sessionId);
        sessions.push({ sessionId, directory });
        yield* filesOf(snapshot, directory);
      }
      await progress.addSession();
    }
    const manifest: Manifest = {
      format: FORMAT,
      version: FORMAT_VERSION,
      createdAt: createdAt.toISOString(),
      sessions,
    };
    yield { name: MANIFEST, content: jsonFile(manifest) };
  }

  try {
    for await (const chunk of packTar(files(), createdAt)) {
      await progress.addBytes(chunk.length);
      yield chunk;
    }
  } catch (error) {
    throw storageFailed('archive', error);
  }
}

async function* filesOf(snapshot: Snapshot, directory: string): AsyncGenerator<TarFile> {
  const file = (name: string, content: TarFile['content']): TarFile => ({ name: `${directory}/${name}`, content });
  try {
    const { description } = snapshot;
    yield file(SESSION_FILES.description, jsonFile(description));
    yield file(SESSION_FILES.records, snapshot.records);
    if (description.history) yield file(SESSION_FILES.history, snapshot.history);
    yield file(SESSION_FILES.transcript, snapshot.transcript);
    for (const attachment of snapshot.artifacts.values()) {
      const bytes = await readArtifact(snapshot.log, attachment);
      if (!bytes) throw corrupted('archive', `artifact ${attachment.sha256} is missing or changed`);
      yield file(artifactPathOf(attachment), bytes);
    }
  } finally {
    snapshot.close();
  }
}

function jsonFile(value: object): Buffer {
  return Buffer.from(`${JSON.stringify(value, undefined, 2)}\n`);
}
