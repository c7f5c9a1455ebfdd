import { describe, expect, test } from '@jest/globals';
import { createSession } from '../../src/index.js';
import { Scope } from '../../src/lifecycle/scope.js';
import { compact } from '../../src/session/compact.js';
import { EventStream } from '../../src/session/event-stream.js';
import { History } from '../../src/session/history.js';
import { Operation } from '../../src/session/operation.js';
import { runTurn } from '../../src/session/turn.js';
import { scriptedModel } from '../../src/testing/index.js';
import { assistant, collect, gate, user } from '../support/basics.js';
import { outcomeOf, textsOf, world } from '../support/world.js';
import { looking, lookWhenAsked, storedSession, warningsOf } from './sessions.js';
import { isSummaryRequest, png, strictEndpoint } from './strict-endpoint.js';

const completed = { reason: 'completed' };
const facts = (count) => Array.from({ length: count }, (_, index) => `fact-${index};`);
const padded = (fact) => `${fact} ${'word '.repeat(400)}`;
const chat = (turns) => facts(turns).flatMap((fact) => [user(padded(fact)), assistant('ok')]);
const factsIn = ({ text }) => text.match(/fact-\d+;/g);
const OVERFLOW = { error: { kind: 'context_length_exceeded' } };

/** Overflows above 5,000 characters, and answers a request for a summary with `summary()`. */
const smallModel = (summary) =>
  scriptedModel(({ messages }) => {
    const text = textsOf(messages).join('');
    if (text.length > 5000) return OVERFLOW;
    return text.includes('Write a summary') ? summary() : { text: 'ok', usage: { inputTokens: 1, outputTokens: 1 } };
  });

describe.each(['openai', 'anthropic'])('on the %s route', (route) => {
  test('a tool result larger than the window is cut in the request, and whole in storage', async () => {
    const { options, requests, accepted } = await strictEndpoint({ route, windowBytes: 400_000, reply: lookWhenAsked });
    const result = `start ${'x'.repeat(2_000_000)} end`;
    const { open, stored } = storedSession({ ...options, ...looking(() => result) });
    const first = await open();
    expect(await first.run('Look!')).toMatchObject(completed);
    expect(accepted.at(-1).text).toMatch(/"start x+\\n\[\d+ characters are left out[^\]]*\]\\nx+ end"/);
    expect(await warningsOf(first)).toEqual(['content_cut']);
    const sent = requests.length;
    const second = await open();
    expect(await second.run('Thanks.')).toMatchObject(completed);
    await second.closeAsync();
    expect(requests).toHaveLength(sent + 1);
    expect((await stored())[2].blocks[0].content).toBe(result);
  });

  test('without an archive a long chat goes on with a summary in the request, which a resume reuses', async () => {
    const { options, requests, accepted } = await strictEndpoint({ route, windowBytes: 20_000 });
    const { open, stored } = storedSession(options);
    const first = await open();
    for (const fact of facts(25)) expect(await first.run(padded(fact))).toMatchObject(completed);
    expect(factsIn(accepted.at(-1))).toEqual(facts(25));
    expect(new Set(await warningsOf(first))).toEqual(new Set(['history_summarized']));
    expect(textsOf(await stored())).toEqual(textsOf(chat(25)));
    const [last, sent] = [accepted.at(-1).body.messages, requests.length];
    await (await open()).run('More');
    expect(requests).toHaveLength(sent + 1);
    expect(accepted.at(-1).body.messages.slice(0, last.length)).toEqual(last);
  });

  test('compact() reads a history of ten windows in pieces, each with the summary so far', async () => {
    const { options, accepted } = await strictEndpoint({ route, windowBytes: 20_000 });
    const initialMessages = [...chat(50), user(`${'word '.repeat(20_000)} fact-50;`), assistant('ok')];
    const session = await createSession({ ...options, initialMessages });
    expect(await session.compact({ keepTurns: 0, instructions: 'In French.' })).toEqual({
      compacted: true,
      removedMessages: 102,
    });
    expect(factsIn({ text: textsOf(session.messages())[0] })).toEqual(facts(51));
    expect(accepted.length).toBeLessThan(25);
    expect(accepted.every(({ text }) => text.includes('In French.'))).toBe(true);
  });
});

test('with an archive the stored history is compacted, and the archive has every turn whole', async () => {
  const { open, store, archive } = world();
  const { options, accepted } = await strictEndpoint({ windowBytes: 20_000 });
  const session = await open('s', { client: undefined, ...options });
  for (const fact of facts(25)) expect(await session.run(padded(fact))).toMatchObject(completed);
  expect((await session.closeAsync()).status).toBe('completed');
  expect(factsIn(accepted.at(-1))).toEqual(facts(25));
  const { messages } = await store.get('s');
  expect(messages.length).toBeLessThan(22);
  expect(textsOf(messages)[0]).toMatch(/^Summary/);
  expect((await collect(session.events)).map(({ type }) => type)).toContain('session.compacted');
  const { records } = await archive.readArchiveRecords({ sessionId: 's', limit: 100 });
  const turns = records.filter(({ recordKind }) => recordKind === 'turn').map((record) => record.messages);
  expect(turns).toEqual(facts(25).map((fact) => [user(padded(fact)), assistant('ok')]));
});

