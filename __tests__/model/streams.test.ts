import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import { temporaryDirectory } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { callDelta, delta } from '../support/model-endpoint.js';

const UNSORTED = '{"z":1,"a":{"y":2,"b":3}}';

const anthropic = (stop_reason, ...blocks) => [
  { type: 'message_start', message: { model: 'claude-sonnet-4-5', usage: { input_tokens: 1 } } },
  ...blocks.flatMap(([content_block, ...deltas], index) => [
    { type: 'content_block_start', index, content_block },
    ...deltas.map((it) => ({ type: 'content_block_delta', index, delta: it })),
    { type: 'content_block_stop', index },
  ]),
  { type: 'message_delta', delta: { stop_reason }, usage: { output_tokens: 1 } },
  { type: 'message_stop' },
];
const words = (text) => [
  { type: 'text', text: '' },
  { type: 'text_delta', text },
];
const thought = (signature) => [
  { type: 'thinking', thinking: '' },
  { type: 'thinking_delta', thinking: 'Hm' },
  { type: 'signature_delta', signature },
];
const use = (type, id, name, partial_json) => [
  { type, id, name, input: {} },
  { type: 'input_json_delta', partial_json },
];
const page = {
  type: 'web_search_result',
  url: 'https://example.com',
  title: 'A page',
  encrypted_content: 'sealed',
  page_age: null,
};

const responses = (...items) => [
  { type: 'response.created', response: { id: 'resp', created_at: 1, model: 'gpt-5' } },
  ...items.flatMap((item, output_index) => [
    { type: 'response.output_item.added', output_index, item },
    ...(item.type === 'message' ? [{ type: 'response.output_text.delta', item_id: item.id, delta: 'Yes' }] : []),
    { type: 'response.output_item.done', output_index, item },
  ]),
  { type: 'response.completed', response: { usage: { input_tokens: 1, output_tokens: 1 } } },
];
const reasoning = (id) => ({ type: 'reasoning', id, encrypted_content: `sealed ${id}` });
const functionCall = (id) => ({
  type: 'function_call',
  id,
  call_id: `call_${id}`,
  name: 'look',
  arguments: UNSORTED,
  status: 'completed',
});

const gemini = (...parts) =>
  parts.map((part, index) => ({
    candidates: [
      { content: { role: 'model', parts: [part] }, ...(index === parts.length - 1 && { finishReason: 'STOP' }) },
    ],
    modelVersion: 'gemini-3-pro',
  }));

const STREAMS = {
  'anthropic-interleaved': [
    ...anthropic(
      'tool_use',
      thought('one'),
      use('tool_use', 'a', 'look', UNSORTED),
      [{ type: 'redacted_thinking', data: 'sealed' }],
      words('And'),
      use('tool_use', 'b', 'look', ''),
    ),
    ...anthropic(
      'end_turn',
      [
        { type: 'compaction', content: null },
        { type: 'compaction_delta', content: 'So far' },
      ],
      words('Done'),
    ),
  ],
  'anthropic-search': anthropic(
    'end_turn',
    use('server_tool_use', 'srv', 'web_search', '{"query":"Oslo"}'),
    [{ type: 'web_search_tool_result', tool_use_id: 'srv', content: [page] }],
    words('Cold'),
    words('\n\n'),
    words('Very'),
  ),
  'anthropic-paused': anthropic('pause_turn', use('server_tool_use', 'srv', 'code_execution', '{"code":"1"}')),
  'anthropic-mcp': anthropic(
    'end_turn',
    [{ type: 'mcp_tool_use', id: 'mcp', name: 'echo', server_name: 'echoes', input: { z: 1, a: 2 } }],
    [{ type: 'mcp_tool_result', tool_use_id: 'mcp', is_error: false, content: [{ type: 'text', text: 'Echo' }] }],
    words('Done'),
  ),
  'openai-reasoning': [
    ...responses(reasoning('rs_1'), functionCall('fc_1'), reasoning('rs_2'), functionCall('fc_2')),
    ...responses(
      reasoning('rs_3'),
      { type: 'web_search_call', id: 'ws', status: 'completed', action: { type: 'search', query: 'Oslo' } },
      { type: 'message', id: 'msg', phase: 'final_answer' },
    ),
  ],
  'google-call': gemini(
    { text: 'Hm', thought: true },
    { functionCall: { name: 'look', args: { z: 1, a: 2 } }, thoughtSignature: 'one' },
  ),
  'google-image': gemini(
    { text: 'See' },
    { text: '', thoughtSignature: 'one' },
    { inlineData: { mimeType: 'image/png', data: 'AAAA' }, thoughtSignature: 'two' },
  ),
  'amazon-bedrock-reasoning': [
    { messageStart: { role: 'assistant' } },
    ...[{ text: 'Hm' }, { signature: 'one' }].map((reasoningContent) => ({
      contentBlockDelta: { contentBlockIndex: 0, delta: { reasoningContent } },
    })),
    { contentBlockStop: { contentBlockIndex: 0 } },
    { contentBlockDelta: { contentBlockIndex: 1, delta: { text: 'Yes' } } },
    { contentBlockStop: { contentBlockIndex: 1 } },
    { messageStop: { stopReason: 'end_turn' } },
  ],
  'deepseek-call': [
    delta({ reasoning_content: 'Hm' }),
    delta({ content: '\n\n' }),
    callDelta(0, 'c', 'look', UNSORTED),
    delta({}, 'tool_calls'),
  ],
  'groq-reasoning': [delta({ reasoning: 'Hm' }), delta({ content: 'Yes' }, 'stop')],
};

function check(streams) {
  const directory = temporaryDirectory();
  for (const [name, events] of Object.entries(streams)) {
    writeFileSync(join(directory, `${name}.jsonl`), events.map((event) => JSON.stringify(event)).join('\n'));
  }
  return runScript('scripts/check-streams.mjs', [directory]).ended;
}

test("our next request carries all that streamText's does, after a restart too", async () => {
  const { code, stdout } = await check(STREAMS);
  expect(stdout.trim().split('\n')).toEqual(
    Object.keys(STREAMS)
      .toSorted()
      .map((name) => `ok   ${name}.jsonl`),
  );
  expect(code).toBe(0);
});

test('the comparison fails for what we leave out on purpose: thinking that led to nothing', async () => {
  const { code, stdout } = await check({ 'anthropic-thinking': anthropic('max_tokens', thought('one')) });
  expect(stdout).toMatch(/^FAIL anthropic-thinking.jsonl\n +request 2\.messages/);
  expect(code).toBe(1);
});
