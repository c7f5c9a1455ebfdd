import { isPrompt, type Message } from '../../model/messages.js';
import { forGood, sparing, type Adjustment, type Kind } from './adjustment.js';
import { refusedBy } from './notes.js';
import { isSummary } from './plain-text.js';
import type { View } from './view.js';

export type Remedy = readonly Adjustment[];

/**
 * What to try after a failure, the least loss first. Remedies come alone before they come together, so
 * that a refused image does not cost the reasoning that the same provider wants back.
 */
export function remediesFor(
  { kind, status }: { kind: string; status?: number | undefined },
  { history, adjustments }: View,
  promptIndex: number,
  hasTools: boolean,
): Remedy[] {
  const over = (kind: Kind, from = 0, to = history.length): Remedy => sparing(promptIndex, { kind, from, to });
  const unanswered = unansweredFrom(history);
  const lastTurn = history.findLastIndex((it, index) => index < Math.min(promptIndex, unanswered) && isPrompt(it));
  const [strict, schemas] = [[forGood('strict')], hasTools ? [forGood('schemas')] : []];
  const [signatures, reasoning, oddMedia] = [over('signatures'), over('reasoning'), over('oddMedia')];
  const media = [oddMedia, over('media', 0, unanswered), over('media')];
  const withoutUnanswered = over('withheld', unanswered);
  // Twice in a row points to a limit on size, under which the model would never again see the turn before.
  const isRepeat = adjustments.some(({ kind, to }) => kind === 'withheld' && to === lastTurn);
  const withoutTurns = [over('withheld', isRepeat ? 0 : Math.max(0, lastTurn)), over('withheld')];

  switch (kind) {
    case 'invalid_request': {
      const text = [...over('text'), ...schemas];
      return [
        strict,
        signatures,
        ...media,
        reasoning,
        schemas,
        [...strict, ...signatures, ...oddMedia, ...schemas],
        [...strict, ...reasoning, ...over('media'), ...schemas],
        over('text'),
        text,
        withoutUnanswered,
        ...withoutTurns.map((remedy) => [...text, ...remedy]),
      ];
    }
    case 'content_filtered':
      // A new prompt is the likely cause. Answered turns are suspected only when two prompts in a row are refused.
      return [withoutUnanswered, ...(refusedBy(history[promptIndex - 1]) ? withoutTurns : [])];
    // Gateways and local servers report media that they cannot take in these ways too.
    case 'not_found':
      return media;
    case 'model_failed':
    case 'server_error':
      // These mostly pass, so only once the failure has outlasted a turn.
      return unanswered < promptIndex && (status ?? 500) === 500 ? [over('media')] : [];
    default:
      return [];
  }
}

/** Where the messages begin that no model has yet been seen to take. */
export function unansweredFrom(history: readonly Message[]): number {
  return history.findLastIndex((it) => (it.role === 'assistant' && !refusedBy(it)) || isSummary(it)) + 1;
}
