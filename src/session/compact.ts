import { integer, nonEmptyText, type Rules } from '../input/options.js';
import { isPrompt, ownMessage, type Message } from '../model/messages.js';
import { ModelError } from '../model/model-error.js';
import type { Agent } from './agent.js';
import type { Asker } from './ask-model.js';
import { isOpeningSummary, WARNINGS } from './request/adjustment.js';
import { memoryOf } from './request/memory.js';
import { summaryMessage } from './request/plain-text.js';
import { unansweredFrom } from './request/remedies.js';
import { summarize } from './request/summarize.js';
import { View } from './request/view.js';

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

const UNCHANGED: CompactResult = Object.freeze({ compacted: false, removedMessages: 0 });

/** Replaces the older history with the model's summary of it. Unless the summary is whole, nothing changes. */
export async function compact(agent: Agent, signal: AbortSignal, options: CompactOptions): Promise<CompactResult> {
  await agent.history.admitRewrite();
  const cut = findCut(agent.history.messages, options.keepTurns);
  if (cut === 0 || signal.aborted) return UNCHANGED;
  try {
    const summary = await summaryBefore({ agent, phase: 'idle_operation', signal }, cut, options.instructions);
    await agent.history.admitRewrite();
    if (signal.aborted) return UNCHANGED;
    rewrite(agent, summary, cut);
    return { compacted: true, removedMessages: cut };
  } catch (error) {
    if (signal.aborted) return UNCHANGED;
    throw error;
  }
}

/** Makes the summary that requests begin with part of the history. An archive must keep what it stands for. */
export function storeSummary(agent: Agent, turnId: string): void {
  const summary = memoryOf(agent).adjustments.find(isOpeningSummary);
  if (summary?.text) rewrite(agent, summary.text, summary.to, turnId);
}

function rewrite(agent: Agent, summary: string, cut: number, turnId?: string): void {
  memoryOf(agent).rewrite(ownMessage(summaryMessage(summary), 'The summary'), cut);
  agent.events.emit({ type: 'session.compacted', removedMessages: cut }, turnId);
}

/** The messages are about to go, so even those that requests leave out are offered to the model first. */
async function summaryBefore(asker: Asker, cut: number, instructions: string | undefined): Promise<string> {
  const { adjustments, history } = memoryOf(asker.agent).view;
  const summaryOf = (view: View): Promise<string> => summarize(asker, view, view.range(0, cut), instructions);
  const offered = adjustments.filter(({ kind, to }) => kind !== 'withheld' && (kind !== 'summary' || to <= cut));
  try {
    return await summaryOf(new View(asker.agent.model, offered, history));
  } catch (error) {
    const withheld = adjustments.filter(({ kind }) => kind === 'withheld');
    const unanswered = { kind: 'withheld', from: unansweredFrom(history.slice(0, cut)), to: cut } as const;
    if (unanswered.from < cut) withheld.push(unanswered);
    const isRefused = error instanceof ModelError && error.refused;
    if (!isRefused || !withheld.some(({ from }) => from < cut)) throw error;
    const summary = await summaryOf(new View(asker.agent.model, [...offered, ...withheld], history));
    const message = 'The model refused some of the earlier messages, so the summary leaves them out.';
    asker.agent.events.emit({ type: 'session.warning', code: WARNINGS.withheld[0], message });
    return summary;
  }
}

/** Only ever before a prompt, so that no call is parted from its result. */
function findCut(messages: readonly Message[], keepTurns: number | undefined): number {
  const turnStarts = messages.flatMap((message, index) => (isPrompt(message) ? [index] : []));
  const kept = keepTurns ?? (turnStarts.length > 1 ? 1 : 0);
  return kept === 0 ? messages.length : (turnStarts.at(-kept) ?? 0);
}
