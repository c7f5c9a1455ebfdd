import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout } from 'node:timers/promises';
import { afterEach } from '@jest/globals';
import { startServer } from '../../src/serve/index.js';
import { echo, world } from '../support/world.js';

const cleanups = [];

afterEach(async () => {
  for (const cleanup of cleanups.splice(0).reverse()) await cleanup();
});

export const afterTest = (cleanup) => cleanups.push(cleanup);

/** A server on both hosts. The bearer token is the user's name. `opened` lists the sessions that it was given. */
export async function serve({ app = world(), session = {}, ...options } = {}) {
  const opened = [];
  const server = await startServer({
    port: 0,
    authenticate(request) {
      const endUserId = request.headers.get('authorization')?.replace('Bearer ', '');
      return endUserId ? { endUserId } : null;
    },
    async createSession(request) {
      const one = await app.cache.open({ ...request, session: { client: echo(), hosts: [app.archive], ...session } });
      opened.push(one);
      return one;
    },
    ...options,
  });
  afterTest(async () => {
    await server.close();
    await server.settleResources({ timeoutMs: 2000, force: true });
  });
  return { app, server, opened, alice: clientOf(server.url, 'alice'), bob: clientOf(server.url, 'bob') };
}

export function clientOf(url, user) {
  const send = (method, path, { headers, ...init } = {}) =>
    fetch(`${url}/v2/sessions${path}`, { method, headers: { authorization: `Bearer ${user}`, ...headers }, ...init });
  const call = async (method, path, body) => {
    const response = await send(method, path, { body: JSON.stringify(body) });
    return { status: response.status, body: await response.json() };
  };
  return {
    send,
    call,
    create: async (body = {}) => (await call('POST', '', body)).body.sessionId,
    say: (id, prompt) => call('POST', `/${id}/messages`, { prompt }),
    async events(id, lastEventId) {
      const headers = lastEventId === undefined ? {} : { 'last-event-id': String(lastEventId) };
      return readerOf(await send('GET', `/${id}/events`, { headers }));
    },
    /** Asks for a stream or a history, waits for its first bytes, and reads no more. */
    async neverRead(id, route = 'events') {
      const socket = connect(Number(new URL(url).port), '127.0.0.1').on('error', () => {});
      afterTest(() => socket.destroy());
      socket.write(
        `GET /v2/sessions/${id}/${route} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer ${user}\r\n\r\n`,
      );
      await once(socket, 'readable');
      return socket;
    },
  };
}

/** `until(type)` gives the events up to the next of that type; with no type, up to the end. A comment is an event too. */
function readerOf(response) {
  const chunks = response.body?.getReader();
  const decoder = new TextDecoder();
  const frames = [];
  let rest = '';
  const next = async () => {
    while (frames.length === 0) {
      const { done, value } = await chunks.read();
      if (done) return undefined;
      const parts = (rest + decoder.decode(value, { stream: true })).split('\n\n');
      rest = parts.pop();
      frames.push(...parts.filter((part) => !part.startsWith('retry:')));
    }
    const frame = frames.shift();
    if (frame.startsWith(':')) return { type: 'comment' };
    const [, id, data] = /^(?:id: (\d+)\n)?data: ([^\n]*)$/.exec(frame);
    return { id: id && Number(id), ...JSON.parse(data) };
  };
  const until = async (type) => {
    const events = [];
    for (let event = await next(); event; event = await next()) {
      events.push(event);
      if (event.type === type) return events;
    }
    if (type) throw new Error(`The stream ended before ${type}.`);
    return events;
  };
  return { response, until, cancel: () => chunks.cancel() };
}

export const typesOf = (events) => events.map(({ type }) => type);

export const codeOf = ({ status, body }) => `${status} ${body.error?.code}`;

export async function closed(session) {
  if (!session.signal.aborted) await once(session.signal, 'abort');
}

/** Reads on, until the server has ended the connection. */
export async function bytesLeftIn(socket) {
  let sizeBytes = 0;
  socket.removeAllListeners('readable').on('data', (chunk) => (sizeBytes += chunk.length));
  await new Promise((resolve) => socket.resume().on('close', resolve));
  return sizeBytes;
}

/** For what the server notices by itself, and tells nobody. */
export async function eventually(holds) {
  while (!(await holds())) await setTimeout(10);
}
