import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { http, HttpResponse } from 'msw';
import { setupServer } from 'msw/node';
import { transcripts as source } from '../../scripts/transcripts.mjs';
import { createNodeCacheHost } from '../../src/extensions/index.js';
import { createFileSessionStore, defineTool, fromOpenAiMessages, toOpenAiMessages } from '../../src/index.js';
import { temporaryDirectory, testKey } from '../support/basics.js';
import { callDelta, delta, sse, violationOf } from '../support/model-endpoint.js';

const lines = readFileSync(source.path, 'utf8').trim().split('\n');
const transcripts = lines.map((line, index) => [index, JSON.parse(line).messages]);
const baseUrl = 'http://model.test';
const server = setupServer();
/** For a recording that stops where the model is next to speak. */
const lastWord = { role: 'assistant', content: 'Goodbye.' };

console.info(`Replaying ${source.name}: ${source.path}`);

beforeAll(() => server.listen({ onUnhandledFrame: 'error' }));
afterAll(() => server.close());

/** Arguments are kept as values, so the spaces in their JSON are not. */
const comparable = (messages) =>
  JSON.parse(JSON.stringify(messages), (name, value) => (name === 'arguments' ? JSON.parse(value) : value));

test.each(transcripts)('transcript %i replays over HTTP, with a restart half-way', async (_index, recorded) => {
  expect(comparable(toOpenAiMessages(fromOpenAiMessages(recorded)))).toEqual(comparable(recorded));
  const bodies = [];
  server.resetHandlers(
    http.post(`${baseUrl}/v1/chat/completions`, async ({ request }) => {
      bodies.push(await request.text());
      const body = JSON.parse(bodies.at(-1));
      const message = violationOf(body);
      if (message) return HttpResponse.json({ error: { message } }, { status: 400 });
      const { content, tool_calls = [] } = recorded[body.messages.length] ?? lastWord;
      const calls = tool_calls.map((it, index) => callDelta(index, it.id, it.function.name, it.function.arguments));
      const events = sse(delta({ content }), ...calls, delta({}, calls.length > 0 ? 'tool_calls' : 'stop'));
      return new HttpResponse(events, { headers: { 'content-type': 'text/event-stream' } });
    }),
  );
  const results = recorded.filter(({ role }) => role === 'tool');
  const custom = [...new Set(results.map(({ name }) => name))].map((name) =>
    defineTool({ name, description: name, readOnly: true, handler: () => results.shift().content }),
  );
  const { system } = fromOpenAiMessages(recorded);
  const prompts = recorded.filter(({ role }) => role === 'user');
  const half = Math.ceil(prompts.length / 2);
  const directory = temporaryDirectory();
  const openStore = () => createFileSessionStore({ dir: join(directory, 'store'), key: testKey() });

  for (const part of [prompts.slice(0, half), prompts.slice(half)]) {
    const host = createNodeCacheHost({
      store: openStore(),
      cache: { directory: join(directory, 'cache'), key: testKey() },
    });
    const settings = { token: 'test', baseUrl, system, tools: { custom } };
    const session = await host.open({ mode: 'auto', sessionId: 's', session: settings });
    for (const { content } of part) expect((await session.run(content)).reason).toBe('completed');
    expect((await session.closeAsync()).status).toBe('completed');
    await host.dispose();
  }

  const ending = recorded.at(-1).role === 'assistant' ? [] : [lastWord];
  const { messages } = await openStore().get('s');
  expect(comparable(toOpenAiMessages({ system, messages }))).toEqual(comparable([...recorded, ...ending]));
  expect(bodies[0]).toContain('"prompt_cache_key"');
  for (const [index, later] of bodies.slice(1).entries()) {
    const earlierMessages = JSON.stringify(JSON.parse(bodies[index]).messages).slice(0, -1);
    const [before, after] = bodies[index].split(earlierMessages);
    expect(later.startsWith(before + earlierMessages) && later.endsWith(after)).toBe(true);
  }
});
