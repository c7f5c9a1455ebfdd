import { setMaxListeners } from 'node:events';
import { toSdkError } from '../errors.js';
import { lazyImport } from '../input/lazy-import.js';
import type { Scope } from '../lifecycle/scope.js';
import type { Tool, Warn } from '../tools/tool.js';
import type { McpHostOptions } from './options.js';
import { loadSdk } from './sdk.js';
import type { Server } from './server.js';

const loadServer = lazyImport(() => import('./server.js'));

/** A session that uses the servers. */
export interface ToolsListener {
  /** All the servers' tools. */
  readonly onTools: (tools: readonly Tool[]) => void;
  readonly warn: Warn;
}

/** A set of servers that start together and close together. */
export class Servers {
  readonly #options: McpHostOptions;
  readonly #servers = new Map<string, Server>();
  readonly #listeners = new Set<ToolsListener>();
  readonly #closed = new AbortController();
  readonly #forced = new AbortController();

  constructor(options: McpHostOptions) {
    this.#options = options;
    setMaxListeners(0, this.#closed.signal, this.#forced.signal);
  }

  /** Starts the servers that are not running. */
  async start(): Promise<void> {
    const { Server: Starting } = await loadServer();
    await loadSdk();
    this.#closed.signal.throwIfAborted();
    const shared = { options: this.#options, closed: this.#closed.signal, forced: this.#forced.signal };
    for (const name of Object.keys(this.#options.servers)) {
      if (!this.#servers.has(name))
        this.#servers.set(name, new Starting({ name, ...shared }, this.#onTools, this.#warn));
    }
    await Promise.all(Array.from(this.#servers.values(), (server) => server.start()));
  }

  /** Tells `listener` how things stand, and then of each change. Returns what stops that. */
  listen(listener: ToolsListener): () => void {
    for (const { warnings } of this.#servers.values()) {
      for (const { code, message } of warnings) listener.warn(code, message);
    }
    listener.onTools(this.#tools());
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  /** Closes what is not yet confirmed closed, each under its name in `scope`'s receipt. */
  async release(scope: Scope, forced: AbortSignal): Promise<void> {
    this.#closed.abort();
    if (forced.aborted) this.#forced.abort();
    else forced.addEventListener('abort', () => this.#forced.abort(), { once: true });
    const level = this.#options.connectFactory ? 'connector-close-promise' : 'transport-completion';
    const closes = [...this.#servers].flatMap(([name, server]) =>
      Array.from(server.unconfirmed, (connection) =>
        scope.include(`MCP server ${name}`, 'mcp_close', async () => {
          await server.close(connection).catch((error: unknown) => {
            throw toSdkError(error, 'mcp_close_failed', `MCP server ${name} did not close`, 'Close again to retry.');
          });
          scope.addEvidence({ resource: 'mcp', level });
        }),
      ),
    );
    await Promise.allSettled(closes);
    await Promise.all(closes);
  }

  #tools(): Tool[] {
    return [...this.#servers.values()].flatMap(({ tools }) => tools);
  }

  readonly #onTools = (): void => {
    const tools = this.#tools();
    for (const listener of this.#listeners) listener.onTools(tools);
  };

  readonly #warn: Warn = (code, message) => {
    for (const listener of this.#listeners) listener.warn(code, message);
  };
}
