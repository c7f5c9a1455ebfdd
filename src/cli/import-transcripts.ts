import { createHash } from 'node:crypto';
import { hasCode } from '../errors.js';
import { guarded } from '../journal/faults.js';
import { archivedTurns } from './archived-turns.js';
import type { Data } from './data.js';
import type { Operator } from './operator.js';
import type { OnProgress } from './output.js';
import type { Transcript } from './read-transcripts.js';
import { saveSession, type NewSession } from './save-session.js';

export interface Imported {
  readonly imported: readonly string[];
  readonly unchanged: readonly string[];
}

export interface TranscriptImport {
  readonly operator: Operator;
  readonly scope: string | null;
  readonly onProgress: OnProgress;
}

/** Ids come from the content, so that another run adds nothing, and finishes what a killed one began. */
export async function importTranscripts(
  data: Data,
  transcripts: readonly Transcript[],
  { operator, scope, onProgress }: TranscriptImport,
): Promise<Imported> {
  const result = { imported: [] as string[], unchanged: [] as string[] };
  const copies = new Map<string, number>();
  for (const [index, { system, messages, title }] of transcripts.entries()) {
    const content = JSON.stringify([scope, operator.endUserId, system, messages]);
    const id = `transcript-${createHash('sha256').update(content).digest('hex').slice(0, 20)}`;
    const copy = (copies.get(id) ?? 0) + 1;
    copies.set(id, copy);
    const sessionId = copy === 1 ? id : `${id}-${copy}`;
    const session = { sessionId, messages, title, meta: system === undefined ? undefined : { systemPrompt: system } };

    const isDone = await isSaved(data, session, operator);
    if (!isDone) await saveSession(data, session, operator);
    result[isDone ? 'unchanged' : 'imported'].push(sessionId);
    onProgress({ done: index + 1, total: transcripts.length });
  }
  return result;
}

/** It takes no lease: the app may have the session open, and may have gone on with it. */
async function isSaved({ store, archiveHost }: Data, session: NewSession, operator: Operator): Promise<boolean> {
  const { sessionId, messages } = session;
  if (!(await guarded('store', () => store.get(sessionId)))?.messages.length) return false;
  if (!archiveHost) return true;
  try {
    return (await archivedTurns(archiveHost, sessionId, operator)).length >= messages.length;
  } catch (error) {
    if (hasCode(error, 'session_not_found')) return false;
    throw error;
  }
}
