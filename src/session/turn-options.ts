import { abortSignal, invalidOption, record, recordOf, rule, type Rules } from '../input/options.js';
import type { ProviderOptions } from '../model/messages.js';
import { isAiSdkModel, modelRules, resolveModel, type ModelOptions } from '../model/source.js';
import type { Agent } from './agent.js';

export interface OwnTurnOptions {
  /** Aborting it interrupts this turn alone. One that has not started by then is `cancelled`, and adds nothing. */
  readonly signal?: AbortSignal;
}

/** For one turn, in place of the session's. */
export interface TurnOptions extends OwnTurnOptions {
  /** Another name for the session's `baseUrl` or `client`, or an AI SDK language model. */
  readonly model?: ModelOptions['model'];
  readonly temperature?: number;
  /** Laid over the session's, setting by setting. */
  readonly providerOptions?: ProviderOptions;
}

export const ownTurnRules: Rules<OwnTurnOptions> = { signal: abortSignal };

export const turnRules: Rules<TurnOptions> = {
  ...ownTurnRules,
  model: modelRules.model,
  temperature: rule('a number of at least 0', (value) => Number.isFinite(value) && (value as number) >= 0),
  providerOptions: recordOf(record),
};

/** The session's agent, as one turn's options change it. `source` is what the session was opened with. */
export function agentForTurn(agent: Agent, source: ModelOptions, options: TurnOptions, call: string): Agent {
  const { model, temperature, providerOptions } = options;
  if (model === undefined && temperature === undefined && providerOptions === undefined) return agent;
  if (model !== undefined && !isAiSdkModel(model) && isAiSdkModel(source.model)) {
    throw invalidOption(`${call}.model`, "must be an AI SDK language model, as the session's is");
  }
  const base = isAiSdkModel(model) ? { stallTimeoutMs: source.stallTimeoutMs } : source;
  return {
    ...agent,
    ...(model !== undefined && resolveModel({ ...base, model }, call)),
    temperature: temperature ?? agent.temperature,
    providerOptions: providerOptions ? overlay(agent.providerOptions, providerOptions) : agent.providerOptions,
  };
}

function overlay(under: ProviderOptions | undefined, over: ProviderOptions): ProviderOptions {
  const merged = Object.entries(over).map(([provider, settings]) => [provider, { ...under?.[provider], ...settings }]);
  return { ...under, ...Object.fromEntries(merged) };
}
