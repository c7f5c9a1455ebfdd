import { usageError } from '../exit.js';
import type { SessionRequest } from './assembly.js';

export interface SessionChoice {
  readonly resume?: string;
  readonly session?: string;
}

/** What `--resume` and `--session` ask for. */
export function chosenSession({ resume, session }: SessionChoice): Pick<SessionRequest, 'mode' | 'sessionId'> {
  const sessionId = resume ?? session;
  if (sessionId === undefined) return { mode: 'fresh' };
  if (!/^.{1,256}$/su.test(sessionId))
    throw usageError('The id of --resume or --session must have 1 to 256 characters.');
  return { mode: resume === undefined ? 'auto' : 'resume', sessionId };
}
