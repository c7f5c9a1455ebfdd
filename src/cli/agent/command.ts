import { hasCode } from '../../errors.js';
import type { ShutdownReceipt } from '../../extensions/index.js';
import { describeReceipt } from '../../lifecycle/lifecycle-error.js';
import { EXIT, exitOnceWritten, reportFailure } from '../exit.js';
import { note } from '../output.js';
import { openAssembly, type AgentOptions, type Assembly, type Release } from './assembly.js';
import { Stop } from './stop.js';
import { narrateCleanup } from './waiting.js';

export interface FrontEnd {
  /** Does the command's work, and gives its exit code. It must end soon after `stop.signal` aborts. */
  work(assembly: Assembly, stop: Stop): Promise<number>;
  readonly release?: Release;
  /** Told how the cleanup went, whatever became of the work. */
  ended?(receipt: ShutdownReceipt): void;
}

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

  const cleanup = assembly.shutdown(stop.forced, frontEnd.release);
  await narrateCleanup(cleanup, () => assembly.sessions);
  const receipt = await cleanup;
  frontEnd.ended?.(receipt);
  const isClean = receipt.status === 'completed';
  if (!isClean) {
    note(`Cleanup ended as ${describeReceipt(receipt)}.`);
    process.exitCode = EXIT.failed;
  }
  // What hangs, or a pool that the app's module opened, would keep the process alive. MCP servers end with it.
  if (!isClean || options.config !== undefined) exitOnceWritten();
}
