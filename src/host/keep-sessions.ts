import type { Session } from '../session/session.js';
import type { ShutdownOptions } from './shutdown-options.js';

/**
 * Options for a shutdown that may run more than once. Apps drop a session from their set when it closes, and a later
 * run that no longer saw it would say `completed` over its unfinished work.
 */
export function keepSessions<Options extends ShutdownOptions>(options: Options): Options {
  const seen = new Set<Session>();
  const sessions = (): Set<Session> => {
    const given = typeof options.sessions === 'function' ? options.sessions() : options.sessions;
    for (const session of given ?? []) seen.add(session);
    return seen;
  };
  return { ...options, sessions };
}
