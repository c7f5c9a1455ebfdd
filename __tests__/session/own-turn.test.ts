import { describe, expect, test } from '@jest/globals';
import { shutdown } from '../../src/extensions/index.js';
import { createFileSessionStore, createSession, query } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { assistant, collect, gate, temporaryDirectory, user } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { echo, failWith, hooked, memoryStore, outcomeOf, stallingModel, textsOf, world } from '../support/world.js';

const call = { role: 'assistant', blocks: [{ t: 'tool_call', id: 'c', name: 'pay', args: {} }] };
const result = { role: 'user', blocks: [{ t: 'tool_result', callId: 'c', content: 'paid' }] };
const recordsOf = async (app) => (await app.archive.readArchiveRecords({ sessionId: 's' })).records;

describe("the app's own turn", () => {
  test('is queued among the others, and archived as one record with its usage', async () => {
    const app = world();
    const session = await app.open('s');
    session.send('first');
    const own = session.turn(async (turn) => {
      await turn.add([user('own'), call], { usage: { inputTokens: 1, outputTokens: 2, totalTokens: 3 } });
      expect((await app.store.get('s')).messages.at(-1)).toEqual(call);
      await turn.add([result, assistant('done')], { usage: { inputTokens: 4, cachedInputTokens: 1 } });
      return 42;
    });
    await session.run('last');
    expect(await own).toBe(42);
    expect((await session.closeAsync()).status).toBe('completed');
    const records = await recordsOf(app);
    expect(records.map(({ messages }) => textsOf(messages)[0])).toEqual(['first', 'own', 'last']);
    expect(records[1]).toMatchObject({ turnState: 'completed', messages: { length: 4 } });
    expect(records[1].usage).toEqual({ inputTokens: 5, outputTokens: 2, cachedInputTokens: 1 });
  });

  test('does not start when authorize refuses it', async () => {
    const session = await world({ authorize: ({ operation }) => operation !== 'run' }).open('s');
    expect(await outcomeOf(session.turn((turn) => turn.add([user('x')])))).toBe('forbidden');
    expect(session.messages()).toEqual([]);
    await session.closeAsync();
  });

  test('keeps every acknowledged step after SIGKILL', async () => {
    const dir = temporaryDirectory();
    expect((await runScript('__tests__/fixtures/own-turn.mjs', [dir]).ended).signal).toBe('SIGKILL');
    expect(textsOf((await createFileSessionStore({ dir }).get('s')).messages)).toEqual(['ask', 'step']);
  });

  test.each([
    [5000, 'completed'],
    [0, 'closed'],
  ])('with a grace of %i ms at shutdown it ends as %s, and its last step is saved', async (graceMs, turnState) => {
    const app = world();
    const session = await app.open('s');
    const step = gate();
    void session.turn(async (turn) => {
      await turn.add([user('ask')]);
      await step.pass();
      await turn.add([assistant('late')]);
    });
    await step.reached;
    const stopping = shutdown({ hosts: app.hosts, graceMs });
    setTimeout(() => step.open(), 10);
    expect((await stopping).status).toBe('completed');
    expect(textsOf((await app.store.get('s')).messages)).toEqual(['ask', 'late']);
    expect(await recordsOf(world({ root: app.root }))).toMatchObject([{ turnState }]);
  });

  test('add rejects when the commit fails, and a later add saves both', async () => {
    const store = hooked(memoryStore());
    const session = await createSession({ store, sessionId: 's' });
    await session.turn(async (turn) => {
      store.beforeCommit = failWith('EIO');
      expect(await outcomeOf(turn.add([user('a')]))).toBe('storage_failed');
      store.beforeCommit = () => {};
      await turn.add([assistant('b')]);
    });
    expect((await session.closeAsync()).status).toBe('completed');
    expect(textsOf((await store.get('s')).messages)).toEqual(['a', 'b']);
  });

  test('add rejects when a store that buffers cannot flush', async () => {
    const session = await createSession({ store: { ...memoryStore(), flush: async () => false } });
    expect(await outcomeOf(session.turn((turn) => turn.add([user('a')])))).toBe('storage_failed');
    await session.closeAsync();
  });

  test('a loop that throws keeps its steps, and the session goes on', async () => {
    const app = world();
    const session = await app.open('s');
    const failing = session.turn((turn) => turn.add([user('ask')]).then(failWith('EBOOM')));
    expect(await outcomeOf(failing)).toBe('EBOOM');
    await session.run('again');
    expect((await session.closeAsync()).status).toBe('completed');
    expect((await recordsOf(app)).map(({ turnState }) => turnState)).toEqual(['model_error', 'completed']);
  });

  test('a refused message fails the turn even if a framework swallows the error', async () => {
    const session = await createSession();
    const swallowing = session.turn((turn) => turn.add([{ role: 'tool', content: [] }]).catch(() => {}));
    expect(await outcomeOf(swallowing)).toBe('invalid_options');
  });

  test('an add that comes after the turn, and that nobody awaits, fails the receipt', async () => {
    const session = await createSession({ store: memoryStore() });
    const { add } = await session.turn((turn) => turn);
    void add([user('late')]);
    expect((await session.closeAsync()).status).toBe('failed');
    expect(session.messages()).toEqual([]);
  });

  test('interrupt aborts its signal, and a call that would wait for the turn itself is refused', async () => {
    const session = await createSession();
    await session.turn(async (turn) => {
      const calls = [session.append([user('x')]), session.rewind({ messageCount: 0 }), session.turn(() => {})];
      expect(await Promise.all(calls.map(outcomeOf))).toEqual(Array(3).fill('drain_reentrant'));
      session.interrupt();
      expect(turn.signal.aborted).toBe(true);
    });
    session.close();
    expect((await collect(session.events)).at(-2)).toMatchObject({ type: 'turn.aborted', reason: 'interrupted' });
  });

  test('a call that awaits approval is as the app left it after a resume', async () => {
    const app = world();
    const first = await app.open('s');
    await first.turn((turn) => turn.add([user('pay'), call]));
    await first.closeAsync();
    const second = await app.open('s');
    await second.turn((turn) => turn.add([result]));
    await second.closeAsync();
    expect((await app.store.get('s')).messages).toEqual([user('pay'), call, result]);
  });

  test('a loop of awaited appends lets timers run', async () => {
    const session = await createSession({ store: memoryStore() });
    const timer = { hasRun: false };
    setTimeout(() => (timer.hasRun = true));
    for (let count = 0; count < 20_000 && !timer.hasRun; count += 1) await session.append([user('x')]);
    expect(timer.hasRun).toBe(true);
    await session.closeAsync();
  });
});

