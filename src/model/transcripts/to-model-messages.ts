import { isRecord } from '../../input/options.js';
import { AI_SDK_PART, textOf, type Block, type ToolResultBlock } from '../messages.js';
import { writeContent, writeTranscript, type Transcript } from './transcript.js';

type TextPart = { type: 'text'; text: string };
type UserPart = TextPart | { type: 'file'; data: string; mediaType: string };
type AssistantPart =
  | UserPart
  | { type: 'reasoning'; text: string; providerOptions?: { anthropic: { signature: string } } }
  | { type: 'tool-call'; toolCallId: string; toolName: string; input: unknown };
type ToolOutput =
  | { type: 'text'; value: string }
  | { type: 'error-text'; value: string }
  | { type: 'content'; value: (TextPart | { type: 'image-data'; data: string; mediaType: string })[] };
type ResultPart = { type: 'tool-result'; toolCallId: string; toolName: string; output: ToolOutput };

/** Assignable to the AI SDK's `ModelMessage`. */
export type AiSdkMessage =
  | { role: 'system'; content: string }
  | { role: 'user'; content: string | UserPart[] }
  | { role: 'assistant'; content: string | AssistantPart[] }
  | { role: 'tool'; content: ResultPart[] };

/** Writes messages for the AI SDK's `streamText` and `generateText`. */
export function toModelMessages(transcript: Transcript): AiSdkMessage[] {
  return writeTranscript<AiSdkMessage>(transcript, 'toModelMessages', {
    system: (content) => ({ role: 'system', content }),
    user: writeUser,
    assistant: (blocks) => ({ role: 'assistant', content: writeContent(blocks.flatMap(assistantParts)) }),
    results: (results) => [{ role: 'tool', content: results.map(({ block, name }) => resultPart(block, name)) }],
  });
}

function writeUser(blocks: readonly Block[]): AiSdkMessage {
  const parts = blocks.flatMap(userParts);
  // Answers to approval requests came in a tool message, and are valid nowhere else.
  if (parts.length > 0 && parts.every((part) => (part.type as string) === 'tool-approval-response')) {
    return { role: 'tool', content: parts as unknown as ResultPart[] };
  }
  return { role: 'user', content: writeContent(parts) };
}

function userParts(block: Block): UserPart[] {
  if (block.t === 'text') return [{ type: 'text', text: block.text }];
  if (block.t === 'image') return [{ type: 'file', data: block.data, mediaType: block.mime }];
  const isKeptPart = block.t === 'opaque' && block.provider === AI_SDK_PART && isRecord(block.payload);
  return isKeptPart ? [block.payload as UserPart] : [];
}

function assistantParts(block: Block): AssistantPart[] {
  if (block.t === 'tool_call')
    return [{ type: 'tool-call', toolCallId: block.id, toolName: block.name, input: block.args }];
  if (block.t !== 'thinking') return userParts(block);
  const { text, signature } = block;
  return [{ type: 'reasoning', text, ...(signature && { providerOptions: { anthropic: { signature } } }) }];
}

function resultPart(block: ToolResultBlock, toolName = 'unknown'): ResultPart {
  return { type: 'tool-result', toolCallId: block.callId, toolName, output: outputOf(block) };
}

function outputOf({ content, isError }: ToolResultBlock): ToolOutput {
  if (isError) return { type: 'error-text', value: typeof content === 'string' ? content : textOf(content) };
  if (typeof content === 'string') return { type: 'text', value: content };
  return {
    type: 'content',
    value: content.map((block) =>
      block.t === 'text'
        ? { type: 'text', text: block.text }
        : { type: 'image-data', data: block.data, mediaType: block.mime },
    ),
  };
}
