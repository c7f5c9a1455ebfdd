import { expect, test } from '@jest/globals';
import { protocol } from '@openai/agents';
import * as ai6 from 'ai-6';
import * as ai7 from 'ai';
import * as fc from 'fast-check';
import {
  fromModelMessages,
  fromResponsesItems,
  fromUiMessages,
  toModelMessages,
  toResponsesItems,
  toUiMessages,
} from '../../src/index.js';
import { assistant, user } from '../support/basics.js';
import {
  modelMessages,
  replyParts,
  responsesItems,
  SAID,
  uiMessages,
  withSortedKeys,
} from '../support/foreign-messages.js';
import { IS_SOAK, SEED } from '../support/seeded.js';

globalThis.AI_SDK_LOG_WARNINGS = false;

const runs = (count) => ({ seed: SEED, numRuns: IS_SOAK ? count * 20 : count });
const bytesAsText = (_key, it) =>
  it instanceof Uint8Array
    ? Buffer.from(it).toString('base64')
    : it?.type === 'Buffer'
      ? Buffer.from(it.data).toString('base64')
      : it;
const timesSaid = (value) => JSON.stringify(value, bytesAsText).split(SAID).length - 1;

function expectRoundTrip(from, to, list) {
  const transcript = from(list);
  expect(to(withSortedKeys(transcript))).toEqual(list);
  expect(timesSaid(transcript)).toBe(timesSaid(list));
}

test.each([
  ['model messages', modelMessages, fromModelMessages, toModelMessages],
  ['UI messages', uiMessages, fromUiMessages, toUiMessages],
  ['Responses items', responsesItems, fromResponsesItems, toResponsesItems],
])('any %s come back from storage as they were, with nothing stored twice', async (_name, lists, from, to) => {
  await fc.assert(
    fc.property(lists, (list) => expectRoundTrip(from, to, list)),
    runs(500),
  );
});

test.each([
  ['UI messages', uiMessages, fromUiMessages, toUiMessages],
  ['Responses items', responsesItems, fromResponsesItems, toResponsesItems],
])('%s that were read one at a time come back as well', async (_name, lists, from, to) => {
  const oneAtATime = (list) => ({ messages: list.flatMap((item) => from([item]).messages) });
  await fc.assert(
    fc.property(lists, (list) => expectRoundTrip(oneAtATime, to, list)),
    runs(200),
  );
});

const { text, json, options, mediaType } = replyParts;
const generated = fc.tuple(
  fc.oneof(
    fc.record({ type: fc.constantFrom('text', 'reasoning'), text }),
    fc.record({ type: fc.constant('file'), mediaType }),
    fc.record({
      type: fc.constant('tool-call'),
      toolName: fc.constantFrom('echo', 'fail', 'draw', 'ask', 'unknown', 'hosted'),
      value: json,
    }),
  ),
  fc.option(options, { nil: undefined }),
);

function modelOf(version, steps) {
  let calls = 0;
  const contentOf = ([{ value, ...part }, providerMetadata]) => {
    if (part.type === 'file')
      return { ...part, providerMetadata, data: version === 'v4' ? { type: 'data', data: 'AAAA' } : 'AAAA' };
    if (part.type !== 'tool-call') return { ...part, providerMetadata };
    const call = { ...part, providerMetadata, toolCallId: `c${calls++}`, input: JSON.stringify({ value }) };
    if (part.toolName !== 'hosted') return call;
    const result = {
      ...call,
      type: 'tool-result',
      result: value ?? 'none',
      isError: Array.isArray(value),
      dynamic: true,
    };
    return [{ ...call, providerExecuted: true, dynamic: true }, result];
  };
  const usage = { inputTokens: { total: 1 }, outputTokens: { total: 1 } };
  const left = [...steps];
  const doGenerate = async () => ({
    content: (left.shift() ?? []).flatMap(contentOf),
    finishReason: { unified: 'tool-calls' },
    usage,
    warnings: [],
  });
  return { specificationVersion: version, provider: 'p', modelId: 'm', supportedUrls: {}, doGenerate };
}

