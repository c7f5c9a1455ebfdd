import type { Client, Tool as McpTool } from '@modelcontextprotocol/client';
import { systemCodeOf, TansrSdkError, type ErrorCode } from '../errors.js';
import { isRecord } from '../input/options.js';
import { settled } from '../lifecycle/await-settled.js';
import { Budget } from '../lifecycle/budget.js';
import type { ToolOutput } from '../tools/tool.js';
import { createHttpTransport, CUT_REPLY, failCutReplies } from './http.js';
import { tolerateBadItems } from './lenient.js';
import type { McpHostOptions, McpServer, McpTransport } from './options.js';
import { sdk } from './sdk.js';
import { StdioTransport } from './stdio.js';
import { listTools, type ToolList } from './tool-list.js';
import { toOutput } from './tool-mapping.js';

/** A call ends by its turn's abort. The client's own limit of a minute would cut honest work short. */
const CALL_TIMEOUT_MS = 3_600_000;
const CONNECT_TIMEOUT_MS = 60_000;
const DEFAULT_GRACE_MS = 1500;

/** What a connection is to, and what ends it. */
export interface Endpoint {
  readonly name: string;
  readonly options: McpHostOptions;
  /** Stops connecting. */
  readonly closed: AbortSignal;
  /** Ends the graceful steps of closing. */
  readonly forced: AbortSignal;
}

/** `initialize` is the handshake up to 2025-11-25, and `discover` the one since 2026-07-28. */
export type Handshake = 'initialize' | 'discover';

/** One run of a server, or one session with it, from before it starts until it is confirmed closed. */
export class Connection {
  /** The server is there, and has refused this kind of handshake. */
  isHandshakeRefused = false;
  readonly #endpoint: Endpoint;
  readonly #graceMs: number;
  readonly #client: Client;
  readonly #calls = new Set<Promise<unknown>>();
  #creating: Promise<McpTransport> | undefined;
  #stdio: StdioTransport | undefined;
  #loss: string | undefined;
  #closing: Promise<void> | undefined;

