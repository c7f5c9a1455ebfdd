import {
  abortSignal,
  boolean,
  duration,
  invalidOption,
  listOf,
  shape,
  withMethods,
  type Rule,
  type Rules,
} from '../input/options.js';
import { hostList, sessionHost, type HostList, type SessionHost } from '../session/hosts.js';
import type { DrainOptions } from '../lifecycle/receipt.js';
import type { Session } from '../session/session.js';
import { deleteRules, type DeleteRequest } from './delete-request.js';
import type { ServerLike } from './shutdown-servers.js';

interface McpHostLike {
  dispose(): Promise<unknown>;
  drain?(options: DrainOptions): Promise<unknown>;
}

export interface ShutdownDelete extends DeleteRequest {
  /** Default: all the hosts, as one decision. */
  readonly host?: SessionHost;
}

export interface ShutdownOptions {
  /** What `startServer` gave. Each closes its own sessions, before the hosts close the rest. */
  readonly servers?: ServerLike | readonly ServerLike[];
  readonly hosts?: HostList;
  /** Sessions that hold none of the hosts. It is read when the shutdown begins, so it may be a live `Set`. */
  readonly sessions?: Iterable<Session> | (() => Iterable<Session>);
  /** MCP hosts to dispose after the sessions. */
  readonly mcp?: McpHostLike | readonly McpHostLike[];
  /** Run after the sessions have drained, and before the hosts are disposed. */
  readonly deletes?: readonly ShutdownDelete[];
  /** For all of it. Default 30,000. */
  readonly timeoutMs?: number;
  /** How long running turns may go on before they are aborted. Default 0; at most two thirds of `timeoutMs`. */
  readonly graceMs?: number;
  /** Force the sessions and MCP hosts that have not settled within their share of the time. */
  readonly force?: boolean;
  /** When it aborts, the grace and the waiting end, and what is left is forced within about a second. */
  readonly forceSignal?: AbortSignal;
}

/** What a user who has asked to stop waiting still waits: enough to kill MCP servers and give back leases. */
export const FORCED_SHUTDOWN: ShutdownOptions = { force: true, graceMs: 0, timeoutMs: 1000 };

export const sessionList: Rule = listOf(withMethods('a session', 'idle', 'closeAsync'));
const oneOrMany =
  (one: Rule): Rule =>
  (value, path) =>
    (Array.isArray(value) ? listOf(one) : one)(value, path);

export const shutdownRules: Rules<ShutdownOptions> = {
  servers: oneOrMany(withMethods('what startServer() resolves with', 'drain', 'stop')),
  hosts: hostList,
  sessions: (value, path) => {
    if (typeof value === 'function') return;
    // An iterator is empty the second time, when a repeated shutdown would say `completed` over its sessions.
    if (typeof value === 'object' && value !== null && Symbol.iterator in value && !('next' in value)) return;
    throw invalidOption(path, 'must be an array or a Set of sessions, or a function that gives them');
  },
  mcp: oneOrMany(withMethods('an MCP host', 'dispose')),
  deletes: listOf(shape({ ...deleteRules, host: sessionHost })),
  timeoutMs: duration,
  graceMs: duration,
  force: boolean,
  forceSignal: abortSignal,
};
