import { hasCode, TansrSdkError } from '../errors.js';
import { anything, callback, checkOptions, integer, invalidOption, nonEmptyText, required } from '../input/options.js';
import { spentError, untilAborted } from '../lifecycle/budget.js';
import { SdkLifecycleError } from '../lifecycle/lifecycle-error.js';
import { observe } from '../lifecycle/observe.js';
import { pace } from '../lifecycle/pace.js';
import { drainRules, type DrainOptions, type Phase, type Receipt } from '../lifecycle/receipt.js';
import { refuseReentry, runInside } from '../lifecycle/reentrancy.js';
import type { Scope } from '../lifecycle/scope.js';
import { Serial } from '../lifecycle/serial.js';
import { failUnlessHeard } from '../lifecycle/unless-heard.js';
import { ownMessages, type Message } from '../model/messages.js';
import type { ModelOptions } from '../model/source.js';
import type { Agent } from './agent.js';
import { compact, compactRules, type CompactOptions, type CompactResult } from './compact.js';
import type { EventStream } from './event-stream.js';
import type { SessionEvent } from './events.js';
import type { History } from './history.js';
import { Operation } from './operation.js';
import { runOwnTurn, type OwnLoop } from './own-turn.js';
import { toPromptMessage, type Prompt } from './prompt.js';
import type { RewindOptions, RewindResult, Session } from './session.js';
import { agentForTurn, ownTurnRules, turnRules, type OwnTurnOptions, type TurnOptions } from './turn-options.js';
import { runTurn, type TurnResult } from './turn.js';

export interface SessionParts {
  readonly sessionId: string;
  readonly endUserId: Session['endUserId'];
  readonly scope: Scope;
  readonly events: EventStream;
  readonly history: History;
  /** `undefined` where the app runs its own loop. */
  readonly agent: Agent | undefined;
  /** Where a turn that names another model finds it. */
  readonly modelSource: ModelOptions;
  /** Each throws to refuse a turn. */
  readonly admissions: readonly (() => Promise<void> | void)[];
  /** Aborting it closes the session, and the other way round. */
  readonly closing: AbortController;
}

export class LiveSession implements Session {
  readonly sessionId: string;
  readonly endUserId: Session['endUserId'];
  readonly events: AsyncIterable<SessionEvent>;
  readonly signal: AbortSignal;
  readonly #parts: SessionParts;
  readonly #queue = new Serial();
  #current: Operation | undefined;

