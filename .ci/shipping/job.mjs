// One use of each part that loads a package of its own, against an endpoint on loopback. It throws if any goes wrong.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import { createMcpHost, createSession, TansrSdkError } from '@tansr/sdk';
import { createHosts, shutdown } from '@tansr/sdk/extensions';
import { startServer } from '@tansr/sdk/serve';

const KEY = { id: 'test', bytes: Buffer.alloc(32, 1) };
const ADDRESS = { sessionId: 'chat', endUserId: 'ada' };

/** What an app makes once. `job` may be given it by another copy of this module. */
export function startApp({ inKeyring = false } = {}) {
  const root = mkdtempSync(join(tmpdir(), 'tansr-shipping-'));
  const hostsIn = (name) =>
    createHosts({ directory: join(root, name), ...(!inKeyring && { key: KEY }), authorize: () => true });
  const server = { transport: 'stdio', command: process.execPath, args: [process.env.MCP_SERVER] };
  return { root, hostsIn, hosts: hostsIn('first'), mcp: createMcpHost({ servers: { small: server } }), createHosts };
}

export async function job({ root, hostsIn, hosts, mcp }) {
  const endpoint = createServer(answer).listen(0, '127.0.0.1');
  await once(endpoint, 'listening');
  try {
    mkdirSync(join(root, 'skills/tidy'), { recursive: true });
    writeFileSync(join(root, 'skills/tidy/SKILL.md'), '---\nname: tidy\ndescription: "Tidies notes"\n---\nTidy.');
    const model = { baseUrl: `http://127.0.0.1:${endpoint.address().port}`, token: 'test', model: 'test' };
    const tools = { mcp, skills: { dirs: [join(root, 'skills')] }, permission: { askUser: () => 'allow' } };
    const session = await createSession({ ...ADDRESS, ...model, ...tools, hosts });
    const { finalText, error } = await session.run('Which process serves you?');
    assert.ifError(error);
    assert.match(finalText, /^Process \d+, with a skill$/);
    const busy = await hosts.open(ADDRESS).catch((refusal) => refusal);
    assert.ok(busy instanceof TansrSdkError && busy.code === 'session_busy');
    await hosts.cache.entries(ADDRESS).set('answer', finalText);
    assert.equal((await session.closeAsync()).status, 'completed');

    const again = hostsIn('first');
    assert.equal(await withSession(again, () => again.cache.entries(ADDRESS).get('answer')), finalText);

    const second = hostsIn('second');
    const source = await hosts.export({ endUserId: 'ada' });
    assert.deepEqual([...(await second.import({ source, endUserId: 'ada' })).imported], ['chat']);
    assert.equal(await historyOverHttp(second), 4);

    const stillOpen = await createSession({ endUserId: 'ada', resume: { sessionId: 'chat' }, hosts });
    const { complete } = await hosts.erase({ endUserId: 'ada', reason: 'a test' });
    assert.deepEqual([complete, stillOpen.signal.aborted, await hosts.store.get('chat')], [true, true, null]);
    for (const each of [hosts, again, second]) assert.equal((await shutdown({ hosts: each })).status, 'completed');
    await mcp.dispose();
    return 'The job is done.';
  } finally {
    endpoint.close().closeAllConnections();
    rmSync(root, { recursive: true, force: true });
  }
}

async function withSession(hosts, use) {
  const session = await hosts.open({ ...ADDRESS, mode: 'resume' });
  return use().finally(() => session.closeAsync());
}

async function historyOverHttp(hosts) {
  const server = await startServer({
    port: 0,
    authenticate: () => ({ endUserId: 'ada' }),
    ownsSession: () => true,
    createSession: (request) => hosts.open(request),
  });
  const { messages } = await (await fetch(`${server.url}/v2/sessions/chat/history`)).json();
  assert.equal((await server.stop()).status, 'completed');
  return messages.length;
}

/** A model that calls the MCP server's `pid`, and then says what it got. */
async function answer(request, response) {
  const body = await json(request);
  const last = body.messages.at(-1);
  const { name } = body.tools.find((tool) => tool.function.name.endsWith('pid')).function;
  const skill = JSON.stringify(body).includes('Tidies notes') ? 'a skill' : 'no skill';
  const call = { index: 0, id: 'call', type: 'function', function: { name, arguments: '{}' } };
  const choice =
    last.role === 'tool'
      ? { delta: { content: `Process ${last.content}, with ${skill}` }, finish_reason: 'stop' }
      : { delta: { tool_calls: [call] }, finish_reason: 'tool_calls' };
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  response.end(`data: ${JSON.stringify({ choices: [{ index: 0, ...choice }] })}\n\ndata: [DONE]\n\n`);
}
