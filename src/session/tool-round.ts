import { MAX_VALUE_BYTES } from '../input/json.js';
import { untilAborted } from '../lifecycle/budget.js';
import { runInside } from '../lifecycle/reentrancy.js';
import { checkMessage, ownMessage, type Message, type ToolCallBlock, type ToolResultBlock } from '../model/messages.js';
import type { Tool } from '../tools/tool.js';
import type { Agent } from './agent.js';
import { failedResult, NOT_RUN } from './stranded-calls.js';

const DENIED = 'The tool was not run: the user did not give permission.';
/** Room in a message for what surrounds its results. */
const ENVELOPE_BYTES = 1024;

interface Round {
  readonly agent: Agent;
  readonly turnId: string;
  readonly signal: AbortSignal;
}

/**
 * Answers every call, in order. Neighbouring read-only tools run side by side; any other runs alone. It returns at
 * once on abort: a tool that ignores it stays pending in the scope, by name.
 */
export async function runToolRound(round: Round, calls: readonly ToolCallBlock[]): Promise<Message[]> {
  const { agent, turnId, signal } = round;
  const results = calls.map((call) => failedResult(call, NOT_RUN));
  for (const { id, name, args } of calls) agent.events.emit({ type: 'tool.proposed', callId: id, name, args }, turnId);

  const runAll = async (): Promise<void> => {
    const running: Promise<void>[] = [];
    for (const [index, call] of calls.entries()) {
      const tool = agent.tools.find(({ name }) => name === call.name);
      const isAlone = tool?.readOnly === false;
      if (isAlone) await Promise.all(running.splice(0));
      if (signal.aborted) return;
      const answered = answer(round, call, tool, (result) => (results[index] = result));
      if (isAlone) await answered;
      else running.push(answered);
    }
    await Promise.all(running);
  };
  await untilAborted(signal).wait(runAll());
  return pack(results);
}

/** `record` is told at each step what would be true if the turn ended there. */
async function answer(
  { agent, turnId, signal }: Round,
  call: ToolCallBlock,
  tool: Tool | undefined,
  record: (result: ToolResultBlock) => void,
): Promise<void> {
  const { scope, events, askUser } = agent;
  const about = { callId: call.id, name: call.name };
  const inside = <T>(name: string, code: () => T | PromiseLike<T>): Promise<T> =>
    scope.include(name, 'query', () => runInside(scope, 'query', code));
  const finish = (result: ToolResultBlock): void => {
    if (signal.aborted) return;
    record(result);
    events.emit({ type: result.isError ? 'tool.failed' : 'tool.completed', ...about, content: result.content }, turnId);
  };

  if (!tool) return finish(failedResult(call, `There is no tool named ${JSON.stringify(call.name.slice(0, 200))}.`));
  if (typeof call.args === 'string') {
    return finish(failedResult(call, 'The arguments are not a JSON object, or hold a number too large to keep exact.'));
  }
  if (!tool.readOnly) {
    const given = await inside(`permission for ${tool.name}`, () => askUser?.(call, signal)).catch(() => 'deny');
    if (signal.aborted) return;
    const decision = given === 'allow' ? 'allow' : 'deny';
    events.emit({ type: 'tool.permission.decided', ...about, decision }, turnId);
    if (decision === 'deny') return finish(failedResult(call, DENIED));
  }

  record(failedResult(call));
  events.emit({ type: 'tool.started', ...about }, turnId);
  try {
    const { content, isError } = await inside(tool.name, () => tool.run(structuredClone(call.args), { signal }));
    const result = { t: 'tool_result', callId: call.id, content, isError: isError || undefined };
    finish(ownMessage({ role: 'user', blocks: [result] }, "The tool's result").blocks[0] as ToolResultBlock);
  } catch (error) {
    finish(failedResult(call, describe(error)));
  }
}

/** For the model, which may act on it. */
function describe(error: unknown): string {
  const message = typeof error === 'string' ? error : (error as { message?: unknown } | null | undefined)?.message;
  return typeof message === 'string' && message ? message.slice(0, 16_384) : 'The tool failed.';
}

/** One message, unless the results together are more than a message may hold. */
function pack(results: readonly ToolResultBlock[]): Message[] {
  const groups: ToolResultBlock[][] = [];
  let room = 0;
  for (const result of results) {
    const sizeBytes = checkMessage({ role: 'user', blocks: [result] }, "The tool's result");
    if (sizeBytes > room) {
      groups.push([]);
      room = MAX_VALUE_BYTES - ENVELOPE_BYTES;
    }
    groups.at(-1)?.push(result);
    room -= sizeBytes;
  }
  return groups.map((blocks) => ownMessage({ role: 'user', blocks }, "The tools' results"));
}
