import { TansrSdkError } from '../errors.js';
import { isSameOwner, notTheOwner, type Owner } from '../store/ownership.js';
import { requireAuthorization, type AuthorizationRequest, type Authorize } from './authorize.js';
import type { Caller, Everyone, HostOptions } from './options.js';

/** Whom a host's requests act for, and what they may reach. */
export class Access {
  readonly defaultOwner: Owner;
  readonly authorizer: Authorize | undefined;

  constructor({ applicationScopeId, endUserId, authorize }: HostOptions) {
    this.defaultOwner = { applicationScopeId: applicationScopeId ?? null, endUserId: endUserId ?? null };
    this.authorizer = authorize;
  }

  /** Whether the app has given an `authorize`. */
  get asks(): boolean {
    return this.authorizer !== undefined;
  }

  /** `forbidden` if the request reaches beyond the end user that the host is bound to. */
  ownerFor({ endUserId, all }: Caller & Everyone): Owner {
    const bound = this.defaultOwner.endUserId;
    if (bound !== null && (all || (endUserId ?? bound) !== bound)) {
      throw new TansrSdkError(
        'forbidden',
        'The host is bound to one end user. Use a host without endUserId for others.',
      );
    }
    return { ...this.defaultOwner, endUserId: endUserId ?? bound };
  }

  /** `all` covers the host's scope, or every scope if it has none; with an `endUserId`, that user's sessions there. */
  covers(request: Caller & Everyone, owner: Owner): boolean {
    const caller = this.ownerFor(request);
    if (!request.all) return isSameOwner(caller, owner);
    return isSameOwner(owner, {
      applicationScopeId: caller.applicationScopeId ?? owner.applicationScopeId,
      endUserId: caller.endUserId ?? owner.endUserId,
    });
  }

  require(request: Caller & Everyone, owner: Owner): void {
    if (!this.covers(request, owner)) throw notTheOwner();
  }

  /** `owner` is the session's, where the request reaches beyond the caller's own. */
  async authorize(
    operation: AuthorizationRequest['operation'],
    request: Caller & Everyone & { sessionId?: string },
    owner?: Owner,
  ): Promise<void> {
    const caller = this.ownerFor(request);
    if (!this.authorizer) return;
    const { sessionId, authorization, all } = request;
    const { applicationScopeId, endUserId } = owner ?? caller;
    await requireAuthorization(this.authorizer, {
      operation,
      sessionId,
      endUserId: endUserId ?? undefined,
      authorization,
      ...(applicationScopeId !== null && { applicationScopeId }),
      ...(all && { all }),
    });
  }
}
