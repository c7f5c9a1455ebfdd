import { describe, expect, test } from '@jest/globals';
import { Agent, MemorySession, Runner, tool, Usage } from '@openai/agents';
import { z } from 'zod';
import { createAgentsSession } from '../../src/adapters/openai-agents/index.js';
import { assistant, temporaryDirectory, user } from '../support/basics.js';
import { IS_SOAK, seededRandom } from '../support/seeded.js';
import { memoryStore, outcomeOf } from '../support/world.js';
import { handle, transcriptOf } from './handles.js';

const ada = { sessionId: 'chat', endUserId: 'ada' };
const prompt = (content) => ({ type: 'message', role: 'user', content });
const reply = (text) => ({
  type: 'message',
  role: 'assistant',
  status: 'completed',
  content: [{ type: 'output_text', text }],
});
const call = (callId, args = '{}') => ({ type: 'function_call', callId, name: 'refund', arguments: args });
const result = (callId, output) => ({
  type: 'function_call_result',
  callId,
  name: 'refund',
  status: 'completed',
  output,
});

/** Few ids and texts, so that they repeat. */
function randomItem(random) {
  const text = ['', 'tea', 'ünï 🫖\n"x"'][random(3)];
  const id = `call-${random(2)}`;
  const items = [
    prompt(text),
    { role: 'system', content: text },
    prompt([
      { type: 'input_text', text },
      { type: 'input_image', image: 'data:image/png;base64,AAAA', detail: 'low' },
      { type: 'input_file', file: { id: 'file-1' } },
    ]),
    reply(text),
    { ...reply(text), id: 'msg-1', content: [{ type: 'refusal', refusal: text }], providerData: { a: [1] } },
    { ...reply(text), content: [] },
    { type: 'reasoning', id: 'rs-1', content: [{ type: 'input_text', text }], providerData: { encrypted: 'x' } },
    { type: 'reasoning', content: [] },
    call(id, ['{}', '{"b": 1, "a": 2}', '{broken'][random(3)]),
    result(id, text),
    result(id, { type: 'text', text }),
    result(id, { type: 'image', image: { data: new Uint8Array([1, 2]), mediaType: 'image/png' } }),
    result(id, [{ type: 'input_text', text }]),
    { type: 'hosted_tool_call', name: 'web_search', status: 'completed', output: text },
    { type: 'compaction', encrypted_content: 'opaque' },
  ];
  return items[random(items.length)];
}

function randomCall(random, stored, transactions) {
  const items = () => Array.from({ length: random(4) }, () => randomItem(random));
  const transaction = (body) => {
    transactions.push({ operationId: `op-${random(6)}`, transaction: body });
    return ['applyHistoryTransaction', transactions.at(-1)];
  };
  const callId = `call-${random(2)}`;
  const calls = [
    () => ['addItems', items()],
    () => ['addItems', items()],
    () => ['addItems', items()],
    () => ['getItems', random(6) - 1],
    () => ['popItem'],
    () => (random(3) === 0 ? ['clearSession'] : ['popItem']),
    () => [
      'applyHistoryMutations',
      { mutations: [{ type: 'replace_function_call', callId, replacement: call(callId, `{"n":${random(9)}}`) }] },
    ],
    () => transaction({ type: 'append_items', items: items() }),
    () => transaction({ type: 'append_items', items: [{ type: 'function_call' }] }),
    () => transaction({ type: 'replace_suffix', expectedSuffix: stored.slice(-1 - random(3)), replacement: items() }),
    () => transaction({ type: 'replace_suffix', expectedSuffix: items(), replacement: items() }),
    () => ['applyHistoryTransaction', transactions[random(transactions.length || 1)]],
  ];
  return calls[random(calls.length)]();
}

const settled = (promise) =>
  promise.then(
    (value) => ({ value }),
    (error) => ({ error: error.constructor.name }),
  );

/** Jest's `structuredClone` gives objects of another realm, which `MemorySession` takes for foreign in a transaction. */
function cloneInRealm(value) {
  if (ArrayBuffer.isView(value)) return new Uint8Array(value);
  if (Array.isArray(value)) return Array.from(value, cloneInRealm);
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, cloneInRealm(field)]));
}
globalThis.structuredClone = cloneInRealm;

