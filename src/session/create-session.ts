import { checkOptions } from '../input/options.js';
import { openSession } from './open.js';
import { sessionRules, type SessionOptions } from './options.js';
import { planSession } from './plan.js';
import type { Session } from './session.js';

/** The session owns its leases and inline MCP servers, and borrows the rest. If this rejects, it holds nothing. */
export async function createSession(options: SessionOptions = {}): Promise<Session> {
  checkOptions('createSession', options, sessionRules);
  return openSession(planSession('createSession', options));
}
