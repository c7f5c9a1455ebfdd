import { addUsage } from '../model/add-usage.js';
import type { StopReason, Usage } from '../model/client.js';
import { textOf, toolCallsOf, type Message } from '../model/messages.js';
import type { Agent } from './agent.js';
import type { TurnError } from './answer.js';
import type { Asker } from './ask-model.js';
import { storeSummary } from './compact.js';
import type { TurnState } from './host-link.js';
import type { Operation } from './operation.js';
import { nextReply } from './request/next-reply.js';
import { answerStrandedCalls } from './stranded-calls.js';
import { runToolRound } from './tool-round.js';

export interface TurnResult {
  readonly reason: TurnState;
  /** The text of the turn's last reply, whole or not. */
  readonly finalText: string;
  /** Summed over the turn's requests. */
  readonly usage: Usage;
  /** The model's own word for why it stopped. `max_tokens` and `content_filter` mean that `finalText` is cut short. */
  readonly stopReason?: StopReason;
  /** Set when `reason` is `model_error`. */
  readonly error?: TurnError;
}

/**
 * One turn, from the prompt to the last reply. Whatever ends it, all that was said is in the history. `isOwnModel` is
 * false for a model that is named for this turn, whose window must not cost the session's own model its history.
 */
export async function runTurn(agent: Agent, turn: Operation, prompt: Message, isOwnModel = true): Promise<TurnResult> {
  const storesSummary = isOwnModel && agent.compact === 'auto' && agent.history.archive === 'joined';
  turn.startTurn();
  agent.history.add([...answerStrandedCalls(agent.history.messages), prompt]);
  const result = await converse(agent, turn, storesSummary);
  agent.history.endTurn(result.reason, result.usage);
  // Only now, so that the archive has the turn in one record.
  if (storesSummary && !turn.abortedAs) storeSummary(agent, turn.id);
  turn.endTurn(result.reason, result.stopReason);
  return result;
}

async function converse(agent: Agent, turn: Operation, storesSummary: boolean): Promise<TurnResult> {
  const { history, events } = agent;
  const { signal, id: turnId } = turn;
  const promptIndex = history.messages.length - 1;
  let finalText = '';
  let usage: Usage = { inputTokens: 0, outputTokens: 0 };
  const onUsage = (more: Usage): void => void (usage = addUsage(usage, more));
  const asker: Asker = { agent, phase: 'query', signal, turnId, onUsage, storesSummary };

  for (let requests = 0; !turn.abortedAs; requests += 1) {
    if (requests === agent.maxTurns) return { reason: 'max_turns', finalText, usage };
    const { message, stopReason, error, recoverable } = await nextReply(asker, promptIndex);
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
