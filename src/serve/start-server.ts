import { once } from 'node:events';
import type { Server as HttpServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { toSdkError } from '../errors.js';
import { abortSignal, boolean, checkOptions, duration } from '../input/options.js';
import { Budget, type BudgetOptions } from '../lifecycle/budget.js';
import { drainRules, type DrainOptions, type Receipt } from '../lifecycle/receipt.js';
import { runOutside } from '../lifecycle/reentrancy.js';
import { loadHttp } from './load-http.js';
import { toSettings, type ServerOptions } from './options.js';
import { Refusal } from './refusal.js';
import { createRoutes } from './routes.js';
import { Sessions, type DrainResult } from './sessions.js';

export interface StopOptions extends BudgetOptions {
  /** How long running turns may go on. The default, and the most, is two thirds of `timeoutMs`. */
  readonly graceMs?: number;
  /** Give up on the sessions that have not settled in time, and free their leases. */
  readonly force?: boolean;
}

export interface StopReceipt extends Receipt, Pick<DrainResult, 'interrupted'> {}

/** Call `stop`, or its three steps yourself, and then shut down the hosts. Each may be called again. */
export interface Server {
  readonly url: string;
  readonly port: number;
  /** `drain`, `settleResources` and `close`, all within `timeoutMs`. Given valid options it resolves whatever happens. */
  stop(options?: StopOptions): Promise<StopReceipt>;
  /** Refuses new work from this call on, gives running turns the budget, then closes every session and its streams. */
  drain(options?: BudgetOptions): Promise<DrainResult>;
  /** Closes what is still open, and gives one receipt for all the sessions that the server has ever held. */
  settleResources(options?: DrainOptions): Promise<Receipt>;
  /** Frees the port and ends every connection. It proves nothing about storage, and closes nothing borrowed. */
  close(): Promise<void>;
}

/** How long answers that are on their way may take, before their connections are cut. */
const LAST_BYTES_MS = 1000;
const GRACE_SHARE = 2 / 3;
const budgetRules = { timeoutMs: duration, signal: abortSignal };

/** Serves sessions over HTTP. It owns those that `createSession` gives it, and borrows their store and hosts. */
export async function startServer(options: ServerOptions): Promise<Server> {
  const settings = toSettings(options);
  const { createServer } = await import('node:http');
  const modules = await loadHttp().catch((error: unknown) => {
    throw toSdkError(
      error,
      'listen_failed',
      'The server cannot load its modules',
      'Check the installation and the limit of open files.',
    );
  });
  const report = (error: unknown): void => {
    // A failure of the app's logger has nowhere left to go.
    Promise.resolve(error)
      .then(settings.onError)
      .catch(() => {});
  };
  const sessions = new Sessions(settings);
  const listener = modules.getRequestListener(createRoutes(modules, sessions, settings, report).fetch, {
    overrideGlobalObjects: false,
    errorHandler: () => new Refusal('invalid_request').toResponse(),
  });
  const http = createServer((request, response) => void listener(request, response));
  try {
    await once(http.listen(settings.port, settings.host), 'listening');
  } catch (error) {
    throw toSdkError(error, 'listen_failed', 'The server cannot listen', 'Choose another port or host.');
  }
  http.on('error', report);

  const { address, family, port } = http.address() as AddressInfo;
  let closing: Promise<void> | undefined;
  const close = (lastBytesMs: number): Promise<void> =>
    (closing ??= sessions.closeAll().then(() => stopListening(http, lastBytesMs)));
  const stop = async ({ graceMs = Infinity, timeoutMs, signal, force }: StopOptions): Promise<StopReceipt> => {
    const budget = new Budget({ timeoutMs });
    const { interrupted } = await sessions.drain({
      timeoutMs: Math.min(graceMs, budget.remainingMs * GRACE_SHARE),
      signal,
    });
    // A forced close waits twice.
    const settleMs = budget.remainingMs / (force ? 2 : 1);
    const receipt = await sessions.settle({
      timeoutMs: settleMs,
      signal,
      force,
      flushStore: true,
      retryPersistence: true,
    });
    await close(signal?.aborted ? 0 : Math.min(LAST_BYTES_MS, budget.remainingMs));
    return { ...receipt, interrupted };
  };
  return {
    url: `http://${family === 'IPv6' ? `[${address}]` : address}:${port}`,
    port,
    async stop(stopOptions = {}) {
      checkOptions('stop', stopOptions, { ...budgetRules, graceMs: duration, force: boolean });
      // A tool or a callback may be what asks the app to quit.
      return runOutside(() => stop(stopOptions));
    },
    async drain(budget = {}) {
      checkOptions('drain', budget, budgetRules);
      return sessions.drain(budget);
    },
    async settleResources(drainOptions = {}) {
      checkOptions('settleResources', drainOptions, drainRules);
      return sessions.settle(drainOptions);
    },
    close: () => close(LAST_BYTES_MS),
  };
}

async function stopListening(http: HttpServer, lastBytesMs: number): Promise<void> {
  const closed = new Promise((resolve) => http.close(resolve));
  await new Budget({ timeoutMs: lastBytesMs }).wait(closed);
  http.closeAllConnections();
  await closed;
}
