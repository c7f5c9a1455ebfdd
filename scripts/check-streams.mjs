// node scripts/check-streams.mjs DIRECTORY, after a build. Plays each recorded stream (*.jsonl, one event a line) to the
// AI SDK's streamText and to a session, and fails unless our requests carry all that its do, after restarts too.
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { createFileSessionStore, createSession, defineTool } from '@tansr/sdk';
import { jsonSchema, streamText } from 'ai';
import { replaying, repliesOf } from './stream-providers.mjs';

const RESULT = 'The result';
/** With `store: false`, Responses models send whole items in place of their ids. */
const SETTINGS = [undefined, { openai: { store: false }, xai: { store: false }, google: { store: false } }];

globalThis.AI_SDK_LOG_WARNINGS = false;

const [directory] = process.argv.slice(2);
const files = directory ? readdirSync(directory).filter((name) => name.endsWith('.jsonl')) : [];
if (files.length === 0) throw new Error('Name a directory that holds .jsonl streams.');
for (const file of files) {
  const problems = await check(file).catch((error) => [error.message]);
  console.log(`${problems.length > 0 ? 'FAIL' : 'ok  '} ${file}`);
  for (const problem of new Set(problems)) console.log(`       ${problem}`);
  if (problems.length > 0) process.exitCode = 1;
}

async function check(file) {
  const replies = repliesOf(readFileSync(join(directory, file), 'utf8'));
  const toolNames = await toolNamesIn(replaying(file, replies).model, replies);
  const problems = [];
  for (const providerOptions of SETTINGS) {
    const setting = { toolNames, providerOptions };
    const [theirs, live, restarted] = [0, 1, 2].map(() => replaying(file, replies));
    const prompts = await runStreamText(theirs, replies.length, setting);
    await runSession(live.model, prompts, setting, false);
    await runSession(restarted.model, prompts, setting, true);
    if (!isDeepStrictEqual(live.requests, restarted.requests)) problems.push('A restart changes the requests');
    for (const [index, body] of theirs.requests.entries()) {
      // Each side describes the tools in its own way.
      const wanted = { ...JSON.parse(body), tools: undefined, toolConfig: undefined };
      problems.push(...missing(wanted, JSON.parse(live.requests[index] ?? '{}'), `request ${index + 1}`));
    }
  }
  return problems;
}

async function toolNamesIn(model, replies) {
  const names = new Set();
  for (let count = 0; count < replies.length; count += 1) {
    const { stream } = await model.doStream({ prompt: [{ role: 'user', content: [{ type: 'text', text: 'Go' }] }] });
    for await (const part of stream) {
      if (part.type === 'error') throw new Error('The provider cannot read this stream');
      if (part.type === 'tool-call' && !part.providerExecuted) names.add(part.toolName);
    }
  }
  return [...names];
}

/** Gives the prompts that it took to play every reply, and then to begin one more turn. */
async function runStreamText({ model, requests }, replyCount, { toolNames, providerOptions }) {
  const tool = { inputSchema: jsonSchema({ type: 'object' }), execute: async () => RESULT };
  const tools = Object.fromEntries(toolNames.map((name) => [name, tool]));
  const prompts = [];
  const messages = [];
  for (let isTurnOver = true; ;) {
    const isSpent = requests.length >= replyCount;
    if (isTurnOver) {
      prompts.push(`Prompt ${prompts.length + 1}`);
      messages.push({ role: 'user', content: prompts.at(-1) });
    }
    const result = streamText({ model, tools, messages, providerOptions, onError() {} });
    await result.consumeStream();
    if (isSpent && isTurnOver) return prompts;
    if (!isSpent) messages.push(...(await result.responseMessages));
    isTurnOver = isSpent || (await result.toolCalls).every((call) => call.providerExecuted);
  }
}

async function runSession(model, prompts, { toolNames, providerOptions }, restarts) {
  const dir = mkdtempSync(join(tmpdir(), 'tansr-streams-'));
  const custom = toolNames.map((name) =>
    defineTool({ name, description: 'A tool.', readOnly: true, handler: () => RESULT }),
  );
  const options = { model, tools: { custom }, providerOptions };
  let session = await createSession({ ...options, sessionId: 's', store: createFileSessionStore({ dir }) });
  try {
    for (const prompt of prompts) {
      await session.run(prompt);
      if (!restarts) continue;
      await session.closeAsync();
      session = await createSession({ ...options, resume: { sessionId: 's', store: createFileSessionStore({ dir }) } });
    }
  } finally {
    await session.closeAsync();
    rmSync(dir, { recursive: true });
  }
}

/** The paths of `wanted` that `got` lacks. A list's items must come in the same order, perhaps with others between. */
function missing(wanted, got, path) {
  if (typeof wanted !== 'object' || wanted === null) return wanted === undefined || wanted === got ? [] : [path];
  if (typeof got !== 'object' || got === null) return [path];
  if (!Array.isArray(wanted))
    return Object.keys(wanted).flatMap((key) => missing(wanted[key], got[key], `${path}.${key}`));
  if (!Array.isArray(got)) return [path];
  let next = 0;
  return wanted.flatMap((item, index) => {
    const found = got.findIndex((it, at) => at >= next && missing(item, it, '').length === 0);
    if (found < 0) return missing(item, got[next], `${path}[${index}]`);
    next = found + 1;
    return [];
  });
}
