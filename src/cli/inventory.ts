import { TansrSdkError } from '../errors.js';
import type { ListedSession } from '../extensions/index.js';
import { listWholeStore } from '../store/borrowed.js';
import { idleTest } from '../host/selection.js';
import type { SessionMeta } from '../index.js';
import type { LogOwner } from '../journal/driver.js';
import { ownerOf } from '../store/ownership.js';
import type { Data } from './data.js';
import { accessOn, operatorOn, type OperatorOptions } from './operator.js';

/** One session, across the store and the hosts. */
export interface HeldSession {
  readonly sessionId: string;
  /** `null` for the anonymous user. */
  endUserId: string | null;
  state: ListedSession['state'];
  lastUsedAt: string;
  /** Without the history, where the store is the app's own. */
  sizeBytes: number;
  readonly heldIn: LogOwner[];
}

interface StoredEntry extends Omit<ListedSession, 'endUserId'> {
  meta(): Promise<Pick<SessionMeta, 'meta'>>;
}

/** The sessions that the options select, latest first. */
export async function inventory(data: Data, options: OperatorOptions): Promise<HeldSession[]> {
  const operator = operatorOn(data, options);
  const everyone = { ...operator, endUserId: undefined };
  const sessions = new Map<string, HeldSession>();
  const add = (place: LogOwner, entry: Omit<ListedSession, 'endUserId'>, endUserId: string | null): void => {
    const { sessionId, state, lastUsedAt, sizeBytes } = entry;
    const known = sessions.get(sessionId);
    if (!known)
      return void sessions.set(sessionId, { sessionId, endUserId, state, lastUsedAt, sizeBytes, heldIn: [place] });
    if (state !== 'ready' && known.state !== 'deleting') known.state = state;
    if (lastUsedAt > known.lastUsedAt) known.lastUsedAt = lastUsedAt;
    known.sizeBytes += sizeBytes;
    known.heldIn.push(place);
    known.endUserId ??= endUserId;
  };

  for (const host of data.hosts) {
    for (const entry of await host.list(everyone)) add(host.kind, entry, entry.endUserId ?? null);
  }
  const access = accessOn(data, options);
  for (const entry of await storedEntries(data)) {
    const known = sessions.get(entry.sessionId);
    if (known && known.state !== 'damaged') {
      add('store', entry, null);
      continue;
    }
    // Only now, because the store keeps the owner sealed, and unsealing costs as much as all the rest.
    const owner = ownerOf(await entry.meta()) ?? access.defaultOwner;
    if (access.covers(everyone, owner)) add('store', entry, owner.endUserId);
  }

  const isIdle = idleTest(options.idle);
  const isSelected = ({ endUserId, lastUsedAt }: HeldSession): boolean =>
    endUserId === (operator.endUserId ?? endUserId) && (options.idle === undefined || isIdle(Date.parse(lastUsedAt)));
  return [...sessions.values()].filter(isSelected).sort((a, b) => (a.lastUsedAt < b.lastUsedAt ? 1 : -1));
}

/** The named sessions, each of which must be there; or all, if none is named. */
export async function select(data: Data, options: OperatorOptions, ids: readonly string[]): Promise<HeldSession[]> {
  const sessions = await inventory(data, options);
  if (ids.length === 0) return sessions;
  const byId = new Map(sessions.map((session) => [session.sessionId, session]));
  return [...new Set(ids)].map((id) => {
    const session = byId.get(id);
    if (session) return session;
    const whose = options.endUser === undefined ? '' : ' of that end user';
    throw new TansrSdkError('session_not_found', `There is no session "${id}"${whose}. See \`tansr-hosts list\`.`);
  });
}

/** A store's own `list` tells neither size nor damage. */
async function storedEntries({ store, storeJournal }: Data): Promise<StoredEntry[]> {
  if (!storeJournal) {
    return Array.from(await listWholeStore(store), (meta) => {
      const lastUsedAt = new Date(meta.updatedAt).toISOString();
      return { sessionId: meta.sessionId, state: 'ready', lastUsedAt, sizeBytes: 0, meta: async () => meta };
    });
  }
  return (await storeJournal.list()).map(({ sessionId, header, updatedAtMs, sizeBytes }) => ({
    sessionId,
    state: header ? 'ready' : 'damaged',
    lastUsedAt: new Date(Math.round(updatedAtMs)).toISOString(),
    sizeBytes,
    meta: async () => ((header && (await storeJournal.detailsOf(header))) ?? {}) as Pick<SessionMeta, 'meta'>,
  }));
}
