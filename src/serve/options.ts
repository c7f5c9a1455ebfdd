import { MAX_VALUE_BYTES } from '../input/json.js';
import { callback, checkOptions, integer, nonEmptyText, required, type Rules } from '../input/options.js';
import type { Session } from '../session/session.js';

/** A session, and the end user who asks for it. */
export interface SessionAddress {
  readonly sessionId: string;
  readonly endUserId: string;
}

export interface CreateSessionRequest extends SessionAddress {
  readonly mode: 'fresh' | 'resume';
}

type Awaitable<T> = T | PromiseLike<T>;

export interface ServerOptions {
  /** Default `127.0.0.1`. */
  readonly host?: string;
  /** `0` takes a free one. */
  readonly port: number;
  /** Asked for every request. `null` is a 401. */
  readonly authenticate: (request: Request) => Awaitable<{ readonly endUserId: string } | null>;
  /** Opens the session with this very id, for this very user. The server owns it from then on. */
  readonly createSession: (request: CreateSessionRequest) => Awaitable<Session>;
  /** Whether a session that no server created is this user's. Without it, such sessions cannot be reached. */
  readonly ownsSession?: (address: SessionAddress) => Awaitable<boolean>;
  /** Asked by `/readyz`, and given two seconds. False, a rejection or no answer is a 503. */
  readonly isReady?: () => Awaitable<boolean>;
  /** Is given the cause of each failure that a client sees only as a code. */
  readonly onError?: (error: unknown) => unknown;
  /** Default 1 MiB. */
  readonly maxBodyBytes?: number;
  /** The most sessions open at once. Default 1,000. */
  readonly maxSessions?: number;
  /** Default: `maxSessions`. */
  readonly maxSessionsPerUser?: number;
  /** How much of each session's latest events is kept for `Last-Event-ID`. Default 1 MiB. */
  readonly replayBytes?: number;
  /** Default 15,000. */
  readonly heartbeatMs?: number;
  /** How long a session stays open with no request, stream or pending work. Default 300,000. */
  readonly idleTimeoutMs?: number;
}

export type Settings = ServerOptions & Required<Omit<ServerOptions, 'ownsSession' | 'isReady' | 'onError'>>;

const timerMs = integer(1, 2 ** 31 - 1);

const rules: Rules<ServerOptions> = {
  host: nonEmptyText,
  port: required(integer(0, 65_535)),
  authenticate: required(callback),
  createSession: required(callback),
  ownsSession: callback,
  isReady: callback,
  onError: callback,
  maxBodyBytes: integer(1, MAX_VALUE_BYTES),
  maxSessions: integer(1),
  maxSessionsPerUser: integer(1),
  replayBytes: integer(0),
  heartbeatMs: timerMs,
  idleTimeoutMs: timerMs,
};

export function toSettings(options: ServerOptions): Settings {
  checkOptions('startServer', options, rules);
  const { host = '127.0.0.1', maxBodyBytes = 2 ** 20, maxSessions = 1000, maxSessionsPerUser = maxSessions } = options;
  const { replayBytes = 2 ** 20, heartbeatMs = 15_000, idleTimeoutMs = 300_000 } = options;
  return { ...options, host, maxBodyBytes, maxSessions, maxSessionsPerUser, replayBytes, heartbeatMs, idleTimeoutMs };
}