describe.each(['files', 'a five-method store'])('on %s', (medium) => {
  test.each(Array.from({ length: IS_SOAK ? 100 : 3 }, (_, index) => index))(
    'random calls give what MemorySession gives, with a restart between any two (%i)',
    async (index) => {
      const random = seededRandom(`agents ${medium} ${index}`);
      const place = medium === 'files' ? { directory: temporaryDirectory() } : { store: memoryStore() };
      const oracle = new MemorySession();
      const transactions = [];
      for (let step = 0; step < 50; step += 1) {
        const hosts = handle(place);
        const session = createAgentsSession(hosts, ada);
        expect(await session.getItems()).toEqual(await oracle.getItems());
        const [name, ...args] = randomCall(random, await oracle.getItems(), transactions);
        expect([name, await settled(session[name](...args))]).toEqual([name, await settled(oracle[name](...args))]);
        expect((await hosts.shutdown()).status).toBe('completed');
      }
      expect(await createAgentsSession(handle(place), ada).getItems()).toEqual(await oracle.getItems());
    },
    60_000,
  );
});

/** The real runner, on a model that asks for a refund and then says what came of it. */
function shop() {
  const refunds = [];
  const inputs = [];
  const model = {
    async getResponse({ input }) {
      inputs.push(input);
      const isDone = input.at(-1).type === 'function_call_result';
      return { usage: new Usage(), output: [isDone ? reply('Done.') : call(`c${inputs.length}`, '{"order":"A-17"}')] };
    },
  };
  const execute = ({ order }) => `Refund ${refunds.push(order)}`;
  const parameters = z.object({ order: z.string() });
  const tools = [tool({ name: 'refund', description: '', parameters, needsApproval: true, execute })];
  const agent = new Agent({ name: 'Shop', model, tools });
  const runner = new Runner({ tracingDisabled: true });
  const ask = async (session, text) => session.saveRunState((await runner.run(agent, text, { session })).state);
  const approve = async (session) => {
    const state = await session.takeRunState(agent);
    state?.approve(state.getInterruptions()[0]);
    return state && (await runner.run(agent, state, { session })).finalOutput;
  };
  return { agent, refunds, inputs, ask, approve };
}

test('an approval that two replicas get at once runs its tool once, and the export is readable', async () => {
  const directory = temporaryDirectory();
  const replicas = [handle({ directory }), handle({ directory })];
  const sessions = replicas.map((hosts) => createAgentsSession(hosts, ada));
  const { ask, approve, refunds } = shop();
  await ask(sessions[0], 'Refund my teapot.');
  expect(await Promise.all(sessions.map(approve))).toEqual(expect.arrayContaining(['Done.', undefined]));
  expect(refunds).toEqual(['A-17']);
  const types = (await sessions[1].getItems()).map(({ type }) => type);
  expect(types).toEqual(['message', 'function_call', 'function_call_result', 'message']);
  expect(await transcriptOf(replicas[0], 'ada')).toMatch(
    /User[^]*Refund my teapot\.[^]*refund \{"order":"A-17"\}[^]*Tool result[^]*Refund 1[^]*Assistant[^]*Done\./,
  );
});

test('a waiting run is over once the conversation has gone on, even if that is undone', async () => {
  const session = createAgentsSession(handle(), ada);
  const { ask, agent } = shop();
  await ask(session, 'Refund.');
  expect((await session.loadRunState(agent)).getInterruptions()).toHaveLength(1);
  await session.addItems([prompt('Never mind.')]);
  expect(await session.loadRunState(agent)).toBeUndefined();
  await session.popItem();
  expect(await session.takeRunState(agent)).toBeUndefined();
});

test('a redaction reaches a waiting run, which is then approved and goes on', async () => {
  const hosts = handle();
  const session = createAgentsSession(hosts, ada);
  const { ask, approve, inputs, refunds } = shop();
  await ask(session, 'Refund to card 4111-1111.');
  expect(await hosts.redact({ endUserId: 'ada', text: '4111-1111' })).toMatchObject({ complete: true });
  expect(await approve(session)).toBe('Done.');
  expect(refunds).toEqual(['A-17']);
  expect(JSON.stringify(inputs.at(-1))).toContain('Refund to card [redacted].');
  expect(await hosts.search({ endUserId: 'ada', text: '4111-1111' })).toEqual([]);
});

test("a conversation goes on after a redaction of a waiting call's arguments", async () => {
  const hosts = handle();
  const session = createAgentsSession(hosts, ada);
  const { ask, approve, refunds } = shop();
  await ask(session, 'Refund A-17.');
  expect(await hosts.redact({ endUserId: 'ada', text: 'A-17' })).toMatchObject({ complete: true });
  expect(await approve(session)).toBe('Done.');
  expect(refunds).toEqual(['[redacted]']);
});

