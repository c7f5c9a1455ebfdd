import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, jest, test } from '@jest/globals';
import { createFileSessionStore, createSession, defineTool } from '../../src/index.js';
import { collect, gate, temporaryDirectory } from '../support/basics.js';
import { callDelta, delta, modelEndpoint, refuse, say, stream } from '../support/model-endpoint.js';

const node = (...args) => promisify(execFile)(process.execPath, args);
const callThenAnswer = (response, _request, index) =>
  index === 0
    ? stream(response, callDelta(0, 'c', 'look', '{}'), delta({}, 'tool_calls')).end()
    : say(response, 'Done');

async function setUp(answer, run) {
  const { baseUrl, requests } = await modelEndpoint(answer);
  const dir = temporaryDirectory();
  const store = createFileSessionStore({ dir });
  const handler = jest.fn(run);
  const tools = { custom: [defineTool({ name: 'look', description: 'Looks.', readOnly: true, handler })] };
  const options = { token: 'sk-secret', baseUrl, tools };
  const resumeAndRun = async () => {
    const session = await createSession({ ...options, resume: { sessionId: 's', store } });
    const { finalText } = await session.run('Go on');
    await session.closeAsync();
    return finalText;
  };
  return {
    baseUrl,
    dir,
    requests,
    handler,
    resumeAndRun,
    open: () => createSession({ ...options, store, sessionId: 's' }),
  };
}

test('a call stranded by an abort is answered on resume, and not run again', async () => {
  const running = gate();
  const { open, resumeAndRun, handler } = await setUp(callThenAnswer, running.pass);
  const session = await open();
  session.send('Look');
  await running.reached;
  session.close();
  running.open('late');
  await session.drain();
  expect(await resumeAndRun()).toBe('Done');
  expect(handler).toHaveBeenCalledTimes(1);
});

test('a call stranded by SIGKILL is answered on resume, and not run again', async () => {
  const { baseUrl, dir, requests, resumeAndRun, handler } = await setUp(callThenAnswer);
  await expect(node('__tests__/fixtures/model-crash-in-tool.mjs', baseUrl, dir)).rejects.toMatchObject({
    signal: 'SIGKILL',
  });
  expect(await resumeAndRun()).toBe('Done');
  expect(requests[1].body.messages[2]).toMatchObject({ role: 'tool', content: expect.stringMatching(/unknown/i) });
  expect(handler).not.toHaveBeenCalled();
});

test('half an emoji from a tool leaves requests well-formed, after resume too', async () => {
  const { open, resumeAndRun, requests } = await setUp(callThenAnswer, () => 'cut \ud83d');
  const session = await open();
  expect((await session.run('Look')).finalText).toBe('Done');
  await session.closeAsync();
  expect(await resumeAndRun()).toBe('Done');
  expect(requests[2].body.messages[2].content).toBe('cut \ufffd');
});

test.each([
  [
    'a stream with no finish reason',
    (response) => stream(response, callDelta(0, 'c', 'look', '{}')).end(),
    'no finish reason',
  ],
  ['a refusal', (response) => refuse(response, 401, 'Bad key sk-secret'), 'HTTP 401'],
])('%s fails the turn, runs no tool, and leaves the session usable', async (_name, fail, cause) => {
  const { open, handler } = await setUp((response, _request, index) =>
    index ? say(response, 'Done') : fail(response),
  );
  const session = await open();
  const seen = collect(session.events);
  expect((await session.run('Look')).reason).not.toBe('completed');
  expect((await session.run('Again')).finalText).toBe('Done');
  await session.closeAsync();
  const events = await seen;
  expect(events.filter(({ type }) => type === 'turn.completed')).toHaveLength(1);
  expect(events.find(({ type }) => type === 'turn.error').message).toContain(cause);
  expect(JSON.stringify(events)).not.toContain('secret');
  expect(handler).not.toHaveBeenCalled();
});

test("the AI SDK's own loop gets the archive, the cache and a clean shutdown", async () => {
  const { stdout } = await node('examples/own-loop.mjs');
  expect(stdout.trim().split('\n')).toEqual([
    'Run 1: It is 4 degrees in Oslo. History: 4 messages, archive: 1 turns, lookups: 1, shutdown: completed',
    'Run 2: It is 4 degrees in Oslo. History: 8 messages, archive: 2 turns, lookups: 1, shutdown: completed',
  ]);
});
