import type { ServerResponse } from 'node:http';
import type { Reader } from './event-log.js';
import type { Settings } from './options.js';

/** What may wait for one reader, beyond a whole replay. */
const UNREAD_BYTES = 4 * 2 ** 20;
const STALLED_HEARTBEATS = 4;

/** Starts an SSE response. It never makes the session wait: a reader that falls behind is cut off, and may reconnect. */
export function openEventWriter(response: ServerResponse, { heartbeatMs, replayBytes }: Settings): Reader {
  const write = (frames: string): void => {
    if (response.writableLength > replayBytes + UNREAD_BYTES) response.destroy();
    if (!response.destroyed && !response.writableEnded) response.write(frames);
  };

  // It runs on after `end`, which a reader that has stopped reading would never let finish.
  let stalled = 0;
  const heartbeat = setInterval(() => {
    stalled = response.writableLength > 0 ? stalled + 1 : 0;
    if (stalled >= STALLED_HEARTBEATS) response.destroy();
    else write(': heartbeat\n\n');
  }, heartbeatMs).unref();
  response.on('drain', () => (stalled = 0));
  response.once('close', () => clearInterval(heartbeat));

  response.writeHead(200, {
    'content-type': 'text/event-stream; charset=utf-8',
    'cache-control': 'no-store, no-transform',
    'x-accel-buffering': 'no',
    connection: 'close',
  });
  write('retry: 1000\n\n');
  return { write, end: () => response.end() };
}
