import type { LanguageModelV4CallOptions, LanguageModelV4StreamResult } from '@ai-sdk/provider';
import type { ModelRequest, StreamOptions, ToolSpec } from '../client.js';
import { mergeOptions } from '../provider-options.js';
import { rejectsCacheKey, rejectsMaxTokens } from './failures.js';
import { sentOptions } from './parts.js';
import { promptOf } from './prompt.js';
import { bodyFields, cacheKeyOptions, isGeneric, type Target } from './target.js';

/** The sources that take `max_completion_tokens`, and not `max_tokens`. */
const renamingLimit = new WeakSet<Target['source']>();

/** Starts the reply's stream. Where the endpoint refuses a field that we chose, it is asked again without it. */
export async function send(
  target: Target,
  request: ModelRequest,
  { signal, requestId, promptCache }: StreamOptions,
): Promise<LanguageModelV4StreamResult> {
  const { model, name, source } = target;
  const { maxTokens, temperature, providerOptions } = request;
  const call: LanguageModelV4CallOptions = {
    prompt: promptOf(request, target, promptCache !== undefined),
    tools: request.tools.length === 0 ? undefined : request.tools.map(toolOf),
    // As in the AI SDK's own loop. To an endpoint the field says nothing new, and some refuse it.
    toolChoice: request.tools.length > 0 && 'doStream' in source ? { type: 'auto' } : undefined,
    temperature,
    headers: requestId === undefined ? undefined : { 'Idempotency-Key': requestId },
    abortSignal: signal,
    // Keep-alive chunks become parts too, and so count as signs of life.
    includeRawChunks: true,
  };
  // An endpoint has no name that the app could file its options under.
  const unnamed = 'baseUrl' in source ? providerOptions?.openaiCompatible : undefined;
  const appOptions = mergeOptions(unnamed && bodyFields(model, unnamed), providerOptions);
  const offeredKey =
    promptCache && !promptCache.isRejectedBy(name) ? cacheKeyOptions(target, promptCache.key) : undefined;
  let key = offeredKey;
  let isRenamed = renamingLimit.has(source);
  for (;;) {
    const limit = isRenamed ? bodyFields(model, { max_completion_tokens: maxTokens }) : undefined;
    try {
      const options = sentOptions(mergeOptions(key, limit, appOptions));
      const result = await model.doStream({ ...call, maxOutputTokens: isRenamed ? undefined : maxTokens, ...options });
      // Only now is it certain what the cause was.
      if (key !== offeredKey) promptCache?.rememberRejection(name);
      if (isRenamed) renamingLimit.add(source);
      return result;
    } catch (error) {
      if (!isRenamed && maxTokens !== undefined && isGeneric(model) && rejectsMaxTokens(error)) isRenamed = true;
      else if (key && rejectsCacheKey(error)) key = undefined;
      else throw error;
    }
  }
}

function toolOf({
  name,
  description,
  inputSchema,
}: ToolSpec): NonNullable<LanguageModelV4CallOptions['tools']>[number] {
  return { type: 'function', name, description: description.toWellFormed(), inputSchema };
}
