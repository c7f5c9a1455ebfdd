import { readFileSync } from 'node:fs';
import { fromOpenAiMessages } from '@tansr/sdk';

/** One `{ "messages": [...] }` a line, in OpenAI's chat format. */
export function readTranscripts(file) {
  const lines = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(file)).split('\n');
  const transcripts = lines.flatMap((line, index) => {
    if (line.trim() === '') return [];
    try {
      const input = JSON.parse(line).messages;
      return [{ sessionId: `line-${index + 1}`, input, ...fromOpenAiMessages(input) }];
    } catch (error) {
      throw new Error(`Line ${index + 1} of ${file}: ${error.message}`, { cause: error });
    }
  });
  if (transcripts.length === 0) throw new Error(`${file} holds no transcript.`);
  return transcripts;
}

/** A turn runs from one prompt to the next. */
export function turnsOf(messages) {
  const turns = [];
  for (const message of messages) {
    const isPrompt = message.role === 'user' && !message.blocks.some(({ t }) => t === 'tool_result');
    if (isPrompt || turns.length === 0) turns.push([]);
    turns.at(-1).push(message);
  }
  return turns;
}

/** What OpenAI-format messages say, apart from how it is spelled: text as parts, or spaces in JSON arguments. */
export function substanceOf(messages) {
  return messages.map(({ role, content, tool_calls: calls, tool_call_id: callId }) => ({
    role: role === 'developer' ? 'system' : role,
    text: Array.isArray(content) ? content.map((part) => part.text ?? '').join('') : (content ?? ''),
    calls: (calls ?? []).map(({ id, function: call }) => ({ id, name: call.name, args: parsed(call.arguments) })),
    callId,
  }));
}

function parsed(text) {
  try {
    return JSON.parse(text || '{}');
  } catch {
    return text;
  }
}
