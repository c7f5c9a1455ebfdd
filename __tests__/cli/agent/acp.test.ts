import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { Readable, Writable } from 'node:stream';
import { client, methods, ndJsonStream, PROTOCOL_VERSION } from '@agentclientprotocol/sdk';
import { expect, test } from '@jest/globals';
import { gate } from '../../support/basics.js';
import { LONG_PROMPTS, notesServer, SMALL_WINDOW, workspace, WRITE } from './workspace.js';

const { session } = methods.agent;
const notes = {
  name: 'notes',
  command: process.execPath,
  args: [notesServer],
  env: [{ name: 'COLOUR', value: 'red' }],
};
const choose = (kind) => (params) => ({
  outcome: { outcome: 'selected', optionId: params.options.find((option) => option.kind === kind).optionId },
});

/** The official client, on a real `tansr-hosts acp`. */
async function editor({ start, cwd }, flags = []) {
  const command = start(['acp', ...flags]);
  const state = { updates: [], questions: [], answer: choose('reject_once') };
  const input = Readable.toWeb(command.child.stdout).pipeThrough(new TextEncoderStream());
  const { agent } = client()
    .onNotification(methods.client.session.update, ({ params }) => void state.updates.push(params.update))
    .onRequest(methods.client.session.requestPermission, ({ params }) => {
      state.questions.push({ ...params, lastUpdate: state.updates.at(-1) });
      return state.answer(params);
    })
    .connect(ndJsonStream(Writable.toWeb(command.child.stdin), input));
  const greeting = await agent.request(methods.agent.initialize, { protocolVersion: PROTOCOL_VERSION });
  return Object.assign(state, {
    agent,
    command,
    greeting,
    open: async (mcpServers = []) => (await agent.request(session.new, { cwd, mcpServers })).sessionId,
    prompt: (sessionId, text) => agent.request(session.prompt, { sessionId, prompt: [{ type: 'text', text }] }),
    /** The updates since the last call, in short. */
    told: () =>
      state.updates.splice(0).map((update) => update.status ?? `${update.sessionUpdate}: ${update.content.text}`),
    hangUp: () => (command.child.stdin.end(), command.ended),
  });
}

test('the official client drives a whole conversation, and loads it in a new process', async () => {
  const place = await workspace();
  const first = await editor(place, ['--allow-tool', 'mcp__notes__env']);
  expect(first.greeting).toMatchObject({ protocolVersion: PROTOCOL_VERSION, agentCapabilities: { loadSession: true } });
  const sessionId = await first.open([notes]);

  expect(await first.prompt(sessionId, 'call mcp__notes__env {"name":"COLOUR"}')).toEqual({ stopReason: 'end_turn' });
  expect(first.told()).toEqual(['pending', 'in_progress', 'completed', 'agent_message_chunk: Result: red']);
  expect(first.questions).toEqual([]);

  await first.prompt(sessionId, WRITE);
  expect(place.read('notes.txt')).toBe('');
  expect(first.told().slice(0, 2)).toEqual(['pending', 'failed']);
  first.answer = choose('allow_once');
  await first.prompt(sessionId, WRITE);
  expect(place.read('notes.txt')).toBe('x');
  const [refused, allowed] = first.questions;
  expect(allowed.toolCall).toMatchObject({ toolCallId: allowed.lastUpdate.toolCallId, rawInput: { text: 'x' } });
  expect(allowed.toolCall.toolCallId).not.toBe(refused.toolCall.toolCallId);

  const running = first.prompt(sessionId, 'hold');
  const queued = first.prompt(sessionId, 'never asked');
  await first.command.until('stdout', 'Half');
  await first.agent.notify(session.cancel, { sessionId });
  expect(await Promise.all([running, queued])).toEqual([{ stopReason: 'cancelled' }, { stopReason: 'cancelled' }]);
  expect((await first.hangUp()).code).toBe(0);
  expect(place.serversAlive()).toEqual([false]);

  const second = await editor(place);
  await second.agent.request(session.load, { sessionId, cwd: place.cwd, mcpServers: [notes] });
  const replayed = second.told();
  expect(replayed).toHaveLength(14);
  expect(replayed.slice(-6)).toEqual([
    `user_message_chunk: ${WRITE}`,
    'pending',
    'completed',
    'agent_message_chunk: Result: written',
    'user_message_chunk: hold',
    'agent_message_chunk: Half',
  ]);
  second.answer = choose('allow_always');
  for (const _ of [1, 2]) await second.prompt(sessionId, WRITE);
  expect(place.read('notes.txt')).toBe('xxx');
  expect(second.questions).toHaveLength(1);
  second.command.child.kill('SIGTERM');
  expect((await second.command.ended).code).toBe(0);
  expect(place.serversAlive()).toEqual([false, false]);
});

test('a permission request that is never answered holds up neither a cancel nor the exit', async () => {
  const place = await workspace();
  const zed = await editor(place, place.withNotes());
  const unanswered = gate();
  zed.answer = unanswered.pass;
  const sessionId = await zed.open();
  const running = zed.prompt(sessionId, WRITE);
  await unanswered.reached;
  await zed.agent.notify(session.cancel, { sessionId });
  expect(await running).toEqual({ stopReason: 'cancelled' });
  expect(zed.told()).toEqual(['pending', 'failed']);
  expect((await zed.hangUp()).code).toBe(0);
  expect(place.read('notes.txt')).toBe('');
});

