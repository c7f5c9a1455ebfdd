import { readdirSync } from 'node:fs';
import { describe, expect, test } from '@jest/globals';
import { AIMessage, HumanMessage, ToolMessage } from '@langchain/core/messages';
import {
  Annotation,
  Command,
  DeltaChannel,
  interrupt,
  messagesDeltaReducer,
  Send,
  START,
  StateGraph,
} from '@langchain/langgraph';
import { emptyCheckpoint } from '@langchain/langgraph-checkpoint';
import { createCheckpointer } from '../../src/adapters/langgraph/index.js';
import { collect, gate } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { failWith, hooked, memoryStore } from '../support/world.js';
import { app, blocksIn, chat, on, textsIn } from './langgraph-app.js';

const META = { source: 'input', step: -1, parents: {} };
const stateOf = async ({ checkpointer }, config) => (await chat(checkpointer).getState(config)).values;
const putValues = ({ checkpointer }, id, values) =>
  checkpointer.put(on(id), { ...emptyCheckpoint(), channel_values: values }, META, {});
const valuesOf = async ({ checkpointer }, id) => (await checkpointer.get(on(id))).channel_values;

describe('a thread as a session', () => {
  test.each([
    ['an instance', (text) => [new HumanMessage(text)]],
    ['a role and content', (text) => [{ role: 'user', content: text }]],
    ['a pair', (text) => [['user', text]]],
    ['a string', (text) => text],
  ])('stores a prompt given as %s once, in its order, and again when it is said again', async (_, prompt) => {
    let one = app();
    for (const text of ['Shall we?', 'Indeed', 'Indeed']) {
      await chat(one.checkpointer, () => ({ messages: [new AIMessage('Noted')] })).invoke(
        { messages: prompt(text) },
        on('t'),
      );
      one = await one.restart();
    }
    const said = ['Shall we?', 'Noted', 'Indeed', 'Noted', 'Indeed', 'Noted'];
    const session = await one.hosts.read({ sessionId: 't' });
    expect(blocksIn(session).map(({ text }) => text)).toEqual(said);
    expect(JSON.stringify(session.messages).match(/Shall we\?|Indeed|Noted/g)).toEqual(said);
    expect(textsIn(await stateOf(one, on('t')))).toEqual(said);
  });

  test('maps thinking, media, calls and results to blocks, and gives the messages back', async () => {
    const one = app();
    const messages = [
      new HumanMessage({ id: '1', content: [{ type: 'image', mimeType: 'image/png', data: 'AAEC' }] }),
      new AIMessage({
        id: '2',
        content: [{ type: 'thinking', thinking: 'Hm', signature: 'c2ln' }],
        tool_calls: [{ id: 'c', name: 'look', args: { city: 'Oslo' } }],
        usage_metadata: { input_tokens: 1, output_tokens: 2, total_tokens: 3 },
      }),
      new ToolMessage({ id: '3', content: 'No such city', tool_call_id: 'c', status: 'error', artifact: { a: [1] } }),
    ];
    await putValues(one, 't', { messages });
    expect(blocksIn(await one.hosts.read({ sessionId: 't' }))).toEqual([
      { t: 'image', mime: 'image/png', data: 'AAEC' },
      { t: 'thinking', text: 'Hm', signature: 'c2ln' },
      { t: 'tool_call', id: 'c', name: 'look', args: { city: 'Oslo' } },
      { t: 'tool_result', callId: 'c', content: 'No such city', isError: true },
    ]);
    expect((await valuesOf(await one.restart(), 't')).messages).toEqual(messages);
  });

  test('adds as much for a late turn as for an early one', async () => {
    const one = app();
    const sizes = [];
    for (let turn = 0; turn < 60; turn += 1) {
      await chat(one.checkpointer).invoke({ messages: 'Go on' }, on('t'));
      if (turn % 20 === 19) sizes.push(JSON.stringify((await one.hosts.read({ sessionId: 't' })).messages).length);
    }
    expect(sizes[2] - sizes[1]).toBeLessThan(sizes[0] * 1.1);
  });

  test('keeps a message that was changed in place, and the earlier checkpoint keeps the old one', async () => {
    const one = app();
    const message = new HumanMessage({ id: '1', content: 'old' });
    const first = await putValues(one, 't', { messages: [message] });
    message.content = 'new';
    await putValues(one, 't', { messages: [message] });
    (await valuesOf(one, 't')).messages[0].content = 'not stored';
    expect(textsIn(await valuesOf(one, 't'))).toEqual(['new']);
    expect(textsIn((await one.checkpointer.get(first)).channel_values)).toEqual(['old']);
  });

  test('creates nothing to read a thread that does not exist', async () => {
    const { checkpointer, directory } = app();
    expect(await checkpointer.getTuple(on('none'))).toBeUndefined();
    expect(await collect(checkpointer.list(on('none')))).toEqual([]);
    expect(await collect(checkpointer.list({}))).toEqual([]);
    expect(readdirSync(directory)).toEqual([]);
  });

  test('goes on after an export and an import elsewhere', async () => {
    const [one, other] = [app(), app()];
    await chat(one.checkpointer).invoke({ messages: 'Hello' }, on('t'));
    await other.hosts.import({ source: await one.hosts.export({ sessionIds: ['t'] }) });
    const state = await chat(other.checkpointer).invoke({ messages: 'Again' }, on('t'));
    expect(textsIn(state)).toEqual(['Hello', 're: Hello', 'Again', 're: Again']);
  });

  test('says so when the session was rewritten, and never gives a wrong state', async () => {
    const one = app();
    await chat(one.checkpointer).invoke({ messages: 'Hello' }, on('t'));
    const { messages } = await one.hosts.read({ sessionId: 't' });
    const copy = await one.hosts.open({ sessionId: 'cut', session: { initialMessages: messages.slice(1) } });
    await copy.closeAsync();
    await expect(one.checkpointer.getTuple(on('cut'))).rejects.toMatchObject({ code: 'history_mismatch' });
  });
});

