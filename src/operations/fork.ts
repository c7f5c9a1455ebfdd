import { randomUUID } from 'node:crypto';
import type { Parts } from '../host/parts.js';
import { checkOptions, integer, invalidOption, type Rules } from '../input/options.js';
import { guarded, sessionNotFound } from '../journal/faults.js';
import { refuseUnfinishedImport } from '../archive-host/unfinished-import.js';
import { findSource, sourceRules, storeCopy, type SourceRequest } from './copy-session.js';

export interface ForkRequest extends SourceRequest {
  /** How many of the first messages the fork has. Default: all. */
  readonly messageCount?: number;
}

const forkRules: Rules<ForkRequest> = { ...sourceRules, messageCount: integer(0) };

/** The source is only read, so it may be open anywhere. */
export async function fork(parts: Parts, request: ForkRequest): Promise<{ sessionId: string }> {
  checkOptions('fork', request, forkRules);
  return parts.operate('fork', async (signal) => {
    const source = await findSource(parts, request);
    await parts.journal('archive')?.read(source.sessionId, async (log) => refuseUnfinishedImport(log));
    // A session that is open here may be ahead of its store.
    const here = parts.bases
      .flatMap(({ state }) => state.active)
      .find(({ session }) => session?.sessionId === source.sessionId);
    const live = here?.session?.messages();
    const record = await guarded('store', async () => parts.store.get(source.sessionId));
    if (!record) throw sessionNotFound();
    const messages = live ?? record.messages;
    const { as: sessionId = randomUUID(), messageCount = messages.length } = request;
    if (messageCount > messages.length)
      throw invalidOption('fork.messageCount', `must be at most ${messages.length}, the length of the history`);
    await storeCopy(
      parts,
      request,
      source,
      { sessionId, messages: messages.slice(0, messageCount), stored: record.meta },
      signal,
    );
    return { sessionId };
  });
}
