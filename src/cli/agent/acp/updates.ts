import { randomUUID } from 'node:crypto';
import type { SessionUpdate, ToolCall } from '@agentclientprotocol/sdk';
import type { Message, SessionEvent, ToolCallBlock, ToolContent } from '../../../index.js';
import { toAcpContent, toAcpToolContent } from './content.js';

type Call = Pick<ToolCallBlock, 'id' | 'name' | 'args'>;

/** Tells a client what a session says and does, live or from its history. */
export class Updates {
  readonly #send: (update: SessionUpdate) => void;
  /** By the model's id. The client gets ids of ours: it needs them unique in the session, and models reuse theirs. */
  readonly #unanswered = new Map<string, ToolCall>();

  constructor(send: (update: SessionUpdate) => void) {
    this.#send = send;
  }

  show(event: SessionEvent): void {
    switch (event.type) {
      case 'msg.text.delta':
        return this.#send({ sessionUpdate: 'agent_message_chunk', content: { type: 'text', text: event.text } });
      case 'msg.thinking.delta':
        return this.#think(event.text);
      case 'session.warning':
        // Editors show thoughts apart from the reply, and hide standard error.
        return this.#think(`Warning: ${event.message}\n`);
      case 'tool.proposed':
        return this.#propose({ id: event.callId, name: event.name, args: event.args });
      case 'tool.started':
        return this.#start(event.callId);
      case 'tool.completed':
      case 'tool.failed':
        return this.#answer(event.callId, event.content, event.type === 'tool.failed');
      case 'turn.aborted':
        for (const callId of this.#unanswered.keys()) this.#answer(callId, 'The turn was interrupted.', true);
    }
  }

  replay(messages: readonly Message[]): void {
    for (const { role, blocks } of messages) {
      const sessionUpdate = role === 'user' ? 'user_message_chunk' : 'agent_message_chunk';
      for (const block of blocks) {
        if (block.t === 'text' || block.t === 'image' || block.t === 'file')
          this.#send({ sessionUpdate, content: toAcpContent(block) });
        else if (block.t === 'thinking') this.#think(block.text);
        else if (block.t === 'tool_call') this.#propose(block);
        else if (block.t === 'tool_result') this.#answer(block.callId, block.content, block.isError === true);
      }
    }
  }

  /** The call as the client was told of it; `undefined` for a sub-agent's, of which it hears nothing. */
  announced(call: Call): ToolCall | undefined {
    const toolCall = this.#unanswered.get(call.id);
    return toolCall?.rawInput === call.args ? toolCall : undefined;
  }

  #think(text: string): void {
    this.#send({ sessionUpdate: 'agent_thought_chunk', content: { type: 'text', text } });
  }

  #propose(call: Call): void {
    const toolCall = toToolCall(call);
    this.#unanswered.set(call.id, toolCall);
    this.#send({ sessionUpdate: 'tool_call', ...toolCall });
  }

  #start(callId: string): void {
    const toolCallId = this.#unanswered.get(callId)?.toolCallId;
    if (toolCallId) this.#send({ sessionUpdate: 'tool_call_update', toolCallId, status: 'in_progress' });
  }

  #answer(callId: string, content: ToolContent, isError: boolean): void {
    const toolCallId = this.#unanswered.get(callId)?.toolCallId;
    if (!toolCallId) return;
    this.#unanswered.delete(callId);
    const status = isError ? 'failed' : 'completed';
    this.#send({ sessionUpdate: 'tool_call_update', toolCallId, status, content: toAcpToolContent(content) });
  }
}

export function toToolCall({ name, args }: Call): ToolCall {
  return { toolCallId: randomUUID(), title: name, kind: 'other', status: 'pending', rawInput: args };
}
