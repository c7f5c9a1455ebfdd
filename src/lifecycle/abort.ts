import { setMaxListeners } from 'node:events';

// Node writes a warning to the console when one signal has more than ten listeners.

interface Listeners {
  readonly all: Set<() => void>;
  readonly callAll: () => void;
}

const listenersOf = new WeakMap<AbortSignal, Listeners>();

/** For a signal of ours, to which any number of tools or waiters may listen. */
export function sharedAbortController(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

/** For a signal that may be the app's, whose limit is not ours to raise: all share one listener. Returns what stops it. */
export function onAbort(signal: AbortSignal, listener: () => void): () => void {
  const listeners = listenersOf.get(signal) ?? listenTo(signal);
  listeners.all.add(listener);
  return () => {
    if (!listeners.all.delete(listener) || listeners.all.size > 0) return;
    listenersOf.delete(signal);
    signal.removeEventListener('abort', listeners.callAll);
  };
}

function listenTo(signal: AbortSignal): Listeners {
  const all = new Set<() => void>();
  const callAll = (): void => {
    for (const listener of all) listener();
  };
  signal.addEventListener('abort', callAll);
  listenersOf.set(signal, { all, callAll });
  return { all, callAll };
}
