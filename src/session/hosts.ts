import { invalidOption, listOf, rule, type Rule } from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import type { DrainOptions, Receipt } from '../lifecycle/receipt.js';
import type { GivenPart } from '../store/known-parts.js';
import type { Owner } from '../store/ownership.js';
import type { SessionStore } from '../store/session-store.js';
import type { HostLink, JoiningSession } from './host-link.js';
import type { Session } from './session.js';

export type HostKind = Exclude<LogOwner, 'store'>;

/** An archive host or a cache host. */
export interface SessionHost {
  readonly kind: HostKind;
}

/** The handle that `createHosts` gives. */
export interface HostGroup {
  readonly kind: 'hosts';
}

/** Hosts, or the handle around them. */
export type HostList = HostGroup | readonly (SessionHost | HostGroup)[];

/** All that a session knows of a host. A handle around a store alone has one of the kind `store`, with no data. */
export interface HostPort extends GivenPart {
  readonly store: SessionStore;
  /** Whom a request that names no end user acts for. */
  readonly defaultOwner: Owner;
  /** Whom a request acts for, or `forbidden`. */
  ownerFor(endUserId: string | undefined): Owner;
  /** Throws unless the host's state allows an open. Changes nothing. */
  admit(): void;
  /** Counts the session among those that keep the host from `delete` and `dispose`. Returns what ends that. */
  countActive(session: ActiveSession): () => void;
  /** `undefined` where the host has nobody to ask. */
  readonly authorize: ((request: SessionRequest) => Promise<void>) | undefined;
  readonly lease?: (sessionId: string) => Promise<HostLease>;
}

export interface SessionRequest {
  readonly operation: 'open' | 'resume' | 'run';
  readonly sessionId: string;
  readonly owner: Owner;
  readonly authorization: unknown;
}

/** A session as its hosts count it, from the call to `open` until it is drained or forced. */
export interface ActiveSession {
  readonly sessionId: string;
  /** `undefined` while it is opening. */
  readonly session: Session | undefined;
  /** Closes the session, or makes its `open` fail with `host_closing`. */
  closeAsync(options: DrainOptions): Promise<Receipt>;
}

/** The sole right to write one session's data in a host. */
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

/** Registered, so that a host which another copy of this module has made is known too. */
const PORTS: unique symbol = Symbol.for('@tansr/sdk ports');

export function registerPorts(host: SessionHost | HostGroup, ports: readonly HostPort[]): void {
  Object.defineProperty(host, PORTS, { value: ports });
}

/** Each once, the archive's first: whoever takes several leases takes them in this order. */
export function portsOf(hosts: HostList | undefined): HostPort[] {
  const ports = [hosts ?? []].flat().flatMap((host) => (host as unknown as { [PORTS]: HostPort[] })[PORTS]);
  return [...new Set(ports)].sort((a, b) => a.kind.localeCompare(b.kind));
}

/** The one store object that all these use. */
export function sharedStore(
  ports: readonly HostPort[],
  more: readonly (SessionStore | undefined)[],
  call: string,
): SessionStore | undefined {
  const [store, otherStore] = new Set([...more, ...ports.map((port) => port.store)].filter(Boolean));
  if (otherStore) throw invalidOption(`${call}.store`, 'must be the one store object that all the hosts use');
  if (new Set(ports.map(({ kind }) => kind)).size < ports.length) {
    throw invalidOption(`${call}.hosts`, 'may hold one archive host and one cache host');
  }
  if (new Set(ports.map(({ defaultOwner }) => defaultOwner.applicationScopeId)).size > 1) {
    throw invalidOption(`${call}.hosts`, 'must have the same applicationScopeId');
  }
  return store;
}

/** Whom a request acts for on all of these hosts, or `forbidden`. `undefined` where nobody says. */
export function ownerAcross(ports: readonly HostPort[], named: string | undefined): Owner | undefined {
  const endUserId = named ?? ports.map(({ defaultOwner }) => defaultOwner.endUserId).find(Boolean) ?? undefined;
  const [owner] = ports.map((port) => port.ownerFor(endUserId));
  return owner ?? (endUserId === undefined ? undefined : { applicationScopeId: null, endUserId });
}

export const sessionHost: Rule = rule(
  'an archive host, a cache host, or what createHosts() gives',
  (value) => PORTS in Object(value),
);

export const hostList: Rule = (value, path) => (Array.isArray(value) ? listOf(sessionHost) : sessionHost)(value, path);
