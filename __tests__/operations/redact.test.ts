import { once } from 'node:events';
import { createServer } from 'node:http';
import { describe, expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { fromUiMessages, toUiMessages } from '../../src/model/transcripts/ui-messages.js';
import { scriptedModel } from '../../src/testing/index.js';
import { assistant, user } from '../support/basics.js';
import { media } from '../support/media.js';
import { seededRandom } from '../support/seeded.js';
import { hooked, memoryStore, outcomeOf, textsOf } from '../support/world.js';
import { app, CARD, file, said, SETUPS } from './text-app.js';

const messagesOf = async (hosts) => (await hosts.read({ sessionId: 'a' })).messages;

/** The session is free of the text, verifies, and resumes without a projection. */
async function expectClean({ hosts, during, records }, text) {
  expect(await hosts.search({ text, all: true })).toEqual([]);
  expect(await hosts.verify({ all: true })).toMatchObject({ ok: true });
  const before = await records('a');
  await during('a', () => {});
  expect(await records('a')).toEqual(before);
}

async function redacted(messages, request, settings) {
  const made = app();
  await made.seed('a', messages, settings);
  expect(await made.hosts.redact(request)).toMatchObject({ complete: true });
  await expectClean(made, request.text);
  return made.hosts.read({ sessionId: 'a' });
}

describe.each(Object.entries({ ...SETUPS, 'a wrapped store': () => app({ wrapStore: hooked }) }))(
  'with %s',
  (name, setUp) => {
    test('redact takes the text out of the selected sessions only', async () => {
      const { hosts, say } = setUp();
      await say('a', `card ${CARD}`, { endUserId: 'ada' });
      await say('clean', 'hello', { endUserId: 'ada' });
      await say('b', `card ${CARD}`, { endUserId: 'bob' });
      const request = { text: CARD, endUserId: 'ada' };
      const { lastUsedAt } = await hosts.read({ sessionId: 'a', all: true });
      expect(await hosts.redact({ ...request, dryRun: true })).toMatchObject({ redacted: ['a'], entry: null });
      expect(await hosts.search(request)).toHaveLength(2);

      expect(await hosts.redact(request)).toMatchObject({ complete: true, redacted: ['a'] });
      const after = await hosts.read({ sessionId: 'a', all: true });
      expect(textsOf(after.messages)).toEqual(['card [redacted]', 're: card [redacted]']);
      expect(after.lastUsedAt).toBe(lastUsedAt);
      expect((await hosts.search({ text: CARD, all: true })).map((hit) => hit.sessionId)).toEqual(['b', 'b']);
      expect(await hosts.redact(request)).toMatchObject({ complete: true, redacted: [], entry: null });
      expect(await hosts.erasures()).toHaveLength(name === 'a five-method store alone' ? 0 : 1);
    });

    test('an open session is busy, and is left as it was', async () => {
      const { hosts, say, during } = setUp();
      await say('a', CARD);
      const result = await during('a', () => hosts.redact({ text: CARD }));
      expect(result).toMatchObject({ complete: false, busy: ['a'], redacted: [], entry: null });
      expect(await hosts.search({ text: CARD })).toHaveLength(2);
    });
  },
);

test('redact reaches rewound and compacted turns, files, the title, meta, the system prompt and the cache', async () => {
  const made = app();
  const { hosts, during, records, archive, cache } = made;
  const picture = { ...file('pixels', 'image/png'), t: 'image' };
  const initialMessages = [said('user', 'see', file(`n,${CARD}`, 'text/csv'), picture), assistant('seen')];
  const settings = { initialMessages, title: `Card ${CARD}`, system: `Know ${CARD}`, meta: { [CARD]: [CARD] } };
  const talk = async (session) => {
    await session.run(`dropped ${CARD}`);
    await session.rewind({ messageCount: 2 });
    for (const prompt of [`one ${CARD}`, 'two', `three ${CARD}`]) await session.run(prompt);
    await session.compact();
    await cache.entries({ sessionId: 'a' }).set('key', CARD);
  };
  await during('a', talk, settings);
  const [{ attachments }] = await records('a');

  const { complete, entry } = await hosts.redact({ text: CARD, reason: 'ticket 7' });
  expect([complete, entry]).toMatchObject([
    true,
    { kind: 'redaction', reason: 'ticket 7', sessionCount: 1, complete: true },
  ]);
  await expectClean(made, CARD);
  const row = await hosts.read({ sessionId: 'a' });
  expect(JSON.stringify([row, await records('a')])).not.toContain(CARD);
  expect(row).toMatchObject({
    title: 'Card [redacted]',
    meta: { systemPrompt: 'Know [redacted]', '[redacted]': ['[redacted]'] },
  });
  const artifactText = async (artifact) => String(await archive.readArchiveArtifact({ sessionId: 'a', artifact }));
  expect(await Promise.all((await records('a'))[0].attachments.map(artifactText))).toEqual(['n,[redacted]', 'pixels']);
  expect(await outcomeOf(artifactText(attachments[0]))).toBe('artifact_not_found');
  expect(await during('a', () => cache.entries({ sessionId: 'a' }).get('key'))).toBeUndefined();
});

test('a text that only the cache has is taken out, and entries that could hide it are dropped', async () => {
  const { hosts, during, cache } = app();
  const entries = (sessionId) => cache.entries({ sessionId });
  await during('a', () => entries('a').set('key', { card: CARD }));
  await during('b', () => entries('b').set('key', Buffer.from([1, 2, 3])));
  expect(await hosts.redact({ text: CARD })).toMatchObject({ complete: true, redacted: ['a'], cacheDropped: ['b'] });
  for (const id of ['a', 'b']) expect(await during(id, () => entries(id).get('key'))).toBeUndefined();
});

test('a backend that confirms deletes is not asked', async () => {
  const asked = [];
  const backend = createServer(({ url }, response) => response.writeHead(403).end(String(asked.push(url))));
  await once(backend.listen(0, '127.0.0.1').unref(), 'listening');
  const { hosts, say } = app({ baseUrl: `http://127.0.0.1:${backend.address().port}` });
  await say('a', CARD);
  expect(await hosts.redact({ text: CARD })).toMatchObject({ complete: true, redacted: ['a'] });
  expect(asked).toEqual([]);
  backend.close();
});

test('arguments lose it in keys and numbers, and JSON in a string stays JSON', async () => {
  const call = (id, args) => ({ t: 'tool_call', id, name: 'pay', args });
  const reply = said(
    'assistant',
    call('1', { n: Number(CARD), [CARD]: 1, '[redacted]': 2 }),
    call('2', `{ "n" : ${CARD}000 }`),
  );
  const { messages } = await redacted([user('pay'), reply], { text: CARD });
  expect(messages[1].blocks.map(({ args }) => args)).toEqual([
    { n: '[redacted]', '[redacted]█3': 1, '[redacted]': 2 },
    '{ "n" : "[redacted]000" }',
  ]);
});

test("a framework's state loses the text, and keeps the numbers and ids that hold it together", async () => {
  const stored = (pin, number) => [
    {
      ...assistant('a'),
      providerOptions: { langgraph: { log: [1, 4111, [2, { pin: number, value: [2, 4111] }, pin]] } },
    },
    said('assistant', {
      t: 'opaque',
      provider: 'tansr',
      payload: { runState: JSON.stringify({ id: 'r4111', callId: 'c4111', pin: number, note: `"${pin}"!` }) },
    }),
  ];
  const { messages } = await redacted(stored('4111', 4111), { text: '4111' });
  expect(messages).toEqual(stored('[redacted]', '[redacted]'));
});

test('thinking that has changed loses its signature', async () => {
  const thinking = (text) => ({ t: 'thinking', text, providerOptions: { anthropic: { signature: 'xAnnx' } } });
  const { messages } = await redacted([said('assistant', thinking('Ann'), 'so', thinking('hm'))], { text: 'ann' });
  expect([messages[0].blocks[0], messages[0].blocks[2]]).toEqual([
    { t: 'thinking', text: '[redacted]' },
    thinking('hm'),
  ]);
});

test.each(['text', 'user', 'type', 'call', 'assistant', 'state', 'rest', 'e', '1'])(
  'redacting %j leaves the structure whole',
  async (text) => {
    const ui = (word) => [
      { id: 'user-1', role: 'user', metadata: { w: word }, parts: [{ type: 'text', text: `a ${word}` }] },
      {
        id: 'm2',
        role: 'assistant',
        parts: [
          { type: 'step-start' },
          { type: 'text', text: word, state: 'done' },
          { type: 'tool-get', toolCallId: 'call_1', state: 'output-available', input: { q: word }, output: word },
          { type: 'source-url', sourceId: 's', url: 'u', title: word },
        ],
      },
    ];
    const { messages } = await redacted(fromUiMessages(ui(text)).messages, { text, replacement: '#' });
    expect(toUiMessages({ messages })).toEqual(ui('#'));
  },
);

test('no replacement or split forms the text again', async () => {
  const random = seededRandom('redact');
  const word = (most) => Array.from({ length: 1 + random(most) }, () => 'abAB'[random(4)]).join('');
  for (const [text, replacement] of [
    ['ab', ''],
    ['ab', 'bba'],
    ['aba', 'b'],
    ['red', undefined],
  ]) {
    const given = Array.from({ length: 30 }, () =>
      said('user', ...Array.from({ length: 1 + random(4) }, () => word(6)), ' red'),
    );
    const { messages } = await redacted(given, { text, replacement });
    expect(textsOf(messages).join('\n').toLowerCase()).not.toContain(text);
    expect(messages.map(({ blocks }) => blocks.length)).toEqual(given.map(({ blocks }) => blocks.length));
  }
});

test('a held session, a missing part, damage and a title that the store cannot change are not complete', async () => {
  const { hosts, say, cache, root } = app();
  await say('a', CARD);
  await hosts.placeHold({ sessionIds: ['a'], reason: 'case' });
  expect(await hosts.redact({ text: CARD })).toMatchObject({ complete: false, held: ['a'], entry: null });
  await hosts.liftHold({ sessionIds: ['a'], reason: 'case' });
  const partly = await createHosts({ hosts: [cache] }).redact({ text: CARD });
  expect(partly).toMatchObject({ complete: false, missing: [{ part: 'archive' }], entry: { complete: false } });
  await media.damage(root, 'archive');
  expect(await hosts.redact({ text: CARD })).toMatchObject({
    complete: false,
    failed: [{ code: 'archive_corrupted' }],
  });

  const own = app({ wrapStore: memoryStore });
  await own.say('a', CARD, { title: CARD });
  expect(await own.hosts.redact({ text: CARD })).toMatchObject({
    complete: false,
    failed: [{ code: 'capability_disabled' }],
  });
  expect(await own.hosts.search({ text: CARD })).toEqual([{ sessionId: 'a', sequence: null, snippet: CARD }]);
});

test('bad input and a refusal change nothing', async () => {
  const { hosts, say } = app({ authorize: ({ operation }) => operation !== 'redact' });
  await say('a', 'a Secret');
  for (const request of [
    {},
    { text: '' },
    { text: ' ' },
    { text: 'secret', reason: 'SECRET' },
    { text: 'secret', replacement: 'no Secret' },
  ])
    expect(await outcomeOf(hosts.redact(request))).toBe('invalid_options');
  expect(await outcomeOf(hosts.redact({ text: 'secret' }))).toBe('forbidden');
  expect(await hosts.redact({ text: 'secret', sessionIds: ['a'] })).toMatchObject({ failed: [{ code: 'forbidden' }] });
  expect(textsOf(await messagesOf(hosts))[0]).toBe('a Secret');
});

describe('Recall', () => {
  test("gives the model its own session's rewound turns, and nothing that it was never sent", async () => {
    const { say, during } = app();
    await say('other', 'the code is 999');
    const asks = { toolCalls: [{ name: 'Recall', args: { text: 'CODE' } }] };
    const client = scriptedModel(['noted', asks, 'done', asks, 'done']);
    const initialMessages = [{ ...user('hi'), providerOptions: { app: { note: 'code 555' } } }, assistant('hello')];
    const talk = async (session) => {
      await session.run('the code is 123');
      await session.rewind({ messageCount: 2 });
      for (const prompt of ['which?', 'again?']) await session.run(prompt);
    };
    await during('a', talk, { client, initialMessages, tools: { builtin: ['Recall'] } });
    const answer = 'Found 1, showing 1.\n{"record":"2","role":"user","snippet":"the code is 123"}';
    expect([2, 4].map((index) => client.requests[index].messages.at(-1).blocks[0].content)).toEqual([answer, answer]);
  });

  test('is refused without an archive, before anything is stored', async () => {
    const { hosts, say } = SETUPS['our store alone']();
    expect(await outcomeOf(say('a', 'hi', { tools: { builtin: ['Recall'] } }))).toBe('invalid_options');
    expect((await hosts.list()).sessions).toEqual([]);
  });
});
