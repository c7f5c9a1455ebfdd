import {
  RunState,
  type Agent,
  type AgentInputItem,
  type RunContext,
  type RunContextAwareSession,
  type SessionHistoryRewriteArgs,
  type SessionHistoryTransactionArgs,
} from '@openai/agents';
import type { Hosts } from '../../extensions/index.js';
import type { Json, Message } from '../../index.js';
import { checkHandle, checkRequest, erasedMeanwhile, invalid } from '../shared/checks.js';
import type { HeldSession } from '../shared/held-session.js';
import { readHistory } from '../shared/read-history.js';
import { withSession, withStoredSession, type Address } from '../shared/take-session.js';
import { thawed } from '../shared/thawed.js';
import { itemsOf, messagesOf, noteIn, noteMessage, replaceItems } from './item-history.js';
import { mutated, prepareTransaction } from './rewrites.js';

export type AgentsSessionOptions = Address;

// oxlint-disable-next-line typescript/no-explicit-any -- The framework's own bound; no other type admits every agent.
type AnyAgent = Agent<any, any>;

/** A `Session` of `@openai/agents`. What a call has written is durable when it resolves. */
export interface AgentsSession extends RunContextAwareSession {
  replaceHistoryWithCompaction(items: AgentInputItem[], run?: RunContext): Promise<void>;
  applyHistoryMutations(args: SessionHistoryRewriteArgs): Promise<void>;
  applyHistoryTransaction(args: SessionHistoryTransactionArgs, run?: RunContext): Promise<void>;
  /** Keeps a run that waits for approvals, until it is taken or the conversation goes on without it. */
  saveRunState(state: { toString(): string }): Promise<void>;
  /** The waiting run, to show what it asks for. `agent` is the one that the run began with. */
  loadRunState<Context, Root extends AnyAgent>(agent: Root): Promise<RunState<Context, Root> | undefined>;
  /** The waiting run, to resume it. Only one caller gets it, so an approval that is sent twice runs its tool once. */
  takeRunState<Context, Root extends AnyAgent>(agent: Root): Promise<RunState<Context, Root> | undefined>;
}

/** It holds nothing between calls, so it needs no closing. The first run or write creates the conversation. */
export function createAgentsSession(hosts: Hosts, options: AgentsSessionOptions): AgentsSession {
  checkHandle(hosts, 'createAgentsSession');
  checkRequest('createAgentsSession', options);
  const address = { ...options };
  /** Whether the run in progress may be carrying stored items, which it must not write back after an erasure. */
  let hasSeenIt = false;
  /** The runs that have seen it. Unlike the above, no later read makes one forget that. */
  const runs = new WeakSet<RunContext>();

  async function read(): Promise<readonly Message[]> {
    const history = await readHistory(hosts, address);
    hasSeenIt = history !== undefined;
    return history ?? [];
  }

  /** The runner stores a prompt only with its reply. An erasure in between must find a conversation to end. */
  async function readFor(run: RunContext): Promise<readonly Message[]> {
    const history = await read();
    if (!hasSeenIt) await write(async () => {}, run);
    runs.add(run);
    return history;
  }

  async function write(work: (held: HeldSession) => Promise<void>, run?: RunContext): Promise<void> {
    const take = hasSeenIt || (run && runs.has(run)) ? withStoredSession : withSession;
    if (!(await take(hosts, address, (held) => work(held).then(() => true)))) throw erasedMeanwhile();
    hasSeenIt = true;
  }

  return {
    acceptsRunContext: true,

    getSessionId: async () => address.sessionId,

    async getItems(limit, run) {
      const items = itemsOf(await (run ? readFor(run) : read()));
      return thawed(limit === undefined ? items : items.slice(Math.max(items.length - limit, 0)));
    },

    async addItems(items, run) {
      const messages = messagesOf(items);
      if (messages.length > 0) await write((held) => held.append(messages), run);
    },

    popItem: () =>
      withStoredSession(hosts, address, async (held) => {
        const items = itemsOf(held.messages());
        await replaceItems(held, items, items.slice(0, -1));
        return thawed(items.at(-1));
      }),

    async clearSession() {
      await withStoredSession(hosts, address, (held) => held.replace([]));
    },

    async replaceHistoryWithCompaction(items, run) {
      const copy = itemsOf(messagesOf(items));
      await write((held) => replaceItems(held, itemsOf(held.messages()), copy), run);
    },

    async applyHistoryMutations(args) {
      const mutations = thawed(args.mutations);
      await withStoredSession(hosts, address, (held) => {
        const items = itemsOf(held.messages());
        return replaceItems(held, items, mutations.reduce(mutated, items));
      });
    },

    applyHistoryTransaction: async (args, run) => write(prepareTransaction(args), run),

    async saveRunState(state) {
      if (!isRunState(state)) throw invalid('saveRunState', "takes a result's state");
      // As JSON and not as its text, so that a redaction finds the strings in it.
      const note = noteMessage({ runState: JSON.parse(state.toString()) as Json });
      await write((held) => held.replace([note], lengthWithoutRun(held.messages())));
    },

    loadRunState: async (agent) => waitingRun(await read(), agent),

    takeRunState: <Context, Root extends AnyAgent>(agent: Root) =>
      withStoredSession(hosts, address, async (held) => {
        const history = held.messages();
        // First, so that a state which this agent cannot resume stays saved.
        const state = await waitingRun<Context, Root>(history, agent);
        await held.replace([], lengthWithoutRun(history));
        hasSeenIt = true;
        return state;
      }),
  };
}

/** By its shape: the app may have loaded the framework's other build. */
function isRunState(state: unknown): boolean {
  return typeof (state as Partial<RunState<unknown, AnyAgent>> | undefined)?.getInterruptions === 'function';
}

async function waitingRun<Context, Root extends AnyAgent>(
  history: readonly Message[],
  agent: Root,
): Promise<RunState<Context, Root> | undefined> {
  const runState = noteIn(history.at(-1))?.runState;
  return runState === undefined ? undefined : RunState.fromString<Context, Root>(agent, JSON.stringify(runState));
}

function lengthWithoutRun(history: readonly Message[]): number {
  return history.findLastIndex((message) => noteIn(message)?.runState === undefined) + 1;
}
