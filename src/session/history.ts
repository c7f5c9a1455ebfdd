import { TansrSdkError } from '../errors.js';
import { invalidOption } from '../input/options.js';
import { guarded } from '../journal/faults.js';
import { observe } from '../lifecycle/observe.js';
import { runInside } from '../lifecycle/reentrancy.js';
import type { Scope } from '../lifecycle/scope.js';
import { Serial } from '../lifecycle/serial.js';
import { WriteBehind, type WriteOutcome } from '../lifecycle/write-behind.js';
import type { Usage } from '../model/client.js';
import type { Message } from '../model/messages.js';
import type { HistoryLease } from '../store/borrowed.js';
import type { EventStream } from './event-stream.js';
import type { ArchiveStatus, HostLink, TurnState } from './host-link.js';

export interface HistoryCommitMeta {
  readonly sessionId: string;
  readonly reason: 'turn' | 'compaction' | 'rewind';
  readonly rewritten: boolean;
  /** False if the store's commit failed. The receipt then says so too. */
  readonly saved: boolean;
}

export type HistoryCallback = (history: Message[], meta: HistoryCommitMeta) => unknown;

export interface HistoryParts {
  readonly sessionId: string;
  readonly scope: Scope;
  readonly events: EventStream;
  /** `undefined` for a session without a store. */
  readonly historyLease: HistoryLease | undefined;
  readonly archive: ArchiveStatus;
  readonly links: readonly HostLink[];
  readonly onHistoryCommit: HistoryCallback | undefined;
}

/** The live history, and its way to the store, the hosts and the app's callback. None of them makes a turn wait. */
export class History {
  readonly #parts: HistoryParts;
  readonly #commits: WriteBehind | undefined;
  #flushes: WriteBehind | undefined;
  #flushWaiters = 0;
  /** Whether the store's `flush` has yet to be called for the latest request, and so covers a commit that ends now. */
  #isFlushAhead = false;
  #callbacks: Serial | undefined;
  /** Only ever added to; a rewrite puts another array in its place. */
  #messages: Message[];
  #snapshot: readonly Message[] | undefined;
  #lastRewrite: HistoryCommitMeta['reason'] = 'compaction';
  #rewrites = 0;
  #savedRewrites = 0;