describe('graphs', () => {
  test("resumes a user's interrupt inside a subgraph after a restart", async () => {
    const graphOn = ({ checkpointer }) =>
      chat(
        checkpointer,
        chat(undefined, () => ({ messages: [new AIMessage(`You said ${interrupt('Sure?')}`)] })),
      );
    const config = on('t', { end_user_id: 'ada' });
    let one = app();
    await graphOn(one).invoke({ messages: 'Go' }, config);
    one = await one.restart();
    const [task] = (await graphOn(one).getState(config, { subgraphs: true })).tasks;
    expect(task.interrupts).toMatchObject([{ value: 'Sure?' }]);
    expect(textsIn(task.state.values)).toEqual(['Go']);
    expect(textsIn(await graphOn(one).invoke(new Command({ resume: 'yes' }), config))).toEqual(['Go', 'You said yes']);
    expect(blocksIn(await one.hosts.read({ sessionId: 't', endUserId: 'ada' }))).toHaveLength(2);
  });

  test('travels back to any checkpoint, and keeps both branches', async () => {
    let one = app();
    const config = on('t', { end_user_id: 'ada' });
    for (const messages of ['one', 'two']) await chat(one.checkpointer).invoke({ messages }, config);
    const history = await collect(chat(one.checkpointer).getStateHistory(config));
    await chat(one.checkpointer).invoke({ messages: 'other' }, history[3].config);
    one = await one.restart();
    expect(textsIn(await stateOf(one, config))).toEqual(['one', 're: one', 'other', 're: other']);
    expect(textsIn(await stateOf(one, history[0].config))).toEqual(['one', 're: one', 'two', 're: two']);
    for (const { config: at, values } of history) {
      const copy = await chat(one.checkpointer).updateState(at, undefined, '__copy__');
      expect(await stateOf(one, copy)).toEqual(values);
    }
  });

  test('rebuilds a DeltaChannel with as few reads for a long thread as for a short one', async () => {
    let reads = 0;
    let one = app({ authorize: ({ operation }) => (reads += Number(operation === 'read')) >= 0 });
    const graphOn = ({ checkpointer }) =>
      new StateGraph(Annotation.Root({ messages: () => new DeltaChannel(messagesDeltaReducer) }))
        .addNode('model', () => ({ messages: [new AIMessage('Noted')] }))
        .addEdge(START, 'model')
        .compile({ checkpointer });
    for (let turn = 0; turn < 5; turn += 1) await graphOn(one).invoke({ messages: [new HumanMessage('Hi')] }, on('t'));
    one = await one.restart();
    reads = 0;
    expect(textsIn((await graphOn(one).getState(on('t'))).values).join('')).toBe('HiNoted'.repeat(5));
    expect(reads).toBe(2);
    expect(blocksIn(await one.hosts.read({ sessionId: 't' }))).toHaveLength(10);
  });

  test.each(['async', 'sync', 'exit'])(
    'runs only the task that failed again, with durability %s',
    async (durability) => {
      const ran = [];
      const graphOn = ({ checkpointer }) =>
        new StateGraph(Annotation.Root({ done: Annotation({ reducer: (a, b) => [...a, ...b], default: () => [] }) }))
          .addNode('work', async ({ job }) => {
            ran.push(job);
            await new Promise(setImmediate);
            if (job === 'b' && ran.length === 2) throw new Error('Try again');
            return { done: [job] };
          })
          .addConditionalEdges(START, () => ['a', 'b'].map((job) => new Send('work', { job })))
          .compile({ checkpointer });
      const one = app();
      await one.checkpointer.put(on('t'), emptyCheckpoint(), META, {});
      await one.checkpointer.deleteThread('t');
      await expect(graphOn(one).invoke({}, { ...on('t'), durability })).rejects.toThrow('Try again');
      expect(await graphOn(await one.restart()).invoke(null, { ...on('t'), durability })).toEqual({ done: ['a', 'b'] });
      expect(ran).toEqual(['a', 'b', 'b']);
    },
  );
});