describe('options', () => {
  test('a model name holds for one turn', async () => {
    const client = echo();
    const session = await createSession({ client, model: 'small' });
    await session.run('a', { model: 'large' });
    await session.run('b');
    expect(client.requests.map(({ model }) => model)).toEqual(['large', 'small']);
  });

  test("a turn's temperature and provider options lie over the session's, for that turn", async () => {
    const client = echo();
    const providerOptions = { openai: { user: 'u', store: true } };
    const session = await createSession({ client, temperature: 1, providerOptions });
    await session.run('a', { temperature: 0, providerOptions: { openai: { store: false } } });
    await session.run('b');
    expect(client.requests).toMatchObject([
      { temperature: 0, providerOptions: { openai: { user: 'u', store: false } } },
      { temperature: 1, providerOptions },
    ]);
  });

  test("a built-in turn's usage is in its record", async () => {
    const app = world();
    const usage = { inputTokens: 3, outputTokens: 2 };
    const session = await app.open('s', { client: scriptedModel([{ text: 'a', usage }]) });
    await session.run('hi');
    await session.closeAsync();
    expect(await recordsOf(app)).toMatchObject([{ usage }]);
  });

  test('an unknown or wrong one is refused, and adds nothing', async () => {
    const session = await createSession({ client: echo() });
    for (const options of [{ nonsense: 1 }, { temperature: -1 }, { signal: true }, null]) {
      expect(await outcomeOf(session.run('x', options))).toBe('invalid_options');
      expect(() => session.send('x', options)).toThrow(expect.objectContaining({ code: 'invalid_options' }));
    }
    expect(session.messages()).toEqual([]);
  });

  test('a signal interrupts its running turn, and cancels its queued one', async () => {
    const client = stallingModel(['a']);
    const session = await createSession({ client });
    const controller = new AbortController();
    const [running, queued] = ['one', 'two'].map((prompt) => session.run(prompt, { signal: controller.signal }));
    await client.reached;
    controller.abort();
    expect(await running).toMatchObject({ reason: 'interrupted', finalText: 'a' });
    expect(await outcomeOf(queued)).toBe('cancelled');
    expect([session.signal.aborted, textsOf(session.messages())]).toEqual([false, ['one', 'a']]);
  });

  test('the system prompt is stored, and used unless another is given', async () => {
    const app = world();
    const client = echo();
    for (const system of [[{ text: 'Be brief.' }, { text: 'Be kind.' }], undefined, 'Other.']) {
      const session = await app.open('s', { client, system });
      await session.run('hi');
      await session.closeAsync();
    }
    const first = 'Be brief.\n\nBe kind.';
    expect(client.requests.map(({ system }) => system)).toEqual([first, first, 'Other.']);
  });

  test.each([
    [undefined, 0],
    [true, 1],
  ])("query with flushStore %s calls the store's flush %i times", async (flushStore, expected) => {
    let flushes = 0;
    const store = { ...memoryStore(), flush: async () => ++flushes > 0 };
    await collect(query({ prompt: 'hi', client: echo(), store, flushStore }));
    expect(flushes).toBe(expected);
  });
});

describe('a model client with work of its own', () => {
  test('keeps the receipt pending until it has settled', async () => {
    let pending = 1;
    const session = await createSession({ client: { ...scriptedModel([]), settle: () => ({ pending }) } });
    const receipt = await session.closeAsync({ timeoutMs: 10 });
    expect(receipt).toMatchObject({ status: 'timeout', pendingWork: [{ name: 'model client' }] });
    pending = 0;
    expect((await session.closeAsync()).status).toBe('completed');
  });

  test('is given up on by force', async () => {
    const session = await createSession({ client: { ...scriptedModel([]), settle: () => ({ pending: 1 }) } });
    expect(await session.closeAsync({ timeoutMs: 10, force: true })).toMatchObject({
      status: 'failed',
      pendingWork: [],
    });
  });
});