  constructor(parts: SessionParts) {
    this.#parts = parts;
    this.sessionId = parts.sessionId;
    this.endUserId = parts.endUserId;
    this.events = { [Symbol.asyncIterator]: () => parts.events.subscribe() };
    this.signal = parts.closing.signal;
    this.signal.addEventListener('abort', () => this.#end(), { once: true });
  }

  send(prompt: Prompt, options: TurnOptions = {}): void {
    void this.#startTurn('send', prompt, options, (refusal) => {
      if (options.signal?.aborted && hasCode(refusal, 'cancelled')) return;
      // The streams have ended, so only the receipt can still say that the prompt was not taken.
      if (this.signal.aborted) this.#parts.scope.begin('turn', 'query').fail(refusal);
    });
  }

  run(prompt: Prompt, options: TurnOptions = {}): Promise<TurnResult> {
    return rejecting(() => {
      refuseReentry(this.#parts.scope, 'run()', 'query');
      return this.#startTurn('run', prompt, options);
    });
  }

  turn<T>(loop: OwnLoop<T>, options: OwnTurnOptions = {}): Promise<T> {
    return this.#change('turn', 'query', async () => {
      callback(loop, "turn's first argument");
      checkOptions('turn', options, ownTurnRules);
      const perform = (turn: Operation): Promise<T> =>
        observe(
          'turn',
          () => runOwnTurn(this.#parts, turn, loop),
          () => turn.abortedAs ?? 'completed',
        );
      return this.#enqueue(perform, options.signal);
    });
  }

  append(messages: readonly Message[]): Promise<void> {
    return this.#change('append', 'query', async () => {
      const owned = ownMessages(messages, 'append.messages');
      if (owned.length === 0) return;
      await this.#enqueue(async (turn) => {
        this.#addTurn(turn, owned);
        await pace();
      });
    });
  }

  rewind(options: RewindOptions): Promise<RewindResult> {
    const { history, events } = this.#parts;
    return this.#change('rewind', 'idle_operation', async () => {
      checkOptions('rewind', options, { messageCount: required(integer(0)), append: anything });
      const { messageCount } = options;
      const owned = ownMessages(options.append ?? [], 'rewind.append');
      // Also once the session has closed: the prompts queued behind it are saved, and belong after the cut.
      return this.#enqueue(async (turn) => {
        await history.admitRewrite();
        const removedMessages = history.rewind(messageCount);
        if (removedMessages > 0) events.emit({ type: 'session.rewound', removedMessages });
        // Before any await, so that the commit which the rewind has asked for holds these too.
        if (owned.length > 0) this.#addTurn(turn, owned);
        return { removedMessages };
      });
    });
  }

  compact(options: CompactOptions = {}): Promise<CompactResult> {
    return rejecting(() => {
      checkOptions('compact', options, compactRules);
      refuseReentry(this.#parts.scope, 'compact()', 'query');
      const agent = this.#requireAgent('compact');
      return agent.scope.include('compaction', 'idle_operation', () =>
        this.#enqueue(({ signal }) => compact(agent, signal, options)),
      );
    });
  }

  async idle(): Promise<void> {
    refuseReentry(this.#parts.scope, 'idle()', 'query');
    await this.#operationsEnded();
  }

  interrupt(): void {
    this.#current?.abort('interrupted');
  }

  messages(): Message[] {
    return this.#parts.history.messages.slice();
  }

  track<T>(
    work: PromiseLike<T> | ((signal: AbortSignal) => T | PromiseLike<T>),
    options: { name?: string } = {},
  ): Promise<T> {
    checkOptions('track', options, { name: nonEmptyText });
    if (typeof work !== 'function' && typeof work?.then !== 'function') {
      throw invalidOption('track.work', 'must be a promise or a function');
    }
    const { scope } = this.#parts;
    // Work that is itself pending, such as the last history callback, may still add to the receipt.
    if (scope.closed && scope.isQuiet(['query', 'history_callback', 'background'])) throw closed('track');
    const tracked = scope.begin(options.name ?? 'background work', 'background');
    const result =
      typeof work === 'function' ? runInside(scope, 'background', () => work(this.signal)) : Promise.resolve(work);
    result.then(
      () => tracked.end(),
      (cause: unknown) => (this.#isOwnAbort(cause) ? tracked.end() : tracked.fail(cause)),
    );
    return result;
  }

  close(): void {
    this.#parts.closing.abort(new TansrSdkError('session_closed', 'The session was closed.'));
  }

  async drain(options: DrainOptions = {}): Promise<Receipt> {
    return this.#drain('drain', options);
  }

  async closeAsync(options: DrainOptions = {}): Promise<Receipt> {
    return this.#drain('closeAsync', options, () => (this.signal.aborted ? this.#parts.scope.close() : this.close()));
  }

  async [Symbol.asyncDispose](): Promise<void> {
    const receipt = await this.closeAsync({ flushStore: true });
    if (receipt.status !== 'completed')
      throw new SdkLifecycleError(receipt, { drain: (options) => this.closeAsync(options) });
  }

  #addTurn(turn: Operation, messages: readonly Message[]): void {
    const { history } = this.#parts;
    turn.startTurn();
    history.add(messages);
    history.endTurn('completed');
    turn.endTurn('completed');
  }

  /** A change that the app makes to the history itself. */
  #change<T>(call: string, phase: Phase, start: () => Promise<T>): Promise<T> {
    const { scope } = this.#parts;
    // The app's own loop, if it is tracked, may still hand in the turn that the close has cut short.
    if (scope.forced || (this.signal.aborted && scope.isQuiet(['background']))) return Promise.reject(closed(call));
    return failUnlessHeard(scope, call, phase, async () => {
      refuseReentry(scope, `${call}()`, 'query');
      return start();
    });
  }

  #startTurn(
    call: string,
    prompt: Prompt,
    options: TurnOptions,
    onRefused?: (cause: unknown) => void,
  ): Promise<TurnResult> {
    checkOptions(call, options, turnRules);
    const own = this.#requireAgent(call);
    const agent = agentForTurn(own, this.#parts.modelSource, options, call);
    const message = toPromptMessage(prompt, `${call}.prompt`);
    return agent.scope.include('turn', 'query', () => {
      const perform = (turn: Operation): Promise<TurnResult> =>
        observe(
          'turn',
          () => runTurn(agent, turn, message, agent.model === own.model),
          ({ reason }) => reason,
        );
      const result = this.#enqueue(perform, options.signal);
      if (onRefused) result.catch(onRefused);
      return result;
    });
  }

  /** A turn that is still queued at the close starts aborted, which saves its prompt. */
  #enqueue<T>(perform: (operation: Operation) => Promise<T>, signal?: AbortSignal): Promise<T> {
    const { events, admissions } = this.#parts;
    return this.#queue.run(undefined, async () => {
      const operation = (this.#current = new Operation(events));
      if (this.signal.aborted) operation.abort('closed');
      try {
        for (const admit of admissions) {
          const admitted = admit();
          if (admitted) await admitted;
        }
        if (signal?.aborted) throw spentError('The turn', 'cancelled');
      } catch (cause) {
        events.emitError('turn', cause, { recoverable: false, turnId: operation.id });
        throw cause;
      }
      const stopFollowing = signal && untilAborted(signal).onSpent(() => operation.abort('interrupted'));
      return perform(operation).finally(() => {
        stopFollowing?.();
        this.#current = undefined;
      });
    });
  }

  #end(): void {
    const { scope, events } = this.#parts;
    const current = this.#current;
    current?.abort('closed');
    // The streams end now, whatever the turn still waits for, and each turn owes them its last event.
    current?.endTurn(current.abortedAs ?? 'closed');
    events.end();
    scope.close();
  }

  #drain(call: string, options: DrainOptions, close?: () => void): Promise<Receipt> {
    const { scope, history } = this.#parts;
    checkOptions(call, options, drainRules);
    if (options.timeoutMs !== 0 || options.force) refuseReentry(scope, `${call}()`);
    const drain = (): Promise<Receipt> => {
      close?.();
      return observe(
        'drain',
        () => scope.drain(options),
        ({ status }) => status,
      );
    };
    // The flush is pending before the close, so that the leases outlast it.
    return options.flushStore ? history.flushDuring(drain, () => this.#operationsEnded()) : drain();
  }

  async #operationsEnded(): Promise<void> {
    while (!this.#queue.idle) await this.#queue.settled();
  }

  #isOwnAbort(cause: unknown): boolean {
    const reason: unknown = this.signal.reason;
    return this.signal.aborted && (cause === reason || (cause as { cause?: unknown } | undefined)?.cause === reason);
  }

  #requireAgent(call: string): Agent {
    if (this.signal.aborted) throw closed(call);
    const { agent } = this.#parts;
    if (!agent)
      throw invalidOption(`${call}()`, 'needs a model: give the session one, or run your own loop with turn()');
    return agent;
  }
}

function closed(call: string): TansrSdkError {
  return new TansrSdkError('session_closed', `Cannot ${call}: the session is closed. Resume it to go on.`);
}

/** Unlike an async function it gives back the very promise, which the ledger has already marked as handled. */
function rejecting<T>(start: () => Promise<T>): Promise<T> {
  try {
    return start();
  } catch (error) {
    return Promise.reject(error);
  }
}
