import { ownMessage, toolCallsOf, type Message, type ToolCallBlock, type ToolResultBlock } from '../model/messages.js';

const OUTCOME_UNKNOWN =
  'Tool call outcome unknown: it was cut off, and may or may not have taken effect. Check before you repeat it.';

export const NOT_RUN = 'The tool was not run: the turn was interrupted first.';

export function failedResult(call: ToolCallBlock, content: string = OUTCOME_UNKNOWN): ToolResultBlock {
  return { t: 'tool_result', callId: call.id, content, isError: true };
}

/** Results for the calls that the history ends without answering. Endpoints refuse a call that has none. */
export function answerStrandedCalls(history: readonly Message[]): Message[] {
  const index = history.findLastIndex((message) => message.role === 'assistant');
  const calls = index < 0 ? [] : toolCallsOf(history[index] as Message);
  if (calls.length === 0) return [];
  for (const block of history.slice(index + 1).flatMap((message) => message.blocks)) {
    const answered = block.t === 'tool_result' ? calls.findIndex((call) => call.id === block.callId) : -1;
    if (answered >= 0) calls.splice(answered, 1);
  }
  // Arguments that are kept as text never reach a tool.
  const blocks = calls.map((call) => failedResult(call, typeof call.args === 'string' ? NOT_RUN : OUTCOME_UNKNOWN));
  return blocks.length > 0 ? [ownMessage({ role: 'user', blocks }, 'history')] : [];
}
