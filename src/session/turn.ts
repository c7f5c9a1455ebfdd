import type { TansrSdkError } from '../errors.js';
import type { StopReason, Usage } from '../model/client.js';
import { textOf, toolCallsOf, type Message } from '../model/messages.js';
import type { Agent } from './agent.js';
import { askModel } from './ask-model.js';
import type { TurnState } from './host-link.js';
import type { Operation } from './operation.js';
import { answerStrandedCalls } from './stranded-calls.js';
import { runToolRound } from './tool-round.js';

export interface TurnResult {
  readonly reason: TurnState;
  /** The text of the turn's last reply, whole or not. */
  readonly finalText: string;
  /** Summed over the turn's requests. */
  readonly usage: Usage;
  /** The model's own word for why it stopped. `max_tokens` means that `finalText` is cut short. */
  readonly stopReason?: StopReason;
  /** Set when `reason` is `model_error`. */
  readonly error?: TansrSdkError;
}

/** One turn, from the prompt to the last reply. Whatever ends it, all that was said is in the history. */
export async function runTurn(agent: Agent, turn: Operation, prompt: Message): Promise<TurnResult> {
  turn.startTurn();
  agent.history.add([...answerStrandedCalls(agent.history.messages), prompt]);
  const result = await converse(agent, turn);
  agent.history.endTurn(result.reason);
  turn.endTurn(result.reason, result.stopReason);
  return result;
}

async function converse(agent: Agent, turn: Operation): Promise<TurnResult> {
  const { history, events } = agent;
  const { signal, id: turnId } = turn;
  let finalText = '';
  let usage: Usage = { inputTokens: 0, outputTokens: 0 };

  for (let requests = 0; !turn.abortedAs; requests += 1) {
    if (requests === agent.maxTurns) return { reason: 'max_turns', finalText, usage };
    const answer = await askModel(agent, { messages: history.messages, phase: 'query', signal, turnId });
    const { message, stopReason, error, recoverable } = answer;
    if (answer.usage) usage = addUsage(usage, answer.usage);
    if (message || stopReason) finalText = textOf(message?.blocks ?? []);
    // Before its tools run, so that a resume after a crash knows that they may have.
    if (message) history.add([message]);

    if (error) {
      events.emitError('model', error, { recoverable, turnId });
      return { reason: 'model_error', finalText, usage, error };
    }
    const calls = message ? toolCallsOf(message) : [];
    if (calls.length > 0) history.add(await runToolRound({ agent, turnId, signal }, calls));
    else if (stopReason && !turn.abortedAs) return { reason: 'completed', finalText, usage, stopReason };
  }
  return { reason: turn.abortedAs, finalText, usage };
}

function addUsage(total: Usage, more: Usage): Usage {
  const sum = {
    inputTokens: total.inputTokens + (more.inputTokens || 0),
    outputTokens: total.outputTokens + (more.outputTokens || 0),
  };
  if (total.cachedInputTokens === undefined && more.cachedInputTokens === undefined) return sum;
  return { ...sum, cachedInputTokens: (total.cachedInputTokens ?? 0) + (more.cachedInputTokens ?? 0) };
}
