import { MAX_VALUE_BYTES, tooLarge } from '../input/json.js';
import type { BlockStart, ModelEvent, StopReason, Usage } from '../model/client.js';
import { AI_SDK_PART, ownMessage, type Block, type Message, type ProviderOptions } from '../model/messages.js';
import { ModelError } from '../model/model-error.js';
import { stopReasonOf } from '../model/stop-reason.js';
import { parseToolArgs } from '../model/tool-args.js';

const REPLY = "The model's reply";

interface Draft {
  readonly start: BlockStart;
  /** The block's text, or a call's arguments. */
  text: string;
  signature: string;
  providerOptions: ProviderOptions | undefined;
}

/** Builds one assistant message from a model's events. */
export class Reply {
  /** Set when the model has said that the reply is whole. */
  stop:
    { readonly stopReason: StopReason; readonly usage?: Usage; readonly providerOptions?: ProviderOptions } | undefined;
  readonly #drafts: Draft[] = [];
  readonly #byIndex = new Map<number, Draft>();
  #size = 0;

  /** Throws a `ModelError` for an event that reports an error or makes no sense, and `limit_exceeded` for too much. */
  take(event: ModelEvent): void {
    switch (event.t) {
      case 'block_start':
        this.#begin(event.index, event.block);
        break;
      case 'text_delta':
      case 'thinking_delta':
        this.#draft(event.index, event.t === 'text_delta' ? 'text' : 'thinking').text += this.#count(event.text);
        break;
      case 'signature_delta':
        this.#draft(event.index, 'thinking').signature += this.#count(event.text);
        break;
      case 'tool_args_delta':
        this.#draft(event.index, 'tool_call').text += this.#count(event.json);
        break;
      case 'block_stop': {
        const draft = this.#byIndex.get(event.index);
        if (draft && event.providerOptions) draft.providerOptions = event.providerOptions;
        break;
      }
      case 'message_stop':
        this.stop = { ...event, stopReason: stopReasonOf(event.stopReason) };
        break;
      case 'error':
        throw new ModelError(event);
      default:
    }
  }

  /** `undefined` if nothing was said. Unless `whole`, tool calls are left out: half a call must never run. */
  message(whole: boolean): Message | undefined {
    const { stopReason, providerOptions } = this.stop ?? {};
    const blocks = this.#drafts.flatMap(toBlocks).filter((block) => whole || !needsWholeReply(block));
    const isCut = stopReason === 'max_tokens' || stopReason === 'content_filter';
    const last = blocks.findLast((block) => !('text' in block) || block.text !== '');
    if (isCut && last?.t === 'tool_call') blocks.splice(blocks.lastIndexOf(last), 1);
    return blocks.length > 0 ? ownMessage({ role: 'assistant', blocks, providerOptions }, REPLY) : undefined;
  }

  #begin(index: number, start: BlockStart): Draft {
    const text = 'text' in start ? (start.text ?? '') : '';
    const signature = (start.t === 'thinking' && start.signature) || '';
    this.#size += 16 + ('data' in start ? start.data.length : 0);
    const draft = { start, text: this.#count(text), signature, providerOptions: start.providerOptions };
    this.#drafts.push(draft);
    this.#byIndex.set(index, draft);
    return draft;
  }

  #draft(index: number, type: 'text' | 'thinking' | 'tool_call'): Draft {
    const draft = this.#byIndex.get(index);
    if (draft?.start.t === type) return draft;
    if (!draft && type !== 'tool_call') return this.#begin(index, { t: type });
    throw senseless(`The client sent a delta for block ${index}, which is no ${type} block.`);
  }

  #count(text: string): string {
    if (typeof text !== 'string') throw senseless('The client sent a delta without its text.');
    this.#size += text.length;
    if (this.#size > MAX_VALUE_BYTES) throw tooLarge(REPLY);
    return text;
  }
}

function senseless(message: string): ModelError {
  return new ModelError({ kind: 'invalid_response', message });
}

/** A provider's own call is refused without its result, as ours is. */
function needsWholeReply(block: Block): boolean {
  return block.t === 'tool_call' || (block.t === 'opaque' && block.provider === AI_SDK_PART);
}

function toBlocks({ start, text, signature, providerOptions }: Draft): Block[] {
  switch (start.t) {
    case 'text':
    case 'thinking':
      if (!text && !signature && !providerOptions) return [];
      return [{ t: start.t, text, ...(signature && { signature }), providerOptions }];
    case 'tool_call': {
      const args = text ? parseToolArgs(text) : (start.args ?? {});
      return [{ t: 'tool_call', id: start.id, name: start.name, args, providerOptions }];
    }
    default:
      return [{ ...start, providerOptions }];
  }
}
