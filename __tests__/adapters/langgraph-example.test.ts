import { buffer } from 'node:stream/consumers';
import { expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { untar } from '../support/archive.js';
import { filesBelow, temporaryDirectory, testKey } from '../support/basics.js';
import { runScript } from '../support/fixture-process.js';

const start = (directory) => runScript('examples/adapters/langgraph.mjs', [directory], { stdio: 'pipe' });

test('the example is killed at an approval, runs the tool once in a new process, and is searched and erased', async () => {
  const directory = temporaryDirectory();
  const first = start(directory);
  await first.printed('Approve refund {"order":"A-17"}?');
  first.child.kill('SIGKILL');
  const killed = await first.ended;
  const second = start(directory);
  await second.printed('Approve');
  second.child.stdin.end('y\n');
  const [approved, again] = [await second.ended, await start(directory).ended];

  const stdout = expect.stringMatching(/The shop says: Order A-17 is refunded.\nShutdown: completed\n$/);
  expect([killed, approved, again]).toMatchObject([{ signal: 'SIGKILL' }, { code: 0, stdout }, { code: 0, stdout }]);
  expect([killed, approved, again].map((run) => run.stdout.split('Refunding').length - 1)).toEqual([0, 1, 0]);

  const hosts = createHosts({ directory, key: testKey(1, 'example'), authorize: () => true });
  const search = (text) => hosts.search({ endUserId: 'ada', text });
  expect(await search('teapot came cracked')).toMatchObject([{ sessionId: 'refund' }]);
  expect(await search('The shop says')).toMatchObject([{ sessionId: 'refund' }]);

  const tree = untar(await buffer(await hosts.export({ endUserId: 'ada' })));
  const [, transcript] = [...filesBelow(tree)].find(([path]) => path.endsWith('transcript.md'));
  expect(String(transcript).match(/^\*\*.*\*\*$/gm)).toEqual(
    ['User', 'Tool call', 'Tool result', 'Assistant'].map((speaker) => `**${speaker}**`),
  );

  expect(await hosts.erase({ endUserId: 'ada' })).toMatchObject({ complete: true, erased: ['refund'] });
  expect(await search('teapot')).toEqual([]);
  expect((await hosts.list({ all: true })).sessions).toEqual([]);
  await hosts.shutdown();
}, 120_000);

test('importing the checkpointer loads no other framework, and neither MCP nor the server', async () => {
  const { code, stdout } = await runScript('__tests__/fixtures/langgraph-imports.mjs').ended;
  expect(code).toBe(0);
  expect(stdout).toContain('node_modules/@langchain/langgraph-checkpoint/');
  expect(stdout).not.toMatch(
    /node_modules\/(ai|@ai-sdk|@openai|@modelcontextprotocol|@?hono|cross-spawn)\/|dist\/serve\//,
  );
});
