import type {
  LanguageModelV2StreamPart,
  LanguageModelV3File,
  LanguageModelV3StreamPart,
  LanguageModelV3ToolCall,
} from '@ai-sdk/provider';
import type { BlockStart, ModelEvent } from '../client.js';
import { failureOf, INCOMPLETE } from './failures.js';
import type { Target } from './target.js';
import { usageOf, usageOfV2 } from './usage.js';

type Part = LanguageModelV3StreamPart;
type Finish = Extract<Part | LanguageModelV2StreamPart, { type: 'finish' }>;

const STOP_REASONS: Record<string, string> = {
  stop: 'end_turn',
  'tool-calls': 'tool_use',
  length: 'max_tokens',
  'content-filter': 'content_filter',
};

/** Turns the stream parts of one reply into model events. */
export class ReplyReader {
  readonly #target: Target;
  readonly #openBlocks = new Map<string, number>();
  /** Held until the reply is whole: providers also hand over the half call of a stream that was cut. */
  readonly #calls: LanguageModelV3ToolCall[] = [];
  #blockCount = 0;

  constructor(target: Target) {
    this.#target = target;
  }

  *eventsOf(part: Part): Iterable<ModelEvent> {
    if (part.type === 'text-delta') yield* this.#delta('text', part.id, 'text_delta', part.delta);
    else if (part.type === 'text-end') yield* this.#stop(`text ${part.id}`);
    else if (part.type === 'reasoning-start' || part.type === 'reasoning-delta' || part.type === 'reasoning-end') {
      yield* this.#reasoning(part);
    } else if (part.type === 'tool-call' && !part.providerExecuted) this.#calls.push(part);
    else if (part.type === 'file') yield* this.#image(part);
    else if (part.type === 'finish') yield* this.#finish(part);
    else if (part.type === 'error') yield failureOf(part.error);
  }

  /** A block starts with its first content, so that an error after an empty start can still be retried. */
  *#delta(
    t: 'text' | 'thinking',
    id: string,
    delta: `${'text' | 'thinking' | 'signature'}_delta`,
    text: unknown,
  ): Iterable<ModelEvent> {
    if (typeof text !== 'string' || text === '') return;
    let index = this.#openBlocks.get(`${t} ${id}`);
    if (index === undefined) {
      index = this.#blockCount++;
      this.#openBlocks.set(`${t} ${id}`, index);
      yield { t: 'block_start', index, block: { t } };
    }
    yield { t: delta, index, text };
  }

  *#stop(key: string): Iterable<ModelEvent> {
    const index = this.#openBlocks.get(key);
    this.#openBlocks.delete(key);
    if (index !== undefined) yield { t: 'block_stop', index };
  }

  *#whole(block: BlockStart, json?: string): Iterable<ModelEvent> {
    const index = this.#blockCount++;
    yield { t: 'block_start', index, block };
    if (json !== undefined) yield { t: 'tool_args_delta', index, json };
    yield { t: 'block_stop', index };
  }

  *#reasoning(part: Extract<Part, { type: `reasoning-${string}` }>): Iterable<ModelEvent> {
    const { signature, redactedData } = part.providerMetadata?.anthropic ?? {};
    if (part.type === 'reasoning-delta') yield* this.#delta('thinking', part.id, 'thinking_delta', part.delta);
    yield* this.#delta('thinking', part.id, 'signature_delta', signature);
    if (part.type === 'reasoning-start' && typeof redactedData === 'string') {
      yield* this.#whole({ t: 'opaque', provider: this.#target.model.provider, payload: { redactedData } });
    }
    if (part.type === 'reasoning-end') yield* this.#stop(`thinking ${part.id}`);
  }

  *#image({ mediaType, data }: LanguageModelV3File): Iterable<ModelEvent> {
    const content = this.#target.version === 'v4' ? (data as { data?: string | Uint8Array }).data : data;
    if (content === undefined || !mediaType.startsWith('image/')) return;
    const base64 = typeof content === 'string' ? content : Buffer.from(content).toString('base64');
    yield* this.#whole({ t: 'image', mime: mediaType, data: base64 });
  }

  *#finish(part: Finish): Iterable<ModelEvent> {
    const reason = part.finishReason;
    const { unified, raw } = typeof reason === 'string' ? { unified: reason, raw: reason } : reason;
    const isCut = ['unknown', 'error', 'interrupted'].includes(unified) || (unified === 'other' && !raw);
    if (isCut) return yield INCOMPLETE;
    for (const key of this.#openBlocks.keys()) yield* this.#stop(key);
    for (const call of this.#calls) yield* this.#call(call);
    const usage = isV2(part) ? usageOfV2(part.usage, part.providerMetadata) : usageOf(part.usage);
    yield { t: 'message_stop', stopReason: STOP_REASONS[unified] ?? raw ?? unified, ...(usage && { usage }) };
  }

  *#call({ toolCallId, toolName, input, providerMetadata = {} }: LanguageModelV3ToolCall): Iterable<ModelEvent> {
    yield* this.#whole({ t: 'tool_call', id: toolCallId, name: toolName }, input);
    // Gemini refuses the next request unless each call comes back with its signature.
    const thoughtSignature = Object.values(providerMetadata).find((it) => it.thoughtSignature)?.thoughtSignature;
    if (typeof thoughtSignature !== 'string') return;
    yield* this.#whole({ t: 'opaque', provider: this.#target.model.provider, payload: { thoughtSignature } });
  }
}

function isV2(part: Finish): part is Extract<LanguageModelV2StreamPart, { type: 'finish' }> {
  return typeof part.finishReason === 'string';
}
