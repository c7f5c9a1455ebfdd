import type { Tool as McpTool } from '@modelcontextprotocol/client';
import { TansrSdkError } from '../errors.js';
import { Budget, untilAborted } from '../lifecycle/budget.js';
import type { Tool, ToolOutput, Warn } from '../tools/tool.js';
import { Connection, type Endpoint, type Handshake } from './connection.js';
import type { ToolList } from './tool-list.js';
import { toolName } from './tool-mapping.js';

/** How long a session or a finished call waits for what it can do without. */
const COURTESY_MS = 5000;
/** Between listings, for a server that announces changes without end. */
const RELIST_PAUSE_MS = 100;

export interface Warning {
  readonly code: string;
  readonly message: string;
}

/** One named server, over as many connections as it takes. */
export class Server {
  tools: readonly Tool[] = [];
  /** What is left out at present. A session that comes later hears these too. */
  warnings: readonly Warning[] = [];
  /** Those that were replaced stay here until they are confirmed closed too. */
  readonly unconfirmed: Set<Connection> = new Set();
  readonly #endpoint: Endpoint;
  readonly #onTools: () => void;
  readonly #warn: Warn;
  /** The older goes first: there are servers that exit, or say nothing, at any other first message. */
  #handshake: Handshake = 'initialize';
  #current: Connection | undefined;
  #connecting: Promise<Connection> | undefined;
  #hasFailed = false;
  #listing: Promise<void> = Promise.resolve();
  #isListingQueued = false;
  #listedAt = -Infinity;

  constructor(endpoint: Endpoint, onTools: () => void, warn: Warn) {
    this.#endpoint = endpoint;
    this.#onTools = onTools;
    this.#warn = warn;
  }

  /** Connects unless it is connected. An optional server's failure is a warning. */
  async start(): Promise<void> {
    const { name, options, closed } = this.#endpoint;
    const started = this.#connected().then(() => this.#listed(closed));
    if (!options.servers[name]?.optional) return started;
    const tried = started.catch((error: unknown) => {
      this.#hasFailed = true;
      const message = `${(error as Error).message} It is optional, so its tools are left out.`;
      this.#publish([], [{ code: 'mcp_server_skipped', message }]);
    });
    // One that hangs must not hold up every session for a minute.
    await new Budget({ timeoutMs: this.#hasFailed ? COURTESY_MS : Infinity }).wait(tried);
  }

  async close(connection: Connection): Promise<void> {
    await connection.close();
    this.unconfirmed.delete(connection);
  }

  async #connected(): Promise<Connection> {
    if (this.#current && !this.#current.loss) return this.#current;
    return (this.#connecting ??= this.#reconnect().finally(() => (this.#connecting = undefined)));
  }

  async #reconnect(): Promise<Connection> {
    const lost = this.#current;
    const loss = lost?.loss;
    this.#current = undefined;
    if (lost) this.#retire(lost);
    const connection = await this.#connect(this.#handshake, { mayTryOther: true });
    if (loss) {
      const message = `MCP server ${this.#endpoint.name} was connected anew (${loss}). What it kept in memory may be gone.`;
      this.#warn('mcp_server_restarted', message);
    }
    return connection;
  }

  async #connect(handshake: Handshake, { mayTryOther }: { mayTryOther: boolean }): Promise<Connection> {
    this.#endpoint.closed.throwIfAborted();
    const connection = new Connection(this.#endpoint, handshake, () => this.#relist());
    this.unconfirmed.add(connection);
    try {
      this.#offer(await connection.connect());
    } catch (error) {
      this.#retire(connection);
      if (!mayTryOther || !connection.isHandshakeRefused) throw error;
      // Two copies of a program may not be able to run at once.
      await untilAborted(this.#endpoint.closed).wait(connection.close());
      const other = handshake === 'initialize' ? 'discover' : 'initialize';
      return this.#connect(other, { mayTryOther: false });
    }
    this.#handshake = handshake;
    return (this.#current = connection);
  }

  /** If this fails, the final close tries again and reports it. */
  #retire(connection: Connection): void {
    connection
      .idle()
      .then(() => this.close(connection))
      .catch(() => {});
  }

  async #call(tool: McpTool, args: unknown, signal: AbortSignal): Promise<ToolOutput> {
    const attempt = async (): Promise<ToolOutput | undefined> => {
      const connection = await untilAborted(signal).race('Connecting to the MCP server', this.#connected());
      return connection.call(tool, args, signal);
    };
    const output = (await attempt()) ?? (await attempt());
    if (!output) {
      const message = `MCP server ${this.#endpoint.name} refuses even a new session. The call was not run. Check the server.`;
      throw new TansrSdkError('mcp_call_failed', message);
    }
    // The model's next request is to have the tools that this call has added.
    await this.#listed(signal);
    return output;
  }

  async #listed(signal: AbortSignal): Promise<void> {
    await new Budget({ timeoutMs: COURTESY_MS, signal }).wait(this.#listing);
  }

  #relist(): void {
    if (this.#isListingQueued) return;
    this.#isListingQueued = true;
    const { name, closed } = this.#endpoint;
    this.#listing = this.#listing.then(async () => {
      await this.#connecting?.catch(() => {});
      await untilAborted(closed).sleep(Math.max(0, this.#listedAt + RELIST_PAUSE_MS - performance.now()));
      this.#isListingQueued = false;
      const connection = this.#current;
      const list = await connection?.listTools().catch(() => undefined);
      this.#listedAt = performance.now();
      if (!connection || connection.loss || closed.aborted) return;
      if (list) this.#offer(list);
      else
        this.#warn('mcp_tools_stale', `MCP server ${name} changed its tools but did not list them. The old ones stay.`);
    });
  }

  #offer({ tools, skipped }: ToolList): void {
    const { name } = this.#endpoint;
    this.#publish(
      tools.map((tool) => ({
        name: toolName(name, tool.name),
        description: tool.description ?? '',
        inputSchema: tool.inputSchema as Tool['inputSchema'],
        // `readOnlyHint` is only the server's word about itself.
        readOnly: false,
        run: (args, context) => this.#call(tool, args, context.signal),
      })),
      skipped.map((what) => ({ code: 'mcp_tool_skipped', message: `MCP server ${name}: ${what}. Fix the server.` })),
    );
  }

  #publish(tools: readonly Tool[], warnings: readonly Warning[]): void {
    const heard = new Set(this.warnings.map(({ message }) => message));
    this.tools = tools;
    this.warnings = warnings;
    for (const { code, message } of warnings) if (!heard.has(message)) this.#warn(code, message);
    this.#onTools();
  }
}
