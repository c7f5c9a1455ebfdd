import type { Usage } from './client.js';

export const USAGE_COUNTS: readonly (keyof Usage)[] = ['inputTokens', 'outputTokens', 'cachedInputTokens'];

/** `cachedInputTokens` stays absent until a provider has reported it. */
export function addUsage(total: Usage | undefined, more: Partial<Usage>): Usage {
  const sum = { inputTokens: 0, outputTokens: 0, ...total };
  for (const name of USAGE_COUNTS) if (typeof more[name] === 'number') sum[name] = (sum[name] ?? 0) + (more[name] || 0);
  return sum;
}
