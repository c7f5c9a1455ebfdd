import { setMaxListeners } from 'node:events';
import { toSdkError } from '../errors.js';
import type { Scope } from '../lifecycle/scope.js';
import type { Tool } from '../tools/tool.js';
import type { Connection } from './connection.js';
import type { McpHostOptions } from './options.js';

/** A set of servers that start together and close together. */
export class Servers {
  readonly #options: McpHostOptions;
  readonly #current = new Map<string, Connection>();
  /** With their servers' names. Those that were replaced stay here until they are confirmed closed too. */
  readonly #unconfirmed = new Map<Connection, string>();
  readonly #closed = new AbortController();
  readonly #forced = new AbortController();

  constructor(options: McpHostOptions) {
    this.#options = options;
    setMaxListeners(0, this.#closed.signal, this.#forced.signal);
  }

  /** Starts the servers that are not running. */
  async tools(): Promise<Tool[]> {
    const { Connection: Starting } = await import('./connection.js');
    this.#closed.signal.throwIfAborted();
    const tools = Object.keys(this.#options.servers).map((name) => {
      const known = this.#current.get(name);
      if (known && !known.isLost) return known.tools;
      // If this fails, `release` tries again and reports it.
      if (known) this.#close(known).catch(() => {});
      const started = new Starting(name, this.#options, { closed: this.#closed.signal, forced: this.#forced.signal });
      this.#current.set(name, started);
      this.#unconfirmed.set(started, name);
      return started.tools;
    });
    return (await Promise.all(tools)).flat();
  }

  /** Closes what is not yet confirmed closed, each under its name in `scope`'s receipt. */
  async release(scope: Scope, forced: AbortSignal): Promise<void> {
    this.#closed.abort();
    if (forced.aborted) this.#forced.abort();
    else forced.addEventListener('abort', () => this.#forced.abort(), { once: true });
    const level = this.#options.connectFactory ? 'connector-close-promise' : 'transport-completion';
    const closes = Array.from(this.#unconfirmed, ([connection, name]) =>
      scope.include(`MCP server ${name}`, 'mcp_close', async () => {
        await this.#close(connection).catch((error: unknown) => {
          throw toSdkError(error, 'mcp_close_failed', `MCP server ${name} did not close`, 'Close again to retry.');
        });
        scope.addEvidence({ resource: 'mcp', level });
      }),
    );
    await Promise.allSettled(closes);
    await Promise.all(closes);
  }

  async #close(connection: Connection): Promise<void> {
    await connection.close();
    this.#unconfirmed.delete(connection);
  }
}
