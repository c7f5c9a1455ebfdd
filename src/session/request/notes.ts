import { isRecord } from '../../input/options.js';
import { ownMessage, type Message } from '../../model/messages.js';
import { notesOf, withNotes } from '../../model/provider-options.js';
import { moved, WARNINGS, type Adjustment } from './adjustment.js';

// What a session learns is written into the messages that it adds. So it needs nothing of a store, changes no stored
// message, and follows the history through a resume, a rewind and a fork.

const PROVIDER = 'tansr';

/** What is not sent again of a refused prompt. */
export type Refused = 'prompt' | 'media';

/** Stands in the place of the reply to a refused prompt. With `model`, it holds for that model alone. */
export function refusalMark(refused: Refused, model: string | undefined): Message {
  const blocks = [{ t: 'opaque', provider: PROVIDER, payload: { refused, ...(model !== undefined && { model }) } }];
  return ownMessage({ role: 'assistant', blocks }, 'The refusal');
}

/** What `message` marks as refused: for `reader`, or without that for any model. */
export function refusedBy(message: Message | undefined, reader?: string): Refused | undefined {
  const block = message?.blocks[0];
  if (block?.t !== 'opaque' || block.provider !== PROVIDER || !isRecord(block.payload)) return undefined;
  const { refused, model = reader } = block.payload;
  if (reader !== undefined && model !== reader) return undefined;
  return refused === 'prompt' || refused === 'media' ? refused : undefined;
}

/** `reply`, which is about to become message number `index`, with the adjustments that `model` needed. */
export function withNote(reply: Message, index: number, model: string, adjustments: readonly Adjustment[]): Message {
  const providerOptions = withNotes(reply.providerOptions, { request: { model, index, adjustments } });
  return Object.freeze({ ...ownMessage({ ...reply, blocks: [], providerOptions }, 'The reply'), blocks: reply.blocks });
}

/** The latest that were noted for `model`. A history may come from anywhere, so a note that makes no sense is ignored. */
export function notedFor(model: string, history: readonly Message[]): readonly Adjustment[] {
  const position = history.findLastIndex((message) => noteOf(message).model === model);
  const { index, adjustments } = noteOf(history[position]);
  if (typeof index !== 'number' || index < position || !Array.isArray(adjustments)) return [];
  const sound = (adjustments as unknown[]).filter((it) => isAdjustment(it, index));
  return moved(sound, index - position);
}

function noteOf(message: Message | undefined): Record<string, unknown> {
  const note = message && notesOf(message).request;
  return isRecord(note) ? note : {};
}

function isAdjustment(value: unknown, index: number): value is Adjustment {
  if (!isRecord(value) || !Object.hasOwn(WARNINGS, String(value.kind))) return false;
  const { kind, from, to, length, text } = value;
  if (!Number.isSafeInteger(from) || !Number.isSafeInteger(to)) return false;
  if (kind === 'strict' || kind === 'schemas') return true;
  // Past the note lie prompts that it could not know of.
  if ((to as number) > index) return false;
  return kind === 'summary' ? typeof text === 'string' : kind !== 'cut' || Number.isSafeInteger(length);
}
