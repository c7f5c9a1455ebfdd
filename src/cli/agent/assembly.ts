import { shutdown, type ShutdownReceipt } from '../../extensions/index.js';
import { FORCED_SHUTDOWN } from '../../extensions/shutdown-hooks.js';
import { createMcpHost, createSession } from '../../index.js';
import type { AskUser, McpHost, Session, SessionSettings } from '../../index.js';
import { httpUrl, invalidOption } from '../../input/options.js';
import { Budget, untilAborted, type BudgetOptions } from '../../lifecycle/budget.js';
import { openData, type Data, type DataOptions } from '../data.js';
import { note } from '../output.js';
import { readMcpConfig, type McpServers } from './mcp-config.js';

export interface AgentOptions extends DataOptions {
  readonly modelUrl?: string;
  readonly model?: string;
  readonly system?: string;
  readonly mcpConfig?: string;
  readonly allowTools?: boolean;
  readonly allowTool?: readonly string[];
  readonly maxTurns?: number;
}

export interface SessionRequest {
  readonly mode: 'fresh' | 'resume' | 'auto';
  readonly sessionId?: string;
  readonly endUserId?: string;
  /** Asked about the tools that no flag allows. Without it they are denied. */
  readonly askUser?: AskUser;
  /** Added to those of `--mcp-config`. */
  readonly mcpServers?: McpServers;
  /** Aborting it closes the session, or gives up opening it. */
  readonly signal?: AbortSignal;
}

/** Lets go of what a command has put in front of its sessions. */
export type Release = (budget: BudgetOptions) => Promise<void>;

export const CLEANUP_TIMEOUT_MS: number = 10_000;

/** Checks the flags, and only then touches the data. */
export async function openAssembly(options: AgentOptions): Promise<Assembly> {
  const { modelUrl: baseUrl, model, system, maxTurns, mcpConfig } = options;
  const token = process.env.TANSR_TOKEN;
  if (!baseUrl)
    throw invalidOption('TANSR_BASE_URL', 'is not set. Set it, or --model-url, to an OpenAI-compatible endpoint');
  httpUrl(baseUrl, 'TANSR_BASE_URL or --model-url');
  if (!token)
    throw invalidOption('TANSR_TOKEN', "is not set. Set it to the endpoint's key, or to any text if it has none");

  const config = mcpConfig === undefined ? undefined : await readMcpConfig(mcpConfig, process.env);
  if (config?.ignored.length) note(`${mcpConfig}: these settings have no effect here: ${config.ignored.join(', ')}`);
  const settings: SessionSettings = {
    baseUrl,
    token,
    model: model || undefined,
    system,
    maxTurns,
    tools: { builtin: ['Task'] },
  };
  return new Assembly(options, settings, config?.servers ?? {}, await openData(options, { create: true }));
}

/** What every command runs on: the model, the data, the MCP servers, and the sessions opened on them. */
export class Assembly {
  readonly #options: AgentOptions;
  readonly #settings: SessionSettings;
  readonly #servers: McpServers;
  readonly #data: Data;
  readonly #mcp: McpHost | undefined;
  readonly #opening = new Set<Promise<Session>>();
  readonly #unsettled = new Set<Session>();

  constructor(options: AgentOptions, settings: SessionSettings, servers: McpServers, data: Data) {
    this.#options = options;
    this.#settings = settings;
    this.#servers = servers;
    this.#data = data;
    this.#mcp = Object.keys(servers).length > 0 ? createMcpHost({ servers }) : undefined;
  }

  /** Those that are open, or closed without a `completed` receipt. */
  get sessions(): Session[] {
    return [...this.#unsettled];
  }

  open(request: SessionRequest): Promise<Session> {
    const opening: Promise<Session> = this.#open(request)
      .then((session) => this.#keep(session))
      .finally(() => this.#opening.delete(opening));
    this.#opening.add(opening);
    return opening;
  }

  /** `release` goes first, with half of the time. When `forced` aborts, whatever hangs is given up. */
  async shutdown(forced: AbortSignal, release?: Release): Promise<ShutdownReceipt> {
    const budget = new Budget({ timeoutMs: CLEANUP_TIMEOUT_MS, signal: forced });
    await release?.({ timeoutMs: CLEANUP_TIMEOUT_MS / 2, signal: forced });
    await budget.wait(Promise.allSettled(this.#opening));
    const all = { hosts: this.#data.hosts, sessions: this.#unsettled, mcp: this.#mcp };
    const orderly = shutdown({ ...all, timeoutMs: budget.remainingMs });
    const isForced = (await untilAborted(forced).wait(orderly)) !== 'settled';
    return isForced ? shutdown({ ...all, ...FORCED_SHUTDOWN }) : orderly;
  }

  async #open({ mode, sessionId, endUserId, askUser, mcpServers = {}, signal }: SessionRequest): Promise<Session> {
    const { allowTools, allowTool } = this.#options;
    const { store, hosts } = this.#data;
    const decide: AskUser = (call, turn) =>
      allowTools || allowTool?.includes(call.name) ? 'allow' : (askUser?.(call, turn) ?? 'deny');
    // A session has one source of MCP tools: with servers of its own, it starts the shared ones for itself too.
    const mcp = Object.keys(mcpServers).length > 0 ? { servers: { ...this.#servers, ...mcpServers } } : this.#mcp;
    const options = { ...this.#settings, store, hosts, endUserId, mcp, signal, permission: { askUser: decide } };

    if (sessionId === undefined) return createSession(options);
    const isStored = mode === 'auto' ? (await store.get(sessionId)) !== null : mode === 'resume';
    return createSession(isStored ? { ...options, resume: { sessionId } } : { ...options, sessionId });
  }

  /** Until it has settled, so that a server that runs for months keeps only what is worth reporting. */
  #keep(session: Session): Session {
    this.#unsettled.add(session);
    const forgetOnceSettled = async (): Promise<void> => {
      const { status } = await session.drain({ timeoutMs: Infinity });
      if (status === 'completed') this.#unsettled.delete(session);
    };
    session.signal.addEventListener('abort', () => void forgetOnceSettled().catch(() => {}), { once: true });
    return session;
  }
}
