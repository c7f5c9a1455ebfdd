import { expect, test } from '@jest/globals';
import * as fc from 'fast-check';
import { readTranscripts } from '../../src/archive-host/portable/read-transcripts.js';
import { fromAnyMessages } from '../../src/model/transcripts/any-format.js';
import { IS_SOAK, SEED } from '../support/seeded.js';

const call = { id: 'c1', type: 'function', function: { name: 'weather', arguments: '{"city":"Köln"}' } };
const picture = { type: 'image_url', image_url: { url: 'data:image/png;base64,AAAA' } };
const conversations = [
  [
    { role: 'system', content: 'Be brief.' },
    { role: 'user', content: [{ type: 'text', text: 'private 世界' }, picture] },
  ],
  [
    { role: 'assistant', content: null, tool_calls: [call] },
    { role: 'tool', tool_call_id: 'c1', content: 'private' },
  ],
].map((messages) => ({ messages }));

const FORMS = {
  JSON: { text: JSON.stringify(conversations, undefined, 1), parse: JSON.parse },
  'JSON lines': {
    text: conversations.map((one) => JSON.stringify(one)).join('\n'),
    parse: (text) => text.split(/[\r\n]/).flatMap((line) => (line.trim() ? [JSON.parse(line)] : [])),
  },
};

test.each(Object.keys(FORMS))('%s with mutated bytes is refused clearly, or read as it is written', async (form) => {
  const { text, parse } = FORMS[form];
  const whole = Buffer.from(text);
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('{}[]",:\\\n0')));
  const splice = fc.tuple(fc.nat(whole.length), fc.oneof(fc.nat(2), fc.nat(40)), fc.array(byte, { maxLength: 2 }));
  const outcomes = new Set();
  const holds = fc.property(fc.noBias(fc.array(splice, { minLength: 1, maxLength: 3 })), (splices) => {
    const mutated = [...whole];
    for (const [position, removed, added] of splices) mutated.splice(position, removed, ...added);
    const bytes = Buffer.from(mutated);
    const { transcripts, error } = attempt(bytes);
    outcomes.add(error ? 'refused' : 'read');
    if (error) {
      expect(error).toMatchObject({
        code: 'transcript_invalid',
        message: expect.stringMatching(/^(Line \d+|Conversation \d+|The file) /),
      });
      expect(error.message).not.toContain('private');
    } else {
      const expected = parse(bytes.toString()).map((one) => fromAnyMessages(one));
      expect(transcripts).toEqual(expected.map(({ system, messages }) => ({ system, messages })));
    }
  });
  await fc.assert(holds, { seed: SEED, numRuns: IS_SOAK ? 50_000 : 2000 });
  expect(outcomes).toEqual(new Set(['read', 'refused']));
});

test.each([
  ['open brackets', '['.repeat(1e6)],
  ['deep nesting', `[{"role":"user","content":[{"type":"x","x":${'['.repeat(1e5)}${']'.repeat(1e5)}}]}]`],
  ['a late fault', `[\n${'{},\n'.repeat(1e5)}?]`],
])('a huge malformed file is refused in bounded time: %s', (_, text) => {
  expect(attempt(Buffer.from(text)).error).toMatchObject({ code: 'transcript_invalid' });
});

function attempt(bytes) {
  try {
    return { transcripts: readTranscripts(bytes) };
  } catch (error) {
    return { error };
  }
}
