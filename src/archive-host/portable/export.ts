import { Readable } from 'node:stream';
import { hasCode, TansrSdkError, type ErrorCode } from '../../errors.js';
import type { FoundSession } from '../../host/found-session.js';
import { Ledger } from '../../host/ledger.js';
import type { Parts } from '../../host/parts.js';
import { selectionRules, type Selection } from '../../host/selection.js';
import { Tombstones } from '../../host/tombstones.js';
import { callback, checkOptions, oneOf, type Rules } from '../../input/options.js';
import { sessionNotFound, storageFailed } from '../../journal/faults.js';
import { onAbort } from '../../lifecycle/abort.js';
import { spentError } from '../../lifecycle/budget.js';
import { pace } from '../../lifecycle/pace.js';
import { partMissing, type MissingPart } from '../../store/known-parts.js';
import {
  directoryOf,
  FORMAT,
  FORMAT_VERSION,
  MANIFEST,
  quoted,
  SESSION_FILES,
  type SessionDescription,
} from './format.js';
import { jsonLineOf } from './json-line.js';
import { jsonFile, packTar, type TarFile } from './pack.js';
import { Progress, type ProgressListener } from './progress.js';
import { Snapshot, Spools } from './snapshot.js';

export interface ExportRequest extends Selection {
  /** Default `'tar'`. */
  readonly format?: 'tar' | 'jsonl';
  readonly onProgress?: ProgressListener;
}

type Skipped = { readonly sessionId: string; readonly code: ErrorCode; readonly message: string };

export interface ExportResult {
  /** It has all that is held of the selected sessions. */
  readonly complete: boolean;
  readonly exported: string[];
  /** What it lacks. A session that is also in `exported` lacks one part. */
  readonly skipped: Skipped[];
  readonly missing?: MissingPart[];
}

export interface ExportStream extends Readable {
  /**
   * Settles when the stream has. Take it **before** the stream ends: that says that you will look at `complete`.
   * Otherwise an export that is not complete ends its stream with an error.
   */
  readonly result: Promise<ExportResult>;
}

interface Exporting {
  readonly parts: Parts;
  readonly isNamed: boolean;
  readonly progress: Progress;
  readonly signal: AbortSignal;
  readonly result: ExportResult;
}

type Taken = AsyncIterable<{ readonly snapshot: Snapshot; readonly description: SessionDescription }>;

const exportRules: Rules<ExportRequest> = { ...selectionRules, format: oneOf('tar', 'jsonl'), onProgress: callback };

/** `exportArchive` answers for one host, and only for the sessions that it would serve. */
const NOT_THE_ARCHIVES: readonly ErrorCode[] = ['part_missing', 'delete_pending', 'history_mismatch'];

export async function exportSessions(
  parts: Parts,
  call: 'export' | 'exportArchive',
  given: ExportRequest = {},
): Promise<ExportStream> {
  checkOptions(call, given, exportRules);
  const request = { ...given };
  return parts.operate(call, async () => {
    const { sessions, skipped, missing } = await choose(parts, request, call === 'export');
    const result = { complete: false, exported: [], skipped, ...(missing.length > 0 && { missing }) };
    const ending = new AbortController();
    const progress = new Progress(ending.signal, request.onProgress);
    progress.expect(sessions.length);
    const taken = takeEach(sessions, { parts, isNamed: !!request.sessionIds, progress, signal: ending.signal, result });
    let isResultTaken = false;

    async function* chunks(): AsyncGenerator<Buffer> {
      try {
        for await (const chunk of request.format === 'jsonl'
          ? linesOf(taken)
          : packTar(filesOf(taken, result), new Date())) {
          await progress.addBytes(chunk.length);
          yield chunk;
          await pace();
        }
      } catch (error) {
        throw storageFailed('archive', error);
      }
      if (!isResultTaken) refuseIncomplete(result, call === 'export' ? [] : NOT_THE_ARCHIVES);
    }

    const stream = Readable.from(chunks(), { objectMode: false });
    // `dispose` may end a stream that nobody listens to yet. A later reader still gets the error.
    stream.on('error', () => {});
    const closed = new Promise((resolve) => stream.once('close', resolve));
    const end = (reason: unknown): void => {
      ending.abort(reason);
      stream.destroy(reason as Error);
    };
    parts.operate(call, (signal) => closed.finally(onAbort(signal, () => end(signal.reason)))).catch(end);
    const outcome = closed.then(() =>
      stream.readableEnded ? result : Promise.reject(stream.errored ?? spentError('The export', 'cancelled')),
    );
    outcome.catch(() => {});
    return Object.defineProperty(stream, 'result', { get: () => ((isResultTaken = true), outcome) }) as ExportStream;
  });
}

