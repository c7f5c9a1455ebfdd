import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from '@jest/globals';
import { createMcpHost, createSession } from '../../src/index.js';
import { temporaryDirectory } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';
import { isAlive, liveProcesses, nodeServer, realServer, smallServer, toolSession } from '../support/mcp.js';
import { echo, outcomeOf, world } from '../support/world.js';

const EVIDENCE = [{ resource: 'mcp', level: 'transport-completion' }];

test.each(['owned', 'borrowed'])('the real servers serve calls when %s, and leave no process', async (how) => {
  const directory = temporaryDirectory();
  writeFileSync(join(directory, 'note.txt'), 'a real file');
  const inline = {
    servers: { all: realServer('everything', 'stdio', directory), fs: realServer('filesystem', directory) },
  };
  const host = how === 'borrowed' ? createMcpHost(inline) : undefined;
  const running = () => liveProcesses(new RegExp(directory));
  const { session, call } = await toolSession({ mcp: host ?? inline });
  expect((await call('mcp__all__echo', { message: 'hello' })).content).toContain('hello');
  expect((await call('mcp__all__get-tiny-image')).content).toContainEqual(expect.objectContaining({ t: 'image' }));
  expect((await call('mcp__fs__read_text_file', { path: join(directory, 'note.txt') })).content).toBe('a real file');
  expect(await call('mcp__fs__read_text_file', {})).toMatchObject({
    isError: true,
    content: expect.stringContaining('path'),
  });
  expect(running()).toHaveLength(2);
  if (host) expect(await outcomeOf(host.dispose())).toBe('sessions_active');

  expect(await session.closeAsync()).toMatchObject({ status: 'completed', cleanupEvidence: host ? [] : EVIDENCE });
  if (host) {
    expect(running()).toHaveLength(2);
    const disposed = host.dispose();
    expect(host.dispose()).toBe(disposed);
    await disposed;
    expect((await host.drain()).cleanupEvidence).toEqual(EVIDENCE);
    expect(await outcomeOf(toolSession({ mcp: host }))).toBe('host_disposed');
  }
  expect(running()).toEqual([]);
});

test('a server under a shell and its child, both deaf to EOF and SIGTERM, are gone at completed; the app then exits', async () => {
  const { code, stdout } = await runScript('__tests__/fixtures/mcp-app.mjs', ['close']).ended;
  const [server, child, status] = stdout.trim().split(' ');
  expect([code, status, isAlive(server), isAlive(child)]).toEqual([0, 'completed', false, false]);
});

test('they are gone within 5 s of the app being killed, and an unrelated process lives', async () => {
  const unrelated = spawn('sleep', ['60']);
  const { child, printed, ended } = runScript('__tests__/fixtures/mcp-app.mjs', ['stay']);
  await printed('ready');
  child.kill('SIGKILL');
  const pids = (await ended).stdout.split(' ').slice(0, 2);
  const deadline = Date.now() + 5000;
  while (pids.some(isAlive) && Date.now() < deadline) await setTimeout(100);
  expect([...pids, unrelated.pid].map(isAlive)).toEqual([false, false, true]);
  unrelated.kill();
});

test('100 cycles of open and close leave no process, descriptor or listener', async () => {
  const { stdout, stderr } = await runScript('__tests__/fixtures/mcp-app.mjs', ['cycles']).ended;
  expect(stderr).toBe('');
  const { before, after, statuses } = JSON.parse(stdout);
  expect([after, after.children, statuses]).toEqual([before, '', ['completed']]);
}, 180_000);

test('the tool list has the same bytes in whatever order the servers connect', async () => {
  const listFor = async (servers) => {
    const { session, client } = await toolSession({ mcp: { servers } });
    await session.run('hi');
    await session.closeAsync();
    return JSON.stringify(client.requests[0].tools);
  };
  const first = await listFor({ a: smallServer('300'), 'b c': smallServer() });
  expect(await listFor({ 'b c': smallServer('300'), a: smallServer() })).toBe(first);
  for (const { name } of JSON.parse(first)) expect(name).toMatch(/^mcp__[\w-]{1,59}$/);
});

