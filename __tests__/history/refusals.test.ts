import { describe, expect, test } from '@jest/globals';
import { createSession } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { assistant, user } from '../support/basics.js';
import { textsOf } from '../support/world.js';
import { looking, lookWhenAsked, storedSession, warningsOf } from './sessions.js';
import { png, strictEndpoint, svg } from './strict-endpoint.js';

const text = (words) => ({ t: 'text', text: words });
const failing = (kind, more) => ({ error: { kind, ...more } });
const completed = { reason: 'completed' };

describe.each(['openai', 'anthropic'])('on the %s route', (route) => {
  test('a prompt with too large an image fails whole, and later turns have a note in its place', async () => {
    const { options, requests, accepted } = await strictEndpoint({ route, rules: ['imageSize'] });
    const { open, stored } = storedSession(options);
    const prompt = [text('What is this?'), png(6 * 2 ** 20)];
    const first = await open();
    expect(await first.run(prompt)).toMatchObject({ reason: 'model_error', error: { kind: 'invalid_request' } });
    expect(await warningsOf(first)).toEqual(['prompt_refused']);
    expect(accepted.filter((request) => request.text.includes('What is this?'))).toEqual([]);

    const sentBefore = requests.length;
    const second = await open();
    expect(await second.run('Never mind.')).toMatchObject(completed);
    await second.closeAsync();
    expect(requests).toHaveLength(sentBefore + 1);
    expect(accepted.at(-1).text).toMatch(/What is this\?.*An image \(image\/png, 6291456 bytes\) is left out/);
    expect((await stored())[0].blocks).toEqual(prompt);
  });

  test("a tool's SVG is sent as a note, and a mistyped image with its true type, with no refusal first", async () => {
    const { options, requests } = await strictEndpoint({ route, rules: ['imageType'], reply: lookWhenAsked });
    const content = [svg, { ...png(), mime: 'image/jpg' }];
    const session = await createSession({ ...options, ...looking(() => ({ content })) });
    expect(await session.run('Look!')).toMatchObject(completed);
    await session.run('Thanks.');
    expect(requests).toHaveLength(3);
    expect(requests[2].text).toMatch(/image\/svg\+xml, 6 bytes\) is left out.*iVBOR/);
    expect(session.messages()[2].blocks[0].content).toEqual(content);
    expect(await warningsOf(session)).toEqual(['media_left_out']);
  });

  test('a prompt that the filter refuses is sent once, and never again after a resume', async () => {
    const { options, requests } = await strictEndpoint({ route });
    const { open, stored } = storedSession(options);
    const first = await open();
    await first.run('Hello');
    expect((await first.run('FORBIDDEN')).error).toMatchObject({ code: 'model_error', kind: 'content_filtered' });
    expect(await first.run('Sorry')).toMatchObject(completed);
    await first.closeAsync();
    const second = await open();
    expect(await second.run('Again')).toMatchObject(completed);
    await second.closeAsync();
    expect(textsOf(await stored())).toContain('FORBIDDEN');
    const third = await open();
    expect((await third.compact({ keepTurns: 0 })).compacted).toBe(true);
    expect(requests.filter((request) => request.text.includes('FORBIDDEN'))).toHaveLength(1);
  });

  test('a tool result that the filter refuses is left out, and the rest is not', async () => {
    const { options, accepted } = await strictEndpoint({ route, reply: lookWhenAsked });
    const session = await createSession({
      ...options,
      ...looking(() => 'FORBIDDEN'),
      initialMessages: [user('one'), assistant('1')],
    });
    expect(await session.run('Look!')).toMatchObject(completed);
    expect(accepted.at(-1).text).toMatch(/"one".*Look!.*Left out/);
    expect(await warningsOf(session)).toEqual(['history_left_out']);
  });

  test('a refused image costs neither the other images nor the reasoning', async () => {
    const { options, accepted } = await strictEndpoint({ route, rules: ['imageSide'], reply: lookWhenAsked });
    const session = await createSession({ ...options, ...looking(() => ({ content: [png(100, 9000), png()] })) });
    expect(await session.run('Look!')).toMatchObject(completed);
    expect(accepted.at(-1).text).toMatch(/"hm".*is left out.*iVBOR/);
  });

  test('with too many images the earlier ones go, and a new prompt keeps its own', async () => {
    const { options, accepted } = await strictEndpoint({ route, rules: ['imageCount'] });
    const session = await createSession(options);
    await session.run([png(), png()]);
    expect(await session.run([png(200)])).toMatchObject(completed);
    expect(accepted.at(-1).text).toContain(png(200).data);
    expect(await warningsOf(session)).toEqual(['media_left_out']);
  });
});

