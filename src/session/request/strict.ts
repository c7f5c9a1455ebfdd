import { textOf, toolCallsOf, type Block, type Message, type ToolResultBlock } from '../../model/messages.js';
import { isMedia } from './media.js';
import { paragraphOf, said } from './plain-text.js';

/** Mistral's rule, which satisfies everyone else's. */
const CALL_ID = /^[a-zA-Z0-9]{9}$/;

/**
 * Rewrites messages, in order, for the strictest endpoints, and loses nothing: the user speaks first, ids are unique
 * and nine letters or digits, no result is empty, and only the assistant speaks after a result.
 */
export class StrictOrder {
  readonly #usedIds = new Set<string>();
  /** The last reply's calls that have no result yet. */
  #openCalls: { readonly id: string; readonly sentId: string }[] = [];
  #last: 'nothing' | 'calls' | 'words' = 'nothing';

  next(message: Message): Message[] {
    return message.role === 'assistant' ? this.#reply(message) : this.#answers(message);
  }

  #reply(message: Message): Message[] {
    if (toolCallsOf(message).length === 0 && !textOf(message.blocks).trim()) return [message];
    const opening = this.#last === 'nothing' ? [said('user', '[The conversation begins.]')] : [];
    this.#openCalls = [];
    const blocks = message.blocks.map((block) => {
      if (block.t !== 'tool_call') return block;
      const sentId = this.#freshId(block.id);
      this.#openCalls.push({ id: block.id, sentId });
      return { ...block, id: sentId };
    });
    this.#last = this.#openCalls.length > 0 ? 'calls' : 'words';
    return [...opening, { ...message, blocks }];
  }

  #answers(message: Message): Message[] {
    const results: ToolResultBlock[] = [];
    const rest: Block[] = [];
    for (const block of message.blocks) {
      if (block.t !== 'tool_result') {
        rest.push(block);
        continue;
      }
      const position = this.#openCalls.findIndex(({ id }) => id === block.callId);
      const [call] = position < 0 ? [] : this.#openCalls.splice(position, 1);
      // Clients send a result's images and files as the user's.
      const parts = typeof block.content === 'string' ? [] : block.content;
      const text = typeof block.content === 'string' ? block.content : textOf(parts);
      const content = text.trim() ? text : '(no text)';
      if (call) results.push({ ...block, callId: call.sentId, content });
      else rest.push({ t: 'text', text: paragraphOf({ ...block, content }, 'user') });
      rest.push(...parts.filter(isMedia));
    }
    const sent: Message[] = results.length > 0 ? [{ ...message, blocks: results }] : [];
    if (rest.length === 0) return sent;
    if (this.#last === 'calls') sent.push(said('assistant', '[No reply yet.]'));
    this.#last = 'words';
    this.#openCalls = [];
    return [...sent, { ...message, blocks: rest }];
  }

  #freshId(id: string): string {
    let fresh = id;
    for (let count = this.#usedIds.size; !CALL_ID.test(fresh) || this.#usedIds.has(fresh); count += 1) {
      fresh = `call${count.toString(36).padStart(5, '0')}`;
    }
    this.#usedIds.add(fresh);
    return fresh;
  }
}
