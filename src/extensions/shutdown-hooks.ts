import { shutdownRules, type ShutdownOptions } from '../host/shutdown-options.js';
import { shutdown, type ShutdownReceipt } from '../host/shutdown.js';
import { callback, checkOptions } from '../input/options.js';
import { Budget } from '../lifecycle/budget.js';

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

const { forceSignal: _forceSignal, ...hookRules } = shutdownRules;

/**
 * Runs `shutdown` once on SIGINT or SIGTERM, then exits with the usual code; or with 1 and a line on standard error, if it
 * did not complete and no `onReceipt` has taken that. A second signal forces. Returns an uninstaller.
 */
export function installShutdownHooks(options: ShutdownHookOptions): () => void {
  checkOptions('installShutdownHooks', options, { ...hookRules, onReceipt: callback });
  const { onReceipt, timeoutMs = DEFAULT_TIMEOUT_MS, ...settings } = options ?? {};
  const forcing = new AbortController();
  let hasBegun = false;

  /** Gives what went wrong, unless the app knows. */
  const shutDown = async (): Promise<string | undefined> => {
    const receipt = await shutdown({ ...settings, timeoutMs, forceSignal: forcing.signal });
    let isTaken = onReceipt !== undefined;
    const telling = (async () => onReceipt?.(receipt))().catch(() => (isTaken = false));
    await new Budget({ timeoutMs: ON_RECEIPT_MS }).wait(telling);
    return isTaken || receipt.status === 'completed' ? undefined : `ended as ${receipt.summary}`;
  };

  const onSignal = (signal: keyof typeof EXIT_CODES): void => {
    if (hasBegun) return forcing.abort();
    hasBegun = true;
    // Until the exit: with nothing else to wait for, Node would end by itself, with code 0.
    setInterval(() => {}, 60_000);
    void shutDown()
      .catch(() => 'could not begin, because its `sessions` option gave no list of sessions')
      .then((problem) => {
        if (problem)
          process.stderr.write(`@tansr/sdk: the shutdown ${problem}. The latest changes may not be saved.\n`);
        process.exit(problem ? 1 : EXIT_CODES[signal]);
      });
  };
  process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
  return () => void process.off('SIGINT', onSignal).off('SIGTERM', onSignal);
}
