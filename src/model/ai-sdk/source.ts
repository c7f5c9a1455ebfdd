/** An AI SDK language model, such as `anthropic('claude-sonnet-4-5')`. Known by shape, so that any copy of it fits. */
export interface AiSdkModel {
  readonly specificationVersion: 'v2' | 'v3' | 'v4';
  readonly provider: string;
  readonly modelId: string;
  doStream(options: never): PromiseLike<unknown>;
}

/** An OpenAI-compatible endpoint. */
export interface Endpoint {
  readonly token: string | (() => string | Promise<string>);
  readonly baseUrl: string;
  readonly model: string;
  readonly fetchImpl: typeof fetch | undefined;
}
