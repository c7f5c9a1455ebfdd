import { hasCode, TansrSdkError } from '../errors.js';
import { fromOpenAiMessages, type Message } from '../index.js';
import { isRecord } from '../input/options.js';
import { ownMessages } from '../model/messages.js';

export interface Transcript {
  readonly title?: string;
  readonly system?: string;
  readonly messages: readonly Message[];
}

/** A JSON value, and where a person finds it. */
interface Item {
  readonly place: string;
  readonly value: unknown;
}

/**
 * A conversation is `{ messages }` or an array of messages. The text is one, an array of them, one a line, or one
 * message a line. All are checked before any is given.
 */
export function readTranscripts(bytes: Uint8Array): Transcript[] {
  const items = parse(decode(bytes));
  if (items.length === 0) throw invalid('The file', 'holds no conversation');
  if (!isMessage(items[0]?.value)) return items.map(toTranscript);
  // Each alone first, so that a bad one is named by its line.
  for (const { place, value } of items) convert(place, [value]);
  return [toTranscript({ place: 'The file', value: items.map(({ value }) => value) })];
}

function decode(bytes: Uint8Array): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    throw invalid('The file', 'is neither a tar export nor UTF-8 text. Save transcripts as UTF-8');
  }
}

function parse(text: string): Item[] {
  const lines = text
    .split(/\r\n?|\n/)
    .flatMap((line, index) => (line.trim() ? [{ line, place: `Line ${index + 1}` }] : []));
  const whole = parseJson(text);
  if ('value' in whole) {
    const place = lines.length === 1 ? (lines[0]?.place as string) : 'The file';
    if (!Array.isArray(whole.value) || isMessage(whole.value[0])) return [{ place, value: whole.value }];
    return whole.value.map((value: unknown, index) => ({ place: `Conversation ${index + 1}`, value }));
  }
  // A document that is spread over lines starts with none that stands alone.
  if (lines.length > 1 && !lines.slice(0, 2).some(({ line }) => /^\s*[[{]./.test(line) && 'value' in parseJson(line))) {
    const place =
      whole.position === undefined ? 'The file' : `Line ${text.slice(0, whole.position).split('\n').length}`;
    throw invalid(place, 'is not valid JSON');
  }
  return lines.map(({ line, place }) => {
    const parsed = parseJson(line);
    if ('value' in parsed) return { place, value: parsed.value };
    throw invalid(place, 'is not valid JSON');
  });
}

/** The parser's message quotes the text, so only its position is kept. */
function parseJson(text: string): { value: unknown } | { position: number | undefined } {
  try {
    return { value: JSON.parse(text) };
  } catch (error) {
    const position = /at position (\d+)/.exec((error as Error).message)?.[1];
    return { position: position === undefined ? undefined : Number(position) };
  }
}

function isMessage(value: unknown): boolean {
  return isRecord(value) && 'role' in value && !('messages' in value);
}

function toTranscript({ place, value }: Item): Transcript {
  const { messages, title } = isRecord(value) ? value : { messages: value, title: undefined };
  if (!Array.isArray(messages)) throw invalid(place, 'must be { "messages": [...] } or an array of messages');
  const transcript = convert(place, messages);
  if (transcript.messages.length === 0) throw invalid(place, 'has no user or assistant message');
  return { ...transcript, ...(typeof title === 'string' && { title }) };
}

function convert(place: string, list: unknown[]): Transcript {
  try {
    const { system, messages } = fromOpenAiMessages(list as Parameters<typeof fromOpenAiMessages>[0]);
    return { system, messages: ownMessages(messages, 'messages') };
  } catch (error) {
    if (!hasCode(error, 'invalid_options', 'limit_exceeded')) throw error;
    throw invalid(place, `is not an OpenAI transcript: ${error.message.replace(/\.$/, '')}`);
  }
}

function invalid(place: string, problem: string): TansrSdkError {
  return new TansrSdkError('transcript_invalid', `${place} ${problem}. Nothing was imported.`);
}
