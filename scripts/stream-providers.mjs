// Which of the AI SDK's providers reads a recorded stream, and how that stream travels.
import { crc32 } from 'node:zlib';
import { createAmazonBedrock } from '@ai-sdk/amazon-bedrock';
import { createAnthropic } from '@ai-sdk/anthropic';
import { createDeepSeek } from '@ai-sdk/deepseek';
import { createGoogleGenerativeAI } from '@ai-sdk/google';
import { createGroq } from '@ai-sdk/groq';
import { createOpenAI } from '@ai-sdk/openai';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { createXai } from '@ai-sdk/xai';

/** By the start of the file's name. Each takes the provider's settings, the model's name and the first event. */
const MODELS = {
  'amazon-bedrock': (settings) => createAmazonBedrock({ ...settings, region: 'local' })('anthropic.claude-sonnet-4-5'),
  anthropic: (settings, name) => createAnthropic(settings)(name),
  deepseek: (settings, name) => createDeepSeek(settings)(name),
  'google-interactions': (settings, name) => createGoogleGenerativeAI(settings).interactions(name),
  google: (settings, name) => createGoogleGenerativeAI(settings)(name),
  groq: (settings, name) => createGroq(settings)(name),
  compatible: (settings, name) => createOpenAICompatible({ ...settings, name: 'local' })(name),
  openai: (settings, name, first) => createOpenAI(settings)[first.choices ? 'chat' : 'responses'](name),
  xai: (settings, name, first) => createXai(settings)[first.choices ? 'chat' : 'responses'](name),
};

/** The replies of a file, which may hold several in a row. */
export function repliesOf(text) {
  const replies = [];
  for (const line of text.split('\n').filter((it) => it.trim())) {
    const event = JSON.parse(line);
    const begins =
      event.messageStart || /^(message_start|(response|interaction)\.created)$/.test(event.type ?? event.event_type);
    if (begins || replies.length === 0) replies.push([]);
    replies.at(-1).push(event);
  }
  return replies;
}

/** A model that plays `replies` in turn and then refuses, with the bodies of its requests. Nothing leaves the process. */
export function replaying(fileName, replies) {
  const provider = Object.keys(MODELS).find((prefix) => fileName.startsWith(prefix));
  if (!provider) throw new Error(`Its name must start with one of: ${Object.keys(MODELS).join(', ')}`);
  const requests = [];
  const fetch = async (_url, { body }) => {
    const reply = replies[requests.push(body) - 1];
    if (!reply) return Response.json({ error: { message: 'No more replies' } }, { status: 401 });
    if (provider === 'amazon-bedrock') return new Response(Buffer.concat(reply.map(bedrockFrame)));
    const events = reply.map((event) => `data: ${JSON.stringify(event)}\n\n`);
    return new Response(events.join(''), { headers: { 'content-type': 'text/event-stream' } });
  };
  const [[first]] = replies;
  const name = (first.message ?? first.response ?? first.interaction ?? first).model ?? first.modelVersion ?? 'model';
  let ids = 0;
  const settings = { apiKey: 'test', baseURL: 'http://127.0.0.1/v1', fetch, generateId: () => `id${ids++}` };
  return { model: MODELS[provider](settings, name, first), requests };
}

/** AWS's event stream: two lengths and their checksum, the headers, the payload, and a checksum of all that. */
function bedrockFrame(event) {
  const [[type, payload]] = Object.entries(event);
  const headers = Buffer.concat([header(':message-type', 'event'), header(':event-type', type)]);
  const body = Buffer.from(JSON.stringify(payload));
  const prelude = withChecksum(Buffer.concat([word(headers.length + body.length + 16), word(headers.length)]));
  return withChecksum(Buffer.concat([prelude, headers, body]));
}

function header(name, value) {
  const STRING = 7;
  return Buffer.from([name.length, ...Buffer.from(name), STRING, 0, value.length, ...Buffer.from(value)]);
}

function withChecksum(bytes) {
  return Buffer.concat([bytes, word(crc32(bytes))]);
}

function word(number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(number);
  return bytes;
}
