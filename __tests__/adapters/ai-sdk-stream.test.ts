import { beforeAll, describe, expect, jest, test } from '@jest/globals';
import { z } from 'zod';
import { collect, gate, temporaryDirectory } from '../support/basics.js';
import { callDelta, delta, modelEndpoint, say, stream } from '../support/model-endpoint.js';
import { failWith, hooked, memoryStore, outcomeOf } from '../support/world.js';
import { handle } from './handles.js';

globalThis.AI_SDK_LOG_WARNINGS = false;
const ada = { sessionId: 'chat', endUserId: 'ada' };
const prompt = (id, text = id) => ({ id, role: 'user', parts: [{ type: 'text', text }] });
const textsOf = (messages) => messages.map(({ parts }) => parts.map(({ text }) => text ?? '').join(''));
const askForRefund = (response) => stream(response, callDelta(0, 'c1', 'refund', '{}'), delta({}, 'tool_calls')).end();

/** A reply that the test writes by hand. */
function byHand() {
  let controller;
  const cancelled = gate();
  const source = new ReadableStream({ start: (it) => (controller = it), cancel: cancelled.open });
  const write = (...chunks) => chunks.forEach((chunk) => controller.enqueue(chunk));
  const step = (text) => {
    write({ type: 'start-step' }, { type: 'text-start', id: 't' }, { type: 'text-delta', id: 't', delta: text });
    write({ type: 'text-end', id: 't' }, { type: 'finish-step' });
  };
  const end = () => {
    write({ type: 'finish' });
    controller.close();
  };
  return { start: () => source, write, step, end, fail: (error) => controller.error(error), cancelled };
}

async function readUntil(reader, type) {
  for (let chunk; chunk?.type !== type;) {
    chunk = (await reader.read()).value;
    if (!chunk) throw new Error(`The stream ended without ${type}.`);
  }
}

