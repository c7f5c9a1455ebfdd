import { TansrSdkError } from '../errors.js';
import { checkOptions, integer, record, type Rule } from '../input/options.js';
import { runInside } from '../lifecycle/reentrancy.js';
import type { Scope } from '../lifecycle/scope.js';
import { failUnlessHeard } from '../lifecycle/unless-heard.js';
import { addUsage, USAGE_COUNTS } from '../model/add-usage.js';
import type { Usage } from '../model/client.js';
import { ownMessages, type Message } from '../model/messages.js';
import type { History } from './history.js';
import type { TurnState } from './host-link.js';
import type { Operation } from './operation.js';

/** One turn of the app's own loop, while its function runs. */
export interface OwnTurn {
  /** Aborts at `interrupt()` and at the close. `add` still works after that, until the function ends. */
  readonly signal: AbortSignal;
  /**
   * Adds to the history at once. Resolves when the messages are durable in the store, and rejects if they cannot be;
   * after a failed commit they stay in the history, so do not add them again. `usage` is summed for the turn's record.
   */
  readonly add: (messages: readonly Message[], options?: { readonly usage?: Partial<Usage> }) => Promise<void>;
}

export type OwnLoop<T> = (turn: OwnTurn) => T | PromiseLike<T>;

/** Other fields pass, so that a framework's own usage object will do. */
const usageRule: Rule = (value, path) => {
  record(value, path);
  for (const name of USAGE_COUNTS) integer(0)((value as Partial<Usage>)[name] ?? 0, `${path}.${name}`);
};

/** Gives what `loop` gives. However that ends, what it has added stays in the history. */
export async function runOwnTurn<T>(
  { scope, history }: { readonly scope: Scope; readonly history: History },
  operation: Operation,
  loop: OwnLoop<T>,
): Promise<T> {
  let isRunning = true;
  let hasAdded = false;
  let usage: Usage | undefined;
  let refusal: { readonly cause: unknown } | undefined;

  const add: OwnTurn['add'] = (messages, options) => {
    try {
      if (!isRunning) throw turnEnded();
      checkOptions('turn.add', options, { usage: usageRule });
      const owned = ownMessages(messages, 'turn.add.messages');
      if (options?.usage) usage = addUsage(usage, options.usage);
      hasAdded ||= owned.length > 0 || usage !== undefined;
      history.add(owned);
    } catch (cause) {
      refusal ??= { cause };
      return failUnlessHeard(scope, 'turn.add', 'query', () => Promise.reject(cause));
    }
    const saved = history.saved();
    saved.catch(() => {}); // A failed commit stands in the receipt, awaited or not.
    return saved;
  };

  let state: TurnState = 'model_error';
  operation.startTurn();
  try {
    const result = await runInside(scope, 'query', () => loop({ signal: operation.signal, add }));
    // Frameworks swallow what their callbacks throw, and a turn that lacks a step has not completed.
    if (refusal) throw refusal.cause;
    state = 'completed';
    return result;
  } finally {
    isRunning = false;
    if (hasAdded) history.endTurn(operation.abortedAs ?? state, usage);
    operation.endTurn(operation.abortedAs ?? state);
  }
}

function turnEnded(): TansrSdkError {
  return new TansrSdkError(
    'invalid_options',
    "turn.add() was called after its turn had ended, so nothing was added. Await all of the loop inside turn()'s function.",
  );
}
