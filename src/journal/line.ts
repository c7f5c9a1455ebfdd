import { crc32 } from 'node:zlib';
import { TansrSdkError } from '../errors.js';

/**
 * The one stored format. Every record and document is a line of JSON:
 *
 *     {"v":2,"seq":7,"prev":"<crc of line 6>","data":<JSON>,"at":<microseconds>,"crc":"<crc of all before this field>"}
 *
 * `at` stands last and has a fixed width, so that a log's end tells when it last changed. Format 1 has none.
 * A sealed record has `"sealed":"<base64>"` for `data`. A line can be checked alone, and against its neighbour.
 */
export const FORMAT_VERSION: number = 2;

/** What a record must follow: the one before it. */
export interface Link {
  readonly sequence: number;
  readonly checksum: string;
}

export const START: Link = { sequence: 0, checksum: '00000000' };

export interface Line extends Link {
  readonly previousChecksum: string;
  readonly sealed: boolean;
  readonly bytes: Buffer;
  /** Where the JSON, or the base64 inside its quotes, lies in `bytes`. */
  readonly start: number;
  readonly end: number;
}

export const HEAD_BYTES: number = 64;
const HEAD = /^\{"v":[12],"seq":(\d{1,15}),"prev":"([\da-f]{8})","(data":|sealed":")/;
/** Formatting a 32-bit number costs more than finding a record's checksum. */
const HEX = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));
const TAIL_BYTES = ',"crc":"00000000"}'.length;
const TIME_DIGITS = 16;
const TIME_BYTES = ',"at":'.length + TIME_DIGITS;
const VERSION_OFFSET = '{"v":'.length;
const FIRST_VERSION_BYTE = '1'.charCodeAt(0);
/** As much of a line's end as `timeOf` needs. */
export const TIMED_TAIL_BYTES: number = TIME_BYTES + TAIL_BYTES;
const TIMED_TAIL = /^,"at": *(\d+),"crc":"[\da-f]{8}"\}$/;

/** The line after `previous`. `payload` is JSON, or base64 if `sealed`. */
export function encodeLine(previous: Link, payload: string, sealed: boolean, atMs: number): Link & { bytes: Buffer } {
  const sequence = previous.sequence + 1;
  const field = sealed ? `"sealed":"${payload}"` : `"data":${payload}`;
  const head = `{"v":${FORMAT_VERSION},"seq":${sequence},"prev":"${previous.checksum}"`;
  const at = String(Math.max(0, Math.round(atMs * 1000))).padStart(TIME_DIGITS);
  const bytes = Buffer.from(`${head},${field},"at":${at},"crc":"00000000"}`, sealed ? 'latin1' : 'utf8');
  const checksum = checksumOf(bytes);
  bytes.write(checksum, bytes.length - 10, 'latin1');
  return { sequence, checksum, bytes };
}

/** `undefined` if the bytes are not a whole line with its checksum. */
export function decodeLine(bytes: Buffer): Line | undefined {
  const head = parseHead(bytes);
  if (!head || bytes.length < head[0].length + TAIL_BYTES) return undefined;
  const checksum = checksumOf(bytes);
  if (bytes.toString('latin1', bytes.length - TAIL_BYTES) !== `,"crc":"${checksum}"}`) return undefined;
  const sealed = head[3] !== 'data":';
  return {
    sequence: Number(head[1]),
    previousChecksum: head[2] as string,
    checksum,
    sealed,
    bytes,
    start: head[0].length,
    end:
      bytes.length - (bytes[VERSION_OFFSET] === FIRST_VERSION_BYTE ? TAIL_BYTES : TIMED_TAIL_BYTES) - (sealed ? 1 : 0),
  };
}

/** The sequence that a line's first `HEAD_BYTES` claim, unchecked. */
export function sequenceOf(bytes: Buffer): number | undefined {
  const head = parseHead(bytes);
  return head ? Number(head[1]) : undefined;
}

/** Whether a line's first bytes claim that it is sealed. */
export function isSealed(bytes: Buffer): boolean {
  return parseHead(bytes)?.[3] === 'sealed":"';
}

/** How the line before this one ends, by its first bytes. */
export function endBefore(bytes: Buffer): string {
  return `"crc":"${parseHead(bytes)?.[2]}"}`;
}

/** The milliseconds that a line's end claims, unchecked. `undefined` for format 1, or where it is torn. */
export function timeOf(bytes: Buffer): number | undefined {
  const digits = TIMED_TAIL.exec(bytes.toString('latin1', Math.max(0, bytes.length - TIMED_TAIL_BYTES)))?.[1];
  return digits === undefined ? undefined : Number(digits) / 1000;
}

/** A document is a first line that stands alone. */
export function encodeDocument(value: object): string {
  return encodeLine(START, JSON.stringify(value), false, 0).bytes.toString();
}

/** `undefined` if it is damaged. */
export function decodeDocument<T>(document: string): T | undefined {
  const line = decodeLine(Buffer.from(document.trim()));
  return line && !line.sealed ? (JSON.parse(line.bytes.toString('utf8', line.start, line.end)) as T) : undefined;
}

export function isCurrentFormat(document: string): boolean {
  return document.startsWith(`{"v":${FORMAT_VERSION},`);
}

function parseHead(bytes: Buffer): RegExpExecArray | null {
  const text = bytes.toString('latin1', 0, HEAD_BYTES);
  const head = HEAD.exec(text);
  const version = head ? FORMAT_VERSION : Number(/^\{"v":(\d{1,9}),/.exec(text)?.[1]);
  if (version > FORMAT_VERSION) {
    throw new TansrSdkError(
      'format_unsupported',
      `The data is in format ${version}, and this version of the library reads up to ${FORMAT_VERSION}. Upgrade it.`,
    );
  }
  return head;
}

function checksumOf(bytes: Buffer): string {
  const crc = crc32(new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length - TAIL_BYTES));
  return `${HEX[crc >>> 24]}${HEX[(crc >>> 16) & 255]}${HEX[(crc >>> 8) & 255]}${HEX[crc & 255]}`;
}
