// The server runs in a process of its own, so that its memory holds nothing of the clients.
import { fork } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { createFileSessionStore } from '../dist/index.js';
import { createNodeArchiveHost, createNodeCacheHost, shutdown } from '../dist/extensions/index.js';
import { startServer } from '../dist/serve/index.js';

const SESSIONS = 500;
const DELTAS = 100;
// Memory grows by design until the replay buffers are full. At this size the early turns fill them.
const REPLAY_BYTES = 32 * 1024;
const EARLY_TURNS = 3;
const TURNS = 15;
const SELF = fileURLToPath(import.meta.url);

export default async function () {
  const dir = mkdtempSync(join(tmpdir(), 'tansr-bench-'));
  const child = fork(SELF, ['serve', dir], { execArgv: ['--expose-gc'] });
  const exited = once(child, 'exit');
  const ask = async (question) => {
    child.send(question);
    const died = exited.then(([code]) => Promise.reject(new Error(`The server exited with ${code}`)));
    return (await Promise.race([once(child, 'message'), died]))[0];
  };
  try {
    const url = await ask('start');
    const clients = await Promise.all(Array.from({ length: SESSIONS }, () => connect(url)));
    const memoryAfter = async (turns) => {
      for (let turn = 0; turn < turns; turn += 1) await Promise.all(clients.map((takeTurn) => takeTurn()));
      return ask('measure');
    };
    const peer = await memoryAfter(EARLY_TURNS);
    const ours = await memoryAfter(TURNS - EARLY_TURNS);
    const status = await ask('stop');
    if (status !== 'completed') throw new Error(`The server stopped as ${status}`);
    return [
      {
        work:
          `Live memory of a server with ${SESSIONS} streaming sessions on both hosts, after ${TURNS} turns ` +
          `of ${DELTAS} deltas each (\`replayBytes\` ${REPLAY_BYTES / 1024} KiB)`,
        beside: `the same server after ${EARLY_TURNS} turns`,
        ours,
        peer,
        unit: 'MiB',
        ratio: ours / peer,
        target: { atMost: 1.2 },
      },
    ];
  } finally {
    child.kill();
    await exited;
    rmSync(dir, { recursive: true, force: true });
  }
}

/** Opens a session and its stream. Gives a function that takes one turn, and checks that every event came, in order. */
async function connect(url) {
  const post = async (path, body) => {
    const response = await fetch(`${url}/v2/sessions${path}`, { method: 'POST', body: JSON.stringify(body) });
    if (!response.ok) throw new Error(await response.text());
    return response.json();
  };
  const { sessionId } = await post('', {});
  const stream = await fetch(`${url}/v2/sessions/${sessionId}/events`);
  // Piped at once: fetch cancels an unread body when its response is collected.
  const events = eventsOf(stream.body.pipeThrough(new TextDecoderStream()));
  let seq = 0;
  return async () => {
    await post(`/${sessionId}/messages`, { prompt: 'Go on' });
    let deltas = 0;
    for (let type; type !== 'turn.completed';) {
      const { value: event } = await events.next();
      if (event?.seq !== ++seq) throw new Error(`Event ${seq} is missing`);
      type = event.type;
      if (type === 'msg.text.delta') deltas += 1;
    }
    if (deltas !== DELTAS) throw new Error(`A turn had ${deltas} deltas`);
  };
}

async function* eventsOf(texts) {
  let rest = '';
  for await (const text of texts) {
    const lines = (rest + text).split('\n');
    rest = lines.pop();
    for (const line of lines) if (line.startsWith('data: ')) yield JSON.parse(line.slice('data: '.length));
  }
}

function serve(dir) {
  const key = { id: 'bench', bytes: randomBytes(32) };
  const store = createFileSessionStore({ dir: join(dir, 'store'), key });
  const archive = createNodeArchiveHost({ store, archive: { directory: join(dir, 'archive'), key } });
  const cache = createNodeCacheHost({ store, cache: { directory: join(dir, 'cache'), key } });
  const client = {
    async *stream() {
      for (let index = 0; index < DELTAS; index += 1) {
        await setImmediate(); // So that the sessions' streams interleave.
        yield { t: 'text_delta', index: 0, text: 'word' };
      }
      yield { t: 'message_stop', stopReason: 'end_turn' };
    },
  };
  let server;
  const answers = {
    async start() {
      server = await startServer({
        port: 0,
        replayBytes: REPLAY_BYTES,
        authenticate: () => ({ endUserId: 'bench' }),
        createSession: (request) => cache.open({ ...request, session: { client, hosts: [archive] } }),
      });
      return server.url;
    },
    async measure() {
      await Promise.all(cache.sessions().map((session) => session.drain()));
      globalThis.gc();
      await setImmediate();
      globalThis.gc();
      const { heapUsed, external } = process.memoryUsage();
      return (heapUsed + external) / 2 ** 20;
    },
    async stop() {
      await server.drain();
      const { status } = await server.settleResources();
      await server.close();
      await shutdown({ hosts: [archive, cache] });
      return status;
    },
  };
  process.on('message', async (question) => process.send(await answers[question]()));
}

if (process.argv[1] === SELF && process.argv[2] === 'serve') serve(process.argv[3]);
