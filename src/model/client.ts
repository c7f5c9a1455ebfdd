import type { Json } from '../input/json.js';
import type { Settling } from '../lifecycle/await-settled.js';
import type { FileBlock, ImageBlock, Message, OpaqueBlock, ProviderOptions } from './messages.js';

/** The one thing a session needs from a model. */
export interface ModelClient extends Settling {
  stream(request: ModelRequest, options: StreamOptions): AsyncIterable<ModelEvent>;
}

export interface ModelRequest {
  readonly model: string;
  readonly system: string | undefined;
  readonly messages: readonly Message[];
  /** Sorted by name, so that the request's prefix is the same after a restart. */
  readonly tools: readonly ToolSpec[];
  readonly maxTokens: number | undefined;
  readonly temperature?: number;
  readonly providerOptions?: ProviderOptions;
}

export interface ToolSpec {
  readonly name: string;
  readonly description: string;
  /** A JSON schema. */
  readonly inputSchema: { readonly [keyword: string]: Json | undefined };
}

export interface StreamOptions {
  readonly signal: AbortSignal;
  /** Unique to this request, and the same for its retries. HTTP clients send it as `Idempotency-Key`. */
  readonly requestId?: string;
  /** Present when a cache host is joined. */
  readonly promptCache?: PromptCache;
}

export interface PromptCache {
  /** Opaque, and stable across restarts. */
  readonly key: string;
  /** Whether `endpoint`, any stable name for it, is known to reject the key. */
  isRejectedBy(endpoint: string): boolean;
  rememberRejection(endpoint: string): void;
}

export interface Usage {
  /** All input, cached or not. */
  readonly inputTokens: number;
  readonly outputTokens: number;
  /** Absent where the provider does not say. */
  readonly cachedInputTokens?: number;
}

/** `end_turn`, `tool_use`, `max_tokens`, `content_filter` (a refusal too), or a provider's own word. */
export type StopReason = string;

/** How a block begins. Its deltas add to it. */
export type BlockStart = { readonly providerOptions?: ProviderOptions } & (
  | { readonly t: 'text'; readonly text?: string }
  | { readonly t: 'thinking'; readonly text?: string; readonly signature?: string }
  | { readonly t: 'tool_call'; readonly id: string; readonly name: string; readonly args?: Json }
  | ImageBlock
  | FileBlock
  | OpaqueBlock
);

/** A reply is whole only if its stream reaches `message_stop`. */
export type ModelEvent =
  | { readonly t: 'message_start' }
  | { readonly t: 'block_start'; readonly index: number; readonly block: BlockStart }
  | { readonly t: 'text_delta' | 'thinking_delta' | 'signature_delta'; readonly index: number; readonly text: string }
  | { readonly t: 'tool_args_delta'; readonly index: number; readonly json: string }
  /** Its `providerOptions` replace those that the block began with. */
  | { readonly t: 'block_stop'; readonly index: number; readonly providerOptions?: ProviderOptions }
  | {
      readonly t: 'message_stop';
      readonly stopReason: StopReason;
      readonly usage?: Usage;
      readonly providerOptions?: ProviderOptions;
    }
  | ModelErrorEvent;

/** Ends the stream. A `recoverable` error that comes before any output is retried by the session. */
export interface ModelErrorEvent {
  readonly t: 'error';
  readonly kind: string;
  /** Shown to the app, so it must hold no token. */
  readonly message: string;
  readonly recoverable: boolean;
  readonly retryAfterMs?: number;
  /** The HTTP status, if there was one. */
  readonly status?: number;
}
