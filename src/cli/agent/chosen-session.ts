import { identifier } from '../../input/options.js';
import type { SessionRequest } from './assembly.js';

export interface SessionChoice {
  readonly resume?: string;
  readonly session?: string;
}

/** What `--resume` and `--session` ask for. */
export function chosenSession({ resume, session }: SessionChoice): Pick<SessionRequest, 'mode' | 'sessionId'> {
  const sessionId = resume ?? session;
  if (sessionId === undefined) return { mode: 'fresh' };
  identifier(sessionId, 'The id of --resume or --session');
  return { mode: resume === undefined ? 'auto' : 'resume', sessionId };
}