test('what worked is remembered, after a resume too, and each request extends the one before', async () => {
  const rules = ['noUserAfterTool', 'nineCharacterIds'];
  const { options, requests, accepted } = await strictEndpoint({ rules, reply: lookWhenAsked });
  let session;
  const { open } = storedSession({ ...options, ...looking(() => session.interrupt()) });
  session = await open();
  expect((await session.run('Look!')).reason).toBe('interrupted');
  expect(await session.run('Go on')).toMatchObject(completed);
  await session.run('Look!');
  expect(await warningsOf(session)).toEqual(['request_adapted']);
  session = await open();
  expect(await session.run('Go on')).toMatchObject(completed);
  expect(requests.length - accepted.length).toBe(1);
  for (const [index, { body }] of accepted.slice(1).entries()) {
    expect(body.messages.slice(0, accepted[index].body.messages.length)).toEqual(accepted[index].body.messages);
  }
});

test("a model with one of Mistral's names gets the strict form at once", async () => {
  const { options, requests } = await strictEndpoint({
    rules: ['nineCharacterIds', 'noUserAfterTool'],
    reply: lookWhenAsked,
  });
  const session = await createSession({
    ...options,
    model: 'devstral-small',
    ...looking(() => ({ content: [png()] })),
  });
  expect(await session.run('Look!')).toMatchObject(completed);
  expect(requests).toHaveLength(2);
  expect(requests[1].text).toContain(png().data);
});

test('signatures go back until they no longer fit, and new ones go back after that', async () => {
  const { options, requests, accepted } = await strictEndpoint({
    route: 'anthropic',
    rules: ['boundSignatures'],
    reply: lookWhenAsked,
  });
  const signaturesSent = () => accepted.at(-1).text.split('"signature"').length - 1;
  const { open } = storedSession(options);
  const first = await open({ system: 'One.' });
  await first.run('a');
  await first.run('b');
  expect(signaturesSent()).toBe(1);
  await first.compact();
  expect(await first.run('c')).toMatchObject(completed);
  expect([signaturesSent(), requests.length - accepted.length]).toEqual([0, 0]);
  await first.closeAsync();

  const second = await open({ system: 'Two.' });
  expect(await second.run('d')).toMatchObject(completed);
  expect(signaturesSent()).toBe(0);
  await second.run('e');
  expect([signaturesSent(), requests.length - accepted.length]).toEqual([1, 1]);
  expect(await warningsOf(second)).toEqual(['reasoning_left_out']);
});

test('a union at the root of a schema is sent as one object, and a refused schema in a simpler form', async () => {
  const schema = {
    $defs: { id: { type: ['string', 'null'], description: 'An id.' } },
    oneOf: [
      { properties: { by: { const: 'id' }, id: { $ref: '#/$defs/id' } } },
      { properties: { by: { const: 'tags' }, tags: { type: 'array' } } },
    ],
  };
  const { options, requests } = await strictEndpoint({ rules: ['plainSchemas'] });
  const session = await createSession({ ...options, ...looking(() => '', schema) });
  expect(await session.run('Hello')).toMatchObject(completed);
  const [fitted, simple] = requests.map(({ body }) => body.tools[0].function.parameters);
  expect(fitted).toMatchObject({ type: 'object', properties: { by: { anyOf: [{ const: 'id' }, { const: 'tags' }] } } });
  expect(fitted.oneOf).toBeUndefined();
  expect(simple.properties).toEqual({
    by: { type: 'string' },
    id: { type: 'string', description: 'An id.' },
    tags: { type: 'array', items: { type: 'string' } },
  });
  expect(await warningsOf(session)).toEqual(['schemas_simplified']);
});

test('an unmarked prompt that the filter refused stops neither the next turn nor a compaction', async () => {
  const { options, accepted } = await strictEndpoint();
  const initialMessages = [user('fact-1;'), assistant('1'), user('FORBIDDEN'), user('Hello?')];
  expect(await (await createSession({ ...options, initialMessages })).run('Hi')).toMatchObject(completed);
  expect(accepted[0].text).toContain('fact-1;');
  const session = await createSession({ ...options, initialMessages });
  await session.compact({ keepTurns: 0 });
  expect(textsOf(session.messages())).toEqual([expect.stringContaining('fact-1;')]);
  expect(await warningsOf(session)).toEqual(['history_left_out']);
});

test('answered turns that the filter refuses are left out once it has refused two prompts in a row', async () => {
  const { options } = await strictEndpoint();
  const session = await createSession({ ...options, initialMessages: [user('one'), assistant('FORBIDDEN')] });
  expect((await session.run('two')).reason).toBe('model_error');
  expect(await session.run('three')).toMatchObject(completed);
});

test('a prompt that is filtered without a word of reply is not sent again', async () => {
  const client = scriptedModel([{ stopReason: 'content_filter' }, 'ok']);
  const session = await createSession({ client });
  expect((await session.run('bad')).stopReason).toBe('content_filter');
  await session.run('good');
  expect(textsOf(client.requests[1].messages)).toEqual([expect.stringContaining('refused'), 'good']);
});

