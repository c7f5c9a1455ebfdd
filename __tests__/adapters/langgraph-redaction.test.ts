import { expect, test } from '@jest/globals';
import { AIMessage, ToolMessage } from '@langchain/core/messages';
import { Annotation, Command, interrupt, MessagesAnnotation, START, StateGraph } from '@langchain/langgraph';
import { emptyCheckpoint } from '@langchain/langgraph-checkpoint';
import { collect } from '../support/basics.js';
import { app, on, textsIn } from './langgraph-app.js';

const State = Annotation.Root({ ...MessagesAnnotation.spec, notes: Annotation() });

const graphOn = ({ checkpointer }) =>
  new StateGraph(State)
    .addNode('model', ({ messages }) => {
      const said = messages.at(-1).text;
      const tool_calls = [{ type: 'tool_call', id: 'c1', name: 'f', args: { said } }];
      return {
        messages: [new AIMessage({ content: [{ type: 'text', text: said }], tool_calls, response_metadata: { said } })],
        notes: { [said]: [new Set([said]), new TextEncoder().encode(said)] },
      };
    })
    .addNode('ask', ({ messages }) => ({ messages: [new AIMessage(interrupt(messages.at(-1).text))] }))
    .addEdge(START, 'model')
    .addEdge('model', 'ask')
    .compile({ checkpointer });

// After the first, each also occurs in ids, times, channels, classes or field names.
test.each(['Lovelace', 'a', '1', '-', 'model', 'message', 'call', 'text'])(
  'a thread loads and goes on after "%s" was redacted',
  async (text) => {
    let one = app();
    const said = `<${text}>`;
    await graphOn(one).invoke({ messages: [{ role: 'user', content: said }] }, on('t'));
    const outline = async () =>
      (await collect(graphOn(one).getStateHistory(on('t')))).map(({ config, next, createdAt, metadata, values }) => ({
        config,
        next,
        createdAt,
        metadata,
        messages: values.messages.map(({ id, type }) => [id, type]),
      }));
    const before = await outline();
    expect(await one.hosts.search({ text })).not.toEqual([]);

    const redacted = await one.hosts.redact({ sessionIds: ['t'], text, replacement: '#' });
    expect(redacted).toMatchObject({ complete: true, redacted: ['t'] });
    expect(await outline()).toEqual(before);
    const { values, tasks } = await graphOn(one).getState(on('t'));
    expect(values.notes).toEqual({ '<#>': [new Set(['<#>']), new TextEncoder().encode('<#>')] });
    expect(values.messages[1].tool_calls).toMatchObject([{ type: 'tool_call', id: 'c1', name: 'f' }]);
    expect(Object.values(values.messages[1].tool_calls[0].args)).toEqual(['<#>']);
    expect(tasks[0].interrupts[0].value).toBe('<#>');

    const resume = { [tasks[0].interrupts[0].id]: 'OK' };
    expect(textsIn(await graphOn(one).invoke(new Command({ resume }), on('t')))).toEqual(['<#>', '<#>', 'OK']);
    one = await one.restart();
    expect(JSON.stringify((await one.hosts.read({ sessionId: 't' })).messages)).not.toContain(said);
    expect(await one.hosts.verify()).toMatchObject({ ok: true });
  },
);

test("redaction reaches the app's own ids and a tool's artifact, and drops the signature of changed thinking", async () => {
  const { hosts, checkpointer } = app();
  const [id, signature] = ['0a1b2c3d-0000-4000-8000-00000000abcd', 'c2ln'.repeat(10)];
  const messages = [
    new AIMessage({ content: [{ type: 'thinking', thinking: 'It is ada', signature }] }),
    new ToolMessage({ content: 'Found', tool_call_id: 'c', artifact: { role: 'ada' } }),
  ];
  await checkpointer.put(on('t'), { ...emptyCheckpoint(), channel_values: { messages, customer: { id } } }, {}, {});
  for (const text of ['ada', id]) await hosts.redact({ sessionIds: ['t'], text, replacement: '#' });
  expect((await checkpointer.get(on('t'))).channel_values).toMatchObject({
    messages: [{ content: [{ thinking: 'It is #', signature: '' }] }, { artifact: { role: '#' } }],
    customer: { id: '#' },
  });
});

test("redacting a number changes the app's, and no reference that has the same digits", async () => {
  const { hosts, checkpointer } = app();
  const list = Array.from({ length: 1300 }, (_, index) => index + 0.5);
  const channel_values = { list: list.map((number) => number + 5000), pin: 1234 };
  await checkpointer.put(on('t'), { ...emptyCheckpoint(), channel_values }, { source: 'input', step: 1234 }, {});
  expect(await hosts.redact({ sessionIds: ['t'], text: '1234' })).toMatchObject({ complete: true });
  const { checkpoint, metadata } = await checkpointer.getTuple(on('t'));
  expect(checkpoint.channel_values).toEqual({ ...channel_values, pin: '[redacted]' });
  expect(metadata.step).toBe(1234);
});
