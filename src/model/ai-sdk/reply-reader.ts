import type {
  LanguageModelV2StreamPart,
  LanguageModelV3File,
  LanguageModelV4StreamPart as Part,
  LanguageModelV4ToolCall,
  LanguageModelV4ToolResult,
  SharedV4ProviderMetadata,
} from '@ai-sdk/provider';
import type { Json } from '../../input/json.js';
import { isRecord } from '../../input/options.js';
import type { BlockStart, ModelEvent } from '../client.js';
import { keyOrderOf } from '../key-order.js';
import { AI_SDK_PART, mediaBlock, type ProviderOptions } from '../messages.js';
import { withNotes } from '../provider-options.js';
import { parseToolArgs } from '../tool-args.js';
import { failureOf, INCOMPLETE } from './failures.js';
import { ReasoningWatcher } from './reasoning-fields.js';
import { isGeneric, type Target } from './target.js';
import { usageOf, usageOfV2 } from './usage.js';

type TextPart = Extract<Part, { type: `${'text' | 'reasoning'}-${'start' | 'delta' | 'end'}` }>;
type Finish = Extract<Part | LanguageModelV2StreamPart, { type: 'finish' }>;

interface Streamed {
  readonly t: 'text' | 'thinking';
  readonly index: number;
  text: string;
  /** The latest that the provider gave, as in the AI SDK's own loop. */
  metadata?: SharedV4ProviderMetadata | undefined;
}

const STOP_REASONS: Record<string, string> = {
  stop: 'end_turn',
  'tool-calls': 'tool_use',
  length: 'max_tokens',
  'content-filter': 'content_filter',
};

/** It comes with every reply of Anthropic's, says nothing, and is never sent back. Kept, it would make an empty one seem said. */
const REPLY_BEGINS = 'anthropic.message_start';

/** Turns the stream parts of one reply into model events. */
export class ReplyReader {
  readonly #target: Target;
  readonly #reasoning = new ReasoningWatcher();
  readonly #streamed: Streamed[] = [];
  readonly #open = new Map<string, Streamed>();
  /** Held until there is text to show or the reply is whole, so that an error before then can still be retried. */
  readonly #held: ModelEvent[] = [];
  #blockCount = 0;

  constructor(target: Target) {
    this.#target = target;
  }

  eventsOf(part: Part): ModelEvent[] {
    switch (part.type) {
      case 'text-start':
      case 'text-delta':
      case 'text-end':
        return this.#text('text', part);
      case 'reasoning-start':
      case 'reasoning-delta':
      case 'reasoning-end':
        return this.#text('thinking', part);
      case 'finish':
        return this.#finish(part);
      case 'error':
        return [failureOf(part.error)];
      case 'raw':
        if (isGeneric(this.#target.model)) this.#reasoning.take(part.rawValue);
        break;
      case 'tool-call':
        this.#call(part);
        break;
      case 'tool-result':
        this.#result(part);
        break;
      case 'file':
      case 'reasoning-file':
        this.#file(part);
        break;
      case 'custom':
        if (part.kind !== REPLY_BEGINS) this.#keep({ type: part.type, kind: part.kind }, part.providerMetadata);
        break;
      default:
    }
    return [];
  }

  #text(t: Streamed['t'], part: TextPart): ModelEvent[] {
    const key = `${t} ${part.id}`;
    const open = part.type.endsWith('-start') ? undefined : this.#open.get(key);
    const block = open ?? this.#begin(t);
    this.#open.set(key, block);
    block.metadata = part.providerMetadata ?? block.metadata;
    if (!('delta' in part) || !part.delta) return [];
    block.text += part.delta;
    return [...this.#held.splice(0), { t: `${t}_delta`, index: block.index, text: part.delta }];
  }

  #begin(t: Streamed['t']): Streamed {
    const block = { t, index: this.#blockCount++, text: '' };
    // Reasoning that needs no signature is wanted back even if the reply is interrupted.
    const isBare = t === 'thinking' && this.#target.dialect === 'compatible';
    const providerOptions = isBare ? withNotes(this.#attributed(undefined), this.#reasoning.notes()) : undefined;
    this.#held.push({
      t: 'block_start',
      index: block.index,
      block: { t, ...(providerOptions && { providerOptions }) },
    });
    this.#streamed.push(block);
    return block;
  }

  #whole(block: BlockStart, json?: string): void {
    const index = this.#blockCount++;
    this.#held.push({ t: 'block_start', index, block });
    if (json !== undefined) this.#held.push({ t: 'tool_args_delta', index, json });
    this.#held.push({ t: 'block_stop', index });
  }

