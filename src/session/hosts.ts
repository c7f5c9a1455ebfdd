import { rule, type Rule } from '../input/options.js';
import type { DrainOptions, Receipt } from '../lifecycle/receipt.js';
import type { Scope } from '../lifecycle/scope.js';
import type { PromptCache } from '../model/client.js';
import type { Message } from '../model/messages.js';
import type { Identity, Owner } from '../store/ownership.js';
import type { SessionStore } from '../store/session-store.js';
import type { Answer } from './answer.js';
import type { AbortReason } from './events.js';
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
  hold(holder: Holder): () => void;
  /** `undefined` where the host has nobody to ask. */
  readonly authorize: ((request: SessionRequest) => Promise<void>) | undefined;
  lease(sessionId: string): Promise<HostSeat>;
}

export interface SessionRequest {
  readonly operation: 'open' | 'resume' | 'run';
  readonly sessionId: string;
  readonly owner: Owner;
  readonly authorization: unknown;
}

/** A session that holds a host, from the call to `open` on. */
export interface Holder {
  readonly sessionId: string;
  /** `undefined` while it is opening. */
  readonly session: Session | undefined;
  /** Closes the session, or makes its `open` fail with `host_closing`. */
  closeAsync(options: DrainOptions): Promise<Receipt>;
}

/** A host's lease on one session. */
export interface HostSeat {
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

export interface JoiningSession {
  readonly sessionId: string;
  readonly identity: Identity;
  /** Where the host's writes are pending. They must be refused once `scope.released`. */
  readonly scope: Scope;
  /** The live history, which the store decides. */
  readonly history: readonly Message[];
  /** Tells the session's subscribers of a failed write. */
  report(cause: unknown): void;
}

export type TurnState = 'completed' | AbortReason;

/** How a host takes part in an open session. Histories and their messages never change once given. */
export interface HostLink {
  /** Throws to refuse the next turn before it runs. */
  admitTurn?(): Promise<void> | void;
  readonly promptCache?: PromptCache;
  /** A model request leaves only once this has resolved. Its retries are the same request. */
  requestLeaving?(requestId: string): Promise<void>;
  /** Must not throw. */
  requestEnded?(requestId: string, answer: Answer): void;
  /** `history` extends the one last given. Must not throw. */
  turnEnded?(history: readonly Message[], state: TurnState): void;
  /** `history` replaces the one last given. Must not throw. */
  rewritten?(history: readonly Message[]): void;
  /** Resolves once all that it was given is durable. A rewrite reaches the store only after that. */
  flush?(): Promise<void>;
  /** Drops what it keeps in memory, just before the lease ends. Must not throw. */
  leave?(): void;
}

const ports = new WeakMap<object, HostPort>();

export function registerHost(host: SessionHost, port: HostPort): void {
  ports.set(host, port);
}

export function portOf(host: SessionHost): HostPort {
  return ports.get(host) as HostPort;
}

export const sessionHost: Rule = rule('an archive host or a cache host', (value) => ports.has(value as object));
