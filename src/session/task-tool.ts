import { randomBytes } from 'node:crypto';
import { boolean, checkOptions, nonEmptyText, text, type Rules } from '../input/options.js';
import { runInside } from '../lifecycle/reentrancy.js';
import { untilAborted } from '../lifecycle/budget.js';
import type { Parent } from '../lifecycle/ledger.js';
import { Scope } from '../lifecycle/scope.js';
import { Serial } from '../lifecycle/serial.js';
import type { Message } from '../model/messages.js';
import type { Tool, ToolOutput } from '../tools/tool.js';
import type { Agent } from './agent.js';
import { EventStream } from './event-stream.js';
import { History } from './history.js';
import { Operation } from './operation.js';
import { toPromptMessage } from './prompt.js';
import { runTurn, type TurnResult } from './turn.js';

interface TaskArgs {
  readonly prompt?: string;
  readonly description?: string;
  readonly background?: boolean;
  readonly taskId?: string;
}

/** One sub-agent's conversation. It lives as long as the parent is open, and is not stored. */
interface Task {
  readonly id: string;
  readonly turns: Serial;
  messages: readonly Message[];
  latest?: Promise<TurnResult>;
}

const NAME = 'Task';
const argRules: Rules<TaskArgs> = {
  prompt: nonEmptyText,
  description: text,
  background: boolean,
  taskId: nonEmptyText,
};

/** `parent` gives the session's agent once there is one. A sub-agent has its other tools, and asks for them as it does. */
export function createTaskTool(parent: () => Agent, closing: AbortSignal): Tool {
  const tasks = new Map<string, Task>();
  return {
    name: NAME,
    description:
      'Hands a self-contained job to a sub-agent, which has your other tools but none of this conversation, and gives ' +
      'its answer and a taskId. With background true it gives the taskId at once. Pass a taskId with a prompt to ' +
      'continue that sub-agent, or without one to wait for its answer.',
    inputSchema: {
      type: 'object',
      properties: {
        prompt: { type: 'string', description: 'All that the sub-agent needs to know.' },
        description: { type: 'string', description: 'A few words for the user.' },
        background: { type: 'boolean' },
        taskId: { type: 'string' },
      },
      additionalProperties: false,
    },
    readOnly: true,

    async run(args, { signal }) {
      checkOptions(NAME, args, argRules);
      const { prompt, background, taskId } = args as TaskArgs;
      const task = taskId === undefined ? newTask() : tasks.get(taskId);
      if (!task)
        return { content: 'There is no such task. Tasks end with their session: start a new one.', isError: true };
      if (prompt !== undefined) {
        tasks.set(task.id, task);
        const message = toPromptMessage(prompt, `${NAME}.prompt`);
        task.latest = background
          ? runInBackground(parent(), task, message, closing)
          : runTask(parent(), task, message, signal);
        if (background) return { content: `Started in the background.\n\ntaskId: ${task.id}` };
      }
      if (!task.latest) return { content: 'Give a prompt, a taskId, or both.', isError: true };
      const latest = task.latest;
      const result = await untilAborted(signal).race('The task', latest);
      parent().scope.recover(task);
      return toOutput(task, result);
    },
  };
}

function newTask(): Task {
  return { id: `task_${randomBytes(4).toString('hex')}`, turns: new Serial(), messages: [] };
}

/** Its failure stands in the parent's receipt until the model has asked for its answer. */
function runInBackground(parent: Agent, task: Task, prompt: Message, closing: AbortSignal): Promise<TurnResult> {
  const work = parent.scope.begin(`${NAME} ${task.id}`, 'background');
  const result = runInside(parent.scope, 'background', () => runTask(parent, task, prompt, closing, 'background'));
  result.then(
    ({ error }) => (error ? work.fail(error, task) : work.end()),
    (cause: unknown) => work.fail(cause),
  );
  return result;
}

function runTask(
  parent: Agent,
  task: Task,
  prompt: Message,
  signal: AbortSignal,
  phase?: Parent['phase'],
): Promise<TurnResult> {
  const scope = new Scope({ ledger: parent.scope, prefix: `${NAME} ${task.id}`, phase });
  return scope.include('turn', 'query', () =>
    task.turns.run(undefined, async () => {
      const events = new EventStream(task.id);
      const parts = {
        sessionId: task.id,
        scope,
        events,
        historyLease: undefined,
        archive: 'none' as const,
        links: [],
        onHistoryCommit: undefined,
      };
      const history = new History(parts, task.messages);
      const tools = parent.tools.filter(({ name }) => name !== NAME);
      const turn = new Operation(events);
      const stop = untilAborted(signal).onSpent(() => turn.abort('interrupted'));
      const costs = forwardCosts(events, parent.events);
      try {
        return await runTurn({ ...parent, scope, events, history, tools }, turn, prompt);
      } finally {
        stop();
        task.messages = history.messages;
        events.end();
        await costs;
      }
    }),
  );
}

async function forwardCosts(from: EventStream, to: EventStream): Promise<void> {
  for await (const event of from.subscribe()) {
    if (event.type === 'cost.usage.updated')
      to.emit({ type: event.type, usage: event.usage, requestId: event.requestId });
  }
}

function toOutput(task: Task, { reason, finalText, error }: TurnResult): ToolOutput {
  const ending = reason === 'completed' ? '' : `The sub-agent did not finish: ${error?.message ?? reason}`;
  const content = [finalText, ending, `taskId: ${task.id}`].filter(Boolean).join('\n\n');
  return { content, isError: reason !== 'completed' };
}
