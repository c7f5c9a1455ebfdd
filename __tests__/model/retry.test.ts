import { expect, test } from '@jest/globals';
import { streamWithRetry } from '../../src/model/retry.js';
import { scriptedModel } from '../../src/testing/index.js';
import { collect } from '../support/basics.js';

const request = { model: 'm', system: undefined, messages: [], tools: [], maxTokens: undefined };
const run = (client, signal = new AbortController().signal) => collect(streamWithRetry(client, request, { signal }));
const busy = (retryAfterMs) => ({ error: { recoverable: true, retryAfterMs } });

test('a retried reply starts once', async () => {
  const events = await run(scriptedModel([busy(0), { text: ['a', 'b'] }]));
  expect(events.map(({ t }) => t).join(' ')).toBe(
    'message_start block_start text_delta text_delta block_stop message_stop',
  );
});

test('an abort ends the wait before a retry', async () => {
  const model = scriptedModel([busy(60_000), 'Never']);
  expect(await run(model, AbortSignal.timeout(10))).toEqual([{ t: 'message_start' }]);
  expect(model.requests).toHaveLength(1);
});

test('a wait of over a minute is reported instead', async () => {
  expect((await run(scriptedModel([busy(61_000), 'Never']))).at(-1)).toMatchObject({
    t: 'error',
    retryAfterMs: 61_000,
  });
});

test('a client that throws gives an error that does not quote it', async () => {
  const events = await run(scriptedModel(() => Promise.reject(new Error('sk-secret'))));
  expect(events).toMatchObject([{ t: 'error', kind: 'client_failed', message: expect.not.stringContaining('secret') }]);
});

test('a script says when it runs out, and names a misspelt field', async () => {
  expect((await run(scriptedModel([]))).at(-1)).toMatchObject({ kind: 'script_exhausted', recoverable: false });
  expect(() => scriptedModel([{ txt: 'Hi' }])).toThrow('script[0].txt');
});
