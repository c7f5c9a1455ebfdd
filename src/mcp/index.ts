import { TansrSdkError } from '../errors.js';
import { checkOptions, type Rule } from '../input/options.js';
import { processWide } from '../input/process-wide.js';
import { onAbort } from '../lifecycle/abort.js';
import { untilAborted } from '../lifecycle/budget.js';
import { drainRules, type DrainOptions, type Receipt } from '../lifecycle/receipt.js';
import { Scope } from '../lifecycle/scope.js';
import { hostOptions, type McpHostOptions } from './options.js';
import { Servers, type ToolsListener } from './servers.js';

export interface McpHost extends AsyncDisposable {
  /** `sessions_active` while borrowed. After a failure, retries only the servers that are not confirmed closed. */
  dispose(): Promise<void>;
  drain(options?: DrainOptions): Promise<Receipt>;
}

export type McpOptions = McpHostOptions | McpHost;

const shared = processWide(
  'MCP hosts',
  () => new WeakMap<object, { servers: Servers; scope: Scope; borrowers: Set<Scope> }>(),
);
const usedBy = ['query', 'idle_operation', 'background'] as const;

/** Servers that many sessions share. They start with the first borrower. */
export function createMcpHost(options: McpHostOptions): McpHost {
  hostOptions(options, 'createMcpHost');
  const scope = new Scope();
  const borrowers = new Set<Scope>();
  let disposing: Promise<void> | undefined;
  const close = async (): Promise<void> => {
    scope.close();
    const { status, failures } = await scope.drain({ timeoutMs: Infinity });
    if (status === 'completed') return;
    disposing = undefined;
    const cause = failures.at(-1)?.cause;
    throw new TansrSdkError('mcp_close_failed', 'An MCP server is not confirmed closed. Dispose again.', { cause });
  };
  const dispose = (): Promise<void> => {
    if (borrowers.size === 0) return (disposing ??= close());
    return Promise.reject(
      new TansrSdkError('sessions_active', 'Sessions use this MCP host. Close and drain them first.'),
    );
  };
  const drain = async (drainOptions?: DrainOptions): Promise<Receipt> => {
    checkOptions('drain', drainOptions, drainRules);
    return scope.drain(drainOptions);
  };
  const host = { dispose, drain, [Symbol.asyncDispose]: dispose };
  shared.set(host, { servers: ownServers(options, scope), scope, borrowers });
  return host;
}

export const mcpOptions: Rule = (value, path) => {
  if (!shared.has(value as object)) hostOptions(value, path);
};

/** Tells `listener` of the tools, now and whenever they change. If this rejects, closing and draining `scope` undoes what it started. */
export async function attachMcp(
  mcp: McpOptions,
  scope: Scope,
  signal: AbortSignal,
  listener: ToolsListener,
): Promise<void> {
  signal.throwIfAborted();
  const servers = borrowServers(mcp, scope) ?? ownServers(mcp as McpHostOptions, scope);
  await untilAborted(signal).race('Connecting to the MCP servers', servers.start());
  signal.throwIfAborted();
  onAbort(signal, servers.listen(listener));
}

function ownServers(options: McpHostOptions, scope: Scope): Servers {
  const servers = new Servers(options);
  scope.own({ name: 'MCP servers', phase: 'mcp_close', usedBy, release: (forced) => servers.release(scope, forced) });
  return servers;
}

function borrowServers(mcp: McpOptions, scope: Scope): Servers | undefined {
  const host = shared.get(mcp);
  if (!host) return undefined;
  if (host.scope.closed) throw new TansrSdkError('host_disposed', 'This MCP host is disposed. Create another.');
  host.borrowers.add(scope);
  scope.own({ name: 'MCP host', phase: 'mcp_close', usedBy, release: () => void host.borrowers.delete(scope) });
  return host.servers;
}
