import { describe, expect, test } from '@jest/globals';
import { createSession } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { assistant, collect, gate, user } from '../support/basics.js';
import { echo, hooked, memoryStore, outcomeOf, stallingModel, textsOf, world } from '../support/world.js';

const typesOf = (events) => events.map(({ type }) => type);
const terminal = (events) => events.filter(({ type }) => type === 'turn.completed' || type === 'turn.aborted');

describe('turns', () => {
  test('a turn streams its reply, in numbered events', async () => {
    const usage = { inputTokens: 3, outputTokens: 2 };
    const client = scriptedModel([{ thinking: 'hm', text: ['a', 'b'], usage }]);
    const session = await createSession({ client, system: 'Be brief.', model: 'small', sessionId: 's' });
    expect(await session.run('hi')).toMatchObject({ reason: 'completed', finalText: 'ab', usage });
    session.close();
    const events = await collect(session.events);
    expect(typesOf(events)).toEqual([
      'session.created',
      'turn.started',
      'msg.thinking.delta',
      'msg.text.delta',
      'msg.text.delta',
      'cost.usage.updated',
      'turn.completed',
      'session.ended',
    ]);
    expect(events.map(({ seq }) => seq)).toEqual([1, 2, 3, 4, 5, 6, 7, 8]);
    expect(client.requests[0]).toMatchObject({ model: 'small', system: 'Be brief.', messages: [user('hi')] });
  });

  test.each([
    ['interrupt', 'interrupted'],
    ['close', 'closed'],
  ])('%s after three chunks saves the prompt and the partial reply, with one last event', async (call, reason) => {
    const { open, store, archive } = world();
    const client = stallingModel(['a', 'b', 'c']);
    const session = await open('s', { client });
    const turn = session.run('hi');
    await client.reached;
    session[call]();
    expect(await turn).toMatchObject({ reason, finalText: 'abc' });
    expect((await session.closeAsync()).status).toBe('completed');
    expect(textsOf((await store.get('s')).messages)).toEqual(['hi', 'abc']);
    const { records } = await archive.readArchiveRecords({ sessionId: 's' });
    expect(records).toMatchObject([{ turnState: reason, messages: [user('hi'), assistant('abc')] }]);
    expect(terminal(await collect(session.events))).toMatchObject([{ type: 'turn.aborted', reason }]);
  });

  test('prompts run in order, and those still queued at the close are saved', async () => {
    const { open, store } = world();
    const session = await open('s');
    session.send('one');
    await session.run('two');
    session.send('three');
    session.send('four');
    await session.closeAsync();
    expect(textsOf((await store.get('s')).messages)).toEqual(['one', 're: one', 'two', 're: two', 'three', 'four']);
    expect(() => session.send('five')).toThrow(expect.objectContaining({ code: 'session_closed' }));
  });

  test('a model error ends the turn, keeps what was said, and leaves the session usable', async () => {
    const session = await createSession({ client: scriptedModel([{ text: 'so', error: 'Overloaded.' }, 'fine']) });
    expect(await session.run('one')).toMatchObject({ reason: 'model_error', error: { message: 'Overloaded.' } });
    expect((await session.run('two')).finalText).toBe('fine');
    expect(textsOf(session.messages())).toEqual(['one', 'so', 'two', 'fine']);
    expect((await session.closeAsync()).status).toBe('completed');
  });

  test('aborting the signal closes the session, and an aborted one opens none', async () => {
    const controller = new AbortController();
    const session = await createSession({ signal: controller.signal });
    controller.abort();
    expect(session.signal.aborted).toBe(true);
    expect(await session.drain()).toMatchObject({ status: 'completed', closed: true });
    expect(await outcomeOf(createSession({ signal: controller.signal }))).toBe('cancelled');
  });
});

