// A stand-in for a model, on loopback: it asks for one refund, and then reports how that went.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

/** Gives the base URL of a Chat Completions endpoint, which does not keep the process alive. */
export async function startRefundModel() {
  const server = createServer((request, response) => void answer(request, response));
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${server.address().port}/v1`;
}

async function answer(request, response) {
  const { messages, stream } = await json(request);
  const last = messages.at(-1);
  const call = { index: 0, id: `call-${messages.length}`, type: 'function' };
  const message =
    last.role === 'tool'
      ? { role: 'assistant', content: `The shop says: ${last.content}` }
      : { role: 'assistant', tool_calls: [{ ...call, function: { name: 'refund', arguments: '{"order":"A-17"}' } }] };
  const choice = { index: 0, finish_reason: message.tool_calls ? 'tool_calls' : 'stop' };
  response.writeHead(200, { 'content-type': stream ? 'text/event-stream' : 'application/json', connection: 'close' });
  if (stream) response.end(`data: ${JSON.stringify({ choices: [{ ...choice, delta: message }] })}\n\ndata: [DONE]\n\n`);
  else response.end(JSON.stringify({ id: `reply-${messages.length}`, choices: [{ ...choice, message }] }));
}
