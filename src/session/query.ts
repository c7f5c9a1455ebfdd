import { hasCode } from '../errors.js';
import {
  anything,
  boolean,
  callback,
  checkOptions,
  duration,
  invalidOption,
  required,
  type Rules,
} from '../input/options.js';
import { untilAborted } from '../lifecycle/budget.js';
import { SdkLifecycleError } from '../lifecycle/lifecycle-error.js';
import { notify } from '../lifecycle/notify.js';
import type { Message } from '../model/messages.js';
import type { SessionEvent } from './events.js';
import { openSession } from './open.js';
import { sessionRules, type SessionOptions } from './options.js';
import { planSession } from './plan.js';
import { toPromptMessage, type Prompt } from './prompt.js';
import type { Session } from './session.js';
import type { TurnResult } from './turn.js';

export interface QueryOptions extends SessionOptions {
  readonly prompt: Prompt;
  /** How long to observe the cleanup. Default 30,000. */
  readonly cleanupTimeoutMs?: number;
  /** Also call the store's `flush` in the cleanup. */
  readonly flushStore?: boolean;
  /** Gets the error that the query throws for its cleanup, even where the consumer's own exception wins. */
  readonly onLifecycleError?: (error: SdkLifecycleError<QueryResult>) => unknown;
}

export interface QueryResult extends TurnResult {
  readonly messages: Message[];
}

const queryRules: Rules<QueryOptions> = {
  ...sessionRules,
  prompt: required(anything),
  cleanupTimeoutMs: duration,
  flushStore: boolean,
  onLifecycleError: callback,
};

/**
 * One turn in a session of its own. It ends only after that session's cleanup: by returning the result, or by throwing
 * an `SdkLifecycleError`. `break` aborts the turn. Nothing is checked or started before the first `next()`.
 */
export function query(options: QueryOptions): AsyncGenerator<SessionEvent, QueryResult> {
  const leaving = new AbortController();
  const events = runQuery(options, leaving);
  // A generator queues `return` behind a pending `next`, which only the abort would end.
  const finish = events.return.bind(events);
  events.return = (value) => {
    leaving.abort();
    return finish(value);
  };
  return events;
}

async function* runQuery(options: QueryOptions, leaving: AbortController): AsyncGenerator<SessionEvent, QueryResult> {
  checkOptions('query', options, queryRules);
  toPromptMessage(options.prompt, 'query.prompt');
  const plan = planSession('query', { ...options, signal: leaving.signal });
  if (!plan.model) throw invalidOption('query', 'needs a model: give token and baseUrl, model, or client');
  const stopFollowing = untilAborted(options.signal).onSpent(() => leaving.abort());
  try {
    const session = await openSession(plan).catch((error: unknown) => {
      if (error instanceof SdkLifecycleError) notify(options.onLifecycleError, error);
      const hasReturned = leaving.signal.aborted && !options.signal?.aborted;
      if (!hasReturned || !hasCode(error, 'cancelled')) throw error;
    });
    // After `return()` there is no result, as for any generator.
    return session ? yield* runAndCleanUp(session, options) : (undefined as never);
  } finally {
    stopFollowing();
  }
}

async function* runAndCleanUp(session: Session, options: QueryOptions): AsyncGenerator<SessionEvent, QueryResult> {
  let result: QueryResult | undefined;
  let thrown: { readonly error: unknown } | undefined;
  const events = session.events[Symbol.asyncIterator]();
  const turn = session.run(options.prompt).then(
    (ended) => void (result = { ...ended, messages: session.messages() }),
    (error: unknown) => void (thrown ??= { error }),
  );
  void turn.then(() => session.close());

  const cleanUp = async (): Promise<void> => {
    const receipt = await session.closeAsync({ timeoutMs: options.cleanupTimeoutMs, flushStore: options.flushStore });
    if (receipt.status === 'completed') return turn;
    const error = new SdkLifecycleError(receipt, { drain: (more) => session.closeAsync(more) }, { result });
    notify(options.onLifecycleError, error);
    if (!thrown) throw error;
  };
  try {
    for await (const event of { [Symbol.asyncIterator]: () => events }) yield event;
  } catch (error) {
    thrown = { error };
  } finally {
    await cleanUp();
  }
  if (thrown) throw thrown.error;
  return result as QueryResult;
}
