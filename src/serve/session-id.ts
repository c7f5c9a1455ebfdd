import { createHash, randomBytes } from 'node:crypto';
import { identifier } from '../input/options.js';
import { checkRequest, Refusal } from './refusal.js';
import type { SessionAddress, Settings } from './options.js';

const MINTED = /^s_([0-9a-f]{32})[0-9a-f]{32}$/;

/**
 * An id that fits one user only: a nonce, and a hash of the nonce and the user. Any replica can check it with no state,
 * whatever the app has recorded. It needs no secret: an id made up to fit one user is nobody else's.
 */
export function mintSessionId(endUserId: string, nonce: string = randomBytes(16).toString('hex')): string {
  const hash = createHash('sha256').update(nonce).update(endUserId).digest('hex');
  return `s_${nonce}${hash.slice(0, 32)}`;
}

/** Someone else's session is answered like one that does not exist, and is never opened. */
export async function requireOwner({ sessionId, endUserId }: SessionAddress, { ownsSession }: Settings): Promise<void> {
  checkRequest(() => identifier(sessionId, 'The session id'));
  const nonce = MINTED.exec(sessionId)?.[1];
  const owns = nonce ? mintSessionId(endUserId, nonce) === sessionId : await ownsSession?.({ sessionId, endUserId });
  if (owns !== true) throw new Refusal('session_not_found');
}
