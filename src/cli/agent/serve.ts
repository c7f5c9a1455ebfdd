import { createHash, timingSafeEqual } from 'node:crypto';
import { startServer, type Server } from '../../serve/index.js';
import { describeError, EXIT, usageError } from '../exit.js';
import { count, note } from '../output.js';
import type { AgentOptions } from './assembly.js';
import { runFrontEnd } from './command.js';

export interface ServeOptions extends AgentOptions {
  readonly host: string;
  readonly port: number;
  readonly graceMs: number;
}

/** One token is one end user. An app with many calls `startServer` with its own `authenticate`. */
export async function serve(options: ServeOptions): Promise<void> {
  const token = process.env.TANSR_SERVE_TOKEN ?? '';
  if (!/^[!-~]{16,}$/.test(token)) {
    throw usageError('TANSR_SERVE_TOKEN must be set to a secret of 16 or more ASCII characters, without spaces.');
  }
  const expected = digest(token);
  const isBearer = (request: Request): boolean => {
    const given = /^Bearer +(\S+)$/i.exec(request.headers.get('authorization') ?? '')?.[1];
    return given !== undefined && timingSafeEqual(digest(given), expected);
  };

  let server: Server | undefined;
  await runFrontEnd(options, {
    async work(assembly, stop) {
      server = await startServer({
        host: options.host,
        port: options.port,
        authenticate: (request) => (isBearer(request) ? { endUserId: 'bearer' } : null),
        createSession: ({ mode, sessionId, endUserId }) => assembly.open({ mode, sessionId, endUserId }),
        onError: (error) => note(describeError(error)),
      });
      process.stdout.write(`Listening on ${server.url}\n`);
      await stop.requested();
      note('Stopping: new work is refused.');
      return EXIT.done;
    },
    stopping: () => ({ servers: server, graceMs: options.graceMs }),
    ended({ servers }) {
      const { length } = servers.flatMap(({ interrupted }) => interrupted);
      if (length > 0) note(`Interrupted ${count(length, 'turn')}. --grace-ms allows more time.`);
    },
  });
}

/** Of one length whatever the token's, as `timingSafeEqual` needs. */
function digest(token: string): Buffer {
  return createHash('sha256').update(token).digest();
}
