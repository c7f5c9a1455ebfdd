import { shutdownRules, type ShutdownOptions } from '../host/shutdown-options.js';
import { shutdown, type ShutdownReceipt } from '../host/shutdown.js';
import { callback, checkOptions } from '../input/options.js';
import { Budget } from '../lifecycle/budget.js';
import { keepSessions } from './keep-sessions.js';

export interface ShutdownHookOptions extends ShutdownOptions {
  /** Called just before the process exits, which waits up to a second for it. */
  readonly onReceipt?: (receipt: ShutdownReceipt) => unknown;
}

/** What a user who has asked to stop waiting still waits: enough to kill MCP servers and give back leases. */
export const FORCED_SHUTDOWN: ShutdownOptions = { force: true, graceMs: 0, timeoutMs: 1000 };

const EXIT_CODES = { SIGINT: 130, SIGTERM: 143 } as const;
const ON_RECEIPT_MS = 1000;

/** Runs `shutdown` once on SIGINT or SIGTERM, then exits with the usual code. A second signal forces. Returns an uninstaller. */
export function installShutdownHooks(options: ShutdownHookOptions): () => void {
  checkOptions('installShutdownHooks', options, { ...shutdownRules, onReceipt: callback });
  const { onReceipt, ...settings } = keepSessions(options ?? {});
  let signals = 0;
  let exitCode = 0;
  let isExiting = false;

  const shutDownAndExit = async (more: ShutdownOptions): Promise<void> => {
    // Until the exit: with nothing else to wait for, Node would end by itself, with code 0.
    setInterval(() => {}, 60_000);
    const receipt = await shutdown({ ...settings, ...more }).catch(() => undefined);
    if (isExiting) return;
    isExiting = true;
    if (receipt) await new Budget({ timeoutMs: ON_RECEIPT_MS }).wait((async () => onReceipt?.(receipt))());
    process.exit(receipt ? exitCode : 1);
  };

  const onSignal = (signal: keyof typeof EXIT_CODES): void => {
    signals += 1;
    exitCode ||= EXIT_CODES[signal];
    if (signals <= 2) void shutDownAndExit(signals === 1 ? {} : FORCED_SHUTDOWN);
  };
  process.on('SIGINT', onSignal).on('SIGTERM', onSignal);
  return () => void process.off('SIGINT', onSignal).off('SIGTERM', onSignal);
}
