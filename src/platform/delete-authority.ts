import { callback, checkOptions, isRecord, required } from '../input/options.js';
import { DELETION_RULES, type DeletionRequest } from './confirm-deletion.js';
import { readJson } from './read-json.js';

/** A delete that a host wants confirmed. Every field is the caller's claim until `authorize` has checked it. */
export interface DeletionClaim extends DeletionRequest {
  /** The bearer token. */
  readonly token: string;
  /** The same each time a host repeats one delete. */
  readonly idempotencyKey: string;
}

export interface DeleteAuthorityOptions {
  /** `true` allows and `'unauthorized'` answers 401. Anything else, or a throw, answers 403. */
  readonly authorize: (
    claim: DeletionClaim,
    request: Request,
  ) => boolean | 'unauthorized' | Promise<boolean | 'unauthorized'>;
  /** The backend's own part. It may run again with the same `idempotencyKey`. A throw answers 500. */
  readonly onDelete?: (claim: DeletionClaim) => unknown;
}

const MAX_BODY_BYTES = 16 * 1024;

/** A fetch handler for `POST <baseUrl>/relationship-deletions`. It keeps no state, so any replica can answer. */
export function createDeleteAuthority(options: DeleteAuthorityOptions): (request: Request) => Promise<Response> {
  checkOptions('createDeleteAuthority', options, { authorize: required(callback), onDelete: callback });
  const { authorize, onDelete } = options;

  return async (request) => {
    const claim = await readClaim(request);
    if (claim instanceof Response) return claim;
    const verdict = await (async () => authorize(claim, request))().catch(() => false);
    if (verdict === 'unauthorized') return unauthorized();
    if (verdict !== true) return refusal(403, 'forbidden', 'This token may not delete this session.');
    try {
      await onDelete?.(claim);
    } catch {
      return refusal(500, 'delete_unconfirmed', 'The delete did not finish. Send it again with the same key.');
    }
    return Response.json({ deleted: true, sessionId: claim.sessionId });
  };
}

/** The claim, or the answer to a request that makes none. */
async function readClaim(request: Request): Promise<DeletionClaim | Response> {
  if (request.method !== 'POST') return refusal(405, 'invalid_options', 'Use POST.', { allow: 'POST' });
  const token = /^Bearer +(\S.*)$/i.exec(request.headers.get('authorization') ?? '')?.[1];
  if (!token) return unauthorized();
  const idempotencyKey = request.headers.get('idempotency-key');
  if (!idempotencyKey) return refusal(400, 'invalid_options', 'Send an Idempotency-Key header.');

  const body = await readJson(request.body, MAX_BODY_BYTES).catch(() => 'not-json' as const);
  if (body === 'too-large') return refusal(413, 'limit_exceeded', `Send at most ${MAX_BODY_BYTES} bytes.`);
  if (body === 'not-json' || !isRecord(body.value)) return refusal(400, 'invalid_options', 'Send a JSON object.');
  try {
    checkOptions('body', body.value, DELETION_RULES);
  } catch (error) {
    return refusal(400, 'invalid_options', (error as Error).message);
  }
  return Object.freeze({ ...(body.value as unknown as DeletionRequest), token, idempotencyKey });
}

function unauthorized(): Response {
  return refusal(401, 'unauthorized', 'Send a valid bearer token.', { 'www-authenticate': 'Bearer' });
}

function refusal(status: number, code: string, message: string, headers?: Record<string, string>): Response {
  return Response.json({ error: { code, message } }, { status, headers });
}
