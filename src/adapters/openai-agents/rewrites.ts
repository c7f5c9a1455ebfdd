import {
  protocol,
  UserError,
  type AgentInputItem,
  type SessionHistoryMutation,
  type SessionHistoryTransactionArgs,
} from '@openai/agents';
import type { Json } from '../../index.js';
import { isSameJson, type HeldSession } from '../shared/held-session.js';
import { itemsOf, messagesOf, noteIn, noteMessage, replaceItems } from './item-history.js';

/** The replacement takes the place of the first call with its id, and later ones go. */
export function mutated(items: AgentInputItem[], mutation: SessionHistoryMutation): AgentInputItem[] {
  if (mutation.type !== 'replace_function_call') {
    throw new UserError('This kind of history mutation is unknown. Upgrade @tansr/sdk.');
  }
  const isCall = (item: AgentInputItem): boolean => item.type === 'function_call' && item.callId === mutation.callId;
  const first = items.findIndex(isCall);
  return items.flatMap((item, index) => (index === first ? [mutation.replacement] : isCall(item) ? [] : [item]));
}

/** Checks and copies a transaction now, and gives what applies it, at most once, to a session. */
export function prepareTransaction(args: SessionHistoryTransactionArgs): (held: HeldSession) => Promise<void> {
  const { operationId, transaction: given } = args ?? {};
  if (typeof operationId !== 'string' || operationId.trim() === '') {
    throw new UserError('A history transaction needs an operationId that is not empty.');
  }
  if (given?.type !== 'append_items' && given?.type !== 'replace_suffix') {
    throw new UserError('A history transaction must be of type append_items or replace_suffix.');
  }
  const lists = given.type === 'append_items' ? [[], given.items] : [given.expectedSuffix, given.replacement];
  if (!lists.every((list) => Array.isArray(list) && list.every((item) => protocol.ModelItem.safeParse(item).success))) {
    throw new UserError('A history transaction must hold lists of valid items.');
  }
  const converted = lists.map(messagesOf);
  const [expected = [], added = []] = converted.map(itemsOf);
  // Whole, since a digest would outlive a redaction and let the text be guessed.
  const transaction = [given.type, ...converted] as unknown as Json;

  return async (held) => {
    const history = held.messages();
    const earlier = history.map(noteIn).find((note) => note?.operationId === operationId);
    if (earlier && isSameJson(earlier.transaction, transaction)) return;
    if (earlier) throw new UserError('This operationId was already used for a different history transaction.');
    const stored = itemsOf(history);
    const start = stored.length - expected.length;
    if (start < 0 || !isSameJson(stored.slice(start), expected)) {
      throw new UserError('The history does not end as the transaction expects. Nothing was changed.');
    }
    await replaceItems(
      held,
      stored,
      [...stored.slice(0, start), ...added],
      [noteMessage({ operationId, transaction })],
    );
  };
}