  #call({ toolCallId, toolName, input, providerExecuted, providerMetadata }: LanguageModelV4ToolCall): void {
    const args = parseToolArgs(input);
    if (providerExecuted) {
      // Packages read the fields of their own tools' input, and refuse text.
      const fields = isRecord(args) ? args : {};
      return this.#keep({ type: 'tool-call', toolCallId, toolName, input: fields, providerExecuted }, providerMetadata);
    }
    const order = keyOrderOf(args);
    // A request sorts the keys unless it is told otherwise.
    const providerOptions = withNotes(optionsOf(providerMetadata), { keyOrder: order?.length ? order : undefined });
    this.#whole({ t: 'tool_call', id: toolCallId, name: toolName, ...(providerOptions && { providerOptions }) }, input);
  }

  #result({ toolCallId, toolName, result, isError, preliminary, providerMetadata }: LanguageModelV4ToolResult): void {
    if (preliminary) return;
    const type = isError ? 'error-json' : typeof result === 'string' ? 'text' : 'json';
    this.#keep(
      { type: 'tool-result', toolCallId, toolName, output: { type, value: result ?? null } },
      providerMetadata,
    );
  }

  #file({ type, mediaType, data, providerMetadata }: Extract<Part, { type: 'file' | 'reasoning-file' }>): void {
    const content = (this.#target.version === 'v4' ? Reflect.get(data, 'data') : data) as
      LanguageModelV3File['data'] | undefined;
    const base64 = typeof content === 'object' ? Buffer.from(content).toString('base64') : content;
    if (type !== 'file' || base64 === undefined)
      return this.#keep({ type, mediaType, data: base64 ?? data }, providerMetadata);
    this.#whole({ ...mediaBlock(mediaType, base64), providerOptions: this.#attributed(providerMetadata) });
  }

  /** Keeps a part that has no block, as the AI SDK would send it back. */
  #keep(part: object, providerOptions: SharedV4ProviderMetadata | undefined): void {
    const payload = asJson({ ...part, providerOptions });
    const notes = { provider: this.#target.model.provider, keyOrder: keyOrderOf(payload) };
    this.#whole({ t: 'opaque', provider: AI_SDK_PART, payload, providerOptions: withNotes(undefined, notes) });
  }

  /** For a block that only its writer takes back. Where the provider attached nothing to know it by, we name it. */
  #attributed(metadata: SharedV4ProviderMetadata | undefined): ProviderOptions | undefined {
    return optionsOf(metadata) ?? withNotes(undefined, { provider: this.#target.model.provider });
  }

  #finish(part: Finish): ModelEvent[] {
    const reason = part.finishReason;
    const { unified, raw } = typeof reason === 'string' ? { unified: reason, raw: reason } : reason;
    const isCut = ['unknown', 'error', 'interrupted'].includes(unified) || (unified === 'other' && !raw);
    if (isCut) return [INCOMPLETE];
    // Only a whole reply's blocks get their metadata: the ids in it name nothing if the provider never finished them.
    const first =
      this.#streamed.find(({ t }) => t === 'thinking') ?? (this.#reasoning.sawAny && this.#begin('thinking'));
    for (const block of this.#streamed) {
      const { t, index, text, metadata } = block;
      const notes = t === 'thinking' ? this.#reasoning.notes(block === first ? text : undefined) : {};
      const isAttributed = t === 'thinking' ? text !== '' || this.#reasoning.sawAny : text !== '' && text.trim() === '';
      const providerOptions = withNotes(isAttributed ? this.#attributed(metadata) : optionsOf(metadata), notes);
      this.#held.push({ t: 'block_stop', index, ...(providerOptions && { providerOptions }) });
    }
    const usage = isV2(part) ? usageOfV2(part.usage, part.providerMetadata) : usageOf(part.usage);
    // Anthropic's package calls a pause a stop, though the reply is not at its end.
    const stopReason = raw === 'pause_turn' ? raw : (STOP_REASONS[unified] ?? raw ?? unified);
    return [...this.#held, { t: 'message_stop', stopReason, ...(usage && { usage }) }];
  }
}

function optionsOf(metadata: SharedV4ProviderMetadata | undefined): ProviderOptions | undefined {
  return metadata && Object.keys(metadata).length > 0 ? (asJson(metadata) as ProviderOptions) : undefined;
}

/** Packages leave `undefined`s and URLs in what they give. */
function asJson(value: object): Json {
  return JSON.parse(JSON.stringify(value)) as Json;
}

function isV2(part: Finish): part is Extract<LanguageModelV2StreamPart, { type: 'finish' }> {
  return typeof part.finishReason === 'string';
}
