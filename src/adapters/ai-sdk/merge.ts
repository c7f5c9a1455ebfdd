import type { UiMessage } from '../../index.js';
import { erasedMeanwhile } from '../shared/checks.js';
import { isSameJson } from '../shared/held-session.js';
import { entryOf, mayHaveBeen, type Entry } from './entries.js';
import { isBehind, withProgress } from './versions.js';

/*
 * A client's list is one view of a chat, and may be old. So a message that the list lacks is dropped only where the
 * list shows an edit or a regenerate, and then only if it was written in answer to what has changed.
 */

/** What `useChat` sends beside its messages. */
export interface Intent {
  readonly trigger?: string | undefined;
  readonly messageId?: string | undefined;
}

/** What the ledger says of the chat. It is asked only when the answer matters. */
export type Underwent = (kind: 'erasure' | 'redaction') => Promise<boolean>;

export interface Merged {
  readonly entries: Entry[];
  /** The list that was given, each message as it is now stored. */
  readonly view: UiMessage[];
}

export async function merge(
  stored: readonly Entry[],
  given: readonly UiMessage[],
  intent: Intent,
  underwent: Underwent,
): Promise<Merged> {
  const matches = match(stored, given);
  const matched = new Set(matches.filter((entry) => entry !== undefined));
  if (matched.size === 0 && hasReply(given) && (await underwent('erasure'))) throw erasedMeanwhile();

  // An edit or a regenerate cuts the list after its prompt.
  const promptAt = given.findLastIndex(({ role }) => role === 'user');
  const prompt = matches.slice(promptAt + 1).some(Boolean) ? undefined : matches[promptAt];
  const lastUnseenAt = stored.findLastIndex((entry) => !matched.has(entry));

  const revised = new Map<Entry, Entry>();
  let isEdit = false;
  for (const [index, ui] of given.entries()) {
    const entry = matches[index];
    if (!entry || isSameJson(ui, entry.ui)) continue;
    const mayBeEdit = entry === prompt && intent.trigger !== 'regenerate-message';
    const isOld = ui.role === 'assistant' ? isBehind(ui, entry.ui) : !mayBeEdit && stored.indexOf(entry) < lastUnseenAt;
    if (isOld) continue;
    const isNewText = mayBeEdit && (saysEdit(intent, ui) || !mayHaveBeen(entry, ui));
    // A page that was open during a redaction still has the text.
    const next = isNewText || !(await underwent('redaction')) ? ui : withProgress(entry.ui, ui);
    if (isSameJson(next, entry.ui)) continue;
    revised.set(entry, entryOf({ ...next, id: ui.id || entry.ui.id }, entry));
    isEdit ||= entry === prompt && !isSameJson(next.parts, entry.ui.parts);
  }

  const dropped = prompt ? supersededAfter(prompt, stored, isEdit, intent) : new Set<Entry>();
  const entries = stored
    .filter((entry) => matched.has(entry) || !dropped.has(entry))
    .map((entry) => revised.get(entry) ?? entry);
  const lastMatchAt = matches.findLastIndex(Boolean);
  const view: Entry[] = [];
  for (const [index, ui] of given.entries()) {
    const entry = matches[index];
    if (entry) view.push(revised.get(entry) ?? entry);
    else view.push(insert(entries, ui, view.at(-1), index < lastMatchAt));
  }
  return { entries, view: view.map(({ ui }) => ui) };
}

export function hasReply(messages: readonly UiMessage[]): boolean {
  return messages.some(({ role }) => role === 'assistant');
}

/** A reply goes to its prompt, after any other reply to it. A prompt goes last, unless its list has put it earlier. */
export function insert(entries: Entry[], ui: UiMessage, previous: Entry | undefined, isBeforeKnown = false): Entry {
  let at = entries.length;
  if (isBeforeKnown || (previous && ui.role === 'assistant')) {
    at = previous ? entries.lastIndexOf(previous) + 1 : 0;
    while (!isBeforeKnown && entries[at]?.ui.role === 'assistant') at += 1;
  }
  const entry = entryOf(ui, { follows: entries[at - 1] === previous ? undefined : previous?.ui.id });
  entries.splice(at, 0, entry);
  return entry;
}

/** By id. The AI SDK leaves a reply's id empty unless it is told how to make one, and then its place must do. */
function match(stored: readonly Entry[], given: readonly UiMessage[]): (Entry | undefined)[] {
  const placesById = new Map<string, number[]>();
  for (const [place, { ui }] of stored.entries()) {
    if (ui.id && !placesById.get(ui.id)?.push(place)) placesById.set(ui.id, [place]);
  }
  const places = given.map(({ id }) => placesById.get(id)?.shift());
  const taken = new Set(places);
  for (const [index, { id, role }] of given.entries()) {
    const before = index === 0 ? -1 : places[index - 1];
    if (places[index] !== undefined || before === undefined || taken.has(before + 1)) continue;
    const next = stored[before + 1]?.ui;
    if (next?.role === role && (!id || !next.id)) places[index] = before + 1;
  }
  return places.map((place) => (place === undefined ? undefined : stored[place]));
}

/** What a new reply to `prompt` replaces: its replies, and what their readers have said since. */
function supersededAfter(prompt: Entry, stored: readonly Entry[], isEdit: boolean, intent: Intent): Set<Entry> {
  const dropped = new Set<Entry>();
  if (!isEdit && intent.trigger === 'submit-message' && intent.messageId !== prompt.ui.id) return dropped;
  // `regenerate()` without an id is about the client's last reply, so it has seen no later prompt.
  const isLastReply = intent.trigger === 'regenerate-message' && intent.messageId === undefined;
  const gone = new Set<string | undefined>();
  for (let place = stored.indexOf(prompt) + 1; place < stored.length; place += 1) {
    const entry = stored[place] as Entry;
    const before = stored[place - 1] as Entry;
    const { follows, ui } = entry;
    const isNext = follows === undefined ? before === prompt : follows === prompt.ui.id;
    const isLater = follows === undefined ? dropped.has(before) : gone.has(follows);
    if (ui.role === 'assistant' ? isNext || isLater : (isNext && isEdit) || (isLater && !isLastReply)) {
      dropped.add(entry);
      gone.add(ui.id);
    }
  }
  return dropped;
}

function saysEdit({ trigger, messageId }: Intent, { id }: UiMessage): boolean {
  return trigger === 'submit-message' && messageId === id;
}
