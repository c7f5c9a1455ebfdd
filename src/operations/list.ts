import { isAllowed } from '../host/authorize.js';
import type { FoundSession } from '../host/found-session.js';
import type { Parts } from '../host/parts.js';
import { selectionRules, type Selection } from '../host/selection.js';
import { checkOptions, integer, invalidOption, nonEmptyText, type Rules } from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import type { OpenIn } from '../journal/faults.js';
import { pace } from '../lifecycle/pace.js';
import { withoutStamp } from '../store/ownership.js';
import type { SessionMeta, StoredMeta } from '../store/session-store.js';

export interface SessionsRequest extends Selection {
  /** Default: all. */
  readonly limit?: number;
  /** From the page before. */
  readonly cursor?: string | null;
}

/** One session, across its parts. */
export interface SessionRow {
  /** Where damage has taken the id, the session's location. */
  readonly sessionId: string;
  /** `undefined` for the default scope. */
  readonly applicationScopeId: string | undefined;
  /** `undefined` for the anonymous user. */
  readonly endUserId: string | undefined;
  readonly title: string | undefined;
  readonly meta: StoredMeta;
  /** ISO 8601. */
  readonly createdAt: string;
  /** When the conversation last changed. */
  readonly lastUsedAt: string;
  /** Without the history, where the store is the app's own. */
  readonly sizeBytes: number;
  /** `deleting`: a delete has begun. `damaged`: a header is unreadable. Only `verify` reads the records. */
  readonly state: 'ready' | 'deleting' | 'damaged';
  readonly heldIn: LogOwner[];
  /** Present while it is open. */
  readonly openIn?: OpenIn;
}

export interface SessionPage {
  /** Latest first. */
  readonly sessions: SessionRow[];
  /** For the next page. `undefined` after the last. */
  readonly cursor: string | undefined;
}

type Position = Pick<FoundSession, 'lastUsedAtMs' | 'sessionId'>;

/** One to tell whether there is another page, and a few for the parts' own orders, which differ a little. */
const SPARE = 4;

const listRules: Rules<SessionsRequest> = {
  ...selectionRules,
  limit: integer(1),
  cursor: (value, path) => (value === null ? undefined : nonEmptyText(value, path)),
};

export async function list(parts: Parts, request: SessionsRequest = {}): Promise<SessionPage> {
  checkOptions('list', request, listRules);
  const { limit = Infinity, cursor, all, sessionIds } = request;
  const after = cursor ? positionIn(cursor) : undefined;
  return parts.operate('list', async (signal) => {
    const sessions: SessionRow[] = [];
    let last: Position | undefined;
    let passed = 0;
    for await (const batch of parts.selectLatest(request, (after?.passed ?? 0) + limit + SPARE)) {
      for (const session of batch.sort(latestFirst)) {
        signal.throwIfAborted();
        passed += 1;
        if (after && latestFirst(after, session) >= 0) continue;
        if ((all || sessionIds) && !(await isAllowed(parts.admit('list', request, session)))) continue;
        if (last && sessions.length === limit) return { sessions, cursor: cursorAt(last, passed) };
        sessions.push(await toRow(parts, session));
        last = session;
        await pace();
      }
    }
    return { sessions, cursor: undefined };
  });
}

export async function toRow(parts: Parts, session: FoundSession): Promise<SessionRow> {
  const { sessionId, owner, sizeBytes, state, heldIn } = session;
  const stored = state === 'deleting' ? undefined : await detailsOf(parts, session);
  const openIn = session.isStray ? undefined : await parts.openIn(sessionId);
  return {
    sessionId,
    applicationScopeId: owner?.applicationScopeId ?? undefined,
    endUserId: owner?.endUserId ?? undefined,
    title: stored?.title ?? undefined,
    meta: withoutStamp(stored ?? {}),
    createdAt: new Date(Math.round(session.createdAtMs)).toISOString(),
    lastUsedAt: new Date(Math.round(session.lastUsedAtMs)).toISOString(),
    sizeBytes,
    state: state === 'ready' && session.holdings.store && !stored ? 'damaged' : state,
    heldIn,
    ...(openIn && { openIn }),
  };
}

/** The title and the whole `meta`, which a listing of our store has left sealed. */
async function detailsOf(
  parts: Parts,
  { holdings }: FoundSession,
): Promise<Pick<SessionMeta, 'title' | 'meta'> | undefined> {
  const { meta, entry } = holdings.store ?? {};
  const header = entry?.header;
  if (!meta || !header) return meta;
  return (await parts.journal('store')?.readableDetailsOf(header)) as Partial<SessionMeta> | undefined;
}

function latestFirst(one: Position, other: Position): number {
  return (
    other.lastUsedAtMs - one.lastUsedAtMs ||
    Number(one.sessionId > other.sessionId) - Number(one.sessionId < other.sessionId)
  );
}

/** `passed` is about how many lie before it, and so how far the next page must read. */
function cursorAt({ lastUsedAtMs, sessionId }: Position, passed: number): string {
  return Buffer.from(`${lastUsedAtMs}/${passed} ${sessionId}`).toString('base64url');
}

function positionIn(cursor: string): Position & { readonly passed: number } {
  const text = Buffer.from(cursor, 'base64url').toString();
  const [, time, passed, sessionId] = /^([\d.]+)\/(\d{1,12}) (.+)$/s.exec(text) ?? [];
  if (sessionId === undefined) throw invalidOption('list.cursor', 'must be one that list() has given');
  return { lastUsedAtMs: Number(time), sessionId, passed: Number(passed) };
}
