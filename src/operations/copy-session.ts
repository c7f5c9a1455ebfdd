import { historyOf, type Incoming } from '../archive-host/portable/incoming.js';
import { idTaken } from '../archive-host/portable/plan-import.js';
import { storeSession } from '../archive-host/portable/store-session.js';
import { promptCacheKeyOf } from '../cache-host/relationship.js';
import type { FoundSession } from '../host/found-session.js';
import { addressRules, everyoneRules, type Everyone, type SessionAddress } from '../host/options.js';
import type { Parts } from '../host/parts.js';
import { deletePending } from '../host/recorded.js';
import { identifier, type Rules } from '../input/options.js';
import { sessionNotFound, untilDamage } from '../journal/faults.js';
import type { Message } from '../model/messages.js';
import { ownStored } from '../store/recent-histories.js';
import { stampOf, withoutStamp } from '../store/ownership.js';
import type { SessionMeta } from '../store/session-store.js';

export interface SourceRequest extends SessionAddress, Everyone {
  /** The new session's id, which must be unused. */
  readonly as?: string;
}

export const sourceRules: Rules<SourceRequest> = { ...addressRules, ...everyoneRules, as: identifier };

export interface Copy extends Pick<Incoming, 'sessionId' | 'createdAt' | 'lastUsedAt'> {
  readonly messages: readonly Message[];
  readonly stored: Pick<SessionMeta, 'title' | 'meta'> | undefined;
}

/** The session that a fork or a repair reads, once that is authorized. */
export async function findSource(parts: Parts, request: SourceRequest): Promise<FoundSession> {
  const source = await parts.find(request.sessionId);
  await parts.admit('read', request, source);
  if (source.heldIn.length === 0) throw sessionNotFound();
  if (source.state === 'deleting') throw deletePending();
  return source;
}

/** A session of its own, with the source's owner, title, meta and prompt cache key. */
export async function storeCopy(
  parts: Parts,
  request: SourceRequest,
  source: FoundSession,
  { messages, stored = {}, ...rest }: Copy,
  signal: AbortSignal,
): Promise<void> {
  const owner = source.owner ?? parts.hostsOwn;
  await parts.authorize('open', { ...request, sessionId: rest.sessionId }, owner);
  const cache = source.incarnationIn('cache') === source.incarnation ? parts.journal('cache') : undefined;
  const promptCacheKey =
    stampOf(stored).promptCacheKey ??
    (await untilDamage(async () => cache?.read(source.sessionId, async (log) => promptCacheKeyOf(log.dataKey))));
  const history = historyOf(ownStored(messages), {
    title: stored.title ?? undefined,
    meta: withoutStamp(stored),
    promptCacheKey,
  });
  const session: Incoming = { origin: 'copy', owner, history, ...rest };
  // What was read may since have been erased, or be someone else's who has taken the id.
  if (await parts.isGone(source)) throw sessionNotFound();
  if (rest.sessionId === source.sessionId || !(await storeSession(parts, session, signal))) throw idTaken(session);
}
