import type { EventEmitter } from 'node:events';

export interface QuitEvent {
  preventDefault(): void;
}

/** `app` has no list of windows. One that is older than the hook shows itself when it gains or loses the focus. */
const SIGHTINGS = ['browser-window-created', 'browser-window-focus', 'browser-window-blur'];

/**
 * When Windows shuts down or logs out, `app` emits nothing. Each window gets `query-session-end`, which can be held, and
 * then `session-end`, after which the process may be killed at any moment. Returns what stops listening.
 */
export function onSessionEnd(
  app: object,
  existing: readonly object[],
  listener: (event?: QuitEvent) => void,
): () => void {
  const watched = new Map<object, () => void>();
  const onEnd = (): void => listener();
  const watch = (_event: unknown, window: object): void => {
    if (watched.has(window)) return;
    const stop = listen(window, {
      'query-session-end': listener,
      'session-end': onEnd,
      closed: () => watched.delete(window),
    });
    watched.set(window, stop);
  };
  for (const window of existing) watch(undefined, window);
  const stopLooking = listen(app, Object.fromEntries(SIGHTINGS.map((name) => [name, watch])));
  return () => {
    for (const stop of [stopLooking, ...watched.values()]) stop();
  };
}

function listen(target: object, listeners: Record<string, Parameters<EventEmitter['on']>[1]>): () => void {
  const emitter = target as EventEmitter;
  for (const [name, listener] of Object.entries(listeners)) emitter.on(name, listener);
  return () => {
    for (const [name, listener] of Object.entries(listeners)) emitter.removeListener(name, listener);
  };
}
