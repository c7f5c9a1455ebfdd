import { hasCode, TansrSdkError } from '../../errors.js';
import { isRecord } from '../../input/options.js';
import { ownMessages, type Message } from '../../model/messages.js';
import { fromAnyMessages } from '../../model/transcripts/any-format.js';
import { FORMAT, type HistoryDetails, type SessionFacts } from './format.js';
import { asLine } from './schemas.js';

export interface Transcript {
  readonly title?: string;
  readonly system?: string;
  readonly messages: readonly Message[];
  /** Of a line of our own JSONL export, which says which session it is. */
  readonly exported?: SessionFacts & HistoryDetails;
  readonly archived?: readonly Message[];
}

/** A JSON value, and where a person finds it. */
interface Item {
  readonly place: string;
  readonly value: unknown;
}

/**
 * A conversation is whatever `fromAnyMessages` reads. The text is one, an array of them, one a line, or one
 * message a line. All are checked before any is given.
 */
export function readTranscripts(bytes: Buffer): Transcript[] {
  const items = parse(decode(bytes));
  if (items.length === 0) throw invalid('The file', 'holds no conversation');
  if (!isMessage(items[0]?.value)) return items.map(toTranscript);
  try {
    return [toTranscript({ place: 'The file', value: items.map(({ value }) => value) })];
  } catch (error) {
    const [, index] = /\bmessages\[(\d+)\]/.exec((error as Error).message) ?? [];
    const place = items[Number(index)]?.place;
    throw place ? new TansrSdkError('transcript_invalid', (error as Error).message.replace('The file', place)) : error;
  }
}

function decode(bytes: Buffer): string {
  if (bytes.toString('hex', 0, 4) === '504b0304')
    throw invalid('The file', 'is a zip, which cannot be read. Unpack it, and import the file of conversations');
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
  return (
    isRecord(value) &&
    ('role' in value || 'type' in value) &&
    !['messages', 'input', 'items'].some((list) => list in value)
  );
}

function toTranscript({ place, value }: Item): Transcript {
  const read = (conversation: unknown): Transcript => {
    const { system, messages } = fromAnyMessages(conversation, 'messages');
    return { system, messages: ownMessages(messages, 'messages') };
  };
  try {
    const { title, format, archived } = isRecord(value) ? value : ({} as Record<string, unknown>);
    const transcript = { ...read(value), ...(typeof title === 'string' && { title }) };
    if (format === FORMAT) {
      const { messages: _messages, archived: _archived, cache: _cache, ...facts } = value as Record<string, unknown>;
      return { ...transcript, exported: asLine(facts), archived: archived ? read(archived).messages : undefined };
    }
    if (transcript.messages.length === 0) throw invalid(place, 'has no user or assistant message');
    return transcript;
  } catch (error) {
    if (!hasCode(error, 'invalid_options', 'limit_exceeded')) throw error;
    throw invalid(place, `is not a transcript: ${error.message.replace(/\.$/, '')}`);
  }
}

function invalid(place: string, problem: string): TansrSdkError {
  return new TansrSdkError('transcript_invalid', `${place} ${problem}. Nothing was imported.`);
}
