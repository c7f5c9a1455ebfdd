import { describe, expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { assistant, user } from '../support/basics.js';
import { media } from '../support/media.js';
import { outcomeOf, textsOf } from '../support/world.js';
import { app, CARD, file, said, SETUPS } from './text-app.js';

const snippets = async (hosts, text, more) => (await hosts.search({ text, ...more })).map(({ snippet }) => snippet);

describe.each(Object.entries(SETUPS))('with %s', (_name, setUp) => {
  test('read gives the row and the live history to its owner alone, also while it is open', async () => {
    const { hosts, say, during } = setUp();
    const ada = { sessionId: 'a', endUserId: 'ada' };
    await say('a', 'hello', { endUserId: 'ada', title: 'Hi' });
    const found = await during('a', () => hosts.read(ada), { endUserId: 'ada' });
    expect(found).toMatchObject({ ...ada, title: 'Hi', source: 'store' });
    expect(textsOf(found.messages)).toEqual(['hello', 're: hello']);
    expect(await outcomeOf(hosts.read({ ...ada, endUserId: 'bob' }))).toBe('forbidden');
    expect(await outcomeOf(hosts.read({ sessionId: 'a', all: true }))).toBe('ok');
    expect(await outcomeOf(hosts.read({ ...ada, sessionId: 'b' }))).toBe('session_not_found');
  });

  test('search gives each message once, and one that was said twice twice', async () => {
    const { hosts, say } = setUp();
    await say('a', 'Needle', { endUserId: 'ada', title: 'On needles' });
    await say('a', 'Needle', { endUserId: 'ada' });
    await say('b', 'needle', { endUserId: 'bob' });
    const expected = ['On needles', 'Needle', 're: Needle', 'Needle', 're: Needle'];
    expect(await snippets(hosts, 'NEEDLE', { endUserId: 'ada' })).toEqual(expected);
    expect(await snippets(hosts, 'NEEDLE', { endUserId: 'ada', limit: 2 })).toEqual(expected.slice(0, 2));
    expect(await hosts.search({ text: 'needle', all: true })).toHaveLength(7);
    expect(await outcomeOf(hosts.search({ text: 'needle' }))).toBe('invalid_options');
    expect(await outcomeOf(hosts.search({ text: 'needle', sessionIds: ['a'], endUserId: 'bob' }))).toBe('forbidden');
  });
});

test('search and read reach turns that were rewound or compacted', async () => {
  const { hosts, during, records } = app();
  await during('a', async (session) => {
    for (const prompt of ['first pin', 'second pin']) await session.run(prompt);
    await session.rewind({ messageCount: 2 });
    for (const prompt of ['third', 'last pin']) await session.run(prompt);
    await session.compact();
  });
  expect((await records('a')).map(({ recordKind }) => recordKind)).toContain('projection');
  const hits = (await hosts.search({ text: 'pin' })).filter(({ snippet }) => /^\w+ pin$/.test(snippet));
  expect(hits.map(({ sequence, snippet }) => `${sequence} ${snippet}`)).toEqual([
    '1 first pin',
    '2 second pin',
    '5 last pin',
  ]);
  const { source, messages } = await hosts.read({ sessionId: 'a', archive: true });
  expect([source, messages.length, textsOf(messages)[2]]).toEqual(['archive', 8, 'second pin']);
});

const call = (args) => said('assistant', { t: 'tool_call', id: 'c', name: 'f', args });
test.each([
  ['ÉCOLE', user('une école')],
  ['école', user('une e\u0301cole')],
  ['STRASSE', user('Hauptstraße')],
  ['straße', user('HAUPTSTRASSE')],
  ['istanbul', user('İSTANBUL')],
  ['한국'.normalize('NFD'), user('한국어')],
  [`${'i'.repeat(4000)}!`, user(`${'I'.repeat(4010)}!`)],
  [`${'😀'.repeat(70)}!`, user(`${'😀'.repeat(72)}!`)],
  ['needle', user(JSON.stringify(['', 'a\\', `${'\n'.repeat(4e6)} needle`]))],
  ['οδος', user('ΟΔΟΣ')],
  ['a "b"\\c\nd', user('A "B"\\C\r\nD')],
  ['(a+b)*', user('so (a+b)* it is')],
  ['x'.repeat(96) + 'és'.repeat(2000), user('x'.repeat(96) + 'ÉS'.repeat(2000))],
  [CARD, said('assistant', '41111', '111', '11111111')],
  [CARD, call({ card: Number(CARD) })],
  [CARD, call({ [CARD]: true })],
  ['José', call('{ "name" : "Jos\\u00e9" }')],
  [CARD, said('user', file(`card,${CARD}`, 'text/csv'))],
  ['José', said('user', file(Buffer.from('\ufeffJosé', 'utf16le')))],
  [CARD, said('user', { t: 'tool_result', callId: 'c', content: [file(CARD)] })],
  [CARD, { ...assistant('hm'), providerOptions: { tansr: { ui: { opens: { metadata: { note: CARD } } } } } }],
])('search finds a text however it is spelled or stored (%#)', async (text, message) => {
  const { hosts, seed } = app();
  await seed('a', [message]);
  expect(await hosts.search({ text })).toMatchObject([{ sessionId: 'a', sequence: '1' }]);
  expect(await hosts.search({ text: `${text.replace(/^./u, '')}~` })).toEqual([]);
});

test('search reports damage, a missing part and an empty text', async () => {
  const { hosts, say, root, cache } = app();
  await say('a', 'hello');
  expect(await outcomeOf(hosts.search({ text: '' }))).toBe('invalid_options');
  expect(await outcomeOf(createHosts({ hosts: [cache] }).search({ text: 'x' }))).toBe('part_missing');
  await media.damage(root, 'archive');
  expect(await outcomeOf(hosts.search({ text: 'x' }))).toBe('archive_corrupted');
});

test('search leaves out a session that is deleted meanwhile, and one that authorize refuses', async () => {
  const authorize = async ({ operation, sessionId }) => {
    if (operation === 'read' && sessionId === 'a') await hosts.erase({ sessionIds: ['a'] });
    return operation !== 'read' || sessionId !== 'b';
  };
  const { hosts, seed } = app({ authorize });
  for (const id of ['a', 'b', 'c']) await seed(id, [user('hello')]);
  expect(await hosts.search({ text: 'hello', all: true })).toEqual([
    { sessionId: 'c', sequence: '1', snippet: 'hello' },
  ]);
});
