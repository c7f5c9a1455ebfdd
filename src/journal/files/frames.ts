import { crc32 } from 'node:zlib';
import { writeAt } from './disk.js';

// The format of a shared log's file.

/** Whole lines, and where they belong. */
export interface Piece {
  /** Of the session's directory. */
  readonly name: string;
  readonly position: number;
  readonly bytes: Buffer;
}

/** Where a frame lies. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** The length and the CRC-32 of the rest: the name, the position, the member and the bytes. Erasing spares these two. */
const HEAD_BYTES = 8;
const POSITION_START = HEAD_BYTES + 16;
const POSITION_BYTES = 5;
const MEMBER_START = POSITION_START + POSITION_BYTES;
const BYTES_START = MEMBER_START + 1;

/** `member` says which of the media that share the file it is for. */
export function frameOf({ name, position, bytes }: Piece, member: number): Buffer {
  const frame = Buffer.allocUnsafe(BYTES_START + bytes.length);
  frame.write(name, HEAD_BYTES, 'hex');
  frame.writeUIntLE(position, POSITION_START, POSITION_BYTES);
  frame[MEMBER_START] = member;
  frame.set(bytes, BYTES_START);
  frame.writeUInt32LE(frame.length, 0);
  frame.writeUInt32LE(crc32(frame.subarray(HEAD_BYTES)), 4);
  return frame;
}

/** That member's. A frame that does not check was erased, or never acknowledged. */
export function piecesIn(frames: Buffer, member: number): (Piece & Span)[] {
  const pieces: (Piece & Span)[] = [];
  for (let end = 0; frames.length - end > BYTES_START && frames.readUInt32LE(end) > BYTES_START;) {
    const start = end;
    end += frames.readUInt32LE(start);
    const frame = frames.subarray(start, end);
    if (frame[MEMBER_START] !== member || crc32(frame.subarray(HEAD_BYTES)) !== frame.readUInt32LE(4)) continue;
    pieces.push({
      name: frame.toString('hex', HEAD_BYTES, POSITION_START),
      position: frame.readUIntLE(POSITION_START, POSITION_BYTES),
      bytes: frame.subarray(BYTES_START),
      start,
      end,
    });
  }
  return pieces;
}

/** The caller syncs the file. */
export function eraseFrames(fd: number, spans: readonly Span[]): void {
  for (const { start, end } of spans) writeAt(fd, start + HEAD_BYTES, Buffer.alloc(end - start - HEAD_BYTES));
}
