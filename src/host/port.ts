import { TansrSdkError } from '../errors.js';
import type { HostLink } from '../session/host-link.js';
import type { HostKind, HostLease } from '../session/hosts.js';
import type { HostBase } from './base.js';
import type { HostCore } from './core.js';
import { deletePending, identityIn, ownerIn } from './recorded.js';
import { isCore, type PortOnHost } from './registry.js';

/** The host as sessions see it. */
export function portOn(base: HostBase): PortOnHost {
  const { kind, store, access, state } = base;
  return {
    base,
    journal: isCore(base) ? base.journal : undefined,
    kind,
    store,
    defaultOwner: access.defaultOwner,
    ownerFor: (endUserId) => access.ownerFor({ endUserId }),
    admit: () => state.admit('open'),
    countActive: (session) => state.countActive(session),
    authorize: access.asks
      ? ({ operation, sessionId, owner, authorization }) =>
          access.authorize(operation, { sessionId, endUserId: owner.endUserId ?? undefined, authorization })
      : undefined,
    lease: isCore(base) ? (sessionId) => takeLease(base, sessionId) : undefined,
  };
}

async function takeLease(core: HostCore, sessionId: string): Promise<HostLease> {
  const log = await core.lease(sessionId);
  let link: HostLink | undefined;
  // A cache can be had again, so its damage never keeps a session shut.
  const startsCold = core.kind === 'cache' && log.exists && log.found?.header?.sessionId !== sessionId;
  return {
    kind: core.kind,
    tornBytes: await log.tornBytes(),
    owner: ownerIn(log.found),

    check(incarnation) {
      if (log.foundIntent()) throw deletePending();
      if (!log.exists || startsCold || identityIn(log.header).incarnation === incarnation) return;
      throw historyGone(core.kind);
    },

    async join(session) {
      if (startsCold) {
        await log.remove();
        session.warn(
          'cache_corrupted',
          "The cache's header was damaged, so the cache starts empty. The history is not affected.",
        );
      }
      if (!log.exists) await log.create({ attributes: session.identity });
      link = await core.parts.join(log, session);
      return link;
    },

    async undo() {
      if (!log.found?.exists) await log.remove();
    },

    release() {
      link?.leave?.();
      link = undefined;
      return core.release(log);
    },
  };
}

export function historyGone(kind: HostKind): TansrSdkError {
  return new TansrSdkError(
    'history_mismatch',
    `The ${kind} holds data of an earlier session with this id, whose history is gone from the store. ` +
      'Export it if it is wanted, and delete it; or use another id.',
  );
}
