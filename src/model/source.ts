import { lazyImport } from '../input/lazy-import.js';
import {
  callback,
  httpUrl,
  invalidOption,
  isRecord,
  nonEmptyText,
  oneOf,
  required,
  rule,
  shape,
  withMethods,
  type Rules,
} from '../input/options.js';
import type { AiSdkModel, Endpoint } from './ai-sdk/source.js';
import type { ModelClient, ModelEvent, ModelRequest, StreamOptions } from './client.js';

export type { AiSdkModel };

/** A name, as the Tansr SDK writes it. A client is given `model`. */
export interface NamedModel {
  readonly provider: string;
  readonly model: string;
}

/** At most one of `{ token, baseUrl }`, an AI SDK `model`, or a `client`. */
export interface ModelOptions {
  /** A function is asked before each request, retries included. */
  readonly token?: string | (() => string | Promise<string>);
  /** An OpenAI-compatible endpoint. With no path it gets `/v1`. */
  readonly baseUrl?: string;
  /** A name, for `baseUrl` or `client`, or an AI SDK language model. */
  readonly model?: string | NamedModel | AiSdkModel;
  readonly fetchImpl?: typeof fetch;
  readonly client?: ModelClient;
  /** How long an endpoint or AI SDK model may stay silent. Default 120,000; `Infinity` is allowed. */
  readonly stallTimeoutMs?: number;
}

const loadAdapter = lazyImport(() => import('./ai-sdk/stream-reply.js'));

const namedModel = shape({ provider: required(nonEmptyText), model: required(nonEmptyText) });

export const modelRules: Rules<ModelOptions> = {
  token: (value, path) => (typeof value === 'function' ? undefined : nonEmptyText(value, path)),
  baseUrl: httpUrl,
  model: (value, path) =>
    (isAiSdkModel(value) ? checkAiSdkModel : isRecord(value) ? namedModel : nonEmptyText)(value, path),
  fetchImpl: callback,
  client: withMethods('a model client', 'stream'),
  stallTimeoutMs: rule('a number of milliseconds above 0', (value) => typeof value === 'number' && value > 0),
};

/** The client that `options`, already checked by `modelRules`, describe. It does no I/O and loads nothing. */
export function resolveModel(options: ModelOptions, call: string): { client: ModelClient; model: string } | undefined {
  const { token, baseUrl, model: given = 'default', fetchImpl, client, stallTimeoutMs = 120_000 } = options;
  const model = typeof given === 'string' || isAiSdkModel(given) ? given : given.model;
  const refuse = (names: (keyof ModelOptions)[], problem: string): void => {
    const name = names.find((one) => options[one] !== undefined);
    if (name) throw invalidOption(`${call}.${name}`, problem);
  };

  if (typeof model !== 'string') {
    refuse(['client', 'token', 'baseUrl', 'fetchImpl'], 'cannot be used with an AI SDK model. Pass one of the two');
    return { client: adapterClient(model, stallTimeoutMs), model: model.modelId };
  }
  if (client) {
    refuse(['token', 'baseUrl', 'fetchImpl', 'stallTimeoutMs'], 'cannot be used with client. Pass one of the two');
    return { client, model };
  }
  if (token === undefined && baseUrl === undefined) {
    refuse(['model', 'fetchImpl', 'stallTimeoutMs'], 'needs a model source. Pass token and baseUrl too');
    return undefined;
  }
  if (token === undefined)
    throw invalidOption(`${call}.token`, 'is required with baseUrl. If none is checked, any text will do');
  if (baseUrl === undefined) throw invalidOption(`${call}.baseUrl`, 'is required with token');
  return { client: adapterClient({ token, baseUrl, model, fetchImpl }, stallTimeoutMs), model };
}

function adapterClient(source: AiSdkModel | Endpoint, stallTimeoutMs: number): ModelClient {
  return {
    async *stream(request: ModelRequest, options: StreamOptions): AsyncIterable<ModelEvent> {
      const { streamReply } = await loadAdapter();
      yield* streamReply(source, request, { ...options, stallTimeoutMs });
    },
  };
}

/** Any object but a `NamedModel`, so that a wrong one is told what a language model needs. */
export function isAiSdkModel(value: unknown): value is AiSdkModel {
  return isRecord(value) && ('doStream' in value || typeof value.model !== 'string');
}

function checkAiSdkModel(value: unknown, path: string): void {
  withMethods('a name or an AI SDK language model', 'doStream')(value, path);
  const model = value as AiSdkModel;
  oneOf('v2', 'v3', 'v4')(model.specificationVersion, `${path}.specificationVersion`);
  nonEmptyText(model.provider, `${path}.provider`);
}
