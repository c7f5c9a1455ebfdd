import { AsyncLocalStorage } from 'node:async_hooks';
import { TansrSdkError } from '../errors.js';
import { processWide } from '../input/process-wide.js';
import type { Phase } from './receipt.js';
import type { Scope } from './scope.js';

interface Frame {
  readonly scope: Scope;
  readonly phase: Phase;
  readonly outer: Frame | undefined;
  running: boolean;
}

const frames = processWide('frames', () => new AsyncLocalStorage<Frame | undefined>());

/** Runs the app's own code as part of a scope's work, so that it cannot wait for that scope unnoticed. */
export async function runInside<T>(scope: Scope, phase: Phase, code: () => T | PromiseLike<T>): Promise<T> {
  const frame: Frame = { scope, phase, outer: runningFrom(frames.getStore()), running: true };
  try {
    return await frames.run(frame, code);
  } finally {
    frame.running = false;
  }
}

/** For a wait that is bounded and must not be refused, whoever has started it. */
export function runOutside<T>(code: () => T): T {
  return frames.run(undefined, code);
}

/** Refuses a wait for `scope`, or for one of its phases, from code that is itself being waited for. */
export function refuseReentry(scope: Scope, call: string, phase?: Phase): void {
  for (let frame = frames.getStore(); frame; frame = frame.outer) {
    if (frame.running && frame.scope === scope && (phase === undefined || frame.phase === phase)) {
      throw new TansrSdkError(
        'drain_reentrant',
        `${call} was called inside the session's own tool, callback or tracked work, and would wait for itself. ` +
          'Call close() here, and wait outside.',
      );
    }
  }
}

/** Skips finished frames, which would otherwise pile up when each callback starts the next turn. */
function runningFrom(frame: Frame | undefined): Frame | undefined {
  return !frame || frame.running ? frame : runningFrom(frame.outer);
}
