import { spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { createSession } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';

export const nodeServer = (path, ...args) => ({
  transport: 'stdio',
  command: process.execPath,
  args: [fileURLToPath(new URL(`../../${path}`, import.meta.url)), ...args],
});

export const smallServer = (...args) => nodeServer('__tests__/fixtures/small-mcp-server.mjs', ...args);
export const scriptedServer = (script) =>
  nodeServer('__tests__/fixtures/scripted-mcp-server.mjs', JSON.stringify(script));
export const realServer = (name, ...args) =>
  nodeServer(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`, ...args);

/** A session whose `call(name, args)` has the model call that tool, and gives the result that the model then sees. */
export async function toolSession(options) {
  let next;
  const client = scriptedModel(({ messages }) =>
    messages.at(-1).blocks[0].t === 'text' && next ? { toolCalls: [next] } : 'done',
  );
  const session = await createSession({ client, permission: { askUser: () => 'allow' }, ...options });
  const call = async (name, args = {}) => {
    next = { name, args };
    await session.run('go');
    return session.messages().at(-2).blocks[0];
  };
  /** Closes the session, and gives its warnings as `code: message`. */
  const warnings = async () => {
    await session.closeAsync();
    const heard = [];
    for await (const { type, code, message } of session.events) {
      if (type === 'session.warning') heard.push(`${code}: ${message}`);
    }
    return heard;
  };
  const toolNames = () => client.requests.at(-1).tools.map(({ name }) => name);
  return { session, client, call, warnings, toolNames };
}

/** The live processes whose line in `ps` (pid, state, command) matches. Zombies have ended. */
export function liveProcesses(pattern) {
  const { stdout } = spawnSync('ps', ['-A', '-ww', '-o', 'pid=,stat=,args='], { encoding: 'utf8' });
  return stdout.split('\n').filter((line) => pattern.test(line) && !/^\s*\d+ Z/.test(line));
}

export const isAlive = (pid) => liveProcesses(new RegExp(`^\\s*${pid} `)).length > 0;