describe.each([
  ['ai-6', '@ai-sdk/openai-compatible-2'],
  ['ai', '@ai-sdk/openai-compatible'],
])('with %s', (name, provider) => {
  let ai, createChatStore, createOpenAICompatible;
  beforeAll(async () => {
    ({ createOpenAICompatible } = await import(provider));
    jest.unstable_unmockModule('ai');
    jest.resetModules();
    ai = await import(name);
    jest.unstable_mockModule('ai', () => ai);
    ({ createChatStore } = await import('../../src/adapters/ai-sdk/index.js'));
  }, 60_000);

  /** A route on a loopback model, and pages that use it through the class behind `useChat`. */
  async function app(answer, { wrap = (reply) => reply, hosts = handle(), needsApproval = false } = {}) {
    const { baseUrl, requests } = await modelEndpoint(answer, () => undefined);
    const model = createOpenAICompatible({ name: 'loopback', baseURL: baseUrl })('model');
    const refunds = [];
    const tools = { refund: ai.tool({ inputSchema: z.object({}), needsApproval, execute: () => refunds.push(1) }) };
    const errors = [];
    const chats = createChatStore(hosts, { onError: (error) => errors.push(error.code) });
    const ends = [];
    const route = async (_url, { body, signal }) => {
      const { messages, trigger, messageId } = JSON.parse(body);
      const reply = await chats.stream({ ...ada, messages, trigger, messageId }, async (saved) => {
        const history = await ai.convertToModelMessages(saved, { ignoreIncompleteToolCalls: true });
        const settings = { model, tools, messages: history, stopWhen: ai.stepCountIs(3), abortSignal: signal };
        const messageMetadata = ({ part }) => (part.type === 'finish' ? { reason: part.finishReason } : undefined);
        return wrap(ai.streamText(settings).toUIMessageStream({ messageMetadata }));
      });
      const [sent, watched] = reply.tee();
      ends.push(collect(watched));
      return ai.createUIMessageStreamResponse({ stream: sent });
    };
    const page = async (onChange = () => {}) => {
      const state = {
        status: 'ready',
        messages: await chats.load(ada),
        pushMessage: (message) => state.replaceMessage(state.messages.length, message),
        replaceMessage: (index, message) => onChange((state.messages = state.messages.toSpliced(index, 1, message))),
        snapshot: (value) => structuredClone(value),
      };
      return new ai.AbstractChat({ state, transport: new ai.DefaultChatTransport({ fetch: route }) });
    };
    const load = () => Promise.all(ends).then(() => chats.load(ada));
    return { page, load, requests, refunds, errors };
  }

  test('what is stored is what the page has, through steps, data, sources, an edit and a regenerate', async () => {
    const wrap = (reply) =>
      ai.createUIMessageStream({
        execute({ writer }) {
          writer.write({ type: 'data-status', id: 's', data: 'looking' });
          writer.write({ type: 'data-toast', data: 'not kept', transient: true });
          writer.write({ type: 'source-url', sourceId: '1', url: 'https://example.com' });
          writer.write({ type: 'file', mediaType: 'image/png', url: 'data:image/png;base64,AAAA' });
          writer.write({ type: 'data-status', id: 's', data: 'found' });
          writer.merge(reply);
        },
      });
    const answer = (response, _, index) => (index === 0 ? askForRefund(response) : say(response, `reply ${index}`));
    const { page, load } = await app(answer, { wrap });
    const chat = await page();
    const acts = [
      [() => chat.sendMessage({ text: 'one', metadata: { at: 1 } }), ['one', 'reply 1']],
      [() => chat.sendMessage({ text: 'two' }), ['one', 'reply 1', 'two', 'reply 2']],
      [() => chat.regenerate(), ['one', 'reply 1', 'two', 'reply 3']],
      [() => chat.regenerate({ messageId: chat.messages[1].id }), ['one', 'reply 4']],
      [() => chat.sendMessage({ text: 'edited', messageId: chat.messages[0].id }), ['edited', 'reply 5']],
    ];
    for (const [act, texts] of acts) {
      await act();
      expect(textsOf(chat.messages)).toEqual(texts);
      expect(await load()).toEqual(chat.messages);
    }
    expect(chat.lastMessage).toMatchObject({ metadata: { reason: 'stop' } });
    expect(chat.lastMessage.parts.map(({ type }) => type).join()).toBe('data-status,source-url,file,step-start,text');
  });

  test('a reply that is stopped is kept as far as it came, and the chat goes on', async () => {
    const answer = (response, _, index) => (index ? say(response, 'ok') : stream(response, delta({ content: 'half' })));
    const { page, load, errors } = await app(answer);
    const chat = await page((messages) => textsOf(messages).at(-1) === 'half' && chat.stop());
    await chat.sendMessage({ text: 'one' });
    expect(textsOf(await load())).toEqual(['one', 'half']);
    await chat.sendMessage({ text: 'two' });
    expect(textsOf(await load())).toEqual(['one', 'half', 'two', 'ok']);
    expect(errors).toEqual([]);
  });

  test("an approved tool's result is saved before the model answers, and a second approval runs nothing", async () => {
    const second = gate();
    const answer = (response, _, index) =>
      index === 0
        ? askForRefund(response)
        : index === 1
          ? second.pass().then(() => say(response, 'done'))
          : say(response, '');
    const hosts = handle();
    const { page, refunds } = await app(answer, { needsApproval: true, hosts });
    const shown = gate();
    const first = await page((messages) => messages.at(-1).parts.some(({ output }) => output) && shown.open());
    await first.sendMessage({ text: 'refund' });
    const other = await page();
    const approve = async (chat) => {
      await chat.addToolApprovalResponse({ id: chat.lastMessage.parts[1].approval.id, approved: true });
      await chat.sendMessage();
    };
    const approving = approve(first);
    await shown.opened;
    expect((await createChatStore(hosts).load(ada))[1].parts[1]).toMatchObject({ state: 'output-available' });
    second.open();
    await approving;
    await approve(other);
    expect(refunds).toHaveLength(1);
    expect(textsOf(await createChatStore(hosts).load(ada))).toEqual(['refund', 'done']);
  });

  test('the prompt is saved before the reply starts, each step as it ends, and the rest at a cancel', async () => {
    const chats = createChatStore(handle());
    const reply = byHand();
    let atStart;
    const start = async () => ((atStart = await chats.load(ada)), reply.start());
    const reader = (await chats.stream({ ...ada, messages: [prompt('u1')] }, start)).getReader();
    expect(atStart).toEqual([prompt('u1')]);
    reply.step('first ');
    reply.write({ type: 'start-step' }, { type: 'text-start', id: 't' }, { type: 'text-delta', id: 't', delta: 'sec' });
    await readUntil(reader, 'finish-step');
    await readUntil(reader, 'text-delta');
    expect(textsOf(await chats.load(ada))).toEqual(['u1', 'first ']);
    await reader.cancel();
    await reply.cancelled.opened;
    expect(textsOf(await chats.load(ada))).toEqual(['u1', 'first sec']);
  });

  test('a reply that breaks is kept as far as it came, and its failure is passed on', async () => {
    const chats = createChatStore(handle());
    const reply = byHand();
    const reader = (await chats.stream({ ...ada, messages: [prompt('u1')] }, reply.start)).getReader();
    reply.write({ type: 'text-start', id: 't' }, { type: 'text-delta', id: 't', delta: 'half' });
    await readUntil(reader, 'text-delta');
    reply.fail(new Error('broken'));
    await expect(reader.read()).rejects.toThrow('broken');
    expect(textsOf(await chats.load(ada))).toEqual(['u1', 'half']);
  });

  test('two replies at once each go to their prompt', async () => {
    const chats = createChatStore(handle());
    const replies = [byHand(), byHand()];
    const streams = await Promise.all(
      replies.map(({ start }, index) => chats.stream({ ...ada, messages: [prompt(`u${index}`)] }, start)),
    );
    for (const index of [1, 0]) {
      replies[index].step(`a${index}`);
      replies[index].end();
      await collect(streams[index]);
    }
    expect(textsOf(await chats.load(ada))).toEqual(['u0', 'a0', 'u1', 'a1']);
  });

  test.each([
    ['an edit', ({ chats }) => chats.save({ ...ada, messages: [prompt('u1', 'new')] }), 'history_mismatch', ['new']],
    ['an erasure', ({ hosts }) => hosts.erase({ endUserId: 'ada' }), 'session_erased', []],
    ['a failed write', ({ store }) => (store.beforeCommit = failWith('EIO')), 'storage_failed', ['u1']],
  ])('after %s the reply ends with an error, and never with finish', async (_, happen, code, texts) => {
    const store = hooked(memoryStore());
    const hosts = handle({ store });
    const errors = [];
    const chats = createChatStore(hosts, { onError: (error) => errors.push(error.code) });
    const reply = byHand();
    const chunks = collect(await chats.stream({ ...ada, messages: [prompt('u1')] }, reply.start));
    await happen({ chats, hosts, store });
    reply.step('late');
    reply.end();
    expect((await chunks).map(({ type }) => type).slice(-2)).toEqual(['finish-step', 'error']);
    expect(errors).toEqual([code]);
    expect(textsOf(await chats.load(ada))).toEqual(texts);
  });

  test('a redaction between two steps is not undone by the second', async () => {
    const hosts = handle();
    const chats = createChatStore(hosts);
    const reply = byHand();
    const reader = (await chats.stream({ ...ada, messages: [prompt('u1')] }, reply.start)).getReader();
    reply.step('secret');
    reply.write({ type: 'start-step' });
    await readUntil(reader, 'finish-step');
    await readUntil(reader, 'start-step');
    expect(await hosts.redact({ endUserId: 'ada', text: 'secret' })).toMatchObject({ redacted: ['chat'] });
    reply.step(' more');
    reply.end();
    await readUntil(reader, 'finish');
    expect(textsOf(await chats.load(ada))).toEqual(['u1', '[redacted] more']);
  });

  test('an approval that is sent twice at once starts one reply, even if it was saved before', async () => {
    const chats = createChatStore(handle());
    const approval = { id: 'p', approved: true };
    const call = { type: 'tool-refund', toolCallId: 'c1', state: 'approval-responded', input: {}, approval };
    const request = { ...ada, messages: [prompt('u1'), { id: 'a1', role: 'assistant', parts: [call] }] };
    await chats.save(request);
    const reply = byHand();
    const start = jest.fn(reply.start);
    const outcomes = await Promise.all([1, 2].map(() => outcomeOf(chats.stream(request, start))));
    expect(outcomes).toEqual(['ok', 'session_busy']);
    expect(start).toHaveBeenCalledTimes(1);
    reply.end();
  });

  describe('a shutdown', () => {
    async function streaming(options) {
      const hosts = handle(options);
      const chats = createChatStore(hosts, { onError: () => {} });
      const reply = byHand();
      const chunks = collect(await chats.stream({ ...ada, messages: [prompt('u1')] }, reply.start));
      const stored = async () => textsOf(await createChatStore(handle(options)).load(ada));
      return { hosts, chats, reply, stored, lastChunk: async () => (await chunks).at(-1).type };
    }

    test.each([0, 5000])('waits for a reply and refuses new prompts, with a grace of %i ms', async (graceMs) => {
      const { hosts, chats, reply, stored, lastChunk } = await streaming({ directory: temporaryDirectory() });
      const receipt = hosts.shutdown({ graceMs });
      const next = chats.stream({ ...ada, messages: [prompt('u2')] }, byHand().start);
      expect(await outcomeOf(next)).toBe('host_closing');
      reply.step('late');
      reply.end();
      expect(await receipt).toMatchObject({ status: 'completed', disposed: true });
      expect(await stored()).toEqual(['u1', 'late']);
      expect(await lastChunk()).toBe('finish');
    });

    test('that begins while a save is opening the session loses nothing', async () => {
      let onAsked = () => {};
      const authorize = () => (onAsked(), true);
      const { hosts, reply, stored, lastChunk } = await streaming({ directory: temporaryDirectory(), authorize });
      await hosts.sessions()[0]?.closeAsync();
      const receipt = new Promise((resolve) => {
        onAsked = () => {
          onAsked = () => {};
          resolve(hosts.shutdown());
        };
      });
      reply.step('late');
      reply.end();
      expect(await receipt).toMatchObject({ status: 'completed', disposed: true });
      expect(await stored()).toEqual(['u1', 'late']);
      expect(await lastChunk()).toBe('finish');
    });

    test('that runs out of time says so, saves what has come, and can be called again', async () => {
      const { hosts, chats, reply, stored } = await streaming({ store: memoryStore() });
      reply.write({ type: 'text-start', id: 't' }, { type: 'text-delta', id: 't', delta: 'half' });
      const receipt = await hosts.shutdown({ timeoutMs: 300 });
      expect(receipt).toMatchObject({ status: 'timeout', disposed: false });
      expect(receipt.summary).toContain('chat/reply');
      expect(textsOf(await chats.load(ada))).toEqual(['u1', 'half']);
      reply.write({ type: 'text-delta', id: 't', delta: ' and half' });
      reply.end();
      expect((await hosts.shutdown()).status).toBe('completed');
      expect(await stored()).toEqual(['u1', 'half and half']);
    });

    test('that is forced lets go, and the reply ends with an error', async () => {
      const { hosts, reply, lastChunk } = await streaming({ directory: temporaryDirectory() });
      expect((await hosts.shutdown({ force: true, timeoutMs: 200 })).status).not.toBe('completed');
      reply.step('late');
      reply.end();
      expect(await lastChunk()).toBe('error');
    });

    test('fails if the reply that it waits for cannot be saved', async () => {
      const store = hooked(memoryStore());
      const { hosts, reply } = await streaming({ store });
      const receipt = hosts.shutdown();
      store.beforeCommit = failWith('EIO');
      reply.step('late');
      reply.end();
      expect((await receipt).status).toBe('failed');
    });
  });

  test('no model runs for a prompt that is refused', async () => {
    const chats = createChatStore(handle({ authorize: () => false }));
    const start = jest.fn();
    expect(await outcomeOf(chats.stream({ ...ada, messages: [prompt('u1')] }, start))).toBe('forbidden');
    expect(start).not.toHaveBeenCalled();
  });
});
