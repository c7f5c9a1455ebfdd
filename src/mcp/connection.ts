import { Client, ProtocolError, StreamableHTTPClientTransport, type Transport } from '@modelcontextprotocol/client';
import { systemCodeOf, TansrSdkError, type ErrorCode } from '../errors.js';
import { isRecord } from '../input/options.js';
import { Budget } from '../lifecycle/budget.js';
import type { Tool, ToolOutput } from '../tools/tool.js';
import type { McpHostOptions, McpServer } from './options.js';
import { StdioTransport } from './stdio.js';
import { toolName, toOutput } from './tool-mapping.js';

/** A call ends by its turn's abort. The client's own limit of a minute would cut honest work short. */
const CALL_TIMEOUT_MS = 3_600_000;
const DEFAULT_GRACE_MS = 1500;

export interface ConnectionSignals {
  /** Stops connecting. */
  readonly closed: AbortSignal;
  /** Ends the graceful steps of closing. */
  readonly forced: AbortSignal;
}

/** One server, from before it starts until it is confirmed closed. */
export class Connection {
  readonly tools: Promise<Tool[]>;
  /** It has failed to start, or has gone since. */
  isLost = false;
  readonly #name: string;
  readonly #graceMs: number;
  readonly #forced: AbortSignal;
  readonly #client = new Client({ name: 'tansr-sdk', version: '1' });
  #transport: Transport | undefined;

  constructor(name: string, options: McpHostOptions, { closed, forced }: ConnectionSignals) {
    this.#name = name;
    this.#graceMs = options.killGraceMs ?? DEFAULT_GRACE_MS;
    this.#forced = forced;
    this.#client.onclose = () => (this.isLost = true);
    this.tools = this.#connect(options, closed).catch((error: unknown) => {
      this.isLost = true;
      throw this.#explain(error, 'mcp_connect_failed', 'did not connect', 'Try its command or URL by hand.');
    });
  }

  async close(): Promise<void> {
    await this.tools.catch(() => {});
    const transport = this.#transport;
    if (transport instanceof StreamableHTTPClientTransport) {
      // DELETE is an attempt: a server may refuse it, or never answer. Closing then aborts it.
      const deleting = transport.terminateSession().catch(() => {});
      await new Budget({ timeoutMs: this.#graceMs, signal: this.#forced }).wait(deleting);
      await transport.close();
      return deleting;
    }
    await transport?.close();
  }

  async #connect({ servers, connectFactory }: McpHostOptions, signal: AbortSignal): Promise<Tool[]> {
    const server = servers[this.#name] as McpServer;
    signal.throwIfAborted();
    this.#transport = connectFactory ? await connectFactory(this.#name, server) : this.#createTransport(server);
    signal.throwIfAborted();
    await this.#client.connect(this.#transport, { signal });
    if (!this.#client.getServerCapabilities()?.tools) return [];
    const { tools } = await this.#client.listTools(undefined, { signal });
    return tools.map((tool) => ({
      name: toolName(this.#name, tool.name),
      description: tool.description ?? '',
      inputSchema: tool.inputSchema as Tool['inputSchema'],
      // `readOnlyHint` is only the server's word about itself.
      readOnly: false,
      run: (args, context) => this.#call(tool.name, args, context.signal),
    }));
  }

  #createTransport(server: McpServer): Transport {
    if (server.transport === 'stdio') return new StdioTransport(server, this.#graceMs, this.#forced);
    return new StreamableHTTPClientTransport(new URL(server.url), { requestInit: { headers: { ...server.headers } } });
  }

  async #call(name: string, args: unknown, signal: AbortSignal): Promise<ToolOutput> {
    try {
      const request = { name, arguments: args as Record<string, unknown> };
      return toOutput(await this.#client.callTool(request, { signal, timeout: CALL_TIMEOUT_MS }));
    } catch (error) {
      // The server's own objection, to the arguments for one, is for the model to act on.
      if (error instanceof ProtocolError) return { content: error.message, isError: true };
      // A server that has restarted refuses every request of the old session, not just this one.
      if (isRefusedSession(error) && (await this.#client.ping({ signal }).then(() => false, isRefusedSession))) {
        this.isLost = true;
      }
      throw this.#explain(error, 'mcp_call_failed', 'did not answer the call', 'Its outcome is unknown.');
    }
  }

  /** A server's output and a foreign message may hold secrets, so they go only into the `cause`. */
  #explain(error: unknown, code: ErrorCode, problem: string, nextStep: string): TansrSdkError {
    const stdio = this.#transport instanceof StdioTransport ? this.#transport : undefined;
    const { cause: inner, status } = (error ?? {}) as { cause?: unknown; status?: unknown };
    const httpStatus = typeof status === 'number' ? `HTTP ${status}` : undefined;
    const why = stdio?.fate ?? httpStatus ?? systemCodeOf(inner) ?? systemCodeOf(error);
    const cause = stdio?.stderrTail.length
      ? new Error(`Its stderr ended with:\n${stdio.stderrTail.toString()}`, { cause: error })
      : error;
    return new TansrSdkError(code, `MCP server ${this.#name} ${problem}${why ? ` (${why})` : ''}. ${nextStep}`, {
      cause,
    });
  }
}

/** The protocol answers an unknown HTTP session with 404; the reference servers use 400. */
function isRefusedSession(error: unknown): boolean {
  return isRecord(error) && (error.status === 404 || error.status === 400);
}
