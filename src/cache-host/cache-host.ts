import { hasCode } from '../errors.js';
import { exposeHost, type Host } from '../host/host.js';
import {
  addressRules,
  everyoneRules,
  hostRules,
  mediumRule,
  type Everyone,
  type SessionAddress,
} from '../host/options.js';
import {
  checkOptions,
  identifier,
  integer,
  nonEmptyText,
  required,
  withMethods,
  type Rules,
} from '../input/options.js';
import { Cache, type CacheHostOptions } from './cache.js';
import { toContinuity, toLookup, type CacheContinuity, type RequestLookup } from './continuity.js';
import type { Entries } from './entries.js';
import { emptyState } from './relationship-log.js';

/** Keeps a session warm across restarts: a stable prompt cache key, a journal of requests, and sealed entries. */
export interface CacheHost extends Host {
  /** Throws `session_closed` unless the session is open on this host. */
  entries(request: Omit<SessionAddress, 'authorization'>): Entries;
  /** What became of one of the latest model requests. Their ids are in `cost.usage.updated` events. */
  lookup(request: SessionAddress & Everyone & { readonly requestId: string }): Promise<RequestLookup>;
  /** From local data alone. A string is the session's id. */
  readCacheContinuity(request: string | (SessionAddress & Everyone)): Promise<CacheContinuity>;
}

const optionRules: Rules<CacheHostOptions> = {
  ...hostRules,
  cache: mediumRule({
    keyv: withMethods('a Keyv', 'get', 'set', 'delete'),
    keyvTimeoutMs: integer(1),
    maxMemoryBytes: integer(1),
    maxBytes: integer(1),
  }),
};
const readRules = { ...addressRules, ...everyoneRules };

/** Touches nothing until its first operation. It borrows `store` and `cache.keyv`, and owns only its own handles. */
export function createNodeCacheHost(options: CacheHostOptions): CacheHost {
  checkOptions('createNodeCacheHost', options, optionRules);
  const cache = new Cache(options);
  const { core } = cache;

  return exposeHost<Omit<CacheHost, keyof Host>>(core, {
    entries(request) {
      checkOptions('entries', request, { sessionId: required(identifier), endUserId: identifier });
      return cache.entries(request);
    },

    async lookup(request) {
      checkOptions('lookup', request, { ...readRules, requestId: required(nonEmptyText) });
      const { state, underWay } = await core.operate('lookup', () => cache.view(request));
      return toLookup(request.requestId, state, underWay);
    },

    async readCacheContinuity(given) {
      const request = typeof given === 'string' ? { sessionId: given } : given;
      checkOptions('readCacheContinuity', request, readRules);
      return core.operate('readCacheContinuity', async () => {
        try {
          const { relationshipId, state, underWay } = await cache.view(request);
          const isDeleting = (await core.journal.stat(request.sessionId))?.intent !== undefined;
          const head = {
            state: isDeleting ? 'deleting' : relationshipId ? 'ready' : 'absent',
            relationshipId,
          } as const;
          return toContinuity(head, state, underWay);
        } catch (error) {
          if (!hasCode(error, 'delete_pending')) throw error;
          return toContinuity({ state: 'deleting', relationshipId: null }, emptyState(), new Set());
        }
      });
    },
  });
}
