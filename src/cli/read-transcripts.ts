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
  const allLines = text.split(/\r\n?|\n/);
  const lines = allLines.flatMap((line, index) => (line.trim() ? [{ line, place: `Line ${index + 1}` }] : []));
  const whole = parseJson(text);
  if ('value' in whole) {
    const place = lines.length === 1 ? (lines[0]?.place as string) : 'The file';
    if (!Array.isArray(whole.value) || isMessage(whole.value[0])) return [{ place, value: whole.value }];
    return whole.value.map((value: unknown, index) => ({ place: `Conversation ${index + 1}`, value }));
  }
  // A document that is spread over lines starts with none that stands alone.
  const standsAlone = ({ line }: { line: string }): boolean => /^\s*[[{]/.test(line) && 'value' in parseJson(line);
  if (lines.length > 1 && !lines.slice(0, 2).some(standsAlone)) {
    throw whole.isCutShort
      ? invalid('The file', 'ends before its JSON does')
      : invalid(`Line ${firstBadLine(allLines)}`, 'is not valid JSON');
  }
  return lines.map(({ line, place }) => {
    const parsed = parseJson(line);
    if ('value' in parsed) return { place, value: parsed.value };
    throw invalid(place, 'is not valid JSON');
  });
}

/** The parser's message goes no further, because it quotes the text. */
function parseJson(text: string): { value: unknown } | { isCutShort: boolean } {
  try {
    return { value: JSON.parse(text) };
  } catch (error) {
    const { message } = error as Error;
    return { isCutShort: message.startsWith('Unexpected end') || message.includes(`at position ${text.length}`) };
  }
}

/** By halving, because the parser gives no position for an unexpected token. */
function firstBadLine(lines: readonly string[]): number {
  let bad = lines.length;
  for (let good = 0; good + 1 < bad;) {
    const middle = Math.floor((good + bad) / 2);
    const parsed = parseJson(`${lines.slice(0, middle).join('\n')}\n`);
    if ('value' in parsed || parsed.isCutShort) good = middle;
    else bad = middle;
  }
  return bad;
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
    const reason = error.message.replace('fromOpenAiMessages', 'messages').replace(/\.$/, '');
    throw invalid(place, `is not an OpenAI transcript: ${reason}`);
  }
}

function invalid(place: string, problem: string): TansrSdkError {
  return new TansrSdkError('transcript_invalid', `${place} ${problem}. Nothing was imported.`);
}