test('an endpoint that refuses everything is asked a bounded number of times, always with the whole prompt', async () => {
  const call = { t: 'tool_call', id: 'c', name: 'look', args: {} };
  const thinking = [
    { t: 'thinking', text: 'a', signature: 's' },
    { t: 'thinking', text: 'b' },
  ];
  const turn = [
    { role: 'user', blocks: [png(), svg] },
    { role: 'assistant', blocks: [...thinking, call] },
    { role: 'user', blocks: [{ t: 'tool_result', callId: 'c', content: [png()] }] },
  ];
  let isBroken = true;
  const client = scriptedModel(() => (isBroken ? failing('invalid_request') : 'ok'));
  const initialMessages = [...turn, ...turn];
  const session = await createSession({
    client,
    initialMessages,
    ...looking(() => '', { additionalProperties: false }),
  });
  const prompt = [text('this'), png()];
  expect((await session.run(prompt)).reason).toBe('model_error');
  expect(client.requests).toHaveLength(16);
  for (const { messages } of client.requests.slice(0, -1)) expect(messages.at(-1).blocks).toEqual(prompt);
  isBroken = false;
  await session.run('again');
  expect(client.requests.at(-1).messages.slice(0, 6)).toEqual(initialMessages);
});

test.each(['network', 'rate_limited', 'unauthorized', 'server_error', 'model_failed'])(
  'a failure of kind %s is not taken for a refusal',
  async (kind) => {
    const client = scriptedModel([failing(kind), 'ok']);
    const session = await createSession({
      client,
      initialMessages: [{ role: 'user', blocks: [png()] }, assistant('1')],
    });
    expect((await session.run('two')).error.kind).toBe(kind);
    await session.run('three');
    expect(client.requests[1].messages).toEqual(session.messages().slice(0, 4));
    expect(await warningsOf(session)).toEqual([]);
  },
);

test('an image that a server answers with 500 does not stop later turns', async () => {
  const client = scriptedModel(({ messages }) =>
    JSON.stringify(messages).includes('iVBOR') ? failing('server_error', { status: 500 }) : 'ok',
  );
  const session = await createSession({ client });
  expect((await session.run([png()])).reason).toBe('model_error');
  expect(await session.run('Hello?')).toMatchObject(completed);
});

test("what one model refuses is still sent to another, with the session's sampling options", async () => {
  const client = scriptedModel(({ model, messages }) =>
    model === 'blind' && JSON.stringify(messages).includes('iVBOR') ? failing('invalid_request') : 'ok',
  );
  const sampling = { temperature: 0.2, providerOptions: { any: { effort: 'low' } } };
  const session = await createSession({ client, model: 'seeing', ...sampling });
  await session.run([png()]);
  expect(await session.run('two', { model: 'blind' })).toMatchObject(completed);
  await session.run('three');
  expect(client.requests.at(-1)).toMatchObject(sampling);
  expect(client.requests.at(-1).messages[0].blocks).toEqual([png()]);
});

test.each([
  [
    {
      model: 'default',
      index: 1,
      adjustments: [{ kind: 'withheld', from: 0, to: 99 }, { kind: 'summary', from: 0, to: 1 }, null],
    },
  ],
  [{ model: 'default', index: 'one', adjustments: 5 }],
])('a note that makes no sense is ignored: %j', async (request) => {
  const client = scriptedModel(['ok']);
  const initialMessages = [user('one'), { ...assistant('1'), providerOptions: { tansr: { request } } }];
  await (await createSession({ client, initialMessages })).run('two');
  expect(textsOf(client.requests[0].messages)).toEqual(['one', '1', 'two']);
});

test('a reply that the server broke off is not completed, and its calls do not run', async () => {
  let runs = 0;
  const client = scriptedModel([{ text: 'Half', toolCalls: [{ name: 'look' }], stopReason: 'aborted' }]);
  const session = await createSession({ client, ...looking(() => (runs += 1)) });
  expect(await session.run('go')).toMatchObject({
    reason: 'model_error',
    finalText: 'Half',
    error: { kind: 'incomplete' },
  });
  expect(runs).toBe(0);
});

test('under a limit on size that is not worded as one, the model comes to see the latest turns again', async () => {
  const client = scriptedModel(({ messages }) =>
    textsOf(messages).join('').length > 5500 ? failing('invalid_request') : 'ok',
  );
  const session = await createSession({ client });
  for (const letter of 'abcdefgh') expect(await session.run(letter.repeat(1000))).toMatchObject(completed);
  expect(textsOf(client.requests.at(-1).messages)).toContain('g'.repeat(1000));
});
