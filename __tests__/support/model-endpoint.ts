import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterEach } from '@jest/globals';

const servers = [];

afterEach(() => {
  for (const server of servers.splice(0)) server.close().closeAllConnections();
});

/** A loopback model endpoint. `answer(response, request, index)` is reached only by requests that `check` passes. */
export async function modelEndpoint(answer, check = violationOf) {
  const requests = [];
  const server = createServer((incoming, response) => {
    void (async () => {
      const text = Buffer.concat(await incoming.toArray()).toString();
      const request = { url: incoming.url, headers: incoming.headers, text, body: JSON.parse(text) };
      requests.push(request);
      const violation = check(request.body);
      if (violation) refuse(response, 400, violation);
      else answer(response, request, requests.length - 1);
    })();
  });
  servers.push(server);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return { baseUrl: `http://127.0.0.1:${server.address().port}`, requests };
}

/** Why a strict Chat Completions endpoint would refuse `body`, if it would. */
export function violationOf(body) {
  if (/\\ud[89a-f]/i.test(JSON.stringify(body).replaceAll('\\\\', ''))) return 'half a surrogate pair';
  const unanswered = new Set();
  for (const [index, message] of body.messages.entries()) {
    if (message.role === 'tool') {
      if (!unanswered.delete(message.tool_call_id)) return 'a result without a call';
      if (typeof message.content !== 'string') return 'a result that is not text';
      continue;
    }
    if (unanswered.size > 0) return 'a call without a result';
    if (message.role === body.messages[index - 1]?.role) return 'roles must alternate';
    if (!message.content?.length && !message.tool_calls) return 'an empty message';
    for (const call of message.tool_calls ?? []) {
      if (unanswered.has(call.id)) return 'an id used twice';
      if (!call.function.arguments.startsWith('{')) return 'arguments that are not an object';
      unanswered.add(call.id);
    }
  }
  return unanswered.size > 0 ? 'a call without a result' : undefined;
}

export const sse = (...events) => events.map((event) => `data: ${JSON.stringify(event)}\n\n`).join('');
export const delta = (fields, finish_reason = null) => ({ choices: [{ index: 0, delta: fields, finish_reason }] });
export const callDelta = (index, id, name, args) =>
  delta({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: args } }] });

/** Starts a stream and leaves it open. */
export function stream(response, ...events) {
  response.writeHead(200, { 'content-type': 'text/event-stream' }).write(sse(...events));
  return response;
}

export const say = (response, content) => stream(response, delta({ content }), delta({}, 'stop')).end();

export function refuse(response, status, message, headers = {}) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(JSON.stringify({ error: { message } }));
}
