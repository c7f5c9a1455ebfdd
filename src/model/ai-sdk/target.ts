import type { LanguageModelV4 } from '@ai-sdk/provider';
import { TansrSdkError } from '../../errors.js';
import { lazyImport } from '../../input/lazy-import.js';
import { endpointUrl } from '../base-url.js';
import type { ProviderOptions } from '../messages.js';
import { endpointFetch } from './endpoint-fetch.js';
import type { AiSdkModel, Endpoint } from './source.js';

/** `compatible` is built on `@ai-sdk/openai-compatible`, or may be; `openai` is OpenAI's or Azure's own package. */
export type Dialect = 'compatible' | 'openai' | 'anthropic' | 'other';

/** Where one request goes. */
export interface Target {
  /** Typed as v4. Where v2 and v3 differ from it, the code asks `version`. */
  readonly model: LanguageModelV4;
  readonly version: AiSdkModel['specificationVersion'];
  readonly dialect: Dialect;
  /** The same after a restart, and free of secrets. */
  readonly name: string;
  /** The same object for every request of a session, by which to remember what the endpoint wants. */
  readonly source: AiSdkModel | Endpoint;
}

const loadCompatible = lazyImport(() => import('@ai-sdk/openai-compatible'), '@ai-sdk/openai-compatible');

/** `onBytes` hears of all that an endpoint sends. An AI SDK model reads its own responses. */
export async function targetOf(source: AiSdkModel | Endpoint, onBytes: () => void): Promise<Target> {
  if ('doStream' in source) {
    const name = `${source.provider} ${source.modelId}`;
    return {
      model: source as LanguageModelV4,
      version: source.specificationVersion,
      dialect: dialectOf(source),
      name,
      source,
    };
  }
  const { createOpenAICompatible } = await loadCompatible();
  const baseURL = endpointUrl(source.baseUrl);
  const provider = createOpenAICompatible({
    name: 'endpoint',
    baseURL,
    queryParams: Object.fromEntries(new URL(source.baseUrl).searchParams),
    apiKey: await tokenOf(source),
    includeUsage: true,
    fetch: endpointFetch(source.fetchImpl, onBytes),
  });
  const name = `${baseURL} ${source.model}`;
  return { model: provider.chatModel(source.model), version: 'v4', dialect: 'compatible', name, source };
}

/** The options that make this target send `prompt_cache_key`, if it has the field. */
export function cacheKeyOptions({ dialect, model }: Target, key: string): ProviderOptions | undefined {
  if (dialect === 'openai') return { openai: { promptCacheKey: key } };
  return dialect === 'compatible' ? bodyFields(model, { prompt_cache_key: key }) : undefined;
}

/** The options that make a compatible model add `fields` to the request's body. */
export function bodyFields(model: LanguageModelV4, fields: ProviderOptions[string]): ProviderOptions {
  const [providerName = ''] = model.provider.split('.');
  return { [providerName.trim()]: fields };
}

/** Whether `@ai-sdk/openai-compatible` itself speaks for this model, and not a package that knows the provider. */
export function isGeneric(model: Pick<AiSdkModel, 'provider'>): boolean {
  return model.provider.endsWith('.chat') && 'providerOptionsName' in model && 'chunkSchema' in model;
}

function dialectOf(model: AiSdkModel): Dialect {
  // The app names a compatible provider itself, perhaps `openai` or `anthropic`, so the name cannot decide first.
  if (isGeneric(model)) return 'compatible';
  if (/^(openai|azure)\./.test(model.provider)) return 'openai';
  if (model.provider.endsWith('.chat')) return 'compatible';
  return /anthropic|\.messages$/.test(model.provider) || /claude/.test(model.modelId) ? 'anthropic' : 'other';
}

async function tokenOf({ token }: Endpoint): Promise<string> {
  let value: unknown;
  try {
    value = typeof token === 'string' ? token : await token();
  } catch (cause) {
    throw new TansrSdkError('model_error', 'The token function threw. Check it, then send again.', { cause });
  }
  if (typeof value === 'string' && /^[ -~]+$/.test(value.trim())) return value.trim();
  throw new TansrSdkError('model_error', 'The token is not one line of ASCII text. Check the token option.');
}
