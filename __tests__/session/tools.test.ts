import { describe, expect, test } from '@jest/globals';
import { z } from 'zod';
import { createSession, defineTool } from '../../src/index.js';
import { scriptedModel } from '../../src/testing/index.js';
import { collect, gate, user } from '../support/basics.js';
import { toolSession } from '../support/mcp.js';
import { outcomeOf, textsOf, world } from '../support/world.js';

const tool = (name, handler, more) => defineTool({ name, description: name, readOnly: true, handler, ...more });
const calling = (...names) => ({ toolCalls: names.map((name) => ({ name })) });

describe('tools', () => {
  test('a zod schema checks the arguments, and a failure is answered to the model', async () => {
    const double = tool('double', ({ n }) => ({ twice: n * 2 }), { schema: z.object({ n: z.number() }) });
    const custom = [
      double,
      tool('fail', () => Promise.reject(new Error('No luck.'))),
      tool('huge', () => 'x'.repeat(33 * 2 ** 20)),
    ];
    const { call } = await toolSession({ tools: { custom } });
    expect(await call('double', { n: 2 })).toEqual({
      t: 'tool_result',
      callId: expect.any(String),
      content: '{"twice":4}',
    });
    for (const [name, args, text] of [
      ['double', { n: 'two' }, 'Invalid'],
      ['double', '{"n":', 'JSON'],
      ['fail', {}, 'No luck.'],
      ['huge', {}, '32 MiB'],
      ['other', {}, 'no tool'],
    ]) {
      expect(await call(name, args)).toMatchObject({ isError: true, content: expect.stringContaining(text) });
    }
  });

  test.each([
    [() => 'allow', 1],
    [() => 'deny', 0],
    [() => true, 0],
    [() => Promise.reject(new Error('no')), 0],
    [undefined, 0],
  ])("a tool that is not read-only runs only on 'allow': %s", async (askUser, expected) => {
    let runs = 0;
    const custom = [tool('write', () => (runs += 1), { readOnly: false })];
    const { session, call } = await toolSession({ tools: { custom }, permission: { askUser } });
    await call('write');
    session.close();
    expect(runs).toBe(expected);
    const types = (await collect(session.events)).map(({ type }) => type).filter((type) => type.startsWith('tool.'));
    expect(types.slice(0, 2)).toEqual(['tool.proposed', 'tool.permission.decided']);
    expect(types.slice(2)).toEqual(expected ? ['tool.started', 'tool.completed'] : ['tool.failed']);
  });

  test('read-only calls run side by side, others alone, and results keep the order of the calls', async () => {
    const order = [];
    const second = gate();
    const custom = [
      tool('first', () => second.reached.then(() => order.push('first'))),
      tool('second', () => void second.pass()),
      tool('write', () => order.push('write'), { readOnly: false }),
    ];
    const client = scriptedModel([calling('first', 'second', 'write'), 'done']);
    const session = await createSession({ client, tools: { custom }, permission: { askUser: () => 'allow' } });
    await session.run('go');
    expect(order).toEqual(['first', 'write']);
    expect(session.messages()[2].blocks.map(({ content }) => content)).toEqual(['1', '', '2']);
  });

  test('a tool that ignores abort is answered, stays in the receipt by name, and holds the hosts', async () => {
    const app = world();
    const deaf = gate();
    const tools = { custom: [tool('deaf', deaf.pass), tool('later', () => {}, { readOnly: false })] };
    const session = await app.open('s', { client: scriptedModel([calling('deaf', 'later')]), tools });
    session.send('go');
    await deaf.reached;
    session.close();
    await session.idle();
    await app.archive.flushArchive({ sessionId: 's' });
    expect((await session.drain({ timeoutMs: 300 })).pendingWork).toContainEqual(
      expect.objectContaining({ name: 'deaf', phase: 'query' }),
    );
    expect(await outcomeOf(app.cache.dispose())).toBe('sessions_active');
    deaf.open('too late');
    expect((await session.drain()).status).toBe('completed');
    const results = (await app.store.get('s')).messages.at(-1).blocks.map(({ content }) => content);
    expect(results).toEqual([expect.stringContaining('outcome unknown'), expect.stringContaining('not run')]);
  });

  test('a call that still awaits permission at the close is stored as not run', async () => {
    const { open } = world();
    const asked = gate();
    const options = {
      tools: { custom: [tool('write', () => {}, { readOnly: false })] },
      permission: { askUser: asked.pass },
    };
    const session = await open('s', { client: scriptedModel([calling('write')]), ...options });
    session.send('go');
    await asked.reached;
    session.close();
    asked.open('allow');
    await session.drain();
    const resumed = await open('s');
    await resumed.run('and?');
    expect(resumed.messages()[2].blocks).toMatchObject([{ content: expect.stringContaining('not run') }]);
    await resumed.closeAsync();
  });

  test('of the calls that a crash left, one that can never have started says so', async () => {
    const blocks = [{}, '{"cut'].map((args, index) => ({ t: 'tool_call', id: `c${index}`, name: 'act', args }));
    const initialMessages = [user('go'), { role: 'assistant', blocks }];
    const session = await createSession({ client: scriptedModel(['ok']), initialMessages });
    await session.run('and?');
    const results = session.messages()[2].blocks.map(({ content }) => content);
    expect(results).toEqual([expect.stringContaining('outcome unknown'), expect.stringContaining('not run')]);
  });

  test('a call that the token limit cut off does not run', async () => {
    let runs = 0;
    const client = scriptedModel([{ ...calling('act'), stopReason: 'max_tokens' }]);
    const session = await createSession({ client, tools: { custom: [tool('act', () => (runs += 1))] } });
    expect((await session.run('go')).stopReason).toBe('max_tokens');
    expect([runs, session.messages()]).toEqual([0, [user('go')]]);
  });

  test('a tool cannot wait for its own session', async () => {
    const waits = () =>
      Promise.all([session.drain(), session.idle(), session.run('x'), session.closeAsync()].map(outcomeOf));
    const { session, call } = await toolSession({ tools: { custom: [tool('wait', waits)] } });
    expect(JSON.parse((await call('wait')).content)).toEqual(Array(4).fill('drain_reentrant'));
  });

  test('maxTurns ends a loop, with every call answered', async () => {
    const client = scriptedModel(() => calling('again'));
    const session = await createSession({ client, maxTurns: 3, tools: { custom: [tool('again', () => 'ok')] } });
    expect((await session.run('go')).reason).toBe('max_turns');
    expect([client.requests.length, session.messages().length]).toEqual([3, 7]);
  });
});

