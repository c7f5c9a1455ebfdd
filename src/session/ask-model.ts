import { randomUUID } from 'node:crypto';
import { hasCode, TansrSdkError, toSdkError } from '../errors.js';
import { untilAborted } from '../lifecycle/budget.js';
import type { Phase } from '../lifecycle/receipt.js';
import type { ModelEvent, ModelRequest, Usage } from '../model/client.js';
import { ModelError } from '../model/model-error.js';
import { streamWithRetry } from '../model/retry.js';
import type { Agent } from './agent.js';
import type { Answer, TurnError } from './answer.js';
import { Reply } from './reply.js';

/** On whose behalf requests are made. */
export interface Asker {
  readonly agent: Agent;
  readonly phase: Phase;
  readonly signal: AbortSignal;
  readonly turnId?: string;
  readonly onUsage?: (usage: Usage) => void;
  /** Whether a summary of earlier turns will replace them in the history when the turn ends. */
  readonly storesSummary?: boolean;
}

export interface Question extends Pick<ModelRequest, 'system' | 'messages' | 'tools' | 'maxTokens'> {
  /** Whether subscribers see the reply as it comes. */
  readonly isStreamed?: boolean;
  /** Only to learn whether the model takes it: the reply is dropped as soon as it begins. */
  readonly isTrial?: boolean;
}

/** One request. It never rejects, and returns at once on abort: a stream that ignores it stays pending in the scope. */
export async function askModel(asker: Asker, question: Question): Promise<Answer> {
  const requestId = randomUUID();
  const answer = await request(asker, question, requestId);
  for (const link of asker.agent.links) link.requestEnded?.(requestId, answer);
  return answer;
}

async function request(
  { agent, phase, signal, turnId, onUsage }: Asker,
  { system, messages, tools, maxTokens, isStreamed, isTrial }: Question,
  requestId: string,
): Promise<Answer> {
  const { scope, events, links, client, model, temperature, providerOptions } = agent;
  const sent = { model, system, messages, tools, maxTokens, temperature, providerOptions };
  const options = { signal, requestId, promptCache: links.find((link) => link.promptCache)?.promptCache };
  const reply = new Reply();
  let error: TurnError | undefined;
  let last: ModelEvent | undefined;

  const read = async (): Promise<void> => {
    try {
      for (const link of links) if (link.requestLeaving) await link.requestLeaving(requestId);
      if (signal.aborted) return;
      for await (last of streamWithRetry(client, sent, options)) {
        if (signal.aborted || (isTrial && last.t === 'block_start')) return;
        reply.take(last);
        if (reply.stop) return;
        if (isStreamed && (last.t === 'text_delta' || last.t === 'thinking_delta')) {
          events.emit(
            { type: last.t === 'text_delta' ? 'msg.text.delta' : 'msg.thinking.delta', text: last.text },
            turnId,
          );
        }
      }
      throw new ModelError({
        kind: 'incomplete',
        message: "The model's stream ended before its reply did. Send the prompt again.",
      });
    } catch (cause) {
      if (!signal.aborted && !reply.stop) error = toTurnError(cause, 'model_failed', 'The model failed');
    }
  };
  await untilAborted(signal).wait(scope.include('model stream', phase, read));

  const { stopReason, usage } = reply.stop ?? {};
  if (usage) {
    events.emit({ type: 'cost.usage.updated', usage, requestId }, turnId);
    onUsage?.(usage);
  }
  try {
    const message = hasCode(error, 'limit_exceeded') ? undefined : reply.message(reply.stop !== undefined);
    return { message, stopReason, usage, error, recoverable: last?.t !== 'error' || last.recoverable };
  } catch (cause) {
    return {
      message: undefined,
      usage,
      error: toTurnError(cause, 'invalid_response', 'The reply is malformed'),
    };
  }
}

function toTurnError(cause: unknown, kind: string, what: string): TurnError {
  if (cause instanceof ModelError) return cause;
  const error = toSdkError(cause, 'model_error', what, 'Try again.');
  // A copy, since a host may hand the same error to others.
  const copy = new TansrSdkError(error.code, error.message, { cause: error.cause });
  return Object.assign(copy, { kind: error.code === 'model_error' ? kind : error.code });
}