test("a client's server starts in the session's directory, and ends with the session", async () => {
  const place = await workspace();
  const zed = await editor(place, ['--allow-tools']);
  const cwd = join(place.cwd, 'project');
  mkdirSync(cwd);
  const { sessionId } = await zed.agent.request(session.new, { cwd, mcpServers: [notes] });
  await zed.prompt(sessionId, WRITE);
  expect(place.read('project/notes.txt')).toBe('x');

  await zed.agent.request(session.load, { sessionId, cwd: place.cwd, mcpServers: [notes] });
  expect(place.serversAlive()).toEqual([true]);
  await zed.agent.request(session.close, { sessionId });
  expect(place.serversAlive()).toEqual([false]);
  await expect(zed.prompt(sessionId, 'hi')).rejects.toMatchObject({ code: -32002 });
});

test('hanging up in the middle of a turn saves what was said', async () => {
  const place = await workspace();
  const zed = await editor(place);
  const sessionId = await zed.open();
  const running = zed.prompt(sessionId, 'hold').catch(() => 'no answer');
  await zed.command.until('stdout', 'Half');
  expect((await zed.hangUp()).code).toBe(0);
  await running;
  expect(await place.savedTexts(sessionId)).toEqual(['hold', 'Half']);
});

test('images, links and embedded files reach the model, and a file cannot end its own quotation', async () => {
  const place = await workspace();
  const zed = await editor(place);
  const prompt = [
    { type: 'image', mimeType: 'image/png', data: 'AAAA' },
    { type: 'resource_link', name: 'a', uri: 'file:///a.md' },
    { type: 'resource', resource: { uri: 'file:///b.md', text: '```\ncode\n```' } },
  ];
  await zed.agent.request(session.prompt, { sessionId: await zed.open(), prompt });
  expect(place.requests[0].body.messages.at(-1).content).toMatchObject([
    { image_url: { url: 'data:image/png;base64,AAAA' } },
    { text: expect.stringContaining('file:///a.md') },
    { text: expect.stringContaining('````\n```\ncode\n```\n````') },
  ]);
});

test('each failure is an error with our message and code, and the agent goes on', async () => {
  const place = await workspace();
  const zed = await editor(place, [...place.withNotes(), '--max-turns', '1']);
  const { cwd } = place;
  const failure = (code, message) => ({ data: { code }, message: expect.stringContaining(message) });
  const sessionId = await zed.open();

  await expect(zed.prompt(sessionId, 'fail')).rejects.toMatchObject(failure('model_error', '400'));
  await expect(zed.agent.request(session.load, { sessionId: 'unknown', cwd, mcpServers: [] })).rejects.toMatchObject({
    code: -32002,
  });
  await expect(zed.open([{ ...notes, command: join(cwd, 'absent') }])).rejects.toMatchObject(
    failure('mcp_connect_failed', 'notes'),
  );
  await expect(zed.open([notes, notes])).rejects.toMatchObject(failure('invalid_options', 'twice'));
  await expect(zed.agent.request(session.new, { cwd: '.', mcpServers: [] })).rejects.toMatchObject({ code: -32602 });
  const audio = [{ type: 'audio', mimeType: 'audio/wav', data: 'AAAA' }];
  await expect(zed.agent.request(session.prompt, { sessionId, prompt: audio })).rejects.toMatchObject({ code: -32602 });
  expect(await zed.prompt(sessionId, WRITE)).toEqual({ stopReason: 'max_turn_requests' });
  expect((await zed.hangUp()).code).toBe(0);
});

test('a refusal is one whichever way it comes, and a load shows only what was said', async () => {
  const place = await workspace();
  const zed = await editor(place);
  const sessionId = await zed.open();
  expect(await zed.prompt(sessionId, 'block')).toEqual({ stopReason: 'refusal' });
  expect(await zed.prompt(sessionId, 'refuse')).toEqual({ stopReason: 'refusal' });
  zed.told();
  await zed.agent.request(session.load, { sessionId, cwd: place.cwd, mcpServers: [] });
  expect(zed.told()).toEqual(['user_message_chunk: block', 'user_message_chunk: refuse', 'agent_message_chunk: I was']);
});

test('a file reaches the model, and a load gives it back', async () => {
  const place = await workspace();
  const zed = await editor(place);
  const sessionId = await zed.open();
  const file = { mimeType: 'application/pdf', blob: Buffer.from('%PDF-1.4').toString('base64') };
  const prompt = [{ type: 'resource', resource: { uri: 'file:///home/my%20plan.pdf', ...file } }];
  await zed.agent.request(session.prompt, { sessionId, prompt });
  expect(place.requests[0].body.messages.at(-1).content).toMatchObject([
    { file: { filename: 'my plan.pdf', file_data: `data:application/pdf;base64,${file.blob}` } },
  ]);
  zed.told();
  await zed.agent.request(session.load, { sessionId, cwd: place.cwd, mcpServers: [] });
  expect(zed.updates[0].content).toEqual({
    type: 'resource',
    resource: { uri: 'attachment:///my%20plan.pdf', ...file },
  });
});

test('a conversation that outgrows the window goes on, and the editor is warned', async () => {
  const zed = await editor(await workspace(SMALL_WINDOW));
  const sessionId = await zed.open();
  for (const prompt of LONG_PROMPTS) expect(await zed.prompt(sessionId, prompt)).toEqual({ stopReason: 'end_turn' });
  expect(zed.told()).toContainEqual(expect.stringMatching(/^agent_thought_chunk: Warning: .*summary/));
});