test('a server gets its own env and none of our secrets, and may answer with a large result', async () => {
  const { session, call } = await toolSession({ mcp: { servers: { s: { ...smallServer(), env: { OWN: '1' } } } } });
  const env = JSON.parse((await call('mcp__s__env')).content);
  expect(['HOME', 'LOGNAME', 'OWN', 'PATH', 'SHELL', 'TERM', 'USER']).toEqual(expect.arrayContaining(Object.keys(env)));
  expect(env.OWN).toBe('1');
  expect((await call('mcp__s__big')).content).toHaveLength(20 * 2 ** 20 + 2);
  await session.closeAsync();
});

test.each([
  ['crash', 'exited with code 3'],
  ['flood', 'flooded stderr'],
])(
  'a server that does %s gives a clear error, starts again for the next call, and every borrower is told',
  async (tool, why) => {
    await using mcp = createMcpHost({ servers: { s: smallServer() } });
    const [first, second] = [await toolSession({ mcp }), await toolSession({ mcp })];
    const pid = (await first.call('mcp__s__pid')).content;
    expect(await first.call(`mcp__s__${tool}`)).toMatchObject({ isError: true, content: expect.stringContaining(why) });
    const [one, other] = await Promise.all([first.call('mcp__s__pid'), second.call('mcp__s__pid')]);
    expect([isAlive(pid), isAlive(one.content), other.content]).toEqual([false, true, one.content]);
    const told = [expect.stringMatching(`^mcp_server_restarted: .*${why}`)];
    expect([await first.warnings(), await second.warnings()]).toEqual([told, told]);
  },
);

test.each([
  [{ command: './no-such-program' }, 'ENOENT', 'ENOENT'],
  [{ command: 'sh', args: ['-c', 'echo secret-reason >&2; exit 7'] }, 'code 7', 'secret-reason'],
])('a server that fails to start is named, and the open rolls back: %j', async (broken, why, cause) => {
  const app = world();
  const servers = { good: smallServer('0', app.root), broken: { transport: 'stdio', ...broken } };
  const error = await app.open('s', { mcp: { servers } }).catch((thrown) => thrown);
  expect(error).toMatchObject({ code: 'mcp_connect_failed', message: expect.stringMatching(`broken .*${why}`) });
  expect([error.message.includes('secret'), error.cause.message]).toEqual([false, expect.stringContaining(cause)]);
  expect(liveProcesses(new RegExp(app.root))).toEqual([]);
  expect(await app.store.get('s')).toBeNull();
  await app.cache.dispose();
});

test('a receipt names the server that hangs, and force kills it at once', async () => {
  const servers = { deaf: nodeServer('__tests__/fixtures/stubborn-mcp-server.mjs') };
  const client = echo();
  const session = await createSession({ client, mcp: { servers, killGraceMs: 600_000 } });
  await session.run('hi');
  const { pendingWork } = await session.closeAsync({ timeoutMs: 50 });
  expect(pendingWork).toContainEqual(expect.objectContaining({ name: 'MCP server deaf', phase: 'mcp_close' }));
  const { status, failures } = await session.closeAsync({ timeoutMs: 0, force: true });
  expect([status, failures[0].code]).toEqual(['failed', 'mcp_close_settlement_forced']);
  while (client.requests[0].tools[0].description.split(' ').some(isAlive)) await setTimeout(50);
});

test('a missing cwd is not blamed on the command', async () => {
  const s = { ...smallServer(), cwd: join(temporaryDirectory(), 'missing') };
  await expect(toolSession({ mcp: { servers: { s } } })).rejects.toThrow('its cwd does not exist');
});

test('a crash ends the call, and fails the close, while a daemon of the server holds its output', async () => {
  const marker = temporaryDirectory();
  const daemon = `import { spawn } from 'node:child_process';
    spawn(process.execPath, ['-e', 'setTimeout(() => {}, 30000)', process.env.MARKER], { detached: true, stdio: 'inherit' }).unref();`;
  const server = smallServer();
  const args = ['--import', `data:text/javascript,${encodeURIComponent(daemon)}`, ...server.args];
  const { session, call } = await toolSession({
    mcp: { servers: { s: { ...server, args, env: { MARKER: marker } } }, killGraceMs: 10 },
  });
  expect((await call('mcp__s__crash')).content).toContain('exited with code 3');
  expect(await session.closeAsync()).toMatchObject({ status: 'failed', failures: [{ code: 'mcp_close_failed' }] });
  process.kill(Number.parseInt(liveProcesses(new RegExp(marker))[0]));
  expect((await session.closeAsync()).status).toBe('completed');
}, 25_000);
