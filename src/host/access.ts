import { TansrSdkError } from '../errors.js';
import { isSameOwner, notTheOwner, type Owner } from '../store/ownership.js';
import { requireAuthorization, type AuthorizationRequest, type Authorize } from './authorize.js';
import type { Caller, Everyone, HostOptions } from './options.js';

/** Whom a host's requests act for, and what they may reach. */
export class Access {
  readonly defaultOwner: Owner;
  readonly #authorize: Authorize | undefined;

  constructor({ applicationScopeId, endUserId, authorize }: HostOptions) {
    this.defaultOwner = { applicationScopeId: applicationScopeId ?? null, endUserId: endUserId ?? null };
    this.#authorize = authorize;
  }

  /** Whether the app has given an `authorize`. */
  get asks(): boolean {
    return this.#authorize !== undefined;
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

  async authorize(
    operation: AuthorizationRequest['operation'],
    request: Caller & Everyone & { sessionId?: string },
  ): Promise<void> {
    const endUserId = this.ownerFor(request).endUserId ?? undefined;
    if (!this.#authorize) return;
    const { sessionId, authorization, all } = request;
    await requireAuthorization(this.#authorize, {
      operation,
      sessionId,
      endUserId,
      authorization,
      ...(all && { all }),
    });
  }
}
