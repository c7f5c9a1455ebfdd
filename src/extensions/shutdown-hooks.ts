import { inspect } from 'node:util';
import { shutdownRules, type ShutdownOptions } from '../host/shutdown-options.js';
import { shutdown, type ShutdownReceipt } from '../host/shutdown.js';
import { callback, checkOptions } from '../input/options.js';
import { processWide } from '../input/process-wide.js';
import { Budget } from '../lifecycle/budget.js';
import { requireSomethingToClose } from '../host/something-to-close.js';

export interface ShutdownHookOptions extends Omit<ShutdownOptions, 'forceSignal'> {
  /** For all of it. Default 23,000. */
  readonly timeoutMs?: number;
  /** Called just before the process exits, which waits up to a second for it. Reporting a failure is then up to it. */
  readonly onReceipt?: (receipt: ShutdownReceipt) => unknown;
}

const EXIT_CODES = { SIGINT: 130, SIGTERM: 143 } as const;
/** Kubernetes kills after 30 seconds, and a failure must be reported before that. */
const DEFAULT_TIMEOUT_MS = 23_000;
const ON_RECEIPT_MS = 1000;
/** Under `npm start` one Ctrl-C can arrive twice: from the terminal, and passed on by npm. */
const ECHO_MS = 500;

/** An app may install hooks more than once. The last to finish ends the process, for all of them. */
const ending = processWide('shutdown hooks', () => ({ running: 0, hasFailed: false }));

const { forceSignal: _forceSignal, ...hookRules } = shutdownRules;

/**
 * Runs `shutdown` once on SIGINT or SIGTERM, then exits with the usual code; or with 1 and a line on standard error, if it
 * did not complete and no `onReceipt` has taken that. A second signal forces. Returns an uninstaller.
 */
export function installShutdownHooks(options: ShutdownHookOptions): () => void {
  checkOptions('installShutdownHooks', options, { ...hookRules, onReceipt: callback });
  requireSomethingToClose('installShutdownHooks', options);
  const { onReceipt, timeoutMs = DEFAULT_TIMEOUT_MS, ...settings } = options;
  const forcing = new AbortController();
  let begunAt: number | undefined;

  /** Gives what went wrong, unless the app knows. */
  const shutDown = async (): Promise<string | undefined> => {
    const receipt = await shutdown({ ...settings, timeoutMs, forceSignal: forcing.signal });
    let isTaken = onReceipt !== undefined;
    const telling = (async () => onReceipt?.(receipt))().catch(() => (isTaken = false));
    await new Budget({ timeoutMs: ON_RECEIPT_MS }).wait(telling);
    return isTaken || receipt.status === 'completed' ? undefined : `ended as ${receipt.summary}`;
  };

  const onSignal = (signal: keyof typeof EXIT_CODES): void => {
    if (begunAt !== undefined) {
      if (performance.now() - begunAt >= ECHO_MS) forcing.abort();
      return;
    }
    begunAt = performance.now();
    ending.running += 1;
    keepProcessAlive();
    void shutDown()
      .catch(() => 'could not begin, because its `sessions` option gave no list of sessions')
      .then((problem) => {
        if (problem)
          process.stderr.write(`@tansr/sdk: the shutdown ${problem}. The latest changes may not be saved.\n`);
        ending.hasFailed ||= problem !== undefined;
        ending.running -= 1;
        if (ending.running === 0) process.exit(ending.hasFailed ? 1 : EXIT_CODES[signal]);
      });
  };
  process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
  return () => void process.off('SIGINT', onSignal).off('SIGTERM', onSignal);
}

function keepProcessAlive(): void {
  // With nothing else to wait for, Node would end by itself, with code 0.
  setInterval(() => {}, 60_000);
  // The shutdown makes the app's calls reject. One that is not caught must not take the other sessions' saves with it.
  if (process.listenerCount('uncaughtException') > 0) return;
  process.on('uncaughtException', (error) => {
    // Only the first failure: where standard error is closed, each write would cause another.
    if (!ending.hasFailed) process.stderr.write(`${inspect(error)}\n`);
    ending.hasFailed = true;
  });
}
