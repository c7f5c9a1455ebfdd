import type { AgentInputItem } from '@openai/agents';
import { fromResponsesItems, toResponsesItems, type Json, type Message } from '../../index.js';
import { commonPrefix, isSameJson, type HeldSession } from '../shared/held-session.js';

/*
 * What the session must keep beside its items is a note: a message with one opaque block, which the converters skip.
 * Being in the history, a note is sealed, redacted and erased with it, and is written in the same commit as its items.
 */

const PROVIDER = 'tansr';

export interface Note {
  /** A run that waits for approvals. It counts only while it is the last message. */
  readonly runState?: Json;
  /** A transaction that was applied, and its id. */
  readonly operationId?: string;
  readonly transaction?: Json;
}

export function noteMessage(note: Note): Message {
  return { role: 'assistant', blocks: [{ t: 'opaque', provider: PROVIDER, payload: { agents: note as Json } }] };
}

export function noteIn(message: Message | undefined): Note | undefined {
  const block = message?.blocks[0];
  if (block?.t !== 'opaque' || block.provider !== PROVIDER) return undefined;
  return (block.payload as { agents?: Note } | null)?.agents;
}

export function itemsOf(messages: readonly Message[]): AgentInputItem[] {
  return toResponsesItems({ messages }, { dialect: 'agents' }) as AgentInputItem[];
}

export function messagesOf(items: readonly AgentInputItem[]): Message[] {
  return fromResponsesItems(items).messages;
}

/**
 * Makes `items` the session's items, where `stored` are those that it has. Only the messages from the first difference
 * on are written. The notes of transactions stay; a waiting run belongs to the history as it was, and goes.
 */
export async function replaceItems(
  held: HeldSession,
  stored: readonly AgentInputItem[],
  items: readonly AgentInputItem[],
  notes: readonly Message[] = [],
): Promise<void> {
  const common = commonPrefix(stored, items, isSameJson);
  if (common === stored.length) return held.append([...messagesOf(items.slice(common)), ...notes]);
  const history = held.messages();
  let start = history.length;
  let kept = stored.length;
  while (kept > common || noteIn(history[start - 1])) {
    start -= 1;
    kept -= itemsOf(history.slice(start, start + 1)).length;
  }
  const applied = history.slice(start).filter((message) => noteIn(message)?.operationId !== undefined);
  await held.replace([...messagesOf(items.slice(kept)), ...applied, ...notes], start);
}
