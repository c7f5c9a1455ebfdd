import { hasCode, TansrSdkError } from '../errors.js';
import { requireAuthority, requireHostsBackend, type DeleteSettings } from '../host/delete-request.js';
import type { Deleted } from '../host/deletion.js';
import type { FoundSession } from '../host/found-session.js';
import type { Parts } from '../host/parts.js';
import { eachSession, type Outcomes, type Progressing } from './each-session.js';

/** After this many sessions in a row without an answer, the backend is down, and the rest are not left pending. */
const UNANSWERED_LIMIT = 3;

/** Before anything is read: whether these hosts can allow a delete at all. */
export function requireDeleteAuthority(parts: Parts, call: string, { authorization }: DeleteSettings): void {
  const hasBackend = parts.bases.some(({ baseUrl }) => baseUrl !== undefined);
  for (const base of parts.bases) {
    if (base.baseUrl !== undefined || !hasBackend) requireHostsBackend(base, call, authorization);
    requireAuthority(base);
  }
}

/** Several at once; but a backend is asked about one at a time. */
export function deleteEach(
  { cores }: Parts,
  sessions: readonly FoundSession[],
  { onProgress }: Progressing,
  deleteOne: (session: FoundSession) => Promise<Deleted | undefined>,
): Promise<Outcomes<Deleted>> {
  const atOnce = cores.some(({ baseUrl }) => baseUrl !== undefined) ? 1 : undefined;
  let unanswered = 0;
  return eachSession(sessions, { atOnce, onProgress }, async (session) => {
    if (unanswered >= UNANSWERED_LIMIT) {
      const message = 'Not tried, because the backend is not answering. Try again when it is back.';
      throw new TansrSdkError('authority_unavailable', message);
    }
    try {
      const deleted = await deleteOne(session);
      if (deleted?.erased.length) unanswered = 0;
      return deleted;
    } catch (error) {
      if (hasCode(error, 'authority_unavailable', 'delete_unconfirmed')) unanswered += 1;
      throw error;
    }
  });
}
