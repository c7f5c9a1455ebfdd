import { TansrSdkError } from '../errors.js';
import type { HostLink } from '../session/host-link.js';
import type { HostPort, HostLease } from '../session/hosts.js';
import type { HostCore } from './core.js';
import { deletePending, identityIn, ownerIn } from './recorded.js';

/** The host as sessions see it. */
export function portOn(core: HostCore): HostPort {
  const { kind, store, access, state } = core;
  return {
    kind,
    store,
    defaultOwner: access.defaultOwner,
    ownerFor: (endUserId) => access.ownerFor({ endUserId }),
    admit: () => state.admit('open'),
    hold: (holder) => state.hold(holder),
    authorize: access.asks
      ? ({ operation, sessionId, owner, authorization }) =>
          access.authorize(operation, { sessionId, endUserId: owner.endUserId ?? undefined, authorization })
      : undefined,
    lease: (sessionId) => takeSeat(core, sessionId),
  };
}

async function takeSeat(core: HostCore, sessionId: string): Promise<HostLease> {
  const log = await core.lease(sessionId);
  let link: HostLink | undefined;
  return {
    kind: core.kind,
    tornBytes: await log.tornBytes(),
    owner: ownerIn(log.found),

    check(incarnation) {
      if (log.foundIntent()) throw deletePending();
      if (!log.exists || identityIn(log.header).incarnation === incarnation) return;
      throw new TansrSdkError(
        'history_mismatch',
        `The ${core.kind} holds data of an earlier session with this id, whose history is gone from the store. ` +
          'Export it if it is wanted, and delete it; or use another id.',
      );
    },

    async join(session) {
      if (!log.exists) await log.create({ attributes: session.identity });
      link = await core.parts.join(log, session);
      return link;
    },

    async undo() {
      if (!log.found?.exists) await log.remove();
    },

    release() {
      link?.leave?.();
      // Only `lastUsedAt` depends on it, and the writes have moved that already.
      if (link) log.touch().catch(() => {});
      link = undefined;
      return core.release(log);
    },
  };
}