/** Oldest first, unless they are named. Whoever names a session gets it, or no export. */
async function choose(
  parts: Parts,
  request: ExportRequest,
  exhaustive: boolean,
): Promise<{ sessions: FoundSession[]; skipped: Skipped[]; missing: MissingPart[] }> {
  const { sessionIds, idleSince } = request;
  if (sessionIds?.length === 0) await parts.authorize('export', request);
  const selected = await parts.select('export', request, { exhaustive, onePerson: true });
  if (exhaustive) await parts.requireData();
  if (!sessionIds) selected.sort((a, b) => a.lastUsedAtMs - b.lastUsedAtMs);
  const sessions: FoundSession[] = [];
  const skipped: Skipped[] = [];
  for (const session of selected) {
    try {
      await parts.admit('export', request, session);
      sessions.push(session);
    } catch (error) {
      if (sessionIds || !exhaustive || hasCode(error, 'host_disposed')) throw error;
      skipped.push(failureOf(session, error));
    }
    await pace();
  }
  const found = new Set(selected.map(({ sessionId }) => sessionId));
  for (const sessionId of sessionIds?.filter((id) => !found.has(id)) ?? []) {
    await parts.authorize('export', { ...request, sessionId });
    if (idleSince === undefined) throw sessionNotFound();
  }
  return { sessions, skipped, missing: await parts.missing(request, selected) };
}

async function* takeEach(
  sessions: readonly FoundSession[],
  { parts, isNamed, progress, signal, result }: Exporting,
): Taken {
  // An entry follows what it tells of, so each of these is done. Without them an import only leaves out more.
  const tombstones = new Tombstones(await new Ledger(parts).read().catch(() => []));
  const spools = new Spools();
  for (const session of sessions) {
    const snapshot = await Snapshot.take(parts, session, spools, signal).catch((error: unknown) => {
      if (isNamed || signal.aborted) throw error;
      result.skipped.push(failureOf(session, error));
    });
    if (isNamed && !snapshot) throw sessionNotFound();
    if (snapshot) {
      try {
        const { description } = snapshot;
        const redactions = tombstones.naming({ ...description, owner: description }, 'redaction').map(({ id }) => id);
        yield { snapshot, description: { ...description, ...(redactions.length > 0 && { redactions }) } };
      } finally {
        await spools.clear();
      }
      result.exported.push(session.sessionId);
      if (snapshot.shortfall) result.skipped.push(failureOf(session, snapshot.shortfall));
    }
    await progress.addSession();
    await pace();
  }
  Object.assign(result, { complete: result.skipped.length === 0 && !result.missing });
}

async function* filesOf(taken: Taken, result: ExportResult): AsyncGenerator<TarFile> {
  const createdAt = new Date().toISOString();
  const sessions: { sessionId: string; directory: string }[] = [];
  for await (const { snapshot, description } of taken) {
    const directory = directoryOf(sessions.length, description.sessionId);
    sessions.push({ sessionId: description.sessionId, directory });
    yield jsonFile(`${directory}/${SESSION_FILES.description}`, description);
    for (const file of snapshot.files()) yield { ...file, name: `${directory}/${file.name}` };
  }
  // The tar may go to an end user, who is told no path of the server, and no id that may be another's.
  const lacks = { skipped: result.skipped.length, missing: result.missing?.map(({ part }) => part) ?? [] };
  yield jsonFile(MANIFEST, {
    format: FORMAT,
    version: FORMAT_VERSION,
    createdAt,
    complete: result.complete,
    ...lacks,
    sessions,
  });
}

async function* linesOf(taken: Taken): AsyncGenerator<Buffer> {
  for await (const { snapshot, description } of taken) yield jsonLineOf(snapshot, description);
}

function refuseIncomplete({ skipped, missing }: ExportResult, excused: readonly ErrorCode[]): void {
  const reasons = skipped.map(({ sessionId, code, message }) => ({
    code,
    message: `Session ${quoted(sessionId)}: ${message}`,
  }));
  const reason = [...reasons, ...(missing ? [partMissing(missing)] : [])].find(({ code }) => !excused.includes(code));
  const nextStep = "To accept what there is, take the stream's `result` before you read it.";
  if (reason) throw new TansrSdkError(reason.code, `The export is not complete. ${reason.message} ${nextStep}`);
}

function failureOf({ sessionId, heldIn }: FoundSession, error: unknown): Skipped {
  const { code, message } = storageFailed(heldIn[0] ?? 'store', error);
  return { sessionId, code, message };
}
