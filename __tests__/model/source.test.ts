import { once } from 'node:events';
import { createAnthropic } from '@ai-sdk/anthropic';
import { createOpenAICompatible } from '@ai-sdk/openai-compatible';
import { expect, test } from '@jest/globals';
import { checkOptions } from '../../src/input/options.js';
import { streamWithRetry } from '../../src/model/retry.js';
import { modelRules, resolveModel } from '../../src/model/source.js';
import { assistant, collect, gate, user } from '../support/basics.js';
import { callDelta, delta, modelEndpoint, refuse, say, stream } from '../support/model-endpoint.js';

const token = 'sk-secret-1234';
const image = { t: 'image', mime: 'image/png', data: 'AAAA' };
const call = (id, args = {}) => ({ t: 'tool_call', id, name: 'look', args });
const result = (callId, content = 'ok') => ({ t: 'tool_result', callId, content });

function ask(source, { messages = [user('Hi')], ...options } = {}) {
  const { client, model } = resolveModel(source, 'test');
  const request = { model, system: 'Be brief.', messages, tools: [], maxTokens: undefined };
  return collect(streamWithRetry(client, request, { signal: new AbortController().signal, ...options }));
}

function promptCache() {
  const rejected = new Set();
  return { key: 'k1', isRejectedBy: (name) => rejected.has(name), rememberRejection: (name) => rejected.add(name) };
}

test.each([
  [{ token }, 'baseUrl'],
  [{ baseUrl: 'http://127.0.0.1' }, 'token'],
  [{ model: 'small' }, 'model'],
  [{ token, client: { stream() {} } }, 'token'],
  [{ model: { specificationVersion: 'v1', provider: 'p', doStream() {} } }, 'model.specificationVersion'],
])('a wrong model source is refused by name: %j', (options, name) => {
  expect(() => {
    checkOptions('test', options, modelRules);
    resolveModel(options, 'test');
  }).toThrow(`test.${name} `);
});

test('thinking, text, parallel calls and usage arrive as events', async () => {
  const usage = { prompt_tokens: 9, completion_tokens: 3, prompt_tokens_details: { cached_tokens: 0 } };
  const { baseUrl, requests } = await modelEndpoint((response) => {
    const calls = [
      callDelta(0, 'a', 'look', '{"x"'),
      callDelta(1, 'b', 'look', '{}'),
      callDelta(0, undefined, undefined, ':1}'),
    ];
    stream(response, delta({ reasoning_content: 'Hm' }), delta({ content: 'Yes' }), ...calls, {
      ...delta({}, 'tool_calls'),
      usage,
    }).end();
  });
  const events = await ask({ token: async () => token, baseUrl: `${baseUrl}?v=1` }, { requestId: 'r1' });
  expect(events.filter(({ t }) => t.endsWith('_delta'))).toEqual([
    { t: 'thinking_delta', index: 0, text: 'Hm' },
    { t: 'text_delta', index: 1, text: 'Yes' },
    { t: 'tool_args_delta', index: 2, json: '{"x":1}' },
    { t: 'tool_args_delta', index: 3, json: '{}' },
  ]);
  expect(events.at(-1)).toEqual({
    t: 'message_stop',
    stopReason: 'tool_use',
    usage: { inputTokens: 9, outputTokens: 3, cachedInputTokens: 0 },
  });
  expect(requests[0]).toMatchObject({
    url: '/v1/chat/completions?v=1',
    headers: { authorization: `Bearer ${token}`, 'idempotency-key': 'r1' },
    body: { model: 'default' },
  });
});

test('cached tokens are absent where the provider does not report them', async () => {
  const usage = { prompt_tokens: 9, completion_tokens: 3 };
  const { baseUrl } = await modelEndpoint((response) => stream(response, { ...delta({}, 'stop'), usage }).end());
  expect((await ask({ token, baseUrl })).at(-1).usage).toEqual({ inputTokens: 9, outputTokens: 3 });
});

