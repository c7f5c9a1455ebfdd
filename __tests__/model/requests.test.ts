import { createAnthropic } from '@ai-sdk/anthropic';
import { expect, test } from '@jest/globals';
import { createFileSessionStore, createSession, defineTool } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { temporaryDirectory, user } from '../support/basics.js';
import { withSortedKeys } from '../support/foreign-messages.js';
import { callDelta, delta, modelEndpoint, refuse, say, stream } from '../support/model-endpoint.js';

const pdf = { t: 'file', mime: 'application/pdf', data: 'JVBERi0=', name: 'a.pdf' };
const sentPdf = { type: 'file', file: { filename: 'a.pdf', file_data: 'data:application/pdf;base64,JVBERi0=' } };
const toolsGiving = (result) => ({
  custom: [defineTool({ name: 'look', description: 'Looks.', readOnly: true, handler: () => result })],
});

/** Plays `deltas` for a first prompt, and sends another after a restart, from a store that reorders keys. */
async function converse(deltas, { prompt = 'One', ...settings } = {}) {
  const { baseUrl, requests } = await modelEndpoint((response, _request, index) =>
    index === 0 ? stream(response, ...deltas, delta({}, 'stop')).end() : say(response, 'Done'),
  );
  const options = { token: 'test', baseUrl, tools: toolsGiving('Seen'), ...settings };
  const store = createFileSessionStore({ dir: temporaryDirectory() });
  const first = await createSession({ ...options, store, sessionId: 's' });
  await first.run(prompt);
  await first.closeAsync();
  const stored = withSortedKeys((await store.get('s')).messages);
  const second = await createSession({ ...options, initialMessages: stored });
  await second.run('Two');
  await second.closeAsync();
  return { requests, stored, sent: requests.at(-1).body.messages };
}

test.each(['reasoning_content', 'reasoning'])(
  'an endpoint gets its %s back in that field, with or without a call',
  async (field) => {
    const { sent } = await converse([delta({ [field]: 'H' }), delta({ [field]: 'm' }), delta({ content: 'Yes' })]);
    expect(sent[1]).toEqual({ role: 'assistant', content: 'Yes', [field]: 'Hm' });
  },
);

test('empty reasoning comes back too', async () => {
  const { sent } = await converse([delta({ reasoning_content: '' }), callDelta(0, 'c', 'look', '{}')]);
  expect(sent[1].reasoning_content).toBe('');
});

test('reasoning details come back whole, and their text is stored once', async () => {
  const piece = (fields) => ({ type: 'reasoning.text', index: 0, format: 'claude', ...fields });
  const sealed = { type: 'reasoning.encrypted', index: 1, data: 'sealed' };
  const { sent, stored } = await converse([
    ...['Pond', 'ering'].map((text) => delta({ reasoning: text, reasoning_details: [piece({ text })] })),
    delta({ reasoning_details: [piece({ signature: 'signed' }), sealed] }),
    callDelta(0, 'c', 'look', '{}'),
  ]);
  expect(sent[1].reasoning_details).toEqual([piece({ text: 'Pondering', signature: 'signed' }), sealed]);
  expect(JSON.stringify(stored).match(/Pondering/g)).toHaveLength(1);
});

test("Gemini's signature on a call comes back through a compatible endpoint", async () => {
  const extra_content = { google: { thought_signature: 'signed' } };
  const call = { index: 0, id: 'c', function: { name: 'look', arguments: '{}' }, extra_content };
  const { sent } = await converse([delta({ tool_calls: [call] })]);
  expect(sent[1].tool_calls[0].extra_content).toEqual(extra_content);
});

test.each(['{"z":1,"a":[{"y":2,"bb":3}]}', '{"aa":1,"b":2}'])(
  'the arguments %s keep their bytes through a store that reorders keys',
  async (args) => {
    const { requests, sent } = await converse([callDelta(0, 'c', 'look', args)]);
    const [, before, after] = requests.map(({ text }) => text);
    expect(sent[1].tool_calls[0].function.arguments).toBe(args);
    expect(after).toContain(before.slice(0, before.indexOf('],"tools"')));
  },
);

test("a file in a prompt or in a tool's result is stored and sent", async () => {
  const prompt = [{ t: 'text', text: 'Read' }, pdf];
  const { sent, stored } = await converse([callDelta(0, 'c', 'look', '{}')], {
    prompt,
    tools: toolsGiving({ content: [pdf] }),
  });
  expect([stored[0].blocks[1], stored[2].blocks[0].content]).toEqual([pdf, [pdf]]);
  expect([sent[0].content[1], sent[3].content]).toEqual([sentPdf, [sentPdf]]);
});

