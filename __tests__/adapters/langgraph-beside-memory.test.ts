import { expect, test } from '@jest/globals';
import { AIMessage, AIMessageChunk, HumanMessage, RemoveMessage, ToolMessage } from '@langchain/core/messages';
import { PromptTemplate } from '@langchain/core/prompts';
import { Send } from '@langchain/langgraph';
import { DeltaSnapshot, ERROR, INTERRUPT, MemorySaver, RESUME, uuid6 } from '@langchain/langgraph-checkpoint';
import { collect } from '../support/basics.js';
import { IS_SOAK, seededRandom } from '../support/seeded.js';
import { app } from './langgraph-app.js';

const TEXTS = ['', 'yes', 'user', 'Größe 大小 😀', 'half \ud83d a pair', '{"a": 1}', 'long '.repeat(30)];
const CHANNELS = ['messages', 'notes', 'constructor:x'];

function generator(random) {
  const pick = (items) => items[random(items.length)];
  const some = (most, make) => Array.from({ length: random(most + 1) }, make);
  const text = () => pick(TEXTS);
  const id = () => pick([undefined, `m${random(6)}`]);
  const content = () =>
    pick([
      text(),
      [{ type: 'text', text: text() }],
      [
        { type: 'thinking', thinking: text(), signature: 'c2ln' },
        { type: 'image_url', image_url: { url: 'data:image/png;base64,AAEC' } },
      ],
    ]);
  const message = (depth) =>
    pick([
      () => new HumanMessage({ id: id(), content: content() }),
      () => new AIMessageChunk({ id: id(), content: text() }),
      () => new AIMessage({ id: id(), content: content(), tool_calls: [{ id: 'c', name: 'f', args: { a: text() } }] }),
      () => new ToolMessage({ id: id(), content: content(), tool_call_id: 'c', artifact: depth ? json(1) : 0 }),
      () => new RemoveMessage({ id: `m${random(6)}` }),
      () => ({ role: pick(['user', 'assistant', 'tool']), content: content() }),
      () => ['user', text()],
      text,
    ])();
  const json = (depth) =>
    pick([
      text,
      () => pick([null, true, 0, 1.5, 1234]),
      () => (depth ? some(12, () => json(depth - 1)) : []),
      () => (depth ? { [pick(['a', 'id', 'type', 'Größe'])]: json(depth - 1), b: json(depth - 1) } : {}),
    ])();
  const value = (depth = 2) =>
    pick([
      () => json(2),
      () => message(depth),
      () => pick([undefined, Number.NaN, new Date(0), /a+/gi, new Error(text()), Uint8Array.of(0, random(256))]),
      () => (depth ? some(4, () => value(depth - 1)) : PromptTemplate.fromTemplate('Hello {name}')),
      () => (depth ? { messages: value(depth - 1), other: value(depth - 1) } : 0),
      () => (depth ? pick([new Set([json(1)]), new Map([[text(), value(depth - 1)]])]) : 0),
      () => (depth ? pick([new DeltaSnapshot([message(0)]), new Send('node', { a: json(1) })]) : 0),
    ])();
  /** Lists mostly grow, and sometimes lose their start, their end or something between. */
  const changed = (before) => {
    if (!Array.isArray(before) || random(8) === 0) return pick([value, () => some(14, () => message(1))])();
    const kept = random(3) ? before : before.toSpliced(random(before.length + 1), random(4));
    return [...kept, ...some(5, () => message(1))];
  };
  return { pick, some, value, changed };
}

/** As LangGraph's own serializer writes it, so that classes count and the identity of functions does not. */
async function written(value) {
  const [, bytes] = await new MemorySaver().serde.dumpsTyped({ value });
  return JSON.parse(new TextDecoder().decode(bytes));
}

test.each(Array.from({ length: IS_SOAK ? 100 : 6 }, (_, run) => run))(
  'random calls give what MemorySaver gives, across restarts: run %i',
  async (run) => {
    const random = seededRandom(`langgraph ${run}`);
    const { pick, some, value, changed } = generator(random);
    const memory = new MemorySaver();
    let ours = app();
    const made = [];
    const both = async (call) => {
      const [given, expected] = await Promise.all([call(ours.checkpointer), call(memory)]);
      expect(await written(given)).toEqual(await written(expected));
      return given;
    };
    const anywhere = () => ({ configurable: { thread_id: pick(['a', 'b']), checkpoint_ns: pick(['', '', 'sub:1']) } });
    const somewhere = () => pick([anywhere(), pick(made)?.config ?? anywhere()]);

    async function put() {
      const parent = random(10) ? (random(3) ? made.at(-1) : pick(made)) : undefined;
      const values = { ...parent?.checkpoint.channel_values };
      const versions = { ...parent?.checkpoint.channel_versions };
      const newVersions = {};
      for (const channel of some(3, () => pick(CHANNELS))) {
        if (random(10)) values[channel] = changed(values[channel]);
        else delete values[channel];
        // Two branches come to the same version with different values.
        newVersions[channel] = versions[channel] = (versions[channel] ?? 0) + 1;
      }
      const ts = pick([new Date().toISOString(), '2024-01-01T00:00:00+01:00']);
      const checkpoint = { v: 4, id: uuid6(0), ts, channel_values: values, channel_versions: versions };
      checkpoint.versions_seen = { node: { ...versions } };
      const metadata = { source: pick(['loop', 'input']), step: made.length, parents: {}, note: value(1) };
      const at = parent?.config ?? anywhere();
      made.push({ checkpoint, config: await both((saver) => saver.put(at, checkpoint, metadata, newVersions)) });
    }
    async function putWrites() {
      if (made.length === 0) return;
      // In a list, since MemorySaver cannot read back a write that is bare bytes.
      const result = () => pick([[value()], { a: value() }, changed([]), 'yes']);
      const writes = some(3, () => [pick(CHANNELS), result()]);
      if (random(3) === 0) writes.push([pick([ERROR, INTERRUPT, RESUME]), result()]);
      const [{ config }, task, path] = [pick(made), pick(['t1', 't2']), pick([undefined, '~a', '~b'])];
      await both((saver) => saver.putWrites(config, writes, task, path));
    }
    async function getTuple() {
      const config = somewhere();
      await both((saver) => saver.getTuple(config));
    }
    async function list() {
      const config = somewhere();
      const options = { limit: pick([1, 3]), before: pick([undefined, pick(made)?.config]) };
      options.filter = pick([undefined, { source: 'loop' }]);
      await both((saver) => collect(saver.list(config, options)));
    }
    const restart = async () => (ours = await ours.restart());

    for (let step = 0; step < 60; step += 1)
      await pick([put, put, put, putWrites, putWrites, getTuple, list, restart])();
    await both((saver) => saver.deleteThread('b'));
    await restart();
    expect(made.length).toBeGreaterThan(5);
    for (const { config } of made) await both((saver) => saver.getTuple(config));
    await ours.hosts.shutdown();
  },
);
