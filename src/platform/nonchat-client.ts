import { frozenJson } from '../input/json.js';
import { abortSignal, anything, callback, checkOptions, duration, httpUrl } from '../input/options.js';
import { integer, oneOf, required, rule, type Rule } from '../input/options.js';
import { Budget, type BudgetOptions } from '../lifecycle/budget.js';
import { endpointUrl } from '../model/base-url.js';
import { confirmDeletion, DELETION_RULES, type DeletionRequest } from './confirm-deletion.js';
import { tokenSource, type Backend } from './exchange.js';
import { requestJson } from './request-json.js';
import { getTask, operationName, submit, taskIdRule, taskRule, waitForTask } from './tasks.js';
import type { PlatformTask, TaskWait } from './tasks.js';

export type PlatformNonchatOptions = Backend;
export type PlatformMethod = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

export interface PlatformRequestOptions extends BudgetOptions {
  /** Plain JSON. */
  readonly body?: unknown;
  readonly idempotencyKey?: string;
}

export interface IdempotentOptions extends BudgetOptions {
  /** 16 to 128 characters. Use the same one to repeat a request whose outcome is unknown. */
  readonly idempotencyKey: string;
}

/** It holds nothing between calls, so it is outside every cleanup chain and has no `dispose`. */
export interface PlatformNonchatClient {
  /** Sends once, with the token as a bearer, and gives the JSON of a 2xx answer. `path` lies below `baseUrl`. */
  request<Reply = unknown>(method: PlatformMethod, path: string, options?: PlatformRequestOptions): Promise<Reply>;
  /** The request that a host sends before it erases a session. It resolves only when the backend has confirmed. */
  confirmDeletion(request: DeletionRequest, options: IdempotentOptions): Promise<void>;
  /** `embeddings` and `rerank` give their result, and any other operation a task. It sends once. */
  submit<Operation extends string>(
    operation: Operation,
    input: unknown,
    options: IdempotentOptions,
  ): Promise<Operation extends 'embeddings' | 'rerank' ? unknown : PlatformTask>;
  getTask(taskId: string, options?: BudgetOptions): Promise<PlatformTask>;
  /** Polls at the task's own interval, by default at most 120 times. Ending the wait does not end the task. */
  wait(task: PlatformTask, options?: BudgetOptions & { readonly maxPolls?: number }): Promise<TaskWait>;
}

const DEFAULT_MAX_POLLS = 120;
const BUDGET_RULES = { timeoutMs: duration, signal: abortSignal };

const idempotencyKeyRule = rule(
  '16 to 128 printable ASCII characters without spaces',
  (value) => typeof value === 'string' && /^[\x21-\x7e]{16,128}$/.test(value),
);
const IDEMPOTENT_RULES = { idempotencyKey: required(idempotencyKeyRule), ...BUDGET_RULES };

/** A URL parser resolves dot segments, encoded ones too, and would carry the token out from under `baseUrl`. */
const relativePath: Rule = rule(
  'a URL-encoded path below baseUrl, such as "tickets/7?full=1"',
  (value) =>
    typeof value === 'string' &&
    /^[\w.~%!$&'()*+,;=:@/?-]+$/.test(value) &&
    !/^(\w+:)?\/\/|^[^?]*?(?<=^|\/)(\.|%2e){1,2}(\/|\?|$)/i.test(value),
);

/** A small JSON client for the app's backend. It follows no redirect and never repeats a request under a new key. */
export function createPlatformNonchatClient(options: PlatformNonchatOptions): PlatformNonchatClient {
  const rules = { baseUrl: required(httpUrl), token: required(tokenSource), fetchImpl: callback };
  checkOptions('createPlatformNonchatClient', options, rules);
  const backend = { ...options };

  return {
    async request<Reply>(method: PlatformMethod, path: string, given?: PlatformRequestOptions): Promise<Reply> {
      oneOf('GET', 'POST', 'PUT', 'PATCH', 'DELETE')(method, 'request.method');
      relativePath(path, 'request.path');
      const bodyRule = method === 'GET' ? rule('left out of a GET', () => false) : anything;
      checkOptions('request', given, { body: bodyRule, idempotencyKey: idempotencyKeyRule, ...BUDGET_RULES });
      const { body, idempotencyKey } = given ?? {};
      const request = {
        method,
        url: `${endpointUrl(backend.baseUrl)}/${path.replace(/^\//, '')}`,
        headers: (token: string) => ({
          authorization: `Bearer ${token}`,
          ...(idempotencyKey && { 'idempotency-key': idempotencyKey }),
        }),
        body: body === undefined ? undefined : JSON.stringify(frozenJson(body, 'request.body').value),
      };
      return (await requestJson(backend, request, new Budget(given))) as Reply;
    },

    async confirmDeletion(request, given) {
      checkOptions('confirmDeletion.request', request, DELETION_RULES);
      checkOptions('confirmDeletion', given, IDEMPOTENT_RULES);
      await confirmDeletion(backend, request, given.idempotencyKey, new Budget(given));
    },

    async submit(operation, input, given) {
      operationName(operation, 'submit.operation');
      checkOptions('submit', given, IDEMPOTENT_RULES);
      const submission = { operation, input, idempotencyKey: given.idempotencyKey };
      return (await submit(backend, submission, new Budget(given))) as PlatformTask;
    },

    async getTask(taskId, given) {
      taskIdRule(taskId, 'getTask.taskId');
      checkOptions('getTask', given, BUDGET_RULES);
      return getTask(backend, taskId, new Budget(given));
    },

    async wait(task, given) {
      taskRule(task, 'wait.task');
      checkOptions('wait', given, { maxPolls: integer(0), ...BUDGET_RULES });
      return waitForTask(backend, task, given?.maxPolls ?? DEFAULT_MAX_POLLS, new Budget(given));
    },
  };
}
