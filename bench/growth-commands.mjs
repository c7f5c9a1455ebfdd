// The commands of the growth suite. Each is a whole process, which must exit with 0.
import assert from 'node:assert/strict';
import { execFile } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { key, MAIN, messagesOf, ours } from './contenders.mjs';
import { inParallel, newDirectory, timeSteps } from './measure.mjs';

function start(app, args) {
  const env = { ...process.env, TANSR_KEY: key.bytes.toString('base64'), TANSR_TOKEN: 'none' };
  return promisify(execFile)(process.execPath, [MAIN, ...args, '--dir', app.root], { env, maxBuffer: Infinity });
}

export async function commandsOnManySessions(count) {
  const app = ours();
  await inParallel(count, async () => (await app.start({ initialMessages: messagesOf(20) })).end());
  const [file, newKey, backup] = ['export.tar', 'new.key', 'backup'].map((name) => join(newDirectory(), name));
  writeFileSync(newKey, randomBytes(32).toString('hex'), { mode: 0o600 });
  return timeSteps({
    '`tansr-hosts verify`': () => start(app, ['verify']),
    '`tansr-hosts search`': () => start(app, ['search', 'said by nobody']),
    '`tansr-hosts copy`': () => start(app, ['copy', '--to-dir', backup]),
    '`tansr-hosts export`': () => start(app, ['export', '-o', file]),
    '`tansr-hosts purge`': () => start(app, ['purge', '--idle', '0s', '--archive', '--history', '--yes']),
    '`tansr-hosts import`': () => start(app, ['import', file]),
    '`tansr-hosts rotate-key`': () => start(app, ['rotate-key', '--new-key-file', newKey]),
    '`tansr-hosts erase`': () => start(app, ['erase', '--idle', '0s', '--yes', '--key-file', newKey]),
  });
}

export async function commandsOnLongSession(count) {
  const app = ours();
  const chat = await app.start({ initialMessages: messagesOf(count) });
  const { sessionId } = chat.session;
  await chat.end();
  const model = await instantEndpoint();
  const agent = (...args) => start(app, [...args, '--model-url', `http://127.0.0.1:${model.address().port}`]);
  try {
    return await timeSteps({
      '`tansr-hosts show`': () => start(app, ['show', sessionId]),
      '`tansr-hosts run --resume`': () => agent('run', '--resume', sessionId, 'Go on.'),
      '`tansr-hosts chat --resume`'() {
        const running = agent('chat', '--resume', sessionId);
        running.child.stdin.end('Go on.\n');
        return running;
      },
      '`tansr-hosts acp`, loading': () => load(agent('acp'), sessionId),
      '`tansr-hosts repair`'() {
        const log = join(app.store.directoryOf(sessionId), 'log.jsonl');
        const bytes = readFileSync(log);
        writeFileSync(log, bytes.fill('!', bytes.length - 30, bytes.length - 29));
        return start(app, ['repair', sessionId]);
      },
    });
  } finally {
    model.close();
  }
}

async function load(running, sessionId) {
  const { stdin, stdout } = running.child;
  const ask = (id, method, params) => stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id, method, params })}\n`);
  ask(1, 'initialize', { protocolVersion: 1 });
  for await (const line of createInterface({ input: stdout })) {
    const { id, error } = JSON.parse(line);
    assert.ifError(error);
    if (id === 1) ask(2, 'session/load', { sessionId, cwd: process.cwd(), mcpServers: [] });
    if (id === 2) stdin.end();
  }
  await running;
}

async function instantEndpoint() {
  const chunk = { choices: [{ index: 0, delta: { content: 'Done.' }, finish_reason: 'stop' }] };
  const server = createServer((request, response) => {
    response.setHeader('content-type', 'text/event-stream');
    request.resume().on('end', () => response.end(`data: ${JSON.stringify(chunk)}\n\ndata: [DONE]\n\n`));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server;
}
