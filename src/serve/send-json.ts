import type { ServerResponse } from 'node:http';
import { pipeline } from 'node:stream/promises';
import { PIECE_BYTES, STALLED_HEARTBEATS } from './event-writer.js';
import type { Settings } from './options.js';

/**
 * Answers with `body`, encoded only as fast as the reader takes it, so that a slow one costs a piece and not a copy.
 * Resolves when it has gone, or the connection is cut: by the reader, for its stalling, or by `signal`.
 */
export async function sendJson(
  response: ServerResponse,
  body: object,
  { heartbeatMs }: Settings,
  signal: AbortSignal,
): Promise<void> {
  response.writeHead(200, { 'content-type': 'application/json', 'cache-control': 'no-store' });
  response.setTimeout(Math.min(heartbeatMs * STALLED_HEARTBEATS, 2 ** 31 - 1), () => response.destroy());
  await pipeline(inPieces(tokensOf(body)), response, { signal }).catch(() => response.destroy());
}

function* inPieces(tokens: Iterable<string>): Generator<string> {
  let piece = '';
  for (const token of tokens) {
    piece += token;
    if (piece.length < PIECE_BYTES) continue;
    yield piece;
    piece = '';
  }
  yield piece;
}

/** One message may be most of a history, so long strings are cut too. Half a surrogate pair is escaped, and rejoins. */
function* tokensOf(value: unknown): Generator<string> {
  if (typeof value === 'string' && value.length > PIECE_BYTES) {
    yield '"';
    for (let start = 0; start < value.length; start += PIECE_BYTES) {
      yield JSON.stringify(value.slice(start, start + PIECE_BYTES)).slice(1, -1);
    }
    yield '"';
  } else if (typeof value === 'object' && value !== null) {
    const isList = Array.isArray(value);
    let separator = '';
    yield isList ? '[' : '{';
    for (const [name, member] of Object.entries(value)) {
      if (member === undefined) continue;
      yield isList ? separator : `${separator}${JSON.stringify(name)}:`;
      yield* tokensOf(member);
      separator = ',';
    }
    yield isList ? ']' : '}';
  } else {
    yield JSON.stringify(value);
  }
}