describe('sub-agents', () => {
  /** The parent calls `Task` with whatever `task()` is given; `child` scripts the sub-agent. */
  async function withTasks(child, custom = []) {
    let next;
    const client = scriptedModel((request) => {
      if (!request.tools.some(({ name }) => name === 'Task')) return child(request);
      return request.messages.at(-1).blocks[0].t === 'text' ? { toolCalls: [{ name: 'Task', args: next }] } : 'done';
    });
    const session = await world().open('s', { client, tools: { builtin: ['Task'], custom } });
    const task = async (args) => {
      next = args;
      await session.run('go');
      const result = session.messages().at(-2).blocks[0];
      return { ...result, taskId: /task_\w+/.exec(result.content)?.[0] };
    };
    return { session, task };
  }

  test('a sub-agent has its own history, which the model can continue by id', async () => {
    const { session, task } = await withTasks(({ messages }) => textsOf(messages).join('|'));
    const { taskId } = await task({ prompt: 'one' });
    expect((await task({ taskId, prompt: 'two' })).content).toMatch(/^one\|one\|two\n/);
    expect((await task({ taskId: 'task_0', prompt: 'x' })).isError).toBe(true);
    expect((await session.closeAsync()).status).toBe('completed');
  });

  test("a background task's tool is pending in the parent's receipt, past the turn and the close", async () => {
    const deaf = gate();
    const { session, task } = await withTasks(() => calling('deaf'), [tool('deaf', deaf.pass)]);
    const { taskId } = await task({ prompt: 'work', background: true });
    await deaf.reached;
    const { pendingWork } = await session.closeAsync({ timeoutMs: 300 });
    expect(pendingWork).toContainEqual(expect.objectContaining({ name: `Task ${taskId}/deaf`, phase: 'background' }));
    deaf.open();
    expect((await session.drain()).status).toBe('completed');
  });

  test('a background failure fails the receipt until the model has heard of it', async () => {
    const { session, task } = await withTasks(() => ({ error: 'Overloaded.' }));
    const { taskId } = await task({ prompt: 'work', background: true });
    expect(await session.drain()).toMatchObject({
      status: 'failed',
      failures: [{ phase: 'background', code: 'model_error' }],
    });
    expect(await task({ taskId })).toMatchObject({ isError: true, content: expect.stringContaining('Overloaded.') });
    expect((await session.closeAsync()).status).toBe('completed');
  });
});