  constructor(endpoint: Endpoint, handshake: Handshake, onToolsChanged: () => void) {
    this.#endpoint = endpoint;
    this.#graceMs = endpoint.options.killGraceMs ?? DEFAULT_GRACE_MS;
    this.#client = new sdk.Client(
      { name: 'tansr-sdk', version: '1' },
      {
        versionNegotiation: { mode: handshake === 'discover' ? 'auto' : 'legacy' },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: onToolsChanged } },
      },
    );
    // After a failed handshake it would close the transport without waiting, and our second close would prove nothing.
    this.#client.close = async () => {};
    // Some servers send it without having said that they would.
    this.#client.setNotificationHandler('notifications/tools/list_changed', onToolsChanged);
    this.#client.onclose = () => (this.#loss ??= 'its connection closed');
  }

  /** Why it can take no more calls. */
  get loss(): string | undefined {
    return this.#stdio?.fate ?? this.#loss;
  }

  async connect(): Promise<ToolList> {
    const { closed: signal } = this.#endpoint;
    const connect = async (): Promise<ToolList> => {
      const transport = await (this.#creating = this.#createTransport());
      if (this.#closing || signal.aborted) throw new Error('It was closed before it connected.');
      failCutReplies(transport);
      await this.#client.connect(transport, { signal }).catch((error: unknown) => {
        this.isHandshakeRefused = error instanceof sdk.ProtocolError || hasStatus(error, 400, 404);
        throw error;
      });
      tolerateBadItems(transport);
      // Changes would go unheard from then on. Over this handshake a new connection loses nothing.
      void this.#client.autoOpenedSubscription?.closed.then(() => {
        if (transport.hasPerRequestStream) this.#loss ??= 'its notifications ended';
      });
      return this.listTools();
    };
    try {
      return await new Budget({ timeoutMs: CONNECT_TIMEOUT_MS, signal }).race('Connecting', connect());
    } catch (error) {
      throw this.#explain(error, 'mcp_connect_failed', 'did not connect', 'Try its command or URL by hand.');
    }
  }

  listTools(): Promise<ToolList> {
    return listTools(this.#client, this.#endpoint.closed);
  }

  /** Gives nothing if the server has forgotten this session, and so has not run the call. */
  call(tool: McpTool, args: unknown, signal: AbortSignal): Promise<ToolOutput | undefined> {
    const call = this.#call(tool, args, signal).finally(() => {
      this.#calls.delete(call);
      this.#stdio?.noteCall();
    });
    this.#calls.add(call);
    return call;
  }

  async idle(): Promise<void> {
    await Promise.allSettled(this.#calls);
  }

  /** Callers join the close in progress. After a failure it can be tried again. */
  close(): Promise<void> {
    return (this.#closing ??= this.#close().catch((error: unknown) => {
      this.#closing = undefined;
      throw error;
    }));
  }

  async #close(): Promise<void> {
    const { forced } = this.#endpoint;
    const transport = await this.#creating?.catch(() => undefined);
    if (!transport) return;
    let deleting: Promise<void> | undefined;
    if ('terminateSession' in transport && typeof transport.terminateSession === 'function') {
      // DELETE is an attempt: a server may refuse it, or never answer. Closing then aborts it.
      deleting = (transport.terminateSession() as Promise<void>).catch(() => {});
      await new Budget({ timeoutMs: this.#graceMs, signal: forced }).wait(deleting);
    }
    await transport.close();
    await deleting;
    await settled(transport, forced);
  }

  async #createTransport(): Promise<McpTransport> {
    const { name, options, forced } = this.#endpoint;
    const server = options.servers[name] as McpServer;
    if (options.connectFactory) return options.connectFactory(name, server);
    if (server.transport === 'http') return createHttpTransport(server);
    return (this.#stdio = new StdioTransport(server, this.#graceMs, forced));
  }

  async #call(tool: McpTool, args: unknown, signal: AbortSignal): Promise<ToolOutput | undefined> {
    try {
      const request = { name: tool.name, arguments: args as Record<string, unknown> };
      return toOutput(await this.#client.callTool(request, { signal, timeout: CALL_TIMEOUT_MS, toolDefinition: tool }));
    } catch (error) {
      // The server's own objection, to the arguments for one, is for the model to act on.
      if (error instanceof sdk.ProtocolError && !isCut(error)) return { content: error.message, isError: true };
      if (!(await this.#isForgotten(error, signal))) {
        throw this.#explain(error, 'mcp_call_failed', 'did not answer the call', 'Its outcome is unknown.');
      }
      this.#loss ??= 'its session expired';
      return undefined;
    }
  }

  /** The protocol answers an unknown session with 404. The reference servers use 400, as for any bad request. */
  async #isForgotten(error: unknown, signal: AbortSignal): Promise<boolean> {
    if (this.#client.transport?.sessionId === undefined) return false;
    if (!hasStatus(error, 400)) return hasStatus(error, 404);
    return this.#client.ping({ signal }).then(
      () => false,
      (refusal: unknown) => hasStatus(refusal, 400, 404),
    );
  }

  /** A server's output and a foreign message may hold secrets, so they go only into the `cause`. */
  #explain(error: unknown, code: ErrorCode, problem: string, nextStep: string): TansrSdkError {
    const stdio = this.#stdio;
    const { cause: inner, status } = (error ?? {}) as { cause?: unknown; status?: unknown };
    const overHttp = typeof status === 'number' ? `HTTP ${status}` : isCut(error) ? 'its reply was cut off' : undefined;
    const why = stdio?.fate ?? overHttp ?? systemCodeOf(inner) ?? systemCodeOf(error);
    const cause = stdio?.stderrTail.length
      ? new Error(`Its stderr ended with:\n${stdio.stderrTail.toString()}`, { cause: error })
      : error;
    const message = `MCP server ${this.#endpoint.name} ${problem}${why ? ` (${why})` : ''}. ${nextStep}`;
    return new TansrSdkError(code, message, { cause });
  }
}

function hasStatus(error: unknown, ...statuses: unknown[]): boolean {
  return isRecord(error) && statuses.includes(error.status);
}

function isCut(error: unknown): boolean {
  return error instanceof sdk.ProtocolError && error.data === CUT_REPLY;
}