test('429 and 5xx are retried under the same id, a bounded number of times', async () => {
  const { baseUrl, requests } = await modelEndpoint((response, _request, index) =>
    refuse(response, index % 2 ? 503 : 429, 'later', { 'retry-after': '0' }),
  );
  expect(await ask({ token, baseUrl }, { requestId: 'r1' })).toMatchObject([{ kind: 'server_error', retryAfterMs: 0 }]);
  expect(requests.map(({ headers }) => headers['idempotency-key'])).toEqual(['r1', 'r1', 'r1', 'r1']);
});

test('an error after output is not retried', async () => {
  const { baseUrl, requests } = await modelEndpoint((response) =>
    stream(response, delta({ content: 'Half' }), { error: { message: `overloaded ${token}` } }).end(),
  );
  expect((await ask({ token, baseUrl })).at(-1)).toMatchObject({ t: 'error', kind: 'server_error' });
  expect(requests).toHaveLength(1);
});

test.each([
  [401, 'bad key', 'unauthorized'],
  [400, 'maximum context length is 8', 'context_length_exceeded'],
  [400, 'max_tokens is wrong', 'invalid_request'],
  [429, 'insufficient_quota', 'quota_exceeded'],
  [307, 'moved', 'redirected'],
])('a %i (%s) is named, asked once, and quotes no token', async (status, words, kind) => {
  const { baseUrl, requests } = await modelEndpoint((response, { headers }) =>
    refuse(response, status, `${words} ${headers.authorization}`, { location: '/elsewhere' }),
  );
  const events = await ask({ token, baseUrl }, { promptCache: promptCache() });
  expect(events).toMatchObject([{ kind, message: expect.stringContaining(`HTTP ${status}`) }]);
  expect(JSON.stringify(events)).not.toContain('secret');
  expect(requests).toHaveLength(1);
});

test('a stalled stream times out and its connection is closed', async () => {
  const closings = [];
  const { baseUrl } = await modelEndpoint((response, _request, index) => {
    if (index === 0) say(response, 'Loaded');
    else closings.push(once(stream(response, delta({ content: 'Half' })), 'close'));
  });
  await ask({ token, baseUrl });
  expect((await ask({ token, baseUrl, stallTimeoutMs: 500 })).at(-1)).toMatchObject({ kind: 'timeout' });
  await Promise.all(closings);
});

test('an abort closes the connection and is no error', async () => {
  const arrived = gate();
  const { baseUrl } = await modelEndpoint((response) => arrived.open({ closed: once(response, 'close') }));
  const controller = new AbortController();
  const events = ask({ token, baseUrl }, { signal: controller.signal });
  const { closed } = await arrived.opened;
  controller.abort();
  expect(await events).toEqual([]);
  await closed;
});

test.each([
  ['an endpoint', (baseUrl) => ({ token, baseUrl })],
  ["the app's own model", (baseURL) => ({ model: createOpenAICompatible({ name: 'my-llm', baseURL })('m') })],
])('%s that rejects the cache key is asked again without it, and that is remembered', async (_name, sourceAt) => {
  const { baseUrl, requests } = await modelEndpoint((response, { body }) =>
    body.prompt_cache_key ? refuse(response, 400, 'Unknown field prompt_cache_key') : say(response, 'Hi'),
  );
  const options = { promptCache: promptCache() };
  expect((await ask(sourceAt(baseUrl), options)).at(-1).t).toBe('message_stop');
  await ask(sourceAt(baseUrl), options);
  expect(requests.map(({ body }) => body.prompt_cache_key)).toEqual(['k1', undefined, undefined]);
});

