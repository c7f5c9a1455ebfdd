import { spawn } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { jest } from '@jest/globals';
import { createHosts, createNodeArchiveHost, createNodeCacheHost } from '../../src/extensions/index.js';
import { createFileSessionStore, createSession } from '../../src/index.js';
import { assistant, temporaryDirectory, testKey, user } from '../support/basics.js';

export const MAIN = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
export const fixture = (name) => fileURLToPath(new URL(`../fixtures/${name}`, import.meta.url));
export const keyText = (fill) => testKey(fill).bytes.toString('base64');
export const ALL = ['store', 'archive', 'cache'];

/** Starts a program with test key 1 in TANSR_KEY. `ended` gives its status and output. */
export function start(command, args, env = {}) {
  const child = spawn(command, args, { env: { PATH: process.env.PATH, TANSR_KEY: keyText(1), ...env } });
  const output = { stdout: [], stderr: [] };
  for (const name in output) child[name].on('data', (chunk) => output[name].push(chunk));
  child.stdin.on('error', () => {});
  const ended = once(child, 'close').then(([status, signal]) => {
    const bytes = Buffer.concat(output.stdout);
    return { status, signal, bytes, stdout: bytes.toString(), stderr: Buffer.concat(output.stderr).toString() };
  });
  return { child, ended, seen: () => Buffer.concat(output.stdout).toString() };
}

export function cli(args, { env = {}, input = '', killAt = 0 } = {}) {
  const preload = killAt ? ['--import', new URL('../fixtures/kill-at-step.mjs', import.meta.url).href] : [];
  const { child, ended } = start(process.execPath, [...preload, MAIN, ...args], { KILL_AT: String(killAt), ...env });
  child.stdin.end(input);
  return ended;
}

/** The `--json` result of a command that must end with `status`. */
export async function cliJson(args, { status = 0, ...options } = {}) {
  const result = await cli([...args, '--json'], options);
  if (result.status !== status) throw new Error(`Status ${result.status}: ${result.stderr}${result.stdout}`);
  return JSON.parse(result.stdout);
}

/** Each session's id to the places that hold it. */
export async function holdings(dir, options = {}) {
  const sessions = await cliJson(['list', '--dir', dir], options);
  return Object.fromEntries(sessions.map(({ sessionId, heldIn }) => [sessionId, heldIn.join()]));
}

/** An app's data directory, as the library writes it. */
export function app({ dir = temporaryDirectory(), parts = ALL, key = testKey(1), plainStore = false, ...shared } = {}) {
  const store = createFileSessionStore({ dir: join(dir, 'store'), key: plainStore ? 'none' : key });
  const medium = (name) => ({ directory: join(dir, name), key });
  const options = { store, authorize: () => true, ...shared };
  const archiveHost = createNodeArchiveHost({ ...options, archive: medium('archive') });
  const cacheHost = createNodeCacheHost({ ...options, cache: medium('cache') });
  const hosts = [archiveHost, cacheHost].filter(({ kind }) => parts.includes(kind));
  const fileOf = (part, sessionId, name = 'log.jsonl') =>
    join(dir, part, createHash('sha256').update(sessionId).digest('hex').slice(0, 32), name);
  return {
    dir,
    store,
    archiveHost,
    cacheHost,
    hosts,
    handle: () => createHosts(hosts.length > 0 ? { hosts } : options),
    fileOf,
    add: async (
      sessionId,
      { turns = [[user(`ask ${sessionId}`), assistant('answer')]], idleDays = 0, ...more } = {},
    ) => {
      const clock = idleDays > 0 && setClockBack(idleDays);
      try {
        const session = await createSession({ store, hosts, sessionId, ...more });
        for (const turn of turns) {
          await session.append(turn);
          await session.drain();
        }
        await session.closeAsync();
      } finally {
        if (clock) jest.useRealTimers();
      }
    },
    /** Changes a byte of one line, counted from 0, or from the end if negative. */
    damage: (part, sessionId, line, name?) => {
      const path = fileOf(part, sessionId, name);
      const lines = readFileSync(path, 'utf8').trimEnd().split('\n');
      const index = (line + lines.length) % lines.length;
      lines[index] = `${lines[index].slice(0, -25)}~${lines[index].slice(-24)}`;
      writeFileSync(path, `${lines.join('\n')}\n`);
    },
  };
}

/** Only `Date`. */
function setClockBack(days) {
  const timers = ['Timeout', 'Interval', 'Immediate'].flatMap((name) => [`set${name}`, `clear${name}`]);
  const doNotFake = [...timers, 'hrtime', 'nextTick', 'performance', 'queueMicrotask'];
  return jest.useFakeTimers({ now: Date.now() - days * 86_400_000, doNotFake });
}

export function fileWith(content, name = 'input') {
  const path = join(temporaryDirectory(), name);
  writeFileSync(path, content);
  return path;
}

/** The app's backend, on loopback. It confirms while `status` is 200. */
export async function startBackend() {
  const backend = { status: 200, requests: [], url: '', close: () => server.close() };
  const server = createServer((request, response) => {
    const { authorization, 'idempotency-key': idempotencyKey } = request.headers;
    const answer = (body) => {
      backend.requests.push({ ...body, authorization, idempotencyKey });
      response.writeHead(backend.status, { 'content-type': 'application/json', connection: 'close' });
      response.end(JSON.stringify({ deleted: backend.status === 200, sessionId: body.sessionId }));
    };
    json(request).then(answer, () => response.destroy());
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  backend.url = `http://127.0.0.1:${server.address().port}`;
  return backend;
}

/** Runs the command on a terminal that `script` makes. A list answers several questions; `beforeAnswer` runs while the first waits. */
export async function onTerminal(args, { answer = '', beforeAnswer = async () => {}, env = {} } = {}) {
  const line = [process.execPath, MAIN, ...args].map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');
  const scriptArgs = process.platform === 'linux' ? ['-qec', line, '/dev/null'] : ['-q', '/dev/null', 'sh', '-c', line];
  const { child, ended, seen } = start('script', scriptArgs, env);
  for (const [index, typed] of [answer || []].flat().entries()) {
    const isAsked = () => seen().split(/\[y\/N]|not shown\)/).length > index + 1;
    await Promise.race([ended, new Promise((resolve) => child.stdout.on('data', () => isAsked() && resolve()))]);
    if (index === 0) await beforeAnswer();
    child.stdin.write(typed);
  }
  return ended;
}
