import { createHash } from 'node:crypto';
import { expect, test } from '@jest/globals';
import { createSession, defineTool } from '../../src/index.js';
import { collect } from '../support/basics.js';
import { IS_SOAK, seededRandom } from '../support/seeded.js';
import { memoryStore, world } from '../support/world.js';
import { pdf, png, RULES, strictEndpoint, svg } from './strict-endpoint.js';

const SCHEMAS = [
  { type: 'object' },
  { anyOf: [{ properties: { a: { const: 'x' } } }, { properties: { a: { type: 'array' } } }] },
  { type: 'object', properties: { next: { $ref: '#' } }, additionalProperties: false },
];

function generator(random) {
  const pick = (...choices) => choices[random(choices.length)];
  const some = (most, make) => Array.from({ length: random(most + 1) }, make);
  const words = () =>
    pick('', ' ', 'short', 'short', 'é😀 '.repeat(100), 'long '.repeat(400), 'huge '.repeat(random(8000)));
  const text = () => ({ t: 'text', text: words() });
  const media = () =>
    pick(png(), png(3000), png(100, 9000), { ...png(), mime: 'image/jpg' }, { ...png(), data: '' }, svg, pdf, {
      ...pdf,
      mime: 'application/zip',
    });
  const content = () =>
    pick(
      words(),
      some(3, () => pick(text, media)()),
    );
  const reasoning = () =>
    pick(
      { t: 'thinking', text: words() },
      { t: 'thinking', text: 'hm', signature: 'stale' },
      { t: 'thinking', text: 'hm', providerOptions: { anthropic: { signature: 'stale' } } },
      { t: 'thinking', text: '', providerOptions: { openai: { itemId: 'rs_1', reasoningEncryptedContent: 'x' } } },
      { t: 'opaque', provider: 'other', payload: { any: 1 } },
    );
  const call = () => ({
    t: 'tool_call',
    id: pick('call_1', 'abcdefghi', '', 'functions.look:0', 'x'.repeat(60)),
    name: pick('look', 'server.look up', ''),
    args: pick({}, { text: words() }, '{"cut', [1]),
  });
  const result = ({ id }) => ({ t: 'tool_result', callId: id, content: content(), isError: random(4) === 0 });
  const prompt = () => [{ role: 'user', blocks: [text(), ...some(2, media)] }];
  const reply = () => [
    { role: 'assistant', blocks: [...some(1, reasoning), ...some(2, () => pick(text, text, media)())] },
  ];
  const round = () => {
    const calls = [call(), ...some(2, call)];
    const blocks = [...calls.filter(() => random(5) > 0).map(result), ...(random(6) ? [] : [text()])];
    return [
      { role: 'assistant', blocks: [...some(1, reasoning), ...calls] },
      ...(random(5) ? [{ role: 'user', blocks }] : []),
    ];
  };
  const orphan = () => [{ role: 'user', blocks: [result(call())] }];
  const history = () => some(14, () => pick(prompt, prompt, reply, reply, round, round, orphan)()).flat();
  return { pick, content, history };
}

/** The archive has a digest in the place of an image's or a file's data. */
const asArchived = (messages) =>
  JSON.parse(JSON.stringify(messages), (_, value) => {
    if (value?.t !== 'image' && value?.t !== 'file') return value;
    return { ...value, data: undefined, artifact: createHash('sha256').update(value.data, 'base64').digest('hex') };
  });

test.each(Array.from({ length: IS_SOAK ? 1000 : 30 }, (_, index) => index))(
  'whatever the history and the endpoint, the next plain prompt completes and storage loses nothing: %i',
  async (index) => {
    const random = seededRandom(`any history ${index}`);
    const { pick, content, history } = generator(random);
    const app = random(3) === 0 ? world() : undefined;
    const store = app?.store ?? memoryStore();
    const initialMessages = history();
    const said = [];

    // Each opening is another provider's.
    for (let opening = 0; opening < 3; opening += 1) {
      let next = 'reply';
      const endpoint = await strictEndpoint({
        route: pick('openai', 'anthropic'),
        rules: Object.keys(RULES).filter(() => random(4) === 0),
        windowBytes: 6000 + random(30_000),
        isWindowFirst: random(2) === 0,
        reply: () => ({ thinks: random(2) === 0, call: next !== 'reply' && { name: 'look' } }),
      });
      const handler = () => {
        if (next === 'interrupt') session.interrupt();
        next = 'reply';
        const result = content();
        return typeof result === 'string' ? result : { content: result };
      };
      const look = defineTool({
        name: 'look',
        description: 'Looks.',
        readOnly: true,
        schema: pick(...SCHEMAS),
        handler,
      });
      const options = {
        ...endpoint.options,
        system: pick(undefined, 'Be brief.'),
        tools: { custom: pick([], [look], [look]) },
      };
      const first = opening === 0 && { initialMessages };
      const session = await (app
        ? app.open('s', { client: undefined, ...options, ...first })
        : createSession({
            ...options,
            ...(first ? { store, sessionId: 's', ...first } : { resume: { store, sessionId: 's' } }),
          }));
      if (first) said.push(...session.messages());

      for (let turn = 0; turn < 3; turn += 1) {
        const plan = options.tools.custom.length > 0 ? pick('reply', 'call', 'interrupt') : 'reply';
        next = plan;
        const prompt = `prompt ${opening}.${turn}`;
        const { reason, error } = await session.run(prompt);
        expect([reason, error]).toEqual([plan === 'interrupt' ? 'interrupted' : 'completed', undefined]);
        expect(endpoint.accepted.at(-1).text).toContain(prompt);
        const messages = session.messages();
        said.push(...messages.slice(messages.findLastIndex(({ blocks }) => blocks[0]?.text === prompt)));
      }
      expect((await session.closeAsync()).status).toBe('completed');
      // Leaving the history out would satisfy any of these endpoints, and none of them needs it.
      expect((await collect(session.events)).map(({ code }) => code)).not.toContain('history_left_out');
    }

    const kept = app
      ? (await app.archive.readArchiveRecords({ sessionId: 's', limit: 100 })).records.flatMap((it) =>
          it.recordKind === 'turn' ? it.messages : [],
        )
      : (await store.get('s')).messages;
    // A turn may add one more message: the results of calls that the history ended without.
    const stranded = kept.length - said.length;
    expect(kept.toSpliced(initialMessages.length, stranded === 1 ? 1 : 0)).toEqual(app ? asArchived(said) : said);
  },
  30_000,
);
