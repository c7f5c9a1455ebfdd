import { randomUUID } from 'node:crypto';
import { guarded, sessionNotFound } from '../journal/faults.js';
import { awaitSettledAtClose } from '../lifecycle/await-settled.js';
import type { Scope } from '../lifecycle/scope.js';
import type { Message } from '../model/messages.js';
import { readMeta, type HistoryLease } from '../store/borrowed.js';
import { builtInOf, unwrapped } from '../store/built-in.js';
import { findMissing, linkParts, mayServe, type GivenPart } from '../store/known-parts.js';
import { refuseIfHeld } from '../store/legal-holds.js';
import { ANONYMOUS, incarnationOf, ownerOf, stamp, stampOf, type Owner } from '../store/ownership.js';
import type { SessionMeta, SessionStore, StoredMeta } from '../store/session-store.js';
import type { EventStream } from './event-stream.js';
import type { TornTail } from './events.js';
import type { ArchiveStatus, HostLink } from './host-link.js';
import { evict } from './open-sessions.js';
import { systemText } from './options.js';
import type { Plan } from './plan.js';
import { sessionExists, takeLeases, type Leases } from './take-leases.js';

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

/** `scope` owns each lease as it is taken. Nothing of the session is stored before `join`. */
export async function openStored(
  plan: Plan,
  store: SessionStore,
  scope: Scope,
  signal: AbortSignal,
): Promise<StoredSession> {
  const { sessionId } = plan;
  const leases = await takeLeases(plan, store, scope, signal);
  awaitSettledAtClose(scope, store, { name: 'store', phase: 'store_flush' });
  const { historyLease, hostLeases, record } = leases;
  const parts = givenParts(store, plan.hosts);
  await announce(parts, sessionId, () => evict(store, sessionId));
  const system = record?.meta.meta?.systemPrompt;
  const tails: TornTail[] = [
    { log: 'store', sizeBytes: historyLease.tornBytes },
    ...hostLeases.map(({ kind, tornBytes }) => ({ log: kind, sizeBytes: tornBytes })),
  ];
  const owner = plan.owner ?? (record && ownerOf(record.meta)) ?? ANONYMOUS;
  const journals = parts.flatMap(({ journal }) => journal ?? []);
  return {
    historyLease: { ...historyLease, refuseIfHeld: () => refuseIfHeld(journals, { sessionId, owners: [owner] }) },
    messages: record?.messages,
    system: typeof system === 'string' ? system : undefined,
    endUserId: owner.endUserId,
    archive: await archiveStatus(store, parts, record?.meta),
    tornTails: tails.filter(({ sizeBytes }) => sizeBytes > 0),

    async join(events, history) {
      // The parts know of each other, and the store of the session, before a host has any of its data.
      await linkParts(parts);
      const meta = record?.meta ?? (await createRecord(plan, leases));
      if (record) await bringUpToDate(plan, store, leases, meta);
      const joins = hostLeases.map((lease) =>
        lease.join({
          sessionId,
          identity: { ...(plan.owner as Owner), incarnation: incarnationOf(meta) },
          scope,
          history,
          lastUsedAtMs: new Date(meta.updatedAt).getTime(),
          promptCacheKey: stampOf(meta).promptCacheKey,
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

/** The store, then the hosts. */
export function givenParts(store: SessionStore, hosts: readonly GivenPart[]): GivenPart[] {
  return [{ kind: 'store', journal: builtInOf(store)?.journal }, ...hosts.filter(({ kind }) => kind !== 'store')];
}

/** Our store is in every opening of the session, so there one announcement is enough. */
async function announce(parts: readonly GivenPart[], sessionId: string, close: () => void): Promise<void> {
  for (const { kind, journal } of parts) {
    const log = journal?.held(sessionId);
    if (log) await journal?.presence.enter(log, close);
    if (log && kind === 'store') return;
  }
}

async function archiveStatus(
  store: SessionStore,
  parts: readonly GivenPart[],
  meta: SessionMeta | undefined,
): Promise<ArchiveStatus> {
  if (parts.some(({ kind }) => kind === 'archive')) return 'joined';
  if (!meta) return 'none';
  const { missing, forgotten } = await findMissing(parts, { fresh: false });
  const { hosts } = stampOf(meta);
  if (hosts?.includes('archive')) return forgotten.includes('archive') ? 'none' : 'missing';
  // Only our store's stamp is kept up to date. Otherwise any archive that may have the session counts.
  if (hosts && unwrapped(store)) return 'none';
  return missing.some((part) => part.kind === 'archive' && mayServe(part, ownerOf(meta) ?? {})) ? 'missing' : 'none';
}

async function createRecord(plan: Plan, { historyLease, hostLeases }: Leases): Promise<SessionMeta> {
  const { sessionId, owner, options } = plan;
  const incarnation = randomUUID();
  const hosts = hostLeases.map(({ kind }) => kind);
  const record = {
    sessionId,
    ...(options.title && { title: options.title }),
    meta: stamp(withSystem(plan, options.meta), incarnation, owner, { hosts }),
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

/** Records a host that is new to the session, and a new system prompt. An app's own store has no call for that. */
async function bringUpToDate(
  plan: Plan,
  store: SessionStore,
  { hostLeases }: Leases,
  meta: SessionMeta,
): Promise<void> {
  const recorded = stampOf(meta);
  const joined = hostLeases.map(({ kind }) => kind).filter((kind) => !recorded.hosts?.includes(kind));
  // A stamp of format 1 does not say whether there is an archive, and must not come to say that there is none.
  const hasNewHosts = recorded.hosts ? joined.length > 0 : joined.includes('archive');
  if (!hasNewHosts && withSystem(plan, meta.meta)?.systemPrompt === meta.meta?.systemPrompt) return;
  const more = { ...recorded, ...(hasNewHosts && { hosts: [...(recorded.hosts ?? []), ...joined] }) };
  const owner = hasNewHosts ? plan.owner : undefined;
  await unwrapped(store)?.changeMeta(plan.sessionId, (now) =>
    stamp(withSystem(plan, now), incarnationOf(meta), owner, more),
  );
}

function withSystem({ options }: Plan, meta: StoredMeta | undefined): StoredMeta | undefined {
  const systemPrompt = systemText(options.system);
  return systemPrompt === undefined ? meta : { ...meta, systemPrompt };
}

async function removeRecord({ historyLease, hostLeases }: Leases): Promise<void> {
  for (const lease of hostLeases) await lease.undo();
  await historyLease.deleteHistory();
}
