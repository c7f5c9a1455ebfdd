import { randomUUID } from 'node:crypto';
import { guarded, sessionNotFound } from '../journal/faults.js';
import type { Scope } from '../lifecycle/scope.js';
import type { Message } from '../model/messages.js';
import { readMeta } from '../store/borrowed.js';
import { incarnationOf, stamp, type Owner } from '../store/ownership.js';
import type { SessionMeta } from '../store/session-store.js';
import type { Agent } from './agent.js';
import { assembleTools } from './assemble-tools.js';
import { EventStream } from './event-stream.js';
import type { TornTail } from './events.js';
import { History } from './history.js';
import type { HostLink } from './hosts.js';
import { LiveSession } from './live-session.js';
import type { Plan } from './plan.js';
import type { Session } from './session.js';
import { answerStrandedCalls } from './stranded-calls.js';
import { authorize, sessionExists, takeSeats, type Seated } from './take-seats.js';
import { createTaskTool } from './task-tool.js';

const DEFAULT_MAX_TURNS = 100;

/** Builds a session from its parts. `scope` owns each as it is taken; nothing is stored until all are there. */
export async function assemble(plan: Plan, scope: Scope, closing: AbortController): Promise<Session> {
  const { sessionId, options, store } = plan;
  const { signal } = closing;
  const seated = store && (await takeSeats(plan, store, scope, signal));
  signal.throwIfAborted();
  const builtin = options.tools?.builtin?.includes('Task') ? [createTaskTool(() => agent as Agent, signal)] : [];
  const tools = await assembleTools(plan, builtin, scope, signal);
  signal.throwIfAborted();

  const events = new EventStream(sessionId);
  const stored = seated?.record;
  const unsaved = stored ? answerStrandedCalls(stored.messages) : plan.initialMessages;
  const messages = [...(stored?.messages ?? []), ...unsaved];
  const links = seated ? await joinHosts(plan, seated, { scope, events, messages, signal }) : [];
  signal.throwIfAborted();

  events.emit(
    stored
      ? { type: 'session.resumed', messageCount: messages.length, tornTails: tornTailsOf(seated) }
      : { type: 'session.created' },
  );
  const { onHistoryCommit } = options;
  const history = new History({ sessionId, scope, events, claim: seated?.claim, links, onHistoryCommit }, messages);
  if (unsaved.length > 0) history.save();

  const storedSystem = (stored ? stored.meta.meta : options.meta)?.systemPrompt;
  const agent: Agent | undefined = plan.model && {
    scope,
    events,
    history,
    links,
    ...plan.model,
    system: options.system ?? (typeof storedSystem === 'string' ? storedSystem : undefined),
    tools,
    askUser: options.permission?.askUser,
    maxTurns: options.maxTurns ?? DEFAULT_MAX_TURNS,
    maxTokens: options.maxTokens,
  };
  const admissions = [
    ...(plan.hosts.some((host) => host.authorize) ? [() => authorize(plan, 'run')] : []),
    ...links.flatMap((link) => (link.admitTurn ? [() => link.admitTurn?.()] : [])),
  ];
  return new LiveSession({ sessionId, scope, events, history, agent, admissions, closing });
}

interface Joining {
  readonly scope: Scope;
  readonly events: EventStream;
  readonly messages: readonly Message[];
  readonly signal: AbortSignal;
}

/** The store's record comes first: a host's data without it could never be opened again. */
async function joinHosts(
  plan: Plan,
  seated: Seated,
  { scope, events, messages, signal }: Joining,
): Promise<HostLink[]> {
  const { sessionId } = plan;
  const meta = seated.record?.meta ?? (await createRecord(plan, seated));
  const identity = { ...(plan.owner as Owner), incarnation: incarnationOf(meta) };
  const joins = seated.seats.map((seat) => {
    const report = (cause: unknown): void => events.emitError(seat.kind, cause);
    return seat.join({ sessionId, identity, scope, history: messages, report });
  });
  await Promise.allSettled(joins);
  try {
    signal.throwIfAborted();
    return await Promise.all(joins);
  } catch (error) {
    if (!seated.record) scope.track('removing the new session', 'assembly_rollback', removeRecord(seated));
    throw error;
  }
}

async function createRecord({ sessionId, owner, options }: Plan, { claim }: Seated): Promise<SessionMeta> {
  const incarnation = randomUUID();
  const record = {
    sessionId,
    ...(options.title && { title: options.title }),
    meta: stamp(options.meta, incarnation, owner),
  };
  const meta = await guarded('store', () =>
    claim.call(async (store) => {
      const created: Partial<SessionMeta> | undefined = await store.create(record);
      return created?.sessionId ? (created as SessionMeta) : readMeta(store, sessionId);
    }),
  );
  if (!meta) throw sessionNotFound();
  // A store without leases may have let another process create it first.
  if (meta.meta?.tansr && incarnationOf(meta) !== incarnation) throw sessionExists();
  return meta;
}

async function removeRecord({ claim, seats }: Seated): Promise<void> {
  for (const seat of seats) await seat.undo();
  await claim.deleteHistory();
}

function tornTailsOf({ claim, seats }: Seated): TornTail[] {
  const tails: TornTail[] = [
    { log: 'store', sizeBytes: claim.tornBytes },
    ...seats.map((seat) => ({ log: seat.kind, sizeBytes: seat.tornBytes })),
  ];
  return tails.filter(({ sizeBytes }) => sizeBytes > 0);
}
