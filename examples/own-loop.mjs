// The AI SDK runs the agent loop; a session with no model gives it history, an archive, a cache and a clean shutdown.
import { randomBytes } from 'node:crypto';
import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fromModelMessages, toModelMessages } from '@tansr/sdk';
import { createHosts } from '@tansr/sdk/extensions';
import { simulateReadableStream, streamText, tool } from 'ai';
import { MockLanguageModelV3 } from 'ai/test';
import { z } from 'zod';

const MAX_STEPS = 5;
const directory = await mkdtemp(join(tmpdir(), 'own-loop-'));
const key = { id: 'example', bytes: randomBytes(32) };
const sessionId = 'weather';
let lookups = 0;

try {
  // The second run is a restart: it finds the history, and the tool's answer in the cache.
  for (const run of [1, 2]) console.log(`Run ${run}: ${await runApp('How warm is Oslo?')}`);
} finally {
  await rm(directory, { recursive: true });
}

async function runApp(question) {
  const hosts = createHosts({ directory, key });
  const session = await hosts.open({ sessionId });

  const weather = tool({
    inputSchema: z.object({ city: z.string() }),
    execute: ({ city }) => hosts.cache.entries({ sessionId }).getOrCompute(`weather:${city}`, lookUpWeather),
  });
  const answer = await session.turn(async (turn) => {
    await turn.add(fromModelMessages([{ role: 'user', content: question }]).messages);
    // One step a call: each is saved before the next starts, and `response.messages` is the same in `ai` 6 and 7.
    for (let step = 1; ; step += 1) {
      const reply = streamText({
        model: offlineModel(),
        messages: toModelMessages({ messages: session.messages() }),
        tools: { weather },
        abortSignal: turn.signal,
      });
      const { messages } = await reply.response;
      await turn.add(fromModelMessages(messages).messages, { usage: await reply.usage });
      if (messages.at(-1)?.role !== 'tool' || step === MAX_STEPS) return reply.text;
    }
  });

  await session.drain();
  const { records } = await hosts.archive.readArchiveRecords({ sessionId });
  const saved = `History: ${session.messages().length} messages, archive: ${records.length} turns`;
  const { status } = await hosts.shutdown();
  return `${answer} ${saved}, lookups: ${lookups}, shutdown: ${status}`;
}

function lookUpWeather() {
  lookups += 1;
  return { degrees: 4 };
}

/** Stands in for a provider's model, so that this runs without an account. */
function offlineModel() {
  const call = [{ type: 'tool-call', toolCallId: 'call_1', toolName: 'weather', input: '{"city":"Oslo"}' }];
  const answer = [
    { type: 'text-start', id: 't' },
    { type: 'text-delta', id: 't', delta: 'It is 4 degrees in Oslo.' },
    { type: 'text-end', id: 't' },
  ];
  return new MockLanguageModelV3({
    async doStream({ prompt }) {
      const [parts, unified] = prompt.at(-1).role === 'tool' ? [answer, 'stop'] : [call, 'tool-calls'];
      const finish = { type: 'finish', finishReason: { unified }, usage: { inputTokens: {}, outputTokens: {} } };
      return { stream: simulateReadableStream({ chunks: [...parts, finish] }) };
    },
  });
}