describe('events', () => {
  test('each subscriber is its own, and only the first gets the backlog', async () => {
    const session = await createSession({ client: echo() });
    const streams = [collect(session.events), collect(session.events)];
    await session.run('hi');
    session.close();
    const [first, second] = await Promise.all(streams);
    expect(first.slice(1)).toEqual(second);
    expect(first[0].type).toBe('session.created');
  });

  test.each([
    ['1,000 events', Array(1500).fill('x'), 1000],
    ['2 MiB', Array(10).fill('x'.repeat(500_000)), 6],
  ])('the backlog stops at %s, and says how much it dropped', async (_, text, kept) => {
    const session = await createSession({ client: scriptedModel([{ text }]) });
    await session.run('hi');
    session.close();
    const [dropped, ...rest] = await collect(session.events);
    expect(rest).toHaveLength(kept);
    expect(dropped).toMatchObject({ type: 'session.events_dropped', count: rest[0].seq - 1 });
  });

  test('a slow subscriber loses nothing of a long reply', async () => {
    const session = await createSession({ client: scriptedModel([{ text: Array(20_000).fill('x') }]) });
    const events = session.events[Symbol.asyncIterator]();
    await session.run('hi');
    session.close();
    expect(await collect(events)).toHaveLength(20_004);
  });

  test('streams end at close while the model still hangs', async () => {
    const client = stallingModel([], { deaf: true });
    const session = await createSession({ client });
    session.send('hi');
    await client.reached;
    session.close();
    expect(typesOf(await collect(session.events)).slice(-2)).toEqual(['turn.aborted', 'session.ended']);
  });
});

describe('commits', () => {
  test('commits that queue behind a slow one merge', async () => {
    const inner = memoryStore();
    const store = hooked(inner);
    const held = gate();
    const session = await createSession({ store, client: echo() });
    store.beforeCommit = held.pass;
    for (let turn = 0; turn < 10; turn += 1) await session.run('hi');
    held.open();
    await session.closeAsync();
    expect(inner.commits.map(({ length }) => length)).toEqual([1, 20]);
  });

  test('onHistoryCommit runs once a turn, in order, after its commit, and holds no commit back', async () => {
    const store = memoryStore();
    const held = gate();
    const calls = [];
    const onHistoryCommit = async (history) => {
      calls.push([history.length, store.commits.at(-1).length >= history.length]);
      await held.pass();
    };
    const session = await createSession({ store, sessionId: 's', client: echo(), onHistoryCommit });
    await session.run('one');
    await held.reached;
    await session.run('two');
    const { pendingWork } = await session.drain({ timeoutMs: 20 });
    expect(pendingWork.map(({ phase }) => phase)).toEqual(['history_callback', 'history_callback']);
    expect((await store.get('s')).messages).toHaveLength(4);
    held.open();
    await session.closeAsync();
    expect(calls).toEqual([
      [2, true],
      [4, true],
    ]);
  });

  test('a callback that throws fails the receipt, but does not hold the hosts', async () => {
    const { open, cache } = world();
    const session = await open('s', { onHistoryCommit: () => Promise.reject(new Error('no')) });
    await session.run('hi');
    expect(await session.closeAsync()).toMatchObject({ status: 'failed', failures: [{ phase: 'history_callback' }] });
    expect(cache.sessions()).toEqual([]);
  });

  test('a resumed session sends its history, and its stored system prompt unless given another', async () => {
    const { store } = world();
    const first = await createSession({ store, client: echo(), title: 'T', meta: { systemPrompt: 'Stored.' } });
    await first.run('one');
    await first.closeAsync();
    const client = echo();
    const second = await createSession({ resume: { sessionId: first.sessionId, store }, client });
    await second.run('two');
    await second.closeAsync();
    expect(client.requests[0].system).toBe('Stored.');
    expect(textsOf(client.requests[0].messages)).toEqual(['one', 're: one', 'two']);
    expect(await store.list()).toMatchObject([{ title: 'T' }]);
    expect(await outcomeOf(createSession({ store, sessionId: first.sessionId }))).toBe('session_exists');
    expect(await outcomeOf(createSession({ resume: { sessionId: 'other', store } }))).toBe('session_not_found');
  });
});

