import { randomUUID } from 'node:crypto';
import { guarded, sessionNotFound } from '../journal/faults.js';
import type { Scope } from '../lifecycle/scope.js';
import type { Message } from '../model/messages.js';
import { readMeta, type HistoryLease } from '../store/borrowed.js';
import { incarnationOf, ownerOf, stamp, type Owner } from '../store/ownership.js';
import type { SessionMeta, SessionStore } from '../store/session-store.js';
import type { EventStream } from './event-stream.js';
import type { TornTail } from './events.js';
import type { HostLink } from './host-link.js';
import type { Plan } from './plan.js';
import { sessionExists, takeLeases, type Leases } from './take-leases.js';

/** `missing`: the session has an archive, and was opened without it. */
export type ArchiveStatus = 'joined' | 'missing' | 'none';

/** A session's stored parts, leased and found to agree. */
export interface StoredSession {
  readonly historyLease: HistoryLease;
  /** `undefined` for a new session. */
  readonly messages: readonly Message[] | undefined;
  /** The system prompt that the store has. */
  readonly system: string | undefined;
  readonly endUserId: string | null;
  readonly archive: ArchiveStatus;
  readonly tornTails: readonly TornTail[];
  /** Stores a new session's record, and joins the hosts to the live history. */
  join(events: EventStream, history: readonly Message[]): Promise<HostLink[]>;
}

/** `scope` owns each lease as it is taken. Nothing is stored before `join`. */
export async function openStored(
  plan: Plan,
  store: SessionStore,
  scope: Scope,
  signal: AbortSignal,
): Promise<StoredSession> {
  const leases = await takeLeases(plan, store, scope, signal);
  const { historyLease, hostLeases, record } = leases;
  const system = record?.meta.meta?.systemPrompt;
  const tails: TornTail[] = [
    { log: 'store', sizeBytes: historyLease.tornBytes },
    ...hostLeases.map(({ kind, tornBytes }) => ({ log: kind, sizeBytes: tornBytes })),
  ];
  return {
    historyLease,
    messages: record?.messages,
    system: typeof system === 'string' ? system : undefined,
    endUserId: (plan.owner ?? (record && ownerOf(record.meta)))?.endUserId ?? null,
    archive: hostLeases.some(({ kind }) => kind === 'archive') ? 'joined' : 'none',
    tornTails: tails.filter(({ sizeBytes }) => sizeBytes > 0),

    async join(events, history) {
      // The store's record comes first: a host's data without it could never be opened again.
      const meta = record?.meta ?? (await createRecord(plan, leases));
      const joins = hostLeases.map((lease) =>
        lease.join({
          sessionId: plan.sessionId,
          identity: { ...(plan.owner as Owner), incarnation: incarnationOf(meta) },
          scope,
          history,
          lastUsedAtMs: Date.parse(meta.updatedAt),
          promptCacheKey: undefined,
          warn: (code, message) => events.emit({ type: 'session.warning', code, message }),
          report: (cause) => events.emitError(lease.kind, cause),
        }),
      );
      await Promise.allSettled(joins);
      try {
        signal.throwIfAborted();
        return await Promise.all(joins);
      } catch (error) {
        if (!record) scope.track('removing the new session', 'assembly_rollback', removeRecord(leases));
        throw error;
      }
    },
  };
}

async function createRecord({ sessionId, owner, options }: Plan, { historyLease }: Leases): Promise<SessionMeta> {
  const incarnation = randomUUID();
  const { title, system, meta: given } = options;
  const record = {
    sessionId,
    ...(title && { title }),
    meta: stamp(system === undefined ? given : { ...given, systemPrompt: system }, incarnation, owner),
  };
  const meta = await guarded('store', () =>
    historyLease.call(async (store) => {
      const created: Partial<SessionMeta> | undefined = await store.create(record);
      return created?.sessionId ? (created as SessionMeta) : readMeta(store, sessionId);
    }),
  );
  if (!meta) throw sessionNotFound();
  // A store without leases may have let another process create it first.
  if (meta.meta?.tansr && incarnationOf(meta) !== incarnation) throw sessionExists();
  return meta;
}

async function removeRecord({ historyLease, hostLeases }: Leases): Promise<void> {
  for (const lease of hostLeases) await lease.undo();
  await historyLease.deleteHistory();
}
