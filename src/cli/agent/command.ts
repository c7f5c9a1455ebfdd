import type { ShutdownOptions, ShutdownReceipt } from '../../extensions/index.js';
import { EXIT, exitOnceWritten, reportFailure } from '../exit.js';
import { note } from '../output.js';
import { openAssembly, type AgentOptions, type Assembly } from './assembly.js';
import { hasCode } from './has-code.js';
import { Stop } from './stop.js';
import { narrateCleanup } from './waiting.js';

export interface FrontEnd {
  /** Does the command's work, and gives its exit code. It must end soon after `stop.signal` aborts. */
  work(assembly: Assembly, stop: Stop): Promise<number>;
  /** What the work has started, for the shutdown to stop. */
  stopping?(): Pick<ShutdownOptions, 'servers' | 'graceMs'>;
  /** Told how the cleanup went, whatever became of the work. */
  ended?(receipt: ShutdownReceipt): void;
}

export const CLEANUP_TIMEOUT_MS: number = 10_000;

/** Every command's life: assemble, work, shut down, and name what is unfinished. */
export async function runFrontEnd(options: AgentOptions, frontEnd: FrontEnd): Promise<void> {
  const assembly = await openAssembly(options);
  const stop = new Stop();
  try {
    const exitCode = await frontEnd.work(assembly, stop);
    process.exitCode ||= exitCode;
  } catch (error) {
    if (stop.signal.aborted && hasCode(error, 'cancelled', 'session_closed')) process.exitCode = stop.exitCode;
    else reportFailure(error);
  }

  const { hosts, mcp } = assembly;
  const { servers, graceMs = 0 } = frontEnd.stopping?.() ?? {};
  // `shutdown` gives the grace two thirds of its time at most.
  const timeoutMs = graceMs + Math.max(CLEANUP_TIMEOUT_MS, graceMs / 2);
  const cleanup = hosts.shutdown({ servers, mcp, graceMs, timeoutMs, forceSignal: stop.forced });
  await narrateCleanup(cleanup, hosts, timeoutMs);
  const receipt = await cleanup;
  frontEnd.ended?.(receipt);
  const isClean = receipt.status === 'completed';
  if (!isClean) {
    note(`Cleanup ended as ${receipt.summary}.`);
    process.exitCode = EXIT.failed;
  }
  // What hangs, or a pool that the app's module opened, would keep the process alive. MCP servers end with it.
  if (!isClean || options.config !== undefined) exitOnceWritten();
}
