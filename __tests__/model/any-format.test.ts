import { expect, test } from '@jest/globals';
import { fromAnyMessages, toOpenAiMessages } from '../../src/index.js';

const system = 'Be brief.';
const url = 'data:application/pdf;base64,AAAA';
const input = { city: 'Oslo' };
const args = JSON.stringify(input);
const chat = [
  { role: 'system', content: system },
  {
    role: 'user',
    content: [
      { type: 'text', text: 'See' },
      { type: 'file', file: { filename: 'a.pdf', file_data: url } },
    ],
  },
  {
    role: 'assistant',
    content: null,
    reasoning_content: 'Hm',
    tool_calls: [{ id: 'c', type: 'function', function: { name: 'look', arguments: args } }],
  },
  { role: 'tool', tool_call_id: 'c', name: 'look', content: 'Cold' },
  { role: 'assistant', content: 'Done' },
];
const call = { toolCallId: 'c', toolName: 'look' };
const said = (text, type = 'text') => ({ type, text });

test.each([
  ['openai-chat', { messages: chat }],
  [
    'ai-sdk',
    [
      chat[0],
      {
        role: 'user',
        content: [said('See'), { type: 'file', data: 'AAAA', mediaType: 'application/pdf', filename: 'a.pdf' }],
      },
      { role: 'assistant', content: [said('Hm', 'reasoning'), { type: 'tool-call', ...call, input }] },
      { role: 'tool', content: [{ type: 'tool-result', ...call, output: { type: 'text', value: 'Cold' } }] },
      chat[4],
    ],
  ],
  [
    'ai-sdk-ui',
    [
      { id: '1', role: 'system', parts: [said(system)] },
      {
        id: '2',
        role: 'user',
        parts: [said('See'), { type: 'file', url, mediaType: 'application/pdf', filename: 'a.pdf' }],
      },
      {
        id: '3',
        role: 'assistant',
        parts: [
          said('Hm', 'reasoning'),
          { type: 'tool-look', toolCallId: 'c', state: 'output-available', input, output: 'Cold' },
          { type: 'step-start' },
          said('Done'),
        ],
      },
    ],
  ],
  [
    'openai-responses',
    {
      instructions: system,
      input: [
        {
          role: 'user',
          content: [said('See', 'input_text'), { type: 'input_file', filename: 'a.pdf', file_data: url }],
        },
        { type: 'reasoning', id: 'rs', summary: [said('Hm', 'summary_text')] },
        { type: 'function_call', call_id: 'c', name: 'look', arguments: args },
        { type: 'function_call_output', call_id: 'c', output: 'Cold' },
      ],
      output: [{ type: 'message', role: 'assistant', content: [said('Done', 'output_text')] }],
    },
  ],
  [
    'anthropic',
    {
      system: [said(system)],
      messages: [
        {
          role: 'user',
          content: [
            said('See'),
            {
              type: 'document',
              title: 'a.pdf',
              source: { type: 'base64', media_type: 'application/pdf', data: 'AAAA' },
            },
          ],
        },
        {
          role: 'assistant',
          content: [
            { type: 'thinking', thinking: 'Hm', signature: 's' },
            { type: 'tool_use', id: 'c', name: 'look', input },
          ],
        },
        { role: 'user', content: [{ type: 'tool_result', tool_use_id: 'c', content: 'Cold' }] },
        chat[4],
      ],
    },
  ],
])('a conversation in the %s format is recognized and converted whole', (name, conversation) => {
  const { format, ...transcript } = fromAnyMessages(conversation);
  expect(format).toBe(name);
  expect(toOpenAiMessages(transcript)).toEqual(chat);
});

test("Anthropic's signatures and citations are kept", () => {
  const content = [
    { type: 'thinking', thinking: 'Hm', signature: 's' },
    { ...said('Yes'), citations: [{ cited_text: 'Source' }] },
  ];
  const [thinking, text] = fromAnyMessages([{ role: 'assistant', content }]).messages[0].blocks;
  expect(thinking).toEqual({ t: 'thinking', text: 'Hm', providerOptions: { anthropic: { signature: 's' } } });
  expect(JSON.stringify(text.providerOptions)).toContain('Source');
});

test.each([
  [[{ title: 'Chat', mapping: {} }], 'a ChatGPT export'],
  [{ chat_messages: [] }, 'a Claude.ai export'],
  [[{ role: 'user', parts: [{ text: 'Hi' }] }], "Gemini's contents"],
  [[{ type: 'human', data: { content: 'Hi' } }], "LangChain's messages"],
  [[chat[2], { type: 'function_call_output', call_id: 'c', output: '' }], 'mixes formats'],
  [{ turns: [] }, 'must be an array of messages'],
])('%j is refused by name', (conversation, words) => {
  expect(() => fromAnyMessages(conversation)).toThrow(words);
});
