import { describe, expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { createChatStore } from '../../src/adapters/ai-sdk/index.js';
import { assistant, temporaryDirectory, user } from '../support/basics.js';
import { uiMessages } from '../support/foreign-messages.js';
import { SEED } from '../support/seeded.js';
import { memoryStore, outcomeOf } from '../support/world.js';
import { handle, transcriptOf } from './handles.js';

const ada = { sessionId: 'chat', endUserId: 'ada' };

/** `'u1 a1 u2:new'` is a prompt, a reply, and a prompt with the id `u2` and the text `new`. */
const list = (words) =>
  words.split(' ').map((word) => {
    const [id, text = id] = word.split(':');
    return { id: id === 'a' ? '' : id, role: id[0] === 'u' ? 'user' : 'assistant', parts: [{ type: 'text', text }] };
  });

const RICH = [
  { id: 's', role: 'system', parts: [{ type: 'text', text: 'Be brief.' }] },
  {
    id: 'u1',
    role: 'user',
    metadata: { at: 1 },
    parts: [
      { type: 'file', mediaType: 'application/pdf', filename: 'bill.pdf', url: 'data:application/pdf;base64,JVBERg==' },
      { type: 'file', mediaType: 'image/png', url: 'https://example.com/pot.png' },
      { type: 'text', text: 'Where is my teapot?' },
    ],
  },
  {
    id: 'a1',
    role: 'assistant',
    metadata: { usage: { totalTokens: 9 } },
    parts: [
      { type: 'step-start' },
      { type: 'reasoning', text: 'Look it up.', state: 'done', providerMetadata: { anthropic: { signature: 'x' } } },
      { type: 'tool-track', toolCallId: 'c1', state: 'output-available', input: { order: 17 }, output: { in: 'Oslo' } },
      { type: 'step-start' },
      { type: 'data-map', id: 'm', data: { zoom: 3 } },
      { type: 'source-url', sourceId: 's1', url: 'https://example.com/track' },
      { type: 'source-document', sourceId: 's2', mediaType: 'text/plain', title: 'Label' },
      { type: 'text', text: 'It is in Oslo.', state: 'done' },
      { type: 'tool-refund', toolCallId: 'c2', state: 'approval-requested', input: {}, approval: { id: 'p' } },
    ],
  },
];

describe.each([
  ['files', () => ({ directory: temporaryDirectory() })],
  ['a five-method store', () => ({ store: memoryStore() })],
])('on %s', (_, placeOf) => {
  test('ids, metadata, data parts, files, sources and approvals come back after a restart', async () => {
    const place = placeOf();
    const before = handle(place);
    await createChatStore(before).save({ ...ada, messages: RICH });
    await before.shutdown();
    expect(await createChatStore(handle(place)).load(ada)).toEqual(RICH);
  });

  test('any list comes back as it was saved, and saving it again changes nothing', async () => {
    const chats = createChatStore(handle(placeOf()));
    for (const [index, messages] of (await fc.sample(uiMessages, { seed: SEED, numRuns: 25 })).entries()) {
      const address = { sessionId: `chat-${index}` };
      for (let time = 1; time <= 2; time += 1) {
        await chats.save({ ...address, messages });
        expect(await chats.load(address)).toEqual(messages);
      }
    }
  });

  test('requests at once on two replicas lose no message', async () => {
    const place = placeOf();
    const replicas = [handle(place), handle(place)].map((hosts) => createChatStore(hosts));
    await replicas[0].save({ ...ada, messages: list('u1 a1') });
    const turn = async (n) => {
      for (const words of [`u1 a1 u${n}`, `u1 a1 u${n} a${n}`]) {
        await replicas[n % 2].save({ ...ada, messages: list(words) });
      }
    };
    await Promise.all([2, 3, 4, 5].map(turn));
    const ids = (await replicas[1].load(ada)).map(({ id }) => id).join(' ');
    expect(ids.match(/u(\d) a\1/g).sort()).toEqual([1, 2, 3, 4, 5].map((n) => `u${n} a${n}`));
  });
});

const regenerate = (messageId) => ({ trigger: 'regenerate-message', messageId });

test.each([
  ['an edit drops what followed', ['u1 a1 u2 a2', 'u1:new'], 'u1:new'],
  ['an edit that is saved with its reply', ['u1 a1 u2 a2', 'u1:new a3'], 'u1:new a3'],
  ['a regenerate drops the reply', ['u1 a1 u2 a2', 'u1 a1 u2'], 'u1 a1 u2'],
  ['a regenerate that is saved with its reply', ['u1 a1', 'u1 a2'], 'u1 a2'],
  ['a regenerate of an earlier reply', ['u1 a1 u2 a2', ['u1', regenerate('a1')]], 'u1'],
  ["a regenerate of the last reply keeps another's later turn", ['u1 a1 u2 a2', ['u1', regenerate()]], 'u1 u2 a2'],
  ['a prompt that is sent again drops nothing', ['u1 a1', ['u1', { trigger: 'submit-message' }]], 'u1 a1'],
  ['an old list drops nothing', ['u1 a1 u2 a2', 'u1 a1'], 'u1 a1 u2 a2'],
  ['an old list with a new prompt', ['u1 a1 u2 a2', 'u1 a1 u3'], 'u1 a1 u2 a2 u3'],
  ['an old prompt keeps a later one', ['u1 u2', 'u1'], 'u1 u2'],
  ['a late reply goes to its prompt', ['u1', 'u2 a2', 'u1 a1'], 'u1 a1 u2 a2'],
  ['an edit keeps a turn that never saw it', ['u1 a1 u2 a2', 'u1 a1 u3 a3', 'u1 a1 u2:new'], 'u1 a1 u2:new u3 a3'],
  [
    'an edit drops its own later turns',
    ['u1 a1 u2 a2', 'u1 a1 u3 a3', 'u1 a1 u2 a2 u4', 'u1 a1 u2:x'],
    'u1 a1 u2:x u3 a3',
  ],
  ['an old list does not undo an edit', ['u1:new a1', 'u1 u2'], 'u1:new a1 u2'],
  ['a change to an earlier message is kept', ['u1 a1 u2 a2', 'u1:x a1:y u2 a2'], 'u1:x a1:y u2 a2'],
  ['only the last message is sent', ['u1 a1', 'u2'], 'u1 a1 u2'],
  ['replies without an id', ['u1 a:x', 'u1 a1:x u2 a:y', 'u1 a1:x u2 a2:y u3'], 'u1 a1:x u2 a2:y u3'],
  ['replace makes it exactly the list', ['u1 a1 u2 a2', ['u2 a1', { replace: true }]], 'u2 a1'],
])('%s', async (_, saves, expected) => {
  const chats = createChatStore(handle({ store: memoryStore() }));
  for (const one of saves) {
    const [words, options] = [one].flat();
    await chats.save({ ...ada, messages: list(words), ...options });
  }
  expect(await chats.load(ada)).toEqual(list(expected));
});

test('a copy that was loaded in the middle of a reply does not cut the reply short', async () => {
  const chats = createChatStore(handle());
  await chats.save({ ...ada, messages: RICH });
  const early = { ...RICH[2], parts: RICH[2].parts.slice(0, 3) };
  await chats.save({ ...ada, messages: [...RICH.slice(0, 2), early, ...list('u2')] });
  expect(await chats.load(ada)).toEqual([...RICH, ...list('u2')]);
});

test('a new turn only appends, and the same list writes nothing', async () => {
  const store = memoryStore();
  const chats = createChatStore(handle({ store }));
  for (const messages of [RICH, RICH, [...RICH, ...list('u2')]]) await chats.save({ ...ada, messages });
  expect(store.commits).toEqual([5, 6].map((length) => ({ length, rewritten: false })));
});

test("an export's transcript is readable", async () => {
  const hosts = handle();
  await createChatStore(hosts).save({ ...ada, messages: RICH });
  expect(await transcriptOf(hosts, 'ada')).toMatch(
    /bill\.pdf[^]*Where is my teapot\?[^]*Look it up\.[^]*track \{"order":17\}[^]*"in":"Oslo"[^]*It is in Oslo\./,
  );
});

test('a chat that does not exist is empty, and is not created', async () => {
  const hosts = handle();
  const chats = createChatStore(hosts);
  await chats.save({ ...ada, messages: [] });
  expect(await chats.load(ada)).toEqual([]);
  expect((await hosts.list({ all: true })).sessions).toEqual([]);
});

test('a page that was open during an erasure cannot bring the chat back', async () => {
  const hosts = handle();
  const chats = createChatStore(hosts);
  await chats.save({ ...ada, messages: list('u1 a1') });
  await hosts.erase({ endUserId: 'ada' });
  const stale = () => outcomeOf(chats.save({ ...ada, messages: list('u1 a1 u2') }));
  expect(await stale()).toBe('session_erased');
  expect((await hosts.list({ all: true })).sessions).toEqual([]);
  for (const words of ['u3', 'u3 a3']) await chats.save({ ...ada, messages: list(words) });
  expect(await stale()).toBe('session_erased');
  expect(await chats.load(ada)).toEqual(list('u3 a3'));
});

test.each([undefined, '#####'])(
  'a page that was open during a redaction (to %s) cannot bring the text back, and its chat goes on',
  async (replacement) => {
    const hosts = handle();
    const chats = createChatStore(hosts);
    const page = list('u1:12345 a1:12345? u2:12345!');
    const call = { ...RICH[2].parts.at(-1), input: { card: '12345' } };
    const reply = (part) => ({ id: 'a2', role: 'assistant', metadata: { card: '12345' }, parts: [part] });
    await chats.save({ ...ada, messages: [...page, reply(call)] });
    expect(await hosts.redact({ endUserId: 'ada', text: '12345', replacement })).toMatchObject({ complete: true });

    const approved = { ...call, state: 'approval-responded', approval: { id: 'p', approved: true } };
    await chats.save({ ...ada, messages: [...page, reply(approved)] });
    expect((await chats.load(ada))[3].parts).toEqual([{ ...approved, input: { card: replacement ?? '[redacted]' } }]);
    await chats.save({ ...ada, messages: page });
    expect(await chats.load(ada)).toHaveLength(3);
    await chats.save({ ...ada, messages: page.with(2, list('u2:edit')[0]) });
    expect((await chats.load(ada))[2]).toEqual(list('u2:edit')[0]);
    expect(await hosts.search({ endUserId: 'ada', text: '12345' })).toEqual([]);
  },
);

test("a list that was loaded is the app's to change", async () => {
  const chats = createChatStore(handle());
  await chats.save({ ...ada, messages: RICH });
  const messages = await chats.load(ada);
  messages[2].metadata.usage.totalTokens = 10;
  await chats.save({ ...ada, messages });
  expect((await chats.load(ada))[2].metadata).toEqual({ usage: { totalTokens: 10 } });
});

test("a history of our own loop goes on as it is, and its refusal's mark is not shown", async () => {
  const hosts = handle();
  const own = await hosts.open(ada);
  const mark = { role: 'assistant', blocks: [{ t: 'opaque', provider: 'tansr', payload: { refused: 'prompt' } }] };
  const history = [user('refused'), mark, user('a'), assistant('b')];
  await own.append(history);
  await own.closeAsync();
  const chats = createChatStore(hosts);
  const messages = await chats.load(ada);
  expect(messages.map(({ role }) => role)).toEqual(['user', 'user', 'assistant']);
  await chats.save({ ...ada, messages: [...messages, ...list('u2')] });
  expect(await chats.load(ada)).toEqual([...messages, ...list('u2')]);
  expect((await hosts.read(ada)).messages.slice(0, 4)).toEqual(history);
});

test("another user's chat is forbidden, and bad input changes nothing", async () => {
  const chats = createChatStore(handle());
  const messages = list('u1 a1');
  await chats.save({ ...ada, messages });
  const bob = { ...ada, endUserId: 'bob' };
  expect(await outcomeOf(chats.load(bob))).toBe('forbidden');
  expect(await outcomeOf(chats.save({ ...bob, messages }))).toBe('forbidden');
  await expect(chats.save({ chatId: 'chat', messages })).rejects.toThrow(/chatId is not an option/);
  await expect(chats.load('chat')).rejects.toThrow(/needs \{ sessionId \}/);
  await expect(chats.save({ ...ada, messages: [{ role: 'user', content: 'v4' }] })).rejects.toThrow(/parts/);
  expect(await chats.load(ada)).toEqual(messages);
});
