import {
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
import type { Session } from '../session/session.js';
import { deleteRules, type DeleteRequest } from './delete-request.js';

interface McpHostLike {
  dispose(): Promise<unknown>;
}

export interface ShutdownDelete extends DeleteRequest {
  /** Default: all the hosts, as one decision. */
  readonly host?: SessionHost;
}

export interface ShutdownOptions {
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
  /** Force the sessions that have not settled within their share of the time. */
  readonly force?: boolean;
}

export const sessionList: Rule = listOf(withMethods('a session', 'idle', 'closeAsync'));
const mcpHost = withMethods('an MCP host', 'dispose');

export const shutdownRules: Rules<ShutdownOptions> = {
  hosts: hostList,
  sessions: (value, path) => {
    if (typeof value === 'function') return;
    // An iterator is empty the second time, when a repeated shutdown would say `completed` over its sessions.
    if (typeof value === 'object' && value !== null && Symbol.iterator in value && !('next' in value)) return;
    throw invalidOption(path, 'must be an array or a Set of sessions, or a function that gives them');
  },
  mcp: (value, path) => (Array.isArray(value) ? listOf(mcpHost) : mcpHost)(value, path),
  deletes: listOf(shape({ ...deleteRules, host: sessionHost })),
  timeoutMs: duration,
  graceMs: duration,
  force: boolean,
};
