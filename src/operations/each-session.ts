import type { ErrorCode } from '../errors.js';
import { callback, type Rules } from '../input/options.js';
import { storageFailed } from '../journal/faults.js';
import { whenFree } from '../journal/journal.js';
import { Budget } from '../lifecycle/budget.js';
import { notify } from '../lifecycle/notify.js';
import { pace } from '../lifecycle/pace.js';

export interface Progressing {
  /** After each session. Its failure is ignored: it must not cost the caller the list of what is already done. */
  readonly onProgress?: (progress: { readonly done: number; readonly total: number }) => unknown;
}

export const progressRules: Rules<Progressing> = { onProgress: callback };

export interface SessionFailure {
  readonly sessionId: string;
  readonly code: ErrorCode;
  readonly message: string;
}

/** What became of each session, in the order in which they were given. */
export interface Outcomes<Result> {
  readonly results: Result[];
  readonly busy: string[];
  /** Under a legal hold. */
  readonly held: string[];
  readonly failed: SessionFailure[];
}

/** Enough for the file system or the database to share its commits among them. */
export const AT_ONCE: number = 16;

/** An adapter keeps a session for a moment after each call. */
const BUSY_WAIT_MS = 250;

export function whenReleased<T>(take: () => Promise<T>): Promise<T> {
  return whenFree(new Budget({ timeoutMs: BUSY_WAIT_MS }), take);
}

/** One session's failure is its own: the others go on. */
export async function eachSession<Session extends { readonly sessionId: string }, Result>(
  sessions: readonly Session[],
  { atOnce = AT_ONCE, onProgress }: Progressing & { readonly atOnce?: number },
  work: (session: Session) => Promise<Result | undefined>,
): Promise<Outcomes<Result>> {
  const ends: ({ result: Result | undefined } | SessionFailure)[] = [];
  const queue = sessions.entries();
  let done = 0;
  const worker = async (): Promise<void> => {
    for (const [index, session] of queue) {
      try {
        ends[index] = { result: await work(session) };
      } catch (error) {
        const { code, message } = storageFailed('store', error);
        ends[index] = { sessionId: session.sessionId, code, message };
      }
      notify(onProgress, { done: (done += 1), total: sessions.length });
      await pace();
    }
  };
  await Promise.all(Array.from({ length: atOnce }, worker));

  const outcomes: Outcomes<Result> = { results: [], busy: [], held: [], failed: [] };
  for (const end of ends) {
    if ('result' in end) {
      if (end.result !== undefined) outcomes.results.push(end.result);
    } else if (end.code === 'session_busy') outcomes.busy.push(end.sessionId);
    else if (end.code === 'legal_hold') outcomes.held.push(end.sessionId);
    else outcomes.failed.push(end);
  }
  return outcomes;
}