test.each([
  ['6', ai6, 'v3'],
  ['7', ai7, 'v4'],
])("what ai %s's own loop produces comes back as it was", async (_name, ai, version) => {
  const echo = { inputSchema: ai.jsonSchema({ type: 'object' }), execute: async ({ value }) => value };
  const picture = { type: 'content', value: [{ type: 'image-data', data: 'AAAA', mediaType: 'image/png' }] };
  const tools = {
    echo,
    fail: { ...echo, execute: () => Promise.reject(new Error('Broken')) },
    draw: { ...echo, toModelOutput: () => picture },
    ask: { ...echo, needsApproval: true },
  };
  const seen = new Set();
  const steps = fc.array(fc.array(generated, { minLength: 1, maxLength: 4 }), { minLength: 1, maxLength: 3 });
  const property = fc.property(steps, fc.boolean(), async (script, approved) => {
    const model = modelOf(version, script);
    const messages = [{ role: 'user', content: 'Go' }];
    for (;;) {
      const result = await ai.generateText({ model, tools, messages, stopWhen: ai.stepCountIs(4) });
      messages.push(...(result.responseMessages ?? result.response.messages));
      const asked = result.steps.at(-1).content.filter(({ type }) => type === 'tool-approval-request');
      if (asked.length === 0) break;
      messages.push({
        role: 'tool',
        content: asked.map(({ approvalId }) => ({ type: 'tool-approval-response', approvalId, approved })),
      });
    }
    for (const part of messages.slice(1).flatMap(({ content }) => content)) seen.add(part.output?.type ?? part.type);
    expectRoundTrip(fromModelMessages, toModelMessages, messages);
  });
  await fc.assert(property, runs(60));
  const outputs = ['json', 'error-text', 'error-json', 'content', 'execution-denied'];
  expect([...seen]).toEqual(expect.arrayContaining([...outputs, 'file', 'reasoning', 'tool-approval-response']));
});

test.each([
  ['6', ai6],
  ['7', ai7],
])('what ai %s makes of UI messages comes back as it was', async (_name, ai) => {
  const property = fc.property(uiMessages, async (list) => {
    const messages = await ai.convertToModelMessages([...list, { role: 'user', parts: [] }]);
    expect(toModelMessages(withSortedKeys(fromModelMessages(messages)))).toEqual(messages);
  });
  await fc.assert(property, runs(100));
});

test('a change to a block shows in the part that it came from', () => {
  const list = [
    {
      id: 'm',
      role: 'assistant',
      parts: [
        {
          type: 'tool-look',
          toolCallId: 'c',
          state: 'output-available',
          input: { who: 'Ada' },
          output: { who: 'Ada' },
        },
      ],
    },
  ];
  const redact = (value) => JSON.parse(JSON.stringify(value).replaceAll('Ada', '[gone]'));
  expect(toUiMessages(redact(fromUiMessages(list)))).toEqual(redact(list));
});

test('a system prompt that has changed since it was read goes first, whole', () => {
  const { messages } = fromModelMessages([
    { role: 'user', content: 'Hi' },
    { role: 'system', content: 'Old' },
  ]);
  expect(toModelMessages({ system: 'Newer', messages }).map(({ content }) => content)).toEqual(['Newer', 'Hi']);
});

test("a session's own messages are valid in each format", async () => {
  const file = { t: 'file', mime: 'application/pdf', data: 'AAAA', name: 'a.pdf' };
  const messages = [
    { role: 'user', blocks: [{ t: 'text', text: 'See' }, file] },
    {
      role: 'assistant',
      blocks: [
        { t: 'thinking', text: 'Hm', signature: 's' },
        { t: 'tool_call', id: 'c', name: 'look', args: {} },
      ],
    },
    { role: 'user', blocks: [{ t: 'tool_result', callId: 'c', content: [{ t: 'text', text: 'Found' }, file] }] },
    assistant('Done'),
    user('Thanks'),
  ];
  const transcript = { system: 'Be brief.', messages };
  for (const message of toModelMessages(transcript)) ai6.modelMessageSchema.parse(message);
  for (const item of toResponsesItems(transcript, { dialect: 'agents' })) protocol.ModelItem.parse(item);
  const shown = await ai6.validateUIMessages({ messages: toUiMessages(transcript) });
  expect(shown.map(({ parts }) => parts.map(({ type }) => type).join(' '))).toEqual([
    'text',
    'text file',
    'step-start reasoning tool-look step-start text',
    'text',
  ]);
  expect(toResponsesItems(transcript).map(({ type, role }) => role ?? type)).toEqual([
    'system',
    'user',
    'function_call',
    'function_call_output',
    'assistant',
    'user',
  ]);
});
