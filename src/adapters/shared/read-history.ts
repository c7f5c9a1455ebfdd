import type { Hosts } from '../../extensions/index.js';
import { TansrSdkError, type Message } from '../../index.js';
import { callsEnded, type Address } from './take-session.js';

/** The live history after the calls made so far, or `undefined` if there is none. It takes no lease. */
export async function readHistory(hosts: Hosts, address: Address): Promise<readonly Message[] | undefined> {
  const { sessionId, endUserId, authorization } = address;
  await callsEnded(hosts, sessionId);
  try {
    const { source, messages } = await hosts.read({ sessionId, endUserId, authorization });
    return source === 'store' ? (messages as readonly Message[]) : undefined;
  } catch (error) {
    if (error instanceof TansrSdkError && error.code === 'session_not_found') return undefined;
    throw error;
  }
}
