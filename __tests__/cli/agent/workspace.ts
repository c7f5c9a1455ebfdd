import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterEach } from '@jest/globals';
import { createFileSessionStore } from '../../../src/index.js';
import { gate, temporaryDirectory, testKey } from '../../support/basics.js';
import { callDelta, delta, modelEndpoint, refuse, say, sse, stream } from '../../support/model-endpoint.js';

export const fixture = (name) => fileURLToPath(new URL(`../../fixtures/${name}`, import.meta.url));
export const notesServer = fixture('agent-notes-server.mjs');
export const WRITE = 'call mcp__notes__write {"text":"x"}';
/** Together, but not alone, too long for a model with `SMALL_WINDOW`. */
export const LONG_PROMPTS = ['a', 'b', 'c', 'd'].map((letter) => `${letter} `.repeat(1500).trim());
export const SMALL_WINDOW = { window: 10_000 };

const packageUrl = new URL('../../../package.json', import.meta.url);
const bin = fileURLToPath(new URL(JSON.parse(readFileSync(packageUrl, 'utf8')).bin['tansr-hosts'], packageUrl));
const children = [];

afterEach(() => {
  for (const child of children.splice(0)) child.kill('SIGKILL');
});

/**
 * A directory to run commands in, and a model that obeys the last line it is told: `call TOOL ARGS`, `fail`,
 * `refuse`, `block`, or `hold` (half a reply, until `held` opens). Anything else it repeats. With a `window`, it refuses
 * messages of more characters than that, and answers briefly.
 */
export async function workspace({ window } = {}) {
  const cwd = temporaryDirectory();
  const held = gate();
  const { baseUrl, requests } = await modelEndpoint((response, { body }) => {
    if (!window) return obey(response, body.messages.at(-1), held);
    if (JSON.stringify(body.messages).length <= window) return say(response, 'Noted.');
    return refuse(response, 400, "This model's maximum context length is exceeded.");
  });
  const read = (name) => (existsSync(join(cwd, name)) ? readFileSync(join(cwd, name), 'utf8') : '');
  const variables = {
    PATH: process.env.PATH,
    TANSR_BASE_URL: baseUrl,
    TANSR_TOKEN: 'model-secret',
    TANSR_MODEL: 'small',
    TANSR_KEY: testKey().bytes.toString('hex'),
  };
  const start = (args, env = {}) => {
    const data = args.includes('--config') ? [] : ['--dir', 'data'];
    return watch(spawn(process.execPath, [bin, ...args, ...data], { cwd, env: { ...variables, ...env } }));
  };
  return {
    cwd,
    baseUrl,
    held,
    requests,
    read,
    start,
    /** The flags for the notes server. */
    withNotes: (...args) => {
      const mcpServers = { notes: { command: process.execPath, args: [notesServer, ...args] } };
      writeFileSync(join(cwd, 'mcp.json'), JSON.stringify({ mcpServers }));
      return ['--mcp-config', 'mcp.json'];
    },
    /** For each notes server that has started, whether it still runs. */
    serversAlive: () => read('pids').split('\n').filter(Boolean).map(isAlive),
    savedTexts: async (sessionId) => {
      const store = createFileSessionStore({ dir: join(cwd, 'data', 'store'), key: testKey() });
      const { messages } = await store.get(sessionId);
      return messages.flatMap(({ blocks }) => blocks.flatMap((block) => (block.t === 'text' ? [block.text] : [])));
    },
  };
}

function obey(response, { role, content }, held) {
  const text = typeof content === 'string' ? content : content.map((part) => part.text ?? '[image]').join('\n');
  if (role === 'tool') return say(response, `Result: ${text}`);
  const order = text.split('\n').at(-1);
  const [, tool, args] = /^call (\S+) (.*)$/.exec(order) ?? [];
  if (tool) return stream(response, callDelta(0, 'call_0', tool, args), delta({}, 'tool_calls')).end();
  if (order === 'fail') return refuse(response, 400, 'no such model');
  if (order === 'refuse') return stream(response, delta({ content: 'I was' }), delta({}, 'content_filter')).end();
  if (order === 'block') return refuse(response, 400, 'The prompt was filtered by our content management policy.');
  if (order !== 'hold') return say(response, `You said: ${text}`);
  stream(response, delta({ content: 'Half' }));
  void held.pass().then(() => response.end(sse(delta({ content: ' and whole' }), delta({}, 'stop'))));
}

function watch(child) {
  children.push(child);
  const output = { stdout: '', stderr: '' };
  const seen = { stdout: 0, stderr: 0 };
  const changes = new EventEmitter();
  let isClosed = false;
  for (const name of ['stdout', 'stderr']) {
    child[name].setEncoding('utf8').on('data', (text) => {
      output[name] += text;
      changes.emit('change');
    });
  }
  const ended = once(child, 'close').then(([code]) => {
    isClosed = true;
    changes.emit('change');
    return { code, ...output };
  });
  /** Waits for `text`, after whatever was last waited for there. */
  const until = async (name, text) => {
    while (!output[name].includes(text, seen[name])) {
      if (isClosed) throw new Error(`It ended without "${text}": ${JSON.stringify(output)}`);
      await once(changes, 'change');
    }
    seen[name] = output[name].indexOf(text, seen[name]) + text.length;
    return output[name];
  };
  return { child, ended, until, type: (text) => child.stdin.write(text) };
}

function isAlive(pid) {
  try {
    process.kill(Number(pid), 0);
    // A container's first process may never reap it.
    return process.platform !== 'linux' || !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}
