import { randomUUID } from 'node:crypto';
import { hasCode, TansrSdkError, toSdkError } from '../errors.js';
import { untilAborted } from '../lifecycle/budget.js';
import type { Phase } from '../lifecycle/receipt.js';
import type { ModelEvent } from '../model/client.js';
import type { Message } from '../model/messages.js';
import { streamWithRetry } from '../model/retry.js';
import type { Agent } from './agent.js';
import type { Answer } from './answer.js';
import { Reply } from './reply.js';

export interface Question {
  readonly messages: readonly Message[];
  readonly phase: Phase;
  readonly signal: AbortSignal;
  /** Without it, the reply is not streamed to subscribers. */
  readonly turnId?: string;
}

/** One request. It never rejects, and returns at once on abort: a stream that ignores it stays pending in the scope. */
export async function askModel(agent: Agent, question: Question): Promise<Answer> {
  const requestId = randomUUID();
  const answer = await request(agent, question, requestId);
  for (const link of agent.links) link.requestEnded?.(requestId, answer);
  return answer;
}

async function request(
  agent: Agent,
  { messages, phase, signal, turnId }: Question,
  requestId: string,
): Promise<Answer> {
  const { scope, events, links, client, model, system, maxTokens } = agent;
  const tools = agent.tools.map(({ name, description, inputSchema }) => ({ name, description, inputSchema }));
  const options = { signal, requestId, promptCache: links.find((link) => link.promptCache)?.promptCache };
  const reply = new Reply();
  let error: TansrSdkError | undefined;
  let last: ModelEvent | undefined;

  const read = async (): Promise<void> => {
    try {
      for (const link of links) if (link.requestLeaving) await link.requestLeaving(requestId);
      if (signal.aborted) return;
      for await (last of streamWithRetry(client, { model, system, messages, tools, maxTokens }, options)) {
        if (signal.aborted) return;
        reply.take(last);
        if (reply.stop) return;
        if (turnId && (last.t === 'text_delta' || last.t === 'thinking_delta')) {
          events.emit(
            { type: last.t === 'text_delta' ? 'msg.text.delta' : 'msg.thinking.delta', text: last.text },
            turnId,
          );
        }
      }
      throw new TansrSdkError('model_error', "The model's stream ended before its reply did. Send the prompt again.");
    } catch (cause) {
      if (!signal.aborted && !reply.stop) error = toSdkError(cause, 'model_error', 'The model failed', 'Try again.');
    }
  };
  await untilAborted(signal).wait(scope.include('model stream', phase, read));

  const { stopReason, usage } = reply.stop ?? {};
  if (usage) events.emit({ type: 'cost.usage.updated', usage, requestId }, turnId);
  try {
    const message = hasCode(error, 'limit_exceeded') ? undefined : reply.message(reply.stop !== undefined);
    const stopped = reply.stop && (stopReason ?? 'end_turn');
    return { message, stopReason: stopped, usage, error, recoverable: last?.t !== 'error' || last.recoverable };
  } catch (cause) {
    return {
      message: undefined,
      usage,
      error: toSdkError(cause, 'model_error', 'The reply is malformed', 'Try again.'),
    };
  }
}