describe('two runs on one thread at once', () => {
  async function expectAllOf({ hosts, checkpointer }, prompts) {
    const said = prompts.flatMap((prompt) => [prompt, `re: ${prompt}`]);
    expect(
      blocksIn(await hosts.read({ sessionId: 't' }))
        .map(({ text }) => text)
        .sort(),
    ).toEqual(said.toSorted());
    const history = await collect(chat(checkpointer).getStateHistory(on('t')));
    expect(history).toHaveLength(prompts.length * 3);
    expect(history.map(({ values }) => values.messages.at(-1)?.text)).toEqual(expect.arrayContaining(said));
  }

  test('lose nothing in one process', async () => {
    const one = app();
    const savers = [one.checkpointer, one.checkpointer, createCheckpointer(one.hosts)];
    await Promise.all(savers.map((saver, index) => chat(saver).invoke({ messages: `run ${index}` }, on('t'))));
    await expectAllOf(await one.restart(), ['run 0', 'run 1', 'run 2']);
  });

  test('lose nothing in two processes that are killed after their last turn', async () => {
    const one = app();
    const runs = ['a', 'b'].map((name) =>
      runScript('__tests__/fixtures/langgraph-run.mjs', [one.directory, name, '3']),
    );
    for (const { ended } of runs) expect(await ended).toMatchObject({ signal: 'SIGKILL', stderr: '' });
    expect(await one.hosts.verify()).toMatchObject({ ok: true });
    await expectAllOf(one, ['a 0', 'a 1', 'a 2', 'b 0', 'b 1', 'b 2']);
  });
});

describe('failures', () => {
  test('a write that the store refuses rejects, and leaves no trace in later ones', async () => {
    const store = hooked(memoryStore());
    const one = app({ store });
    await putValues(one, 't', { note: 'first' });
    store.beforeCommit = failWith('EIO');
    await expect(putValues(one, 't', { note: 'second' })).rejects.toMatchObject({ code: 'storage_failed' });
    store.beforeCommit = () => {};
    expect(await valuesOf(one, 't')).toEqual({ note: 'first' });
    await putValues(one, 't', { note: 'second' });
    expect(await valuesOf(one, 't')).toEqual({ note: 'second' });
  });

  test('a value that cannot be stored fails its own call only', async () => {
    const one = app();
    const outcomes = await Promise.allSettled([
      putValues(one, 't', { a: 'x', n: 1n }),
      putValues(one, 't', { a: 'x' }),
    ]);
    expect(outcomes).toMatchObject([{ reason: { code: 'invalid_options' } }, { status: 'fulfilled' }]);
    expect(await valuesOf(await one.restart(), 't')).toEqual({ a: 'x' });
  });

  test('bad options are refused by name', async () => {
    const { hosts, checkpointer } = app();
    expect(() => createCheckpointer(hosts.store)).toThrow('createHosts');
    expect(() => createCheckpointer(hosts, { userId: 'ada' })).toThrow('endUserId');
    await expect(checkpointer.deleteThread(undefined)).rejects.toThrow('thread_id');
    await expect(checkpointer.getTuple(on('t', { end_user_id: null }))).rejects.toThrow('end_user_id');
  });
});

