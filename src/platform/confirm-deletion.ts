import { TansrSdkError } from '../errors.js';
import { boolean, identifier, isRecord, oneOf, required, type Rule, type Rules } from '../input/options.js';
import type { Budget } from '../lifecycle/budget.js';
import { endpointUrl } from '../model/base-url.js';
import { retryAfterMs } from '../model/retry-after.js';
import { describeSilence, exchange, type Answer, type Backend, type NoAnswer, type Outgoing } from './exchange.js';

/** What a host asks the app's backend to confirm. */
export interface DeletionRequest {
  readonly kind: 'cache' | 'archive';
  /** `null` is the default scope. */
  readonly applicationScopeId: string | null;
  /** `null` is the anonymous user. */
  readonly endUserId: string | null;
  readonly sessionId: string;
  /** Whether the store's history is erased too. */
  readonly history: boolean;
}

const identifierOrNull: Rule = required((value, path) => {
  if (value !== null) identifier(value, path);
});

export const DELETION_RULES: Rules<DeletionRequest> = {
  kind: required(oneOf('cache', 'archive')),
  applicationScopeId: identifierOrNull,
  endUserId: identifierOrNull,
  sessionId: required(identifier),
  history: required(boolean),
};

const MAX_REPLY_BYTES = 64 * 1024;
const MOST_ATTEMPTS = 4;
const FIRST_BACKOFF_MS = 250;

/**
 * Resolves only when the backend has confirmed. `delete_unconfirmed` means that it may have; `unauthorized`,
 * `forbidden`, `authority_unavailable` and `invalid_options` mean that this call surely had no effect.
 */
export async function confirmDeletion(
  backend: Backend,
  { kind, applicationScopeId, endUserId, sessionId, history }: DeletionRequest,
  idempotencyKey: string,
  budget: Budget,
): Promise<void> {
  const outgoing: Outgoing = {
    method: 'POST',
    url: deletionsUrl(backend.baseUrl),
    headers: (token) => ({ authorization: `Bearer ${token}`, 'idempotency-key': idempotencyKey }),
    body: JSON.stringify({ kind, applicationScopeId, endUserId, sessionId, history }),
    maxReplyBytes: (status) => (status === 200 ? MAX_REPLY_BYTES : 0),
  };
  for (let attempt = 1; ; attempt += 1) {
    const outcome = await exchange(backend, outgoing, budget);
    if (outcome.kind !== 'answered') throw silenceError(outcome);
    if (confirms(outcome, sessionId)) return;
    const delayMs = retryAfterMs(outcome.retryAfter) ?? FIRST_BACKOFF_MS * 2 ** (attempt - 1);
    if (outcome.status !== 429 || attempt === MOST_ATTEMPTS || delayMs >= budget.remainingMs) {
      throw answerError(outcome.status);
    }
    await budget.sleep(delayMs);
  }
}

export function deletionsUrl(baseUrl: string): string {
  return `${endpointUrl(baseUrl)}/relationship-deletions`;
}

function confirms({ status, body }: Answer, sessionId: string): boolean {
  const reply = typeof body === 'object' ? body.value : undefined;
  return status === 200 && isRecord(reply) && reply.deleted === true && reply.sessionId === sessionId;
}

function answerError(status: number): TansrSdkError {
  if (status === 401) {
    return new TansrSdkError(
      'unauthorized',
      'The backend did not accept the token (401). Nothing was erased. Delete again with a fresh token.',
    );
  }
  if (status === 403) {
    return new TansrSdkError(
      'forbidden',
      "The backend refused this delete (403). Nothing was erased. Use a token of the session's owner.",
    );
  }
  if (status >= 300 && status < 500) return unavailable(`it answered ${status}`);
  return unconfirmed(`it answered ${status}${status < 300 ? ' without confirming this session' : ''}`);
}

function silenceError(outcome: NoAnswer): TansrSdkError {
  return (outcome.kind === 'unsent' ? unavailable : unconfirmed)(describeSilence(outcome), outcome.cause);
}

function unavailable(why: string, cause?: unknown): TansrSdkError {
  return new TansrSdkError(
    'authority_unavailable',
    `The backend did not take the delete: ${why}. Nothing was erased. Check baseUrl and the backend, then delete again.`,
    { cause },
  );
}

function unconfirmed(why: string, cause?: unknown): TansrSdkError {
  return new TansrSdkError(
    'delete_unconfirmed',
    `It is unknown whether the backend took the delete: ${why}. Nothing was erased. ` +
      'Delete again to repeat the request, or withdraw it with abandonDelete().',
    { cause },
  );
}
