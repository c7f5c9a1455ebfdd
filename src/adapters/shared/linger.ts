/** Longer than the pauses within a framework's run, and too short for another replica's user to notice. */
const LINGER_MS = 50;

const waiting = new Set<() => void>();

/**
 * Calls `release` in a moment, or as soon as the process has nothing else to do: a lease in a database would outlive
 * the process. Gives a function that calls it off.
 */
export function linger(release: () => void): () => void {
  const stop = (): void => {
    clearTimeout(timer);
    if (waiting.delete(end) && waiting.size === 0) process.off('beforeExit', endAll);
  };
  const end = (): void => {
    stop();
    release();
  };
  const timer = setTimeout(end, LINGER_MS).unref();
  if (waiting.size === 0) process.on('beforeExit', endAll);
  waiting.add(end);
  return stop;
}

function endAll(): void {
  for (const end of waiting) end();
}
