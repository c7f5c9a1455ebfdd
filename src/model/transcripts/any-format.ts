import { invalidOption, isRecord } from '../../input/options.js';
import { readAnthropicMessages } from './anthropic.js';
import { readModelMessages } from './from-model-messages.js';
import { readResponsesItems } from './from-responses-items.js';
import { readOpenAiMessages } from './openai.js';
import {
  isSystem,
  joinSystem,
  readContent,
  systemTextOf,
  textAt,
  type Fields,
  type ReadTranscript,
} from './transcript.js';
import { readUiMessages } from './ui-messages.js';

export type ConversationFormat = 'openai-chat' | 'openai-responses' | 'ai-sdk' | 'ai-sdk-ui' | 'anthropic';

interface Reader {
  readonly title: string;
  readonly read: (list: unknown, call: string) => ReadTranscript;
  /** Whether a message, with these parts, can be of no other format. */
  readonly owns: (message: Fields, parts: readonly Fields[]) => boolean;
}

const typed = (pattern: RegExp) => (part: Fields) => pattern.test(String(part.type));

const READERS: Record<ConversationFormat, Reader> = {
  'openai-chat': {
    title: 'OpenAI chat messages',
    read: readOpenAiMessages,
    owns: (message, parts) =>
      ['tool_calls', 'tool_call_id', 'function_call', 'reasoning_content'].some((field) => message[field]) ||
      parts.some((part) => part.type === 'image_url' || (part.type === 'file' && isRecord(part.file))),
  },
  'openai-responses': {
    title: 'OpenAI Responses items',
    read: readResponsesItems,
    owns: (message, parts) =>
      (typeof message.type === 'string' && message.role === undefined) ||
      parts.some(typed(/^(input_(text|image|file)|output_text)$/)),
  },
  'ai-sdk': {
    title: 'AI SDK model messages',
    read: readModelMessages,
    owns: (message, parts) =>
      [message, ...parts].some((it) => it.providerOptions) ||
      parts.some((part) => typed(/^(tool-|reasoning|custom$)/)(part) || 'mediaType' in part || 'image' in part),
  },
  'ai-sdk-ui': { title: 'AI SDK UI messages', read: readUiMessages, owns: (message) => Array.isArray(message.parts) },
  anthropic: {
    title: 'Anthropic messages',
    read: readAnthropicMessages,
    owns: (_message, parts) =>
      parts.some(
        (part) =>
          typed(/tool_use$|tool_result$|^(redacted_)?thinking$/)(part) ||
          isRecord(part.source) ||
          Array.isArray(part.citations),
      ),
  },
};

/** Known by a conversation, or by one of its messages. Read as another format, each would lose most of its content. */
const UNREAD: Record<string, (item: Fields) => boolean> = {
  'a ChatGPT export': (item) => isRecord(item.mapping),
  'a Claude.ai export': (item) => Array.isArray(item.chat_messages),
  "Gemini's contents": (item) =>
    Array.isArray(item.contents) || recordsOf(item.parts).some((part) => !('type' in part)),
  "Bedrock's Converse messages": (item) =>
    recordsOf(item.content).some(
      (part) => !('type' in part) && ['text', 'toolUse', 'toolResult'].some((it) => it in part),
    ),
  "LangChain's messages": (item) => 'lc' in item || item.type === 'human' || item.type === 'ai',
  "version 4 of the AI SDK's UI messages": (item) =>
    'toolInvocations' in item || recordsOf(item.parts).some((part) => 'toolInvocation' in part),
};

/**
 * Reads a conversation in whichever known format it is: a list of messages, or a request's body with `messages`,
 * `input` or `items`, and perhaps `system` or `instructions`. All system messages are joined into `system`.
 */
export function fromAnyMessages(
  conversation: unknown,
  path = 'fromAnyMessages',
): ReadTranscript & { format: ConversationFormat } {
  const body = isRecord(conversation) ? conversation : { messages: conversation };
  const list = listOf(body);
  const items = recordsOf(list);
  const [unread] = Object.entries(UNREAD).find(([, holds]) => holds(body) || items.some(holds)) ?? [];
  if (unread)
    throw invalidOption(path, `looks like ${unread}, which cannot be read. Convert it to one of: ${titlesOf(READERS)}`);
  if (!list) throw invalidOption(path, 'must be an array of messages, or an object with messages, input or items');

  const format = formatOf(items, path);
  const { system, messages } = READERS[format].read(list, path);
  const given = readContent(body.system ?? body.instructions ?? [], `${path}.system`, (part, at) => ({
    text: textAt(part.text, `${at}.text`),
  }));
  const texts = [
    ...given.map(({ text }) => text),
    ...(system === undefined ? [] : [system]),
    ...messages.filter(isSystem).map(systemTextOf),
  ];
  return { format, system: joinSystem(texts), messages: messages.filter((message) => !isSystem(message)) };
}

function listOf({ messages, input, items, output }: Fields): unknown[] | undefined {
  const list = messages ?? items ?? (typeof input === 'string' ? [{ role: 'user', content: input }] : input);
  // A logged call of the Responses API has its reply beside its input.
  return Array.isArray(list) ? [...(list as unknown[]), ...(input ? recordsOf(output) : [])] : undefined;
}

function formatOf(items: readonly Fields[], path: string): ConversationFormat {
  const owners = Object.entries(READERS).filter(([, { owns }]) => items.some((it) => owns(it, recordsOf(it.content))));
  if (owners.length > 1) {
    throw invalidOption(path, `mixes formats (${titlesOf(Object.fromEntries(owners))}). Convert it to one of them`);
  }
  // Plain text is the same in all of them.
  return (owners[0]?.[0] as ConversationFormat | undefined) ?? 'openai-chat';
}

function titlesOf(readers: Record<string, Reader>): string {
  return Object.values(readers)
    .map(({ title }) => title)
    .join(', ');
}

function recordsOf(list: unknown): Fields[] {
  return Array.isArray(list) ? list.filter(isRecord) : [];
}