  constructor(parts: HistoryParts, messages: readonly Message[]) {
    this.#parts = parts;
    this.#messages = messages.slice();
    const { scope, events, historyLease } = parts;
    this.#commits =
      historyLease &&
      new WriteBehind(scope, {
        name: 'store commit',
        phase: 'store_commit',
        write: () => observe('commit', () => this.#commit(historyLease)),
        onError: (cause) => events.emitError('store', cause),
      });
  }

  /** Never changed in place, so it can be kept as a snapshot. */
  get messages(): readonly Message[] {
    return (this.#snapshot ??= this.#messages.slice());
  }

  /** Whether an archive keeps what a rewrite would drop. */
  get archive(): ArchiveStatus {
    return this.#parts.archive;
  }

  /** Adds messages that the session owns, and commits in the background. */
  add(messages: readonly Message[]): void {
    if (messages.length === 0) return;
    for (const message of messages) this.#messages.push(message);
    this.#snapshot = undefined;
    this.save();
  }

  save(): void {
    void this.#commits?.request();
  }

  /** Resolves once the history as it is now is durable in the store, and rejects if it cannot be. */
  async saved(): Promise<void> {
    const { scope, historyLease } = this.#parts;
    if (!historyLease) return;
    await guarded('store', async () => {
      await this.#commits?.flush();
      // An app's own store may buffer its commits.
      await scope.include('store flush', 'store_flush', this.#flushStore(historyLease));
    });
  }

  endTurn(state: TurnState, usage?: Usage): void {
    if (this.#parts.scope.forced) return;
    for (const link of this.#parts.links) link.turnEnded?.(this.#messages, state, usage);
    this.#callBack('turn');
  }

  /** Throws where dropping messages would keep them from the session's archive for good. */
  #requireArchive(): void {
    if (this.archive !== 'missing') return;
    throw new TansrSdkError(
      'part_missing',
      'The session was opened without its archive, which may lack the messages that this would drop. ' +
        'Nothing was changed. Open it with its archive host, and try again.',
    );
  }

  /** Before a compaction or a rewind: where no archive keeps what they drop, they delete it, which a legal hold stops. */
  async admitRewrite(): Promise<void> {
    this.#requireArchive();
    if (this.archive === 'none') await this.#parts.historyLease?.refuseIfHeld?.();
  }

  /** Only between turns: the archive gets a turn's messages when it ends. */
  rewrite(messages: readonly Message[]): void {
    this.#replace(messages.slice(), 'compaction', (link) => link.rewritten?.(messages));
  }

  /** Keeps the first `messageCount` messages, and gives how many it dropped. Only between turns. */
  rewind(messageCount: number): number {
    const { length } = this.#messages;
    if (messageCount > length) {
      throw invalidOption('rewind.messageCount', `must be at most ${length}, the length of the history`);
    }
    const kept = this.#messages.slice(0, messageCount);
    if (messageCount < length) this.#replace(kept, 'rewind', (link) => link.rewound?.(kept));
    return length - messageCount;
  }

  /**
   * Calls the store's `flush` after the commits of the operations that `operations` waits for, and again after any
   * later commit until `drain` has ended: its receipt covers those too.
   */
  async flushDuring<T>(drain: () => Promise<T>, operations: () => Promise<void>): Promise<T> {
    const { scope, historyLease, events } = this.#parts;
    if (!historyLease) return drain();
    this.#flushes ??= new WriteBehind(scope, {
      name: 'store flush',
      phase: 'store_flush',
      write: async () => {
        await operations();
        await this.#commits?.settled();
        this.#isFlushAhead = false;
        await this.#flushStore(historyLease);
      },
      onError: (cause) => events.emitError('store', cause),
    });
    this.#flushWaiters += 1;
    this.#requestFlush();
    try {
      return await drain();
    } finally {
      this.#flushWaiters -= 1;
    }
  }

  #replace(messages: Message[], reason: HistoryCommitMeta['reason'], tell: (link: HostLink) => void): void {
    this.#requireArchive();
    this.#messages = messages;
    this.#snapshot = undefined;
    this.#rewrites += 1;
    this.#lastRewrite = reason;
    this.#parts.links.forEach(tell);
    this.save();
    this.#callBack(reason);
  }

  async #flushStore(historyLease: HistoryLease): Promise<void> {
    // No one waiter's budget is passed on: it would end the flush for the others too.
    if ((await historyLease.flush({ timeoutMs: Infinity, signal: this.#parts.scope.fence })) === false) {
      throw new TansrSdkError('storage_failed', "The store's flush answered false. Check the store, and drain again.");
    }
  }

  #requestFlush(): void {
    this.#isFlushAhead = true;
    void this.#flushes?.request();
  }

  async #commit(historyLease: HistoryLease): Promise<void> {
    const { sessionId, scope, links } = this.#parts;
    const history = this.#messages.slice();
    const rewrites = this.#rewrites;
    const rewritten = rewrites > this.#savedRewrites;
    // The store is about to forget messages that only it may have.
    if (rewritten) for (const link of links) await link.flush?.();
    const options = { rewritten, reason: rewritten ? this.#lastRewrite : 'turn', signal: scope.fence };
    await historyLease.call((store) => store.commit(sessionId, history, options));
    this.#savedRewrites = rewrites;
    if (this.#flushWaiters > 0 && !this.#isFlushAhead) this.#requestFlush();
  }

  #callBack(reason: HistoryCommitMeta['reason']): void {
    const { sessionId, scope, events, onHistoryCommit } = this.#parts;
    if (!onHistoryCommit) return;
    const history = this.#messages;
    const { length } = history;
    const committed: Promise<WriteOutcome> | undefined = this.#commits?.settled();
    const called = (this.#callbacks ??= new Serial()).run(undefined, async () => {
      const saved = (await committed) === undefined;
      if (scope.forced) return;
      const meta = { sessionId, reason, rewritten: reason !== 'turn', saved };
      try {
        await runInside(scope, 'history_callback', () => onHistoryCommit(history.slice(0, length), meta));
      } catch (cause) {
        events.emitError('callback', cause, { recoverable: false });
        throw cause;
      }
    });
    scope.track('onHistoryCommit', 'history_callback', called);
  }
}
