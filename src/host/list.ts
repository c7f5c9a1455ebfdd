import { checkOptions, type Rules } from '../input/options.js';
import type { JournalEntry } from '../journal/header.js';
import { isAllowed } from './authorize.js';
import type { HostCore } from './core.js';
import { callerRules, everyoneRules, moment, type Caller, type Everyone, type Moment } from './options.js';
import { ownerIn } from './recorded.js';
import { idleTest } from './selection.js';

export interface ListRequest extends Caller, Everyone {
  /** Only sessions that have not been used since. */
  readonly idleSince?: Moment;
}

export interface ListedSession {
  readonly sessionId: string;
  /** `undefined` for the anonymous user. */
  readonly endUserId: string | undefined;
  /** `deleting`: a delete has begun. `damaged`: its header is unreadable, so it is listed only under `all`. */
  readonly state: 'ready' | 'deleting' | 'damaged';
  /** ISO 8601. */
  readonly lastUsedAt: string;
  readonly sizeBytes: number;
}

const listRules: Rules<ListRequest> = { ...callerRules, ...everyoneRules, idleSince: moment };

/** Latest first. */
export async function listSessions(core: HostCore, request: ListRequest = {}): Promise<ListedSession[]> {
  checkOptions('list', request, listRules);
  return core.operate('list', async () => {
    await core.untilDisposed(core.access.authorize('list', request));
    const entries: JournalEntry[] = [];
    for (const entry of await entriesFor(core, request)) {
      const about = { ...request, sessionId: entry.sessionId };
      if (!request.all || (await isAllowed(core.access.authorize('list', about, ownerIn(entry))))) entries.push(entry);
      core.signal.throwIfAborted();
    }
    return entries.sort((a, b) => b.updatedAtMs - a.updatedAtMs).map(describe);
  });
}

/** The sessions that the request covers, in any order. It does not ask `authorize`. */
async function entriesFor(core: HostCore, request: ListRequest): Promise<JournalEntry[]> {
  const isIdle = idleTest(request.idleSince);
  return (await core.journal.list()).filter((entry) => {
    const owner = ownerIn(entry);
    const isCovered = owner ? core.access.covers(request, owner) : request.all && request.endUserId === undefined;
    return isCovered && isIdle(entry.updatedAtMs);
  });
}

function describe(entry: JournalEntry): ListedSession {
  const { sessionId, header, intent, intentDamaged, updatedAtMs, sizeBytes } = entry;
  return {
    sessionId,
    endUserId: ownerIn(entry)?.endUserId ?? undefined,
    state: intent || intentDamaged ? 'deleting' : header ? 'ready' : 'damaged',
    lastUsedAt: new Date(Math.round(updatedAtMs)).toISOString(),
    sizeBytes,
  };
}
