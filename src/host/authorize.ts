import { TansrSdkError } from '../errors.js';
import { isRecord } from '../input/options.js';

export interface AuthorizationRequest {
  readonly operation: 'open' | 'resume' | 'run' | 'list' | 'read' | 'export' | 'import' | 'delete';
  /** `undefined` where the request is not about one session. */
  readonly sessionId: string | undefined;
  /** `undefined` for the anonymous user. */
  readonly endUserId: string | undefined;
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
