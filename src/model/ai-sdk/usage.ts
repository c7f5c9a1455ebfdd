import type { LanguageModelV2Usage, LanguageModelV4Usage, SharedV4ProviderMetadata } from '@ai-sdk/provider';
import type { Usage } from '../client.js';

/** What the provider reported, and nothing that it did not. */
export function usageOf(usage: LanguageModelV4Usage): Usage | undefined {
  const { inputTokens, outputTokens, raw } = usage;
  // Provider packages turn "not said" into 0, which would read as a cache miss. The raw usage tells them apart.
  const isReported = raw === undefined || /"(cached\w*|cache_read\w*)":\d/.test(JSON.stringify(raw));
  const cached = inputTokens.cacheRead || (isReported ? inputTokens.cacheRead : undefined);
  return usageFrom(inputTokens.total, outputTokens.total, cached);
}

export function usageOfV2(usage: LanguageModelV2Usage, metadata?: SharedV4ProviderMetadata): Usage | undefined {
  const { inputTokens, outputTokens, cachedInputTokens } = usage;
  if (!metadata?.anthropic || inputTokens === undefined) return usageFrom(inputTokens, outputTokens, cachedInputTokens);
  // Anthropic counts cache reads and writes apart from the input, and version 2 passes that on.
  const writtenTokens = Number(metadata.anthropic.cacheCreationInputTokens ?? 0);
  return usageFrom(inputTokens + (cachedInputTokens ?? 0) + writtenTokens, outputTokens, cachedInputTokens);
}

function usageFrom(inputTokens?: number, outputTokens?: number, cachedInputTokens?: number): Usage | undefined {
  if (inputTokens === undefined) return undefined;
  return {
    inputTokens,
    outputTokens: outputTokens ?? 0,
    ...(cachedInputTokens !== undefined && { cachedInputTokens }),
  };
}
