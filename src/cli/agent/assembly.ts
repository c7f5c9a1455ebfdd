import type { Hosts } from '../../extensions/index.js';
import { createMcpHost, type AskUser, type McpHost, type Session } from '../../index.js';
import { usageError } from '../exit.js';
import { openHosts, type DataOptions } from '../open-hosts.js';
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

/** What every command runs on: the data, the MCP servers, and the model. */
export interface Assembly {
  readonly hosts: Hosts;
  readonly mcp: McpHost | undefined;
  open(request: SessionRequest): Promise<Session>;
}

/** Checks the flags, and only then touches the data. */
export async function openAssembly(options: AgentOptions): Promise<Assembly> {
  const { model, system, maxTurns, mcpConfig, allowTools, allowTool } = options;
  const settings = { ...endpointOf(options), model: model || undefined, system, maxTurns };
  const config = mcpConfig === undefined ? undefined : await readMcpConfig(mcpConfig, process.env);
  if (config?.ignored.length) note(`${mcpConfig}: these settings have no effect here: ${config.ignored.join(', ')}`);
  const servers = config?.servers ?? {};
  const shared = Object.keys(servers).length > 0 ? createMcpHost({ servers }) : undefined;
  const hosts = await openHosts(options, { create: true });

  const open = ({ askUser, mcpServers = {}, signal, ...address }: SessionRequest): Promise<Session> => {
    const decide: AskUser = (call, turn) =>
      allowTools || allowTool?.includes(call.name) ? 'allow' : (askUser?.(call, turn) ?? 'deny');
    // A session has one source of MCP tools: with servers of its own, it starts the shared ones for itself too.
    const mcp = Object.keys(mcpServers).length > 0 ? { servers: { ...servers, ...mcpServers } } : shared;
    return hosts.open({
      ...address,
      session: { ...settings, tools: { builtin: ['Task'] }, mcp, signal, permission: { askUser: decide } },
    });
  };
  return { hosts, mcp: shared, open };
}

function endpointOf({ modelUrl: baseUrl }: AgentOptions): { baseUrl: string; token: string } {
  const token = process.env.TANSR_TOKEN;
  if (!baseUrl)
    throw usageError('TANSR_BASE_URL is not set. Set it, or --model-url, to an OpenAI-compatible endpoint.');
  const url = URL.parse(baseUrl);
  if (!url || !/^https?:$/.test(url.protocol) || url.username || url.password) {
    throw usageError('TANSR_BASE_URL or --model-url must be an http or https URL without a user name or password.');
  }
  if (!token) throw usageError("TANSR_TOKEN is not set. Set it to the endpoint's key, or to any text if it has none.");
  return { baseUrl, token };
}