describe('owners', () => {
  test("nobody else reads, changes, lists or deletes a user's thread", async () => {
    const { hosts, checkpointer } = app();
    await chat(checkpointer).invoke({ messages: 'Hello' }, on('t', { end_user_id: 'ada' }));
    const bobs = createCheckpointer(hosts, { endUserId: 'bob' });
    for (const call of [
      () => checkpointer.getTuple(on('t')),
      () => chat(checkpointer).invoke({ messages: 'Hi' }, on('t', { end_user_id: 'bob' })),
      () => collect(bobs.list(on('t'))),
      () => bobs.getTuple(on('t', { end_user_id: 'ada' })),
      () => bobs.deleteThread('t'),
    ]) {
      await expect(call()).rejects.toMatchObject({ code: 'forbidden' });
    }
    expect(await collect(bobs.list({}))).toEqual([]);
    expect(await collect(checkpointer.list({ configurable: { end_user_id: 'ada' } }))).toHaveLength(3);
  });
});

describe('deleteThread', () => {
  test("erases every part of a user's thread, and the id can start afresh", async () => {
    const { hosts, checkpointer } = app();
    const config = on('t', { end_user_id: 'ada' });
    await chat(checkpointer).invoke({ messages: 'Hello' }, config);
    await checkpointer.deleteThread('t');
    expect((await hosts.list({ all: true })).sessions).toEqual([]);
    expect(await hosts.erasures({ sessionId: 't' })).toMatchObject([{ parts: ['archive', 'cache', 'store'] }]);
    expect(textsIn(await chat(checkpointer).invoke({ messages: 'Anew' }, config))).toEqual(['Anew', 're: Anew']);
  });

  test('throws for a thread under a hold, and for one whose archive was not given', async () => {
    const one = app();
    for (const id of ['held', 't']) await chat(one.checkpointer).invoke({ messages: 'Hello' }, on(id));
    await one.hosts.placeHold({ sessionIds: ['held'], reason: 'case 7' });
    await expect(one.checkpointer.deleteThread('held')).rejects.toMatchObject({ code: 'legal_hold' });
    await one.hosts.shutdown();
    const { checkpointer } = app({ directory: one.directory, archive: false });
    await expect(checkpointer.deleteThread('t')).rejects.toMatchObject({ code: 'part_missing' });
  });

  async function deletedDuringARun() {
    const one = app();
    const model = gate();
    const graph = chat(one.checkpointer, () => model.pass().then(() => ({ messages: [new AIMessage('Late')] })));
    const running = graph.invoke({ messages: 'Hello' }, { ...on('t'), durability: 'sync' });
    await model.reached;
    await one.checkpointer.deleteThread('t');
    const finish = () => {
      model.open();
      return running;
    };
    return { ...one, finish };
  }

  test('is not undone by a run that is still going', async () => {
    const { hosts, finish } = await deletedDuringARun();
    await expect(finish()).rejects.toMatchObject({ code: 'session_erased' });
    expect((await hosts.list({ all: true })).sessions).toEqual([]);
  });

  test('keeps that run from putting its state into a new thread of the same id', async () => {
    const one = await deletedDuringARun();
    await chat(one.checkpointer).invoke({ messages: 'Anew' }, on('t'));
    await expect(one.finish()).rejects.toMatchObject({ code: 'session_erased' });
    expect(textsIn(await stateOf(one, on('t')))).toEqual(['Anew', 're: Anew']);
    expect(await one.hosts.search({ text: 'Hello' })).toEqual([]);
  });
});
