import type { Json } from '../input/json.js';
import {
  anything,
  boolean,
  checkOptions,
  invalidOption,
  isRecord,
  listOf,
  record,
  required,
  shape,
  text,
  type Rules,
} from '../input/options.js';
import type { ModelClient, ModelErrorEvent, ModelEvent, ModelRequest, StopReason, Usage } from '../model/client.js';
import { stringifyToolArgs } from '../model/tool-args.js';

export interface ScriptedReply {
  /** A list is streamed chunk by chunk. */
  readonly text?: string | readonly string[];
  readonly thinking?: string;
  readonly toolCalls?: readonly { readonly id?: string; readonly name: string; readonly args?: Json }[];
  readonly usage?: Usage;
  readonly stopReason?: StopReason;
  /** Ends the stream after the reply's content, in place of `message_stop`. Not recoverable unless it says so. */
  readonly error?: string | Partial<Omit<ModelErrorEvent, 't'>>;
}

/** A reply's text, a reply, or the raw events of one. */
export type ScriptStep = string | ScriptedReply | Iterable<ModelEvent> | AsyncIterable<ModelEvent>;

export type Script =
  readonly ScriptStep[] | ((request: ModelRequest, index: number) => ScriptStep | Promise<ScriptStep>);

export interface ScriptedModel extends ModelClient {
  /** Every request so far, retries included. Empty with `record: false`. */
  readonly requests: ModelRequest[];
}

/** A model for tests, to pass as a session's `client`. Each request takes the script's next step. */
export function scriptedModel(script: Script, options: { readonly record?: boolean } = {}): ScriptedModel {
  if (typeof script !== 'function') listOf(checkStep)(script, 'scriptedModel.script');
  checkOptions('scriptedModel', options, { record: boolean });
  const requests: ModelRequest[] = [];
  let count = 0;
  return {
    requests,
    async *stream(request: ModelRequest): AsyncIterable<ModelEvent> {
      const index = count++;
      if (options.record !== false) requests.push({ ...request, messages: [...request.messages] });
      const step = (typeof script === 'function' ? await script(request, index) : script[index]) ?? exhausted(index);
      if (typeof script === 'function') checkStep(step, `scriptedModel.script[${index}]`);
      if (typeof step === 'string') yield* eventsOf({ text: step }, index);
      else yield* isRawEvents(step) ? step : eventsOf(step, index);
    },
  };
}

const replyRules: Rules<ScriptedReply> = {
  text: (value, path) => (Array.isArray(value) ? listOf(text) : text)(value, path),
  thinking: text,
  toolCalls: listOf(shape({ id: text, name: required(text), args: anything })),
  usage: record,
  stopReason: text,
  error: (value, path) => (isRecord(value) ? record : text)(value, path),
};

function checkStep(step: unknown, path: string): void {
  if (typeof step === 'string') return;
  if (typeof step !== 'object' || step === null) throw invalidOption(path, 'must be text, a reply or events');
  if (!isRawEvents(step)) checkOptions(path, step, replyRules);
}

function isRawEvents(step: object): step is Iterable<ModelEvent> | AsyncIterable<ModelEvent> {
  return Symbol.iterator in step || Symbol.asyncIterator in step;
}

function exhausted(index: number): ScriptedReply {
  const message = `The scripted model has no step for request ${index + 1}. Add one to its script.`;
  return { error: { kind: 'script_exhausted', message } };
}

function* eventsOf(reply: ScriptedReply, requestIndex: number): Iterable<ModelEvent> {
  const { toolCalls = [], usage, error } = reply;
  let index = 0;
  yield { t: 'message_start' };
  for (const t of ['thinking', 'text'] as const) {
    const chunks = reply[t];
    if (chunks === undefined) continue;
    yield { t: 'block_start', index, block: { t } };
    for (const chunk of typeof chunks === 'string' ? [chunks] : chunks) yield { t: `${t}_delta`, index, text: chunk };
    yield { t: 'block_stop', index: index++ };
  }
  for (const [position, { id, name, args = {} }] of toolCalls.entries()) {
    yield { t: 'block_start', index, block: { t: 'tool_call', id: id ?? `call_${requestIndex}_${position}`, name } };
    yield { t: 'tool_args_delta', index, json: stringifyToolArgs(args) };
    yield { t: 'block_stop', index: index++ };
  }
  if (error !== undefined) {
    const fields = typeof error === 'string' ? { message: error } : error;
    yield { t: 'error', kind: 'scripted', message: 'The scripted model failed.', recoverable: false, ...fields };
    return;
  }
  const stopReason = reply.stopReason ?? (toolCalls.length > 0 ? 'tool_use' : 'end_turn');
  yield { t: 'message_stop', stopReason, ...(usage && { usage }) };
}