test('temperature and providerOptions reach an endpoint, and our own notes do not', async () => {
  const providerOptions = { openaiCompatible: { reasoningEffort: 'low', top_k: 5 } };
  const prompt = [{ t: 'text', text: 'One', providerOptions: { openaiCompatible: { name: 'ada' } } }];
  const { requests } = await converse([delta({ reasoning: 'Hm', content: 'Yes' })], {
    prompt,
    temperature: 0,
    providerOptions,
  });
  expect(requests[1].body).toMatchObject({ temperature: 0, reasoning_effort: 'low', top_k: 5 });
  expect(requests[1].body.messages[0].name).toBe('ada');
  expect(requests[1].text).not.toContain('tansr');
});

const formatOne = [
  user('One'),
  {
    role: 'assistant',
    blocks: [
      { t: 'thinking', text: 'Signed', signature: 'one' },
      { t: 'opaque', provider: 'anthropic.messages', payload: { redactedData: 'sealed' } },
      { t: 'thinking', text: 'Beside a call' },
      { t: 'tool_call', id: 'c', name: 'look', args: {} },
      { t: 'opaque', provider: 'endpoint.chat', payload: { thoughtSignature: 'two' } },
    ],
  },
  { role: 'user', blocks: [{ t: 'tool_result', callId: 'c', content: 'Seen' }] },
  {
    role: 'assistant',
    blocks: [
      { t: 'thinking', text: 'Alone' },
      { t: 'text', text: 'Done' },
    ],
  },
];

async function firstRequest(sourceAt, initialMessages) {
  const { baseUrl, requests } = await modelEndpoint(
    (response) => refuse(response, 401, 'Enough'),
    () => undefined,
  );
  const session = await createSession({ ...sourceAt(baseUrl), tools: toolsGiving('Seen'), initialMessages });
  await session.run('Two');
  await session.closeAsync();
  return requests[0].body.messages;
}

test("format 1's signatures go to the provider that gave them, and to no other", async () => {
  const claude = await firstRequest(
    (baseURL) => ({ model: createAnthropic({ apiKey: 'test', baseURL })('claude-sonnet-4-5') }),
    formatOne,
  );
  expect(claude[1].content).toEqual([
    { type: 'thinking', thinking: 'Signed', signature: 'one' },
    { type: 'redacted_thinking', data: 'sealed' },
    { type: 'tool_use', id: 'c', name: 'look', input: {} },
  ]);
  const compatible = await firstRequest((baseUrl) => ({ token: 'test', baseUrl }), formatOne);
  expect(compatible[1]).toMatchObject({
    reasoning_content: 'Beside a call',
    tool_calls: [{ extra_content: { google: { thought_signature: 'two' } } }],
  });
  expect(compatible[3]).toEqual({ role: 'assistant', content: 'Done' });
});

test("a client's providerOptions, signatures and files are kept", async () => {
  const [begun, ended] = [{ mine: { at: 'start' } }, { mine: { at: 'stop' } }];
  const events = [
    { t: 'signature_delta', index: 0, text: 'signed' },
    { t: 'block_start', index: 1, block: { t: 'text', text: 'See', providerOptions: begun } },
    { t: 'block_stop', index: 1, providerOptions: ended },
    { t: 'block_start', index: 2, block: { ...pdf, providerOptions: begun } },
    { t: 'message_stop', stopReason: 'end_turn', providerOptions: ended },
  ];
  const session = await createSession({ client: scriptedModel([events]) });
  await session.run('Hi');
  await session.closeAsync();
  expect(session.messages()[1]).toEqual({
    role: 'assistant',
    blocks: [
      { t: 'thinking', text: '', signature: 'signed' },
      { t: 'text', text: 'See', providerOptions: ended },
      { ...pdf, providerOptions: begun },
    ],
    providerOptions: ended,
  });
});

test.each([
  [{ ...user('Hi'), providerOptions: [] }, '[0].providerOptions must be an object'],
  [
    { role: 'user', blocks: [{ ...pdf, providerOptions: { openai: 'x' } }] },
    'blocks[0].providerOptions.openai must be an object',
  ],
])('providerOptions of the wrong shape are refused by name: %j', async (message, words) => {
  await expect(createSession({ initialMessages: [message] })).rejects.toThrow(words);
});
