import {
  checkOptions,
  duration,
  identifier,
  invalidOption,
  oneOf,
  required,
  shape,
  type Rules,
} from '../input/options.js';
import { rotateKey, type KeyRotation } from '../journal/rotate-key.js';
import { registerPorts, type HostList, type SessionHost } from '../session/hosts.js';
import { openSession } from '../session/open.js';
import { settingsRules, type SessionSettings } from '../session/options.js';
import { planSession, type OpenMode } from '../session/plan.js';
import type { Session } from '../session/session.js';
import type { HostCore } from './core.js';
import type { DeleteRequest, DeleteResult } from './delete-request.js';
import { abandonDelete, deleteSession, type AbandonResult } from './delete.js';
import { listSessions, type ListedSession, type ListRequest } from './list.js';
import { callerRules, type Caller, type SessionAddress } from './options.js';
import { portOn } from './port.js';
import { Parts } from './parts.js';
import { shutdownOrThrow } from './shutdown.js';

export interface OpenRequest extends Caller {
  /** `fresh` insists on a new session and `resume` on a stored one. */
  readonly mode: OpenMode;
  /** A fresh session may leave it out, and gets a random one. */
  readonly sessionId?: string;
  readonly session?: SessionSettings;
  /** How long to wait for a session that is open elsewhere. Default 0. */
  readonly waitMs?: number;
}

/** What both hosts offer. The rule: close and drain every session, then `delete`, then `dispose`. */
export interface Host extends SessionHost, AsyncDisposable {
  /** The session holds the host from this call until it is closed and drained, or forced. */
  open(request: OpenRequest): Promise<Session>;
  /** The sessions that hold the host. */
  sessions(): Session[];
  list(request?: ListRequest): Promise<ListedSession[]>;
  /** Erases this host's data of one session, once that is authorized. When it resolves, the erase is durable. */
  delete(request: DeleteRequest): Promise<DeleteResult>;
  /** Withdraws a delete that the backend has not confirmed. */
  abandonDelete(request: SessionAddress): Promise<AbandonResult>;
  /** Brings every session under the first key of the list. */
  rotateKey(): Promise<KeyRotation>;
  /** Releases the host's own handles, and ends its reads. It saves nothing, and closes nothing borrowed. */
  dispose(): Promise<void>;
  /** `shutdown()` for this host. Throws an `SdkLifecycleError` unless that completes. */
  [Symbol.asyncDispose](): Promise<void>;
}

export const openRules: Rules<OpenRequest> = {
  mode: required(oneOf('fresh', 'resume', 'auto')),
  sessionId: identifier,
  session: shape(settingsRules),
  waitMs: duration,
  ...callerRules,
};

/** `request` has passed its rules. */
export function openOn(hosts: HostList, request: OpenRequest): Promise<Session> {
  const { mode, sessionId, session, waitMs, endUserId, authorization } = request;
  const options = {
    ...session,
    hosts: [hosts, session?.hosts ?? []].flat(),
    sessionId,
    endUserId,
    authorization,
  };
  return openSession(planSession('open.session', options, { mode, waitMs }));
}

/** The public host: the shared calls on `core`, and the `particular` ones. */
export function exposeHost<Particular extends object>(core: HostCore, particular: Particular): Host & Particular {
  const shared: Host = {
    kind: core.kind,
    async open(request) {
      checkOptions('open', request, openRules);
      if (request.sessionId === undefined && request.mode !== 'fresh')
        throw invalidOption('open.sessionId', 'is required');
      return openOn([host], request);
    },
    sessions: () => core.state.active.flatMap(({ session }) => session ?? []),
    list: (request) => listSessions(core, request),
    delete: async (request) => (await deleteSession([host], request))[0] as DeleteResult,
    async abandonDelete(request) {
      const from = await abandonDelete(new Parts([host], 'abandonDelete'), request);
      return { sessionId: request.sessionId, abandoned: from.length > 0 };
    },
    rotateKey: () => core.operate('rotateKey', () => core.awaitBeforeDispose(rotateKey(core.journal))),
    dispose() {
      try {
        return core.dispose();
      } catch (refusal) {
        return Promise.reject(refusal);
      }
    },
    [Symbol.asyncDispose]: () => shutdownOrThrow({ hosts: [host] }),
  };
  const host: Host & Particular = { ...shared, ...particular };
  registerPorts(host, [portOn(core)]);
  return host;
}
