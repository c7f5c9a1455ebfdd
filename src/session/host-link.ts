import type { Scope } from '../lifecycle/scope.js';
import type { PromptCache, Usage } from '../model/client.js';
import type { Message } from '../model/messages.js';
import type { Identity } from '../store/ownership.js';
import type { Answer } from './answer.js';
import type { AbortReason } from './events.js';

export interface JoiningSession {
  readonly sessionId: string;
  readonly identity: Identity;
  /** Where the host's writes are pending. They must be refused once `scope.released`. */
  readonly scope: Scope;
  /** The live history, which the store decides. */
  readonly history: readonly Message[];
  /** When that history last changed. What a host catches up with is dated so. */
  readonly lastUsedAtMs: number;
  /** Set for a fork: the prompt cache key of its source. */
  readonly promptCacheKey: string | undefined;
  /** Tells the session's subscribers of something that was worked around. */
  warn(code: string, message: string): void;
  /** Tells the session's subscribers of a failed write. */
  report(cause: unknown): void;
}

export type TurnState = 'completed' | AbortReason;

/** `missing`: the session has an archive, and was opened without it. */
export type ArchiveStatus = 'joined' | 'missing' | 'none';

/** A passage of the session's archive. */
export interface Recalled {
  readonly sequence: string;
  readonly role: Message['role'];
  readonly snippet: string;
}

export interface RecallQuery {
  readonly text: string;
  /** The part of a message to look at. */
  readonly view: (message: Message) => Message;
  readonly signal: AbortSignal;
}

/** How a host takes part in an open session. Messages never change, but a history may grow after the call. */
export interface HostLink {
  /** Throws to refuse the next turn before it runs. */
  admitTurn?(): Promise<void> | void;
  readonly promptCache?: PromptCache;
  /** A model request leaves only once this has resolved. Its retries are the same request. */
  requestLeaving?(requestId: string): Promise<void>;
  /** Must not throw. */
  requestEnded?(requestId: string, answer: Answer): void;
  /** `history` extends the one last given. Must not throw. */
  turnEnded?(history: readonly Message[], state: TurnState, usage: Usage | undefined): void;
  /** `history` replaces the one last given. Must not throw. */
  rewritten?(history: readonly Message[]): void;
  /** `history` is the start of the one last given. Must not throw. */
  rewound?(history: readonly Message[]): void;
  /** Resolves once all that it was given is durable. A rewrite reaches the store only after that. */
  flush?(): Promise<void>;
  /** Hands each match in this session's own archive to `found`, oldest first. */
  recall?(query: RecallQuery, found: (passage: Recalled) => void): Promise<void>;
  /** Drops what it keeps in memory, just before the lease ends. Must not throw. */
  leave?(): void;
}
