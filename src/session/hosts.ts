import { rule, type Rule } from '../input/options.js';
import type { DrainOptions, Receipt } from '../lifecycle/receipt.js';
import type { Owner } from '../store/ownership.js';
import type { SessionStore } from '../store/session-store.js';
import type { HostLink, JoiningSession } from './host-link.js';
import type { Session } from './session.js';

export type HostKind = 'archive' | 'cache';

/** An archive host or a cache host. */
export interface SessionHost {
  readonly kind: HostKind;
}

/** All that a session knows of a host. */
export interface HostPort {
  readonly kind: HostKind;
  readonly store: SessionStore;
  /** Whom a request that names no end user acts for. */
  readonly defaultOwner: Owner;
  /** Whom a request acts for, or `forbidden`. */
  ownerFor(endUserId: string | undefined): Owner;
  /** Throws unless the host's state allows an open. Changes nothing. */
  admit(): void;
  /** Returns what ends the hold. */
  hold(holder: ActiveSession): () => void;
  /** `undefined` where the host has nobody to ask. */
  readonly authorize: ((request: SessionRequest) => Promise<void>) | undefined;
  lease(sessionId: string): Promise<HostLease>;
}

export interface SessionRequest {
  readonly operation: 'open' | 'resume' | 'run';
  readonly sessionId: string;
  readonly owner: Owner;
  readonly authorization: unknown;
}

/** A session that holds a host, from the call to `open` on. */
export interface ActiveSession {
  readonly sessionId: string;
  /** `undefined` while it is opening. */
  readonly session: Session | undefined;
  /** Closes the session, or makes its `open` fail with `host_closing`. */
  closeAsync(options: DrainOptions): Promise<Receipt>;
}

/** A host's lease on one session. */
export interface HostLease {
  readonly kind: HostKind;
  readonly tornBytes: number;
  /** As the host has recorded it. */
  readonly owner: Owner | undefined;
  /** Throws unless the host's data may go on with that incarnation of the history; `undefined` if it is gone. */
  check(incarnation: string | undefined): void;
  join(session: JoiningSession): Promise<HostLink>;
  /** Removes what a `join` has created, for an open that failed. */
  undo(): Promise<void>;
  release(): Promise<void>;
}

const ports = new WeakMap<object, HostPort>();

export function registerHost(host: SessionHost, port: HostPort): void {
  ports.set(host, port);
}

export function portOf(host: SessionHost): HostPort {
  return ports.get(host) as HostPort;
}

export const sessionHost: Rule = rule('an archive host or a cache host', (value) => ports.has(value as object));
