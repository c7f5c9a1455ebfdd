import { execFile } from 'node:child_process';
import { once } from 'node:events';
import { promisify } from 'node:util';
import { expect, test } from '@jest/globals';
import { createSession } from '../../src/index.js';
import { failureOf } from '../../src/model/ai-sdk/failures.js';
import { callDelta, delta, modelEndpoint, refuse, say, sse, stream } from '../support/model-endpoint.js';

async function runAll(answer, prompts, options = {}) {
  const { baseUrl, requests } = await modelEndpoint(answer);
  const session = await createSession({ token: 'test', baseUrl, ...options });
  const results = [];
  for (const prompt of prompts) results.push(await session.run(prompt));
  await session.closeAsync();
  return { results, requests, messages: session.messages() };
}

test.each([
  [400, 'prompt is too long: 213462 tokens > 200000 maximum'],
  [400, 'input length and `max_tokens` exceed context limit: 199000 + 8192 > 200000'],
  [400, 'Input is too long for requested model.'],
  [400, 'Your input exceeds the context window of this model'],
  [400, 'Input tokens exceed the configured limit of 272000 tokens'],
  [400, 'The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)'],
  [400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens"],
  [400, 'Range of input length should be [1, 30720]'],
  [400, 'Please reduce the length of the messages or completion'],
  [400, 'prompt token count of 12000 exceeds the limit of 8000'],
  [400, 'Your request exceeded model token limit: 262144'],
  [400, 'Prompt exceeds max length'],
  [400, 'too many tokens: size limit exceeded by 11 tokens'],
  [400, 'The decoder prompt (length 9000) is longer than the maximum model length of 8192'],
  [422, '`inputs` tokens + `max_new_tokens` must be <= 4096'],
  [429, 'Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 50000'],
  [500, 'the request exceeds the available context size, try increasing it'],
  [undefined, 'api_error: prompt too long; exceeded max context length'],
])('%s "%s" is an overflow', (statusCode, message) => {
  expect(failureOf({ statusCode, message })).toMatchObject({ kind: 'context_length_exceeded', recoverable: false });
});

test.each([
  [429, 'Too many tokens, please wait before trying again.', 'rate_limited'],
  [500, 'context deadline exceeded', 'server_error'],
  [400, 'image exceeds 5 MB maximum: 6291456 bytes > 5242880 bytes', 'invalid_request'],
  [400, 'max_tokens: 99999 > 8192, which is the maximum allowed number of output tokens', 'invalid_request'],
  [404, 'No endpoints found that support image input', 'invalid_request'],
  [404, "Item with id 'rs_1' not found.", 'invalid_request'],
  [500, 'image input is not supported', 'invalid_request'],
  [400, 'API key not valid. Please pass a valid API key.', 'unauthorized'],
  [403, 'Your input was flagged for "violence"', 'content_filtered'],
  [400, 'Content Exists Risk', 'content_filtered'],
])('%s "%s" is %s', (statusCode, message, kind) => {
  expect(failureOf({ statusCode, message }).kind).toBe(kind);
});

test.each([
  [400, { kind: 'invalid_request', refused: true }],
  [401, { kind: 'unauthorized', refused: false }],
])("after a %i, the turn's error says what kind it is", async (status, fields) => {
  const { results } = await runAll((response) => refuse(response, status, 'No'), ['Hi']);
  expect(results[0].error).toMatchObject({ code: 'model_error', status, ...fields });
});

test.each([
  ['aborted', { reason: 'model_error', error: { kind: 'incomplete' } }],
  ['insufficient_system_resource', { reason: 'model_error', error: { kind: 'incomplete' } }],
  ['model_length', { stopReason: 'max_tokens' }],
  ['content_filter', { stopReason: 'content_filter' }],
  ['refusal', { stopReason: 'content_filter' }],
])('a reply that stops with %s is told from a whole one, and its half call is dropped', async (word, result) => {
  const events = [delta({ content: 'Half' }), callDelta(0, 'c', 'look', '{"a'), delta({}, word)];
  const { results, messages } = await runAll((response) => stream(response, ...events).end(), ['Hi']);
  expect(results[0]).toMatchObject({ finalText: 'Half', ...result });
  expect(messages.at(-1).blocks).toEqual([{ t: 'text', text: 'Half' }]);
});

test('an endpoint that wants max_completion_tokens gets it, and is refused only once', async () => {
  const complaint = "Unsupported parameter: 'max_tokens' is not supported. Use 'max_completion_tokens' instead.";
  const { results, requests } = await runAll(
    (response, { body }) => (body.max_tokens ? refuse(response, 400, complaint) : say(response, 'Hi')),
    ['One', 'Two'],
    { maxTokens: 50 },
  );
  expect(results.map(({ reason }) => reason)).toEqual(['completed', 'completed']);
  expect(requests.map(({ body }) => body.max_completion_tokens)).toEqual([undefined, 50, 50]);
});

test('comments keep a slow reply from counting as stalled', async () => {
  const answer = (response) => {
    let count = 0;
    const timer = setInterval(() => {
      if (++count < 30) return response.write(': processing\n\n');
      clearInterval(timer);
      response.end(sse(delta({ content: 'Late' }, 'stop')));
    }, 50);
    stream(response);
  };
  const { results } = await runAll(answer, ['Hi'], { stallTimeoutMs: 1000 });
  expect(results[0]).toMatchObject({ reason: 'completed', finalText: 'Late' });
});

test('a reply ends at [DONE], though the response stays open, and not at text that quotes it', async () => {
  const closings = [];
  const answer = (response) => {
    closings.push(once(stream(response, delta({ content: '\ndata: [DONE]\n' })), 'close'));
    response.write(`${sse(delta({ content: 'More' }, 'stop'))}data: [DO`, () => response.write('NE]\n\n'));
  };
  const { results } = await runAll(answer, ['Hi']);
  expect(results[0]).toMatchObject({ reason: 'completed', finalText: '\ndata: [DONE]\nMore' });
  await Promise.all(closings);
});

test.each([
  [0, 256, expect.stringContaining('EMFILE')],
  [3, 64, expect.stringContaining('EMFILE')],
  [20, 256, 'Hi'],
])('with %i of %i descriptors free at the first request, the next one works', async (spare, limit, first) => {
  const { baseUrl } = await modelEndpoint((response) => say(response, 'Hi'));
  const script = [process.execPath, '__tests__/fixtures/model-out-of-descriptors.mjs', baseUrl, String(spare)];
  const { stdout } = await promisify(execFile)('sh', ['-c', `ulimit -n ${limit} && exec "$@"`, 'sh', ...script]);
  expect(JSON.parse(stdout)).toEqual([first, 'Hi']);
});
