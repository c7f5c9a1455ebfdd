import { expect, test } from '@jest/globals';
import { modelMessageSchema } from 'ai';
import { fromModelMessages, fromOpenAiMessages, toModelMessages, toOpenAiMessages } from '../../src/index.js';

const picture = (url) => ({ type: 'image_url', image_url: { url } });
const round = (name, args, content) => [
  {
    role: 'assistant',
    content: null,
    tool_calls: [{ id: 'c', type: 'function', function: { name, arguments: args } }],
  },
  { role: 'tool', tool_call_id: 'c', name, content },
];
const openAi = [
  { role: 'system', content: 'Be brief.' },
  { role: 'user', content: [{ type: 'text', text: 'See' }, picture('data:image/png;base64,AAAA')] },
  ...round('first', '{"id":12345678901234567890}', ''),
  ...round('second', '{"cut', [{ type: 'text', text: 'part' }, picture('data:image/png;base64,BBBB')]),
  ...round('third', '{"a":[1.5,"12345678901234567890"]}', 'ok'),
  { role: 'assistant', content: 'Done', reasoning_content: 'Hm' },
];

test('an OpenAI transcript survives the round trip', () => {
  const list = [...openAi, { role: 'user', content: [picture('https://example.com/a.png')] }];
  expect(toOpenAiMessages(fromOpenAiMessages(list))).toEqual(list);
});

test('a transcript survives the AI SDK format, in messages that its own schema takes', () => {
  const list = toModelMessages(fromOpenAiMessages(openAi));
  for (const message of list) modelMessageSchema.parse(message);
  expect(toOpenAiMessages(fromModelMessages(list))).toEqual(openAi);
});

test('developer messages join the system prompt', () => {
  expect(fromOpenAiMessages([openAi[0], { role: 'developer', content: 'Be kind.' }]).system).toBe(
    'Be brief.\n\nBe kind.',
  );
});

test('bytes become base64 and JSON results become text', () => {
  const output = { type: 'error-json', value: { a: 1 } };
  const { messages } = fromModelMessages([
    { role: 'user', content: [{ type: 'image', image: new Uint8Array(3), mediaType: 'image/png' }] },
    { role: 'tool', content: [{ type: 'tool-result', toolCallId: 'c', toolName: 'n', output }] },
  ]);
  expect(messages.flatMap(({ blocks }) => blocks)).toMatchObject([
    { t: 'image', mime: 'image/png', data: 'AAAA' },
    { t: 'tool_result', callId: 'c', content: '{"a":1}', isError: true },
  ]);
});

test.each([
  [null, '[1] must be an object'],
  [{ role: 'robot' }, '[1].role must be one of'],
  [{ role: 'user', content: 3 }, '[1].content must be'],
  [{ role: 'tool', content: '' }, '[1].tool_call_id must be a string'],
  [{ role: 'assistant', tool_calls: [{ id: 'c' }] }, '[1].tool_calls[0].function must be'],
])('a bad message is named by index and cause: %j', (message, words) => {
  expect(() => fromOpenAiMessages([openAi[0], message])).toThrow(words);
});

test("a tool's input and output are kept as the AI SDK sends them to the model", () => {
  const call = { toolCallId: 'c', toolName: 'orders' };
  const read = (value) =>
    fromModelMessages([
      { role: 'assistant', content: [{ type: 'tool-call', ...call, input: { since: new Date(0) } }] },
      { role: 'tool', content: [{ type: 'tool-result', ...call, output: { type: 'json', value } }] },
    ]).messages.map(({ blocks }) => blocks[0]);
  expect(read({ at: new Date(0), mean: NaN })).toMatchObject([
    { args: { since: '1970-01-01T00:00:00.000Z' } },
    { content: '{"at":"1970-01-01T00:00:00.000Z","mean":null}' },
  ]);
  for (const value of [1n, () => {}]) expect(() => read(value)).toThrow('fromModelMessages[1].content[0].output.value');
});
