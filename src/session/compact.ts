import { TansrSdkError } from '../errors.js';
import { integer, nonEmptyText, type Rules } from '../input/options.js';
import { isPrompt, ownMessage, textOf, type Message } from '../model/messages.js';
import type { Agent } from './agent.js';
import { askModel } from './ask-model.js';
import { answerStrandedCalls } from './stranded-calls.js';

export interface CompactOptions {
  /** How many of the latest turns stay as they are. Default: the last one, unless it is the only one. */
  readonly keepTurns?: number;
  /** Added to the request for the summary. */
  readonly instructions?: string;
}

export interface CompactResult {
  /** False if there was nothing older to summarize, or if it was interrupted. */
  readonly compacted: boolean;
  readonly removedMessages: number;
}

export const compactRules: Rules<CompactOptions> = { keepTurns: integer(0), instructions: nonEmptyText };

const REQUEST =
  'Write a summary of our conversation so far, to stand in for it from now on. Keep every goal, decision, fact, ' +
  'name, number and open task that later turns may need. Reply with the summary alone, and call no tool.';

const UNCHANGED: CompactResult = Object.freeze({ compacted: false, removedMessages: 0 });

/** Replaces the older history with the model's summary of it. Unless the summary is whole, nothing changes. */
export async function compact(agent: Agent, signal: AbortSignal, options: CompactOptions): Promise<CompactResult> {
  const { messages } = agent.history;
  const cut = findCut(messages, options.keepTurns);
  if (cut === 0 || signal.aborted) return UNCHANGED;

  const older = messages.slice(0, cut);
  const request = userMessage([REQUEST, options.instructions].filter(Boolean).join('\n\n'));
  const question = [...older, ...answerStrandedCalls(older), request];
  const { message, stopReason, error } = await askModel(agent, { messages: question, phase: 'idle_operation', signal });
  if (signal.aborted) return UNCHANGED;
  if (error) throw error;
  const summary = textOf(message?.blocks ?? []).trim();
  if (!summary || stopReason === 'max_tokens' || stopReason === 'tool_use') {
    throw new TansrSdkError('model_error', 'The model gave no whole summary, so nothing was compacted. Try again.');
  }

  agent.history.rewrite([userMessage(`Summary of the earlier conversation:\n\n${summary}`), ...messages.slice(cut)]);
  agent.events.emit({ type: 'session.compacted', removedMessages: cut });
  return { compacted: true, removedMessages: cut };
}

/** Only ever before a prompt, so that no call is parted from its result. */
function findCut(messages: readonly Message[], keepTurns: number | undefined): number {
  const turnStarts = messages.flatMap((message, index) => (isPrompt(message) ? [index] : []));
  const kept = keepTurns ?? (turnStarts.length > 1 ? 1 : 0);
  return kept === 0 ? messages.length : (turnStarts.at(-kept) ?? 0);
}

function userMessage(text: string): Message {
  return ownMessage({ role: 'user', blocks: [{ t: 'text', text }] }, 'The summary');
}
