import { isPrompt, type Block, type Message } from '../../model/messages.js';
import type { Asker } from '../ask-model.js';
import { sparing, type Adjustment } from './adjustment.js';
import { cuttableLength } from './fit-message.js';
import { mediaOf } from './media.js';
import { isSummary } from './plain-text.js';
import { isFinal, summarize } from './summarize.js';
import type { View } from './view.js';

/** Below this, the note of a cut would save too little. */
const MIN_CUT_LENGTH = 200;

/**
 * The next step towards a request that fits the window: none if only the prompt is left to shorten, and `undefined` if
 * it is for the app to compact. Providers have no common way to tell their window, so a cut halves what is longest.
 * It rejects if a summary fails for a passing reason.
 */
export async function shorten(asker: Asker, view: View, promptIndex: number): Promise<Adjustment[] | undefined> {
  const { history } = view;
  const end = history.length;
  const lastRound = Math.max(
    promptIndex + 1,
    history.findLastIndex(({ role }) => role === 'assistant'),
  );
  const earlierTurns = view.range(0, promptIndex);
  const earlier = [...earlierTurns, ...view.range(promptIndex + 1, lastRound)];
  const others = [...earlier, ...view.range(lastRound, end)];
  const total = lengthOf(view.messages);
  const blocks = others.flatMap((message) => message.blocks);
  const longest = longestOf(blocks);
  const cut = { kind: 'cut', from: 0, to: end, length: Math.floor(longest / 2) } as const;
  const cuts = cut.length >= MIN_CUT_LENGTH ? sparing(promptIndex, cut) : [];
  const withoutMedia = (to: number): Adjustment[] => sparing(promptIndex, { kind: 'media', from: 0, to });
  // A summary of little would be no shorter.
  const isWorthSummary = (messages: Message[]): boolean =>
    lengthOf(messages) > total / 10 && !messages.every(isSummary);

  // What outweighs the conversation goes before the conversation does.
  if (cuts.length > 0 && longestOf(blocks.filter((block) => block.t === 'tool_result')) > total / 2) return cuts;
  if (mediaLength(earlier) > total) return withoutMedia(lastRound);

  if (asker.agent.compact === 'auto') {
    const lastTurn = history.findLastIndex((message, index) => index < promptIndex && isPrompt(message));
    const keepsLastTurn = lastTurn > 0 && lengthOf(view.range(lastTurn, end)) < total / 3;
    for (const [from, to] of [
      [0, keepsLastTurn ? lastTurn : 0],
      [0, promptIndex],
      [promptIndex + 1, lastRound],
    ] as const) {
      if (isWorthSummary(view.range(from, to))) return summaryOf(asker, view, from, to);
    }
  } else if (isWorthSummary(earlierTurns) && longest < total * 0.75) return undefined;
  return mediaLength(others) > (cuts.length > 0 ? longest : 0) ? withoutMedia(end) : cuts;
}

async function summaryOf(asker: Asker, view: View, from: number, to: number): Promise<Adjustment[]> {
  try {
    return [{ kind: 'summary', from, to, text: await summarize(asker, view, view.range(from, to)) }];
  } catch (error) {
    // A model that will never summarize these must not keep the session from going on.
    if (isFinal(error)) return [{ kind: 'withheld', from, to }];
    throw error;
  }
}

function longestOf(blocks: readonly Block[]): number {
  return blocks.reduce((longest, block) => Math.max(longest, cuttableLength(block)), 0);
}

function lengthOf(messages: readonly Message[]): number {
  return sum(messages.flatMap((message) => message.blocks).map(cuttableLength));
}

function mediaLength(messages: readonly Message[]): number {
  return sum(messages.flatMap(mediaOf).map(({ data }) => data.length));
}

function sum(numbers: readonly number[]): number {
  return numbers.reduce((total, number) => total + number, 0);
}
