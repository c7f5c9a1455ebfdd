import { setMaxListeners } from 'node:events';
import { toSdkError } from '../errors.js';
import type { Scope } from '../lifecycle/scope.js';
import type { Tool } from '../tools/tool.js';
import type { McpHostOptions } from './options.js';

/** A set of servers that start together and close together. */
export class Servers {
  readonly #options: McpHostOptions;
  readonly #unconfirmed = new Map<string, () => Promise<void>>();
  readonly #closed = new AbortController();
  readonly #forced = new AbortController();
  #starts: Promise<Tool[]>[] | undefined;

  constructor(options: McpHostOptions) {
    this.#options = options;
    setMaxListeners(0, this.#closed.signal, this.#forced.signal);
  }

  async tools(): Promise<Tool[]> {
    const signals = { closed: this.#closed.signal, forced: this.#forced.signal };
    this.#starts ??= Object.keys(this.#options.servers).map(async (name) => {
      const { connect } = await import('./connection.js');
      return connect(name, this.#options, signals, (close) => this.#unconfirmed.set(name, close));
    });
    return (await Promise.all(this.#starts)).flat().sort((a, b) => (a.name < b.name ? -1 : 1));
  }

  /** Closes what is not yet confirmed closed, each under its name in `scope`'s receipt. */
  async release(scope: Scope, forced: AbortSignal): Promise<void> {
    this.#closed.abort();
    if (forced.aborted) this.#forced.abort();
    else forced.addEventListener('abort', () => this.#forced.abort(), { once: true });
    await Promise.allSettled(this.#starts ?? []);
    const closes = [...this.#unconfirmed].map(async ([name, close]) => {
      const work = scope.begin(`MCP server ${name}`, 'mcp_close');
      try {
        await close();
        this.#unconfirmed.delete(name);
        const level = this.#options.connectFactory ? 'connector-close-promise' : 'transport-completion';
        scope.addEvidence({ resource: 'mcp', level });
      } catch (error) {
        throw toSdkError(error, 'mcp_close_failed', `MCP server ${name} did not close`, 'Close again to retry.');
      } finally {
        work.end();
      }
    });
    await Promise.allSettled(closes);
    await Promise.all(closes);
  }
}