const untidy = [
  user('One'),
  { role: 'assistant', blocks: [] },
  user('Two'),
  { role: 'assistant', blocks: [{ t: 'thinking', text: 'unsigned' }, call('a:1', '{"cut'), call('a:1'), call('b')] },
  { role: 'user', blocks: [{ t: 'text', text: 'Also' }, result('a:1', [image]), result('a:1', ''), result('stray')] },
  assistant('First'),
  assistant('Second'),
  user(''),
  { role: 'assistant', blocks: [{ t: 'thinking', text: 'signed', signature: 'sig' }, call('b')] },
  { role: 'user', blocks: [result('b')] },
];

test('an untidy history is a request that a strict endpoint takes, and its prefix keeps its bytes', async () => {
  const { baseUrl, requests } = await modelEndpoint((response) => say(response, 'Hi'));
  for (const messages of [untidy.slice(0, 5), untidy]) {
    expect((await ask({ token, baseUrl }, { messages })).at(-1).t).toBe('message_stop');
  }
  const [earlier, later] = requests.map(({ text }) => text);
  expect(earlier).toContain('"url":"data:image/png;base64,AAAA"');
  const prefix = earlier.slice(0, earlier.lastIndexOf(']'));
  expect(later.slice(0, prefix.length)).toBe(prefix);
});

test('Anthropic gets breakpoints, unique ids and signed thinking, and gives signatures and usage', async () => {
  const { baseUrl, requests } = await modelEndpoint(
    (response) =>
      stream(
        response,
        { type: 'message_start', message: { usage: { input_tokens: 2, cache_read_input_tokens: 8 } } },
        { type: 'content_block_start', index: 0, content_block: { type: 'thinking', thinking: '' } },
        { type: 'content_block_delta', index: 0, delta: { type: 'signature_delta', signature: 'new' } },
        { type: 'content_block_stop', index: 0 },
        { type: 'message_delta', delta: { stop_reason: 'end_turn' }, usage: { output_tokens: 1 } },
        { type: 'message_stop' },
      ).end(),
    () => undefined,
  );
  const model = createAnthropic({ apiKey: token, baseURL: baseUrl })('claude-sonnet-4-5');
  const events = await ask({ model }, { messages: untidy, promptCache: promptCache() });
  expect(events).toContainEqual({ t: 'block_stop', index: 0, providerOptions: { anthropic: { signature: 'new' } } });
  expect(events.at(-1).usage).toEqual({ inputTokens: 10, outputTokens: 1, cachedInputTokens: 8 });
  const { system, messages } = requests[0].body;
  const blocks = [...system, ...messages.flatMap(({ content }) => content)];
  expect(blocks.filter((it) => it.cache_control).map((it) => it.text ?? it.content)).toEqual([
    'Be brief.',
    '(empty)',
    'ok',
  ]);
  expect(blocks.filter((it) => it.type === 'tool_use').map((it) => it.id)).toEqual(['a_1', 'a_1_2', 'b', 'b_2']);
  expect(blocks.filter((it) => it.type === 'thinking')).toEqual([
    { type: 'thinking', thinking: 'signed', signature: 'sig' },
  ]);
});

test.each([
  ['v2', 'AAAA', 'stop', { inputTokens: 4, outputTokens: 1 }],
  [
    'v4',
    { type: 'data', data: 'AAAA' },
    { unified: 'stop' },
    { inputTokens: { total: 4 }, outputTokens: { total: 1 } },
  ],
])('a %s model is spoken to in its own shapes', async (specificationVersion, data, finishReason, usage) => {
  let sent;
  const doStream = async ({ prompt }) => {
    sent = prompt[1].content[0].data;
    return { stream: ReadableStream.from([{ type: 'finish', finishReason, usage }]) };
  };
  const model = { specificationVersion, provider: 'p', modelId: 'm', doStream };
  const events = await ask({ model }, { messages: [{ role: 'user', blocks: [image] }] });
  expect(sent).toEqual(data);
  expect(events.at(-1)).toEqual({
    t: 'message_stop',
    stopReason: 'end_turn',
    usage: { inputTokens: 4, outputTokens: 1 },
  });
});
