import { text, withMethods, type Rules } from '../input/options.js';
import type { ModelClient } from '../model/client.js';

export interface ModelOptions {
  readonly client?: ModelClient;
  readonly model?: string;
}

export const modelRules: Rules<ModelOptions> = { client: withMethods('a model client', 'stream'), model: text };

export function resolveModel(options: ModelOptions, _call: string): { client: ModelClient; model: string } | undefined {
  return options.client && { client: options.client, model: options.model ?? 'default' };
}
