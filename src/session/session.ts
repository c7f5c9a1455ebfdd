import type { DrainOptions, Receipt } from '../lifecycle/receipt.js';
import type { Message } from '../model/messages.js';
import type { CompactOptions, CompactResult } from './compact.js';
import type { SessionEvent } from './events.js';
import type { OwnLoop } from './own-turn.js';
import type { Prompt } from './prompt.js';
import type { OwnTurnOptions, TurnOptions } from './turn-options.js';
import type { TurnResult } from './turn.js';

export interface RewindOptions {
  /** How many messages to keep, from the start. */
  readonly messageCount: number;
  /** A finished turn to put after them, in the same commit: a kill leaves the old history or the new. */
  readonly append?: readonly Message[];
}

export interface RewindResult {
  readonly removedMessages: number;
}

/** One conversation. Turns, appends, compactions and rewinds run one at a time, in the order of their calls. */
export interface Session extends AsyncDisposable {
  readonly sessionId: string;
  /** Whose the stored session is; `null` is the anonymous user. `undefined` if it is not stored. */
  readonly endUserId: string | null | undefined;
  /** Each `for await` is its own subscriber; the first also gets the backlog. All end at `close()`. */
  readonly events: AsyncIterable<SessionEvent>;
  /** Aborts at `close()`. */
  readonly signal: AbortSignal;

  /**
   * Starts a turn, or queues it. Throws for bad input. A turn that a host refuses is a `turn.error` event, or, once the
   * session is closed, a failure in the receipt.
   */
  send(prompt: Prompt, options?: TurnOptions): void;
  /** `send`, and the turn's result. Rejects only if the turn never started. Says nothing about storage. */
  run(prompt: Prompt, options?: TurnOptions): Promise<TurnResult>;
  /**
   * One turn of the app's own loop, which is queued, authorized, waited for and archived like any other. It gives what
   * `loop` gives, and rejects if `loop` throws or a message was refused. What was added stays, however it ends.
   */
  turn<T>(loop: OwnLoop<T>, options?: OwnTurnOptions): Promise<T>;
  /**
   * Adds a finished turn of the app's own loop. Resolves when it is in the history; a receipt says when it is saved.
   * After `close()` it is taken for as long as work given to `track` is pending.
   */
  append(messages: readonly Message[]): Promise<void>;
  /** Resolves when no turn or compaction is running or queued. Says nothing about storage. */
  idle(): Promise<void>;
  /** Aborts the running turn or compaction. What was said so far is kept, and queued turns go on. */
  interrupt(): void;
  /** The live history. The array is the caller's; the messages are frozen. */
  messages(): Message[];
  /** Has the model summarize the older history, and commits that as a rewrite. */
  compact(options?: CompactOptions): Promise<CompactResult>;
  /** Drops the later messages from the history; an archive keeps them. A receipt says when that is saved. */
  rewind(options: RewindOptions): Promise<RewindResult>;
  /** Makes the app's own background work part of the receipt. A function is called at once, with `signal`. */
  track<T>(
    work: PromiseLike<T> | ((signal: AbortSignal) => T | PromiseLike<T>),
    options?: { name?: string },
  ): Promise<T>;

  /** Ends the session logically and starts its cleanup. Proves nothing: use `closeAsync`. */
  close(): void;
  /** Observes pending work, and leaves an open session open. Resolves whatever went wrong. */
  drain(options?: DrainOptions): Promise<Receipt>;
  /** Closes, then observes. Called again, it retries what failed to be released. */
  closeAsync(options?: DrainOptions): Promise<Receipt>;
  /** `closeAsync()`, which throws an `SdkLifecycleError` unless the receipt says `completed`. */
  [Symbol.asyncDispose](): Promise<void>;
}
