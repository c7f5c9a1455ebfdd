import { frozenJson } from '../input/json.js';
import { isRecord, rule, type Rule } from '../input/options.js';
import type { Budget } from '../lifecycle/budget.js';
import type { Backend } from './exchange.js';
import { PlatformNonchatError } from './nonchat-error.js';
import { requestJson } from './request-json.js';

export interface PlatformTask {
  readonly taskId: string;
  /** `succeeded`, `failed` and `unknown` are final. */
  readonly status: string;
  readonly pollIntervalMs?: number;
  readonly billing?: { readonly state: string };
  readonly result?: unknown;
  readonly errorCode?: string;
}

export interface TaskWait {
  /** As it was last seen. */
  readonly task: PlatformTask;
  readonly reason: 'terminal' | 'timeout' | 'poll_limit';
}

/** These answer with their result; every other operation answers with a task. */
const IMMEDIATE = ['embeddings', 'rerank'];
const TERMINAL = ['succeeded', 'failed', 'unknown'];
const DEFAULT_POLL_MS = 1000;
/** Whatever the backend suggests, waiting must not become a busy loop. */
const LEAST_POLL_MS = 10;

export const operationName: Rule = rule(
  'an operation such as "embeddings" or "document/parse"',
  (value) => typeof value === 'string' && /^[\w-]{1,64}(\/[\w-]{1,64}){0,7}$/.test(value),
);
export const taskIdRule: Rule = rule('the id of a task', isTaskId);
export const taskRule: Rule = rule('a task, as submit() gives', isTask);

export function submit(
  backend: Backend,
  { operation, input, idempotencyKey }: { operation: string; input: unknown; idempotencyKey: string },
  budget: Budget,
): Promise<unknown> {
  const isImmediate = IMMEDIATE.includes(operation);
  const request = {
    method: 'POST',
    url: urlOf(backend, isImmediate ? operation : `${operation}/tasks`),
    headers: (token: string) => ({ 'x-tansr-app-token': token, 'idempotency-key': idempotencyKey }),
    body: JSON.stringify(frozenJson(input, 'submit.input').value),
    accepts: isImmediate ? (reply: unknown) => reply !== undefined : isTask,
  };
  return requestJson(backend, request, budget);
}

export async function getTask(backend: Backend, taskId: string, budget: Budget): Promise<PlatformTask> {
  const request = {
    method: 'GET',
    url: urlOf(backend, `operations/tasks/${encodeURIComponent(taskId)}`),
    headers: (token: string) => ({ 'x-tansr-app-token': token }),
    taskId,
    accepts: (reply: unknown) => isTask(reply) && reply.taskId === taskId,
  };
  return (await requestJson(backend, request, budget)) as PlatformTask;
}

export async function waitForTask(
  backend: Backend,
  first: PlatformTask,
  maxPolls: number,
  budget: Budget,
): Promise<TaskWait> {
  let task = first;
  for (let polls = 0; !TERMINAL.includes(task.status); polls += 1) {
    if (polls === maxPolls) return { task, reason: 'poll_limit' };
    const delayMs = Math.max(LEAST_POLL_MS, task.pollIntervalMs ?? DEFAULT_POLL_MS);
    const outlastsBudget = delayMs >= budget.remainingMs;
    await budget.sleep(delayMs);
    if (outlastsBudget && budget.spent !== 'cancelled') return { task, reason: 'timeout' };
    try {
      task = await getTask(backend, task.taskId, budget);
    } catch (error) {
      if (error instanceof PlatformNonchatError && error.code === 'timeout') return { task, reason: 'timeout' };
      throw error;
    }
  }
  return { task, reason: 'terminal' };
}

/** These routes carry their own version, so a `baseUrl` with no path gets no `/v1`. */
function urlOf({ baseUrl }: Backend, route: string): string {
  const { origin, pathname } = new URL(baseUrl);
  return `${origin}${pathname.replace(/\/$/, '')}/t1/${route}`;
}

/** Dots alone would be resolved as a path. */
function isTaskId(value: unknown): boolean {
  return typeof value === 'string' && value.isWellFormed() && value.length <= 256 && !/^\.{0,2}$/.test(value);
}

function isTask(value: unknown): value is PlatformTask {
  if (!isRecord(value) || !isTaskId(value.taskId) || typeof value.status !== 'string') return false;
  return Number.isFinite(value.pollIntervalMs ?? 0);
}