test('a run that the agent cannot resume stays saved', async () => {
  const session = createAgentsSession(handle(), ada);
  const { ask, approve } = shop();
  await ask(session, 'Refund.');
  await expect(session.takeRunState(new Agent({ name: 'Another' }))).rejects.toThrow(/Shop/);
  expect(await approve(session)).toBe('Done.');
});

test('a compaction replaces the items, and the archive keeps what it dropped', async () => {
  const hosts = handle();
  const session = createAgentsSession(hosts, ada);
  await session.addItems([prompt('old news'), reply('yes'), prompt('recent')]);
  const items = [{ type: 'compaction', encrypted_content: 'x' }, prompt('recent')];
  await session.replaceHistoryWithCompaction(items);
  expect(await session.getItems()).toEqual(items);
  expect(await hosts.search({ endUserId: 'ada', text: 'old news' })).toHaveLength(1);
});

test('calls that add nothing create nothing', async () => {
  const hosts = handle();
  const session = createAgentsSession(hosts, ada);
  await session.addItems([]);
  await session.clearSession();
  await session.applyHistoryMutations({ mutations: [] });
  const { agent } = shop();
  const found = [session.getItems(), session.popItem(), session.loadRunState(agent), session.takeRunState(agent)];
  expect(await Promise.all(found)).toEqual([[], undefined, undefined, undefined]);
  expect((await hosts.list({ all: true })).sessions).toEqual([]);
});

test('a run in progress writes nothing back after an erasure, and the next one starts afresh', async () => {
  const hosts = handle();
  const session = createAgentsSession(hosts, ada);
  await session.addItems([prompt('secret')]);
  const items = await session.getItems();
  await hosts.erase({ endUserId: 'ada' });
  expect(await outcomeOf(session.replaceHistoryWithCompaction(items))).toBe('session_erased');
  expect(await outcomeOf(session.addItems([reply('about the secret')]))).toBe('session_erased');
  expect(await session.getItems()).toEqual([]);
  await session.addItems([prompt('hello')]);
  expect(await session.getItems()).toEqual([prompt('hello')]);
});

test.each([
  ['is the first', [], () => {}],
  ['shares its session with a page that reads it', [prompt('earlier')], (session) => session.getItems()],
])('a run that %s stores nothing after an erasure', async (_, earlier, afterwards) => {
  const hosts = handle();
  const session = createAgentsSession(hosts, ada);
  await session.addItems(earlier);
  let erasure;
  const model = {
    async getResponse() {
      erasure = await hosts.erase({ endUserId: 'ada' });
      await afterwards(session);
      return { usage: new Usage(), output: [reply('about the secret')] };
    },
  };
  const running = new Runner({ tracingDisabled: true }).run(new Agent({ name: 'a', model }), 'secret', { session });
  expect(await outcomeOf(running)).toBe('session_erased');
  expect(erasure).toMatchObject({ complete: true, erased: ['chat'] });
  expect((await hosts.list({ all: true })).sessions).toEqual([]);
});

test("a history of our own loop is read without its refusal's mark", async () => {
  const hosts = handle();
  const own = await hosts.open(ada);
  const mark = { role: 'assistant', blocks: [{ t: 'opaque', provider: 'tansr', payload: { refused: 'prompt' } }] };
  await own.append([user('a'), assistant('b'), user('refused'), mark]);
  await own.closeAsync();
  const session = createAgentsSession(hosts, ada);
  expect((await session.popItem()).content[0].text).toBe('refused');
  expect((await session.getItems()).map(({ role }) => role)).toEqual(['user', 'assistant']);
});

test("another user's conversation is forbidden, and a slip in the options is named", async () => {
  const hosts = handle();
  await createAgentsSession(hosts, ada).addItems([prompt('mine')]);
  const bobs = createAgentsSession(hosts, { ...ada, endUserId: 'bob' });
  const calls = [bobs.getItems(), bobs.addItems([prompt('x')]), bobs.popItem(), bobs.clearSession()];
  expect(await Promise.all(calls.map(outcomeOf))).toEqual(Array(4).fill('forbidden'));
  expect(() => createAgentsSession(hosts, { sessionId: 'chat', userId: 'ada' })).toThrow(/userId is not an option/);
  expect(() => createAgentsSession(hosts.store, ada)).toThrow(/createHosts/);
  expect(await outcomeOf(createAgentsSession(hosts, ada).saveRunState('{}'))).toBe('invalid_options');
});