test("a smaller model that is named for one turn does not compact the history of the session's own", async () => {
  const client = scriptedModel(({ model, messages }) =>
    model === 'small' && JSON.stringify(messages).length > 5000 ? { error: { kind: 'context_length_exceeded' } } : 'ok',
  );
  const session = await world().open('s', { client });
  for (const fact of facts(8)) await session.run(padded(fact));
  expect(await session.run('A title?', { model: 'small' })).toMatchObject(completed);
  expect(textsOf(client.requests.at(-1).messages)[0]).toMatch(/^Summary/);
  await session.run('More');
  expect(client.requests.at(-1).messages.slice(0, 16)).toEqual(chat(8));
  const sent = client.requests.length;
  await session.run('Another?', { model: 'small' });
  expect(client.requests).toHaveLength(sent + 1);
  await session.closeAsync();
});

test('one turn whose tool rounds outgrow the window keeps its prompt whole', async () => {
  let calls = 0;
  const { options, accepted } = await strictEndpoint({
    windowBytes: 10_000,
    reply: () => ({ call: calls < 15 && { name: 'look' } }),
  });
  const session = await createSession({ ...options, ...looking(() => padded(`fact-${calls++};`)) });
  expect(await session.run('The task')).toMatchObject(completed);
  expect(accepted.at(-1).text).toContain('"The task"');
  expect(factsIn(accepted.at(-1))).toEqual(facts(15));
  expect(session.messages()).toHaveLength(32);
});

test('a request that is too large for its images loses the earlier ones, and no words', async () => {
  const { options, accepted } = await strictEndpoint({ windowBytes: 100_000 });
  const session = await createSession(options);
  for (const text of facts(3)) expect(await session.run([{ t: 'text', text }, png(30_000)])).toMatchObject(completed);
  expect(accepted.some(isSummaryRequest)).toBe(false);
  expect(await warningsOf(session)).toEqual(['media_left_out']);
});

test("with compact: 'manual' an overflow is the turn's error, and compact() mends it", async () => {
  const client = smallModel(() => 'Gist.');
  const session = await createSession({ client, compact: 'manual', initialMessages: chat(10) });
  expect((await session.run('question')).error.kind).toBe('context_length_exceeded');
  expect(client.requests).toHaveLength(1);
  await session.compact();
  expect(await session.run('Well?')).toMatchObject(completed);
  expect(textsOf(client.requests.at(-1).messages)).toEqual([expect.stringContaining('Gist.'), 'question', 'Well?']);
});

test('a prompt larger than the window fails whole, and costs the history nothing', async () => {
  const client = smallModel(() => 'Gist.');
  const session = await createSession({ client, initialMessages: chat(2) });
  expect((await session.run('x'.repeat(6000))).error.kind).toBe('context_length_exceeded');
  expect(await session.run('Shorter')).toMatchObject(completed);
  expect(client.requests.at(-1).messages.slice(0, 4)).toEqual(chat(2));
});

test.each(['content_filter', 'model_length', 'aborted', 'pause_turn'])(
  'a summary that stops with %s replaces nothing',
  async (stopReason) => {
    const session = await createSession({
      client: scriptedModel([{ text: 'Half', stopReason }]),
      initialMessages: chat(1),
    });
    expect(await outcomeOf(session.compact())).toBe('model_error');
    expect(session.messages()).toEqual(chat(1));
  },
);

test('where no summary can be had, the turn goes on without the older messages, which stay stored', async () => {
  const client = smallModel(() => ({ text: 'Half', stopReason: 'content_filter' }));
  const session = await world().open('s', { client, initialMessages: chat(10) });
  expect(await session.run('question')).toMatchObject(completed);
  expect(session.messages().slice(0, 20)).toEqual(chat(10));
  expect(await warningsOf(session)).toEqual(['history_left_out']);
});

test('a summary that fails in passing fails the turn, and its prompt is sent with the next', async () => {
  let summary = { error: { kind: 'rate_limited' } };
  const client = smallModel(() => summary);
  const session = await createSession({ client, initialMessages: chat(3) });
  expect((await session.run('question')).error.kind).toBe('rate_limited');
  summary = { text: 'Gist.', usage: { inputTokens: 100, outputTokens: 0 } };
  const { finalText, usage } = await session.run('Well?');
  expect([finalText, usage.inputTokens % 100, usage.inputTokens > 100]).toEqual(['ok', 1, true]);
  expect(textsOf(client.requests.at(-1).messages)).toContain('question');
});

test('an interrupt ends a turn in the middle of its summary', async () => {
  const held = gate();
  const session = await createSession({ client: smallModel(() => held.pass()), initialMessages: chat(10) });
  const turn = session.run('question');
  await held.reached;
  session.interrupt();
  expect((await turn).reason).toBe('interrupted');
  held.open('Gist.');
  expect(session.messages()).toEqual([...chat(10), user('question')]);
});

test('a rewind to before a summary sends the messages themselves again', async () => {
  const client = smallModel(() => 'Gist.');
  const session = await createSession({ client, initialMessages: chat(10) });
  await session.run('question');
  await session.rewind({ messageCount: 2 });
  await session.run('other');
  expect(client.requests.at(-1).messages).toEqual([...chat(1), user('other')]);
});

test('while its archive is missing, compact() asks nothing and an overflow rewrites nothing', async () => {
  const parts = { scope: new Scope(), events: new EventStream('s'), links: [] };
  const history = new History({ ...parts, archive: 'missing' }, chat(10));
  const agent = { ...parts, history, client: smallModel(() => 'Gist.'), model: 'small', tools: [], compact: 'auto' };
  const turn = new Operation(parts.events);
  expect(await outcomeOf(compact(agent, turn.signal, {}))).toBe('part_missing');
  expect(agent.client.requests).toEqual([]);
  expect(await runTurn(agent, turn, user('question'))).toMatchObject(completed);
  expect(textsOf(history.messages)).toEqual([...textsOf(chat(10)), 'question', 'ok']);
});
