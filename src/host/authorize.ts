import { hasCode, TansrSdkError } from '../errors.js';
import { isRecord } from '../input/options.js';

export interface AuthorizationRequest {
  readonly operation:
    | 'open'
    | 'resume'
    | 'run'
    | 'list'
    | 'read'
    | 'export'
    | 'import'
    | 'delete'
    | 'update'
    | 'redact'
    | 'hold'
    | 'maintain';
  /** `undefined` where the request is not about one session. */
  readonly sessionId: string | undefined;
  /** The session's owner, or whom a request about no one session names. `undefined` for the anonymous user. */
  readonly endUserId: string | undefined;
  /** That owner's, unless it is the default scope. */
  readonly applicationScopeId?: string;
  readonly authorization?: unknown;
  /** Present when the request reaches beyond one end user's sessions. */
  readonly all?: true;
}

export type AuthorizationAnswer = boolean | undefined | { readonly authorizationRevision: string | number };

/** Allows by returning `true` or `{ authorizationRevision }`. Anything else, or a throw, is `forbidden`. */
export type Authorize = (request: AuthorizationRequest) => AuthorizationAnswer | PromiseLike<AuthorizationAnswer>;

export async function requireAuthorization(authorize: Authorize, request: AuthorizationRequest): Promise<void> {
  const refusal = `The host's authorize() did not allow "${request.operation}"`;
  let answer: unknown;
  try {
    answer = await authorize(request);
  } catch (cause) {
    throw new TansrSdkError('forbidden', `${refusal}: it threw. See this error's cause.`, { cause });
  }
  const revision = isRecord(answer) ? answer.authorizationRevision : undefined;
  if (answer === true || typeof revision === 'string' || typeof revision === 'number') return;
  throw new TansrSdkError('forbidden', `${refusal}. It allows by returning true or { authorizationRevision }.`);
}

/** For a listing, where a refusal leaves one session out. */
export function isAllowed(asked: Promise<unknown>): Promise<boolean> {
  return asked.then(
    () => true,
    (error: unknown) => (hasCode(error, 'forbidden') ? false : Promise.reject(error)),
  );
}
