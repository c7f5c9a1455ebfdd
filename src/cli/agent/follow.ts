import { setImmediate } from 'node:timers/promises';
import type { Session, SessionEvent } from '../../index.js';

/** Shows each event until the session closes. `show` must not throw. */
export async function follow(session: Session, show: (event: SessionEvent) => void): Promise<void> {
  for await (const event of session.events) show(event);
}

/**
 * Resolves when every event so far has been shown, so that a question or a result does not overtake them. `follow`
 * waits for nothing but promises, and those all run before the event loop goes on.
 */
export function eventsShown(): Promise<void> {
  return setImmediate();
}
