import { textOf, type Message } from '../../model/messages.js';
import { ModelError } from '../../model/model-error.js';
import type { Answer } from '../answer.js';
import { askModel, type Asker } from '../ask-model.js';
import { answerStrandedCalls } from '../stranded-calls.js';
import { isForGood } from './adjustment.js';
import { cutText, paragraphOf, said } from './plain-text.js';
import { specsOf } from './tool-specs.js';
import { View } from './view.js';

const REQUEST =
  'Write a summary of our conversation so far, to stand in for it from now on. Keep every goal, decision, fact, ' +
  'name, number and open task that later turns may need. Reply with the summary alone, and call no tool.';
const NO_SUMMARY = 'no_summary';
/** A window that cannot hold this much holds no conversation. */
const MIN_PIECE_LENGTH = 500;

interface Paragraph {
  readonly text: string;
  /** What a person or the model said is never cut, but goes on in the next piece. */
  readonly isToolData: boolean;
}

/** The model's whole summary of `messages`, which `view` has fitted. It rejects with the reason if there is none. */
export async function summarize(asker: Asker, view: View, messages: Message[], instructions?: string): Promise<string> {
  const { system, tools, maxTokens } = asker.agent;
  const request = instructions ? `${REQUEST}\n\n${instructions}` : REQUEST;
  // First as the turns were sent, which the provider has cached.
  const asked = [...messages, ...answerStrandedCalls(messages), said('user', request)];
  const sent = new View(asker.agent.model, view.adjustments.filter(isForGood), asked).messages;
  const answer = await askModel(asker, {
    system,
    messages: sent,
    tools: specsOf(tools, view.has('schemas')),
    maxTokens,
  });
  const isRefused = answer.error instanceof ModelError && answer.error.refused;
  const isHeldBack =
    answer.stopReason === 'tool_use' || (answer.stopReason === 'max_tokens' && maxTokens !== undefined);
  return isRefused || isHeldBack ? summarizeTranscript(asker, messages, request) : summaryIn(answer, asker);
}

/** Whether asking for the same summary again would fail again. */
export function isFinal(error: unknown): boolean {
  return error instanceof ModelError && (error.refused || error.kind === NO_SUMMARY);
}

/** As plain text, in as many pieces as the window needs. Each request has the summary of the pieces before it. */
async function summarizeTranscript(asker: Asker, messages: readonly Message[], request: string): Promise<string> {
  const paragraphs = messages.flatMap(({ role, blocks }) =>
    blocks.map((block) => ({ text: paragraphOf(block, role), isToolData: block.t.startsWith('tool_') })),
  );
  let room = Infinity;
  let summary = '';
  let start = { index: 0, offset: 0 };
  while (!summary || start.index < paragraphs.length) {
    asker.signal.throwIfAborted();
    const { piece, next } = pieceAt(paragraphs, start, room);
    const text = [
      summary && `A summary of how our conversation began:\n\n${summary}`,
      `A transcript of ${summary ? 'how it went on' : 'our conversation'}:\n\n${piece}`,
      room < Infinity ? `${request} Use at most ${Math.ceil(room / 25)} words.` : request,
    ];
    const asked = [said('user', text.filter(Boolean).join('\n\n').toWellFormed())];
    const answer = await askModel(asker, { system: undefined, messages: asked, tools: [], maxTokens: undefined });
    // A request that only just fits leaves the summary no room.
    const isFull = answer.error?.kind === 'context_length_exceeded' || answer.stopReason === 'max_tokens';
    if (isFull && piece.length >= 2 * MIN_PIECE_LENGTH) {
      room = Math.floor(piece.length / 2);
      continue;
    }
    summary = summaryIn(answer, asker);
    start = next;
  }
  return summary;
}

function pieceAt(
  paragraphs: readonly Paragraph[],
  { index, offset }: { index: number; offset: number },
  room: number,
): { piece: string; next: { index: number; offset: number } } {
  let piece = '';
  for (; index < paragraphs.length; index += 1, offset = 0) {
    const { text, isToolData } = paragraphs[index] as Paragraph;
    const rest = isToolData ? cutText(text, Math.floor(room / 2)) : text.slice(offset);
    if (piece.length + rest.length > room) {
      return piece
        ? { piece, next: { index, offset } }
        : { piece: rest.slice(0, room), next: { index, offset: offset + room } };
    }
    piece += rest;
  }
  return { piece, next: { index, offset: 0 } };
}

/** Only a normal stop counts: a fragment would stand in for the whole conversation. */
function summaryIn({ message, stopReason, error }: Answer, { signal }: Asker): string {
  signal.throwIfAborted();
  if (error) throw error;
  const summary = textOf(message?.blocks ?? []).trim();
  if (summary && stopReason === 'end_turn') return summary;
  throw new ModelError({
    kind: NO_SUMMARY,
    message: 'The model gave no whole summary, so nothing was compacted. Try again.',
  });
}
