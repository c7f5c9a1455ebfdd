import { awaitSettledAtClose } from '../lifecycle/await-settled.js';
import type { Scope } from '../lifecycle/scope.js';
import type { Warn } from '../tools/tool.js';
import type { Agent } from './agent.js';
import { assembleTools } from './assemble-tools.js';
import { EventStream } from './event-stream.js';
import { History } from './history.js';
import type { HostLink } from './host-link.js';
import { LiveSession } from './live-session.js';
import { systemText } from './options.js';
import type { Plan } from './plan.js';
import { createRecallTool } from './recall-tool.js';
import type { Session } from './session.js';
import { openStored } from './stored-session.js';
import { authorize } from './take-leases.js';
import { createTaskTool } from './task-tool.js';

const DEFAULT_MAX_TURNS = 100;

/** Builds a session from its parts. `scope` owns each as it is taken; nothing is stored until all are there. */
export async function assemble(plan: Plan, scope: Scope, closing: AbortController): Promise<Session> {
  const { sessionId, options, store } = plan;
  const { signal } = closing;
  const system = systemText(options.system);
  const wanted = options.tools?.builtin ?? [];
  const builtin = [
    ...(wanted.includes('Task') ? [createTaskTool(() => agent as Agent, signal)] : []),
    ...(wanted.includes('Recall') ? [createRecallTool(plan, () => links)] : []),
  ];
  const stored = store && (await openStored(plan, store, scope, signal));
  signal.throwIfAborted();

  const events = new EventStream(sessionId);
  const messages = stored?.messages ?? plan.initialMessages;
  events.emit(
    stored?.messages
      ? { type: 'session.resumed', messageCount: messages.length, tornTails: stored.tornTails }
      : { type: 'session.created' },
  );

  const warn: Warn = (code, message) => events.emit({ type: 'session.warning', code, message });
  const tools = await assembleTools(plan, builtin, { scope, signal, warn });
  signal.throwIfAborted();
  const links: HostLink[] = (await stored?.join(events, messages)) ?? [];
  signal.throwIfAborted();

  const { onHistoryCommit } = options;
  const { historyLease, archive = 'none' } = stored ?? {};
  const history = new History({ sessionId, scope, events, historyLease, archive, links, onHistoryCommit }, messages);
  if (!stored?.messages && messages.length > 0) history.save();

  const storedSystem = stored?.messages ? stored.system : options.meta?.systemPrompt;
  const agent: Agent | undefined = plan.model && {
    scope,
    events,
    history,
    links,
    ...plan.model,
    system: system ?? (typeof storedSystem === 'string' ? storedSystem : undefined),
    tools,
    askUser: options.permission?.askUser,
    maxTurns: options.maxTurns ?? DEFAULT_MAX_TURNS,
    maxTokens: options.maxTokens,
    temperature: options.temperature,
    providerOptions: options.providerOptions,
    compact: options.compact ?? 'auto',
  };
  if (options.client) {
    const usedBy = ['query', 'idle_operation', 'background'] as const;
    awaitSettledAtClose(scope, options.client, { name: 'model client', phase: 'query', usedBy });
  }
  const admissions = [
    ...(plan.hosts.some((host) => host.authorize) ? [() => authorize(plan, 'run')] : []),
    ...links.flatMap((link) => (link.admitTurn ? [() => link.admitTurn?.()] : [])),
  ];
  const endUserId = stored?.endUserId;
  return new LiveSession({
    sessionId,
    endUserId,
    scope,
    events,
    history,
    agent,
    modelSource: options,
    admissions,
    closing,
  });
}