describe('compact', () => {
  test('puts a summary in the place of the older turns, and commits a rewrite', async () => {
    const store = memoryStore();
    const session = await createSession({ store, sessionId: 's', client: scriptedModel(['1', '2', 'Gist.', '3']) });
    await session.run('one');
    await session.run('two');
    expect(await session.compact()).toEqual({ compacted: true, removedMessages: 2 });
    await session.drain();
    expect(store.commits.at(-1)).toEqual({ length: 3, rewritten: true });
    await session.run('three');
    await session.closeAsync();
    expect(store.commits.at(-1)).toEqual({ length: 5, rewritten: false });
    expect(textsOf((await store.get('s')).messages)).toEqual([
      expect.stringContaining('Gist.'),
      'two',
      '2',
      'three',
      '3',
    ]);
  });

  test.each([[{ text: 'Half a', stopReason: 'max_tokens' }], [''], [{ error: 'No.' }]])(
    'changes nothing when the summary is %j',
    async (step) => {
      const initialMessages = [user('one'), assistant('1')];
      const session = await createSession({ client: scriptedModel([step]), initialMessages });
      expect(await outcomeOf(session.compact())).toBe('model_error');
      expect(session.messages()).toEqual(initialMessages);
    },
  );
});

describe("an app's own loop", () => {
  test('append gives the same commits, callback and archive, from a copy of the messages', async () => {
    const { open, store, archive } = world();
    const lengths = [];
    const session = await open('s', { client: undefined, onHistoryCommit: (history) => lengths.push(history.length) });
    const turn = [user('hi'), assistant('hello')];
    void session.append(turn);
    turn[0].blocks[0].text = 'changed';
    expect((await session.closeAsync()).status).toBe('completed');
    expect(textsOf((await store.get('s')).messages)).toEqual(['hi', 'hello']);
    expect((await archive.readArchiveRecords({ sessionId: 's' })).records).toHaveLength(1);
    expect(lengths).toEqual([2]);
    expect(await outcomeOf(session.append(turn))).toBe('session_closed');
  });

  test('a tracked loop can hand in the turn that the close cut short', async () => {
    const { open, store } = world();
    const session = await open('s', { client: undefined });
    void session.track(async (signal) => {
      await new Promise((resolve) => signal.addEventListener('abort', resolve));
      await session.append([user('hi'), assistant('part')]);
    });
    expect((await session.closeAsync()).status).toBe('completed');
    expect(textsOf((await store.get('s')).messages)).toEqual(['hi', 'part']);
  });
});

describe('bad input', () => {
  const nested = (depth) => JSON.parse(`${'['.repeat(depth)}${']'.repeat(depth)}`);
  const withPayload = (payload) => ({ role: 'assistant', blocks: [{ t: 'opaque', provider: 'p', payload }] });

  test.each([
    [{ stor: {} }, 'createSession.stor'],
    [{ store: {} }, 'createSession.store'],
    [{ sessionId: '' }, 'sessionId'],
    [{ sessionId: '\ud83d' }, 'sessionId'],
    [{ sessionId: 'x'.repeat(257) }, 'sessionId'],
    [{ maxTurns: 0 }, 'maxTurns'],
    [{ resume: { sessionId: 's' } }, 'resume.store'],
    [{ permission: { askuser() {} } }, 'permission.askuser'],
    [{ hosts: [{}] }, 'hosts[0]'],
    [{ initialMessages: [user(5)] }, 'initialMessages[0].blocks[0].text'],
    [{ initialMessages: [withPayload(new Date())] }, 'Date'],
  ])('%j is refused by name', async (options, name) => {
    await expect(createSession(options)).rejects.toMatchObject({
      code: 'invalid_options',
      message: expect.stringContaining(name),
    });
  });

  test('too large a message, or too deep, is refused and the history stays as it was', async () => {
    const session = await createSession({ client: scriptedModel([{ text: Array(33).fill('x'.repeat(2 ** 20)) }]) });
    await session.append([withPayload(nested(256))]);
    const huge = 'é'.repeat(16 * 2 ** 20 + 1);
    expect(await outcomeOf(session.run(huge))).toBe('limit_exceeded');
    expect(await outcomeOf(session.append([user('fine'), user(huge)]))).toBe('limit_exceeded');
    expect(await outcomeOf(session.append([withPayload(nested(257))]))).toBe('limit_exceeded');
    expect(session.messages()).toHaveLength(1);
    expect((await session.run('hi')).error.code).toBe('limit_exceeded');
    expect(session.messages()).toHaveLength(2);
  });
});
