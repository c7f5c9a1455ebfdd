import { TansrSdkError } from '../errors.js';
import { MAX_VALUE_BYTES, tooLarge } from '../input/json.js';
import type { BlockStart, ModelEvent, StopReason, Usage } from '../model/client.js';
import { ownMessage, type Block, type Message } from '../model/messages.js';
import { parseToolArgs } from '../model/tool-args.js';

const REPLY = "The model's reply";

interface Draft {
  readonly start: BlockStart;
  /** The block's text, or a call's arguments. */
  text: string;
  signature: string;
}

/** Builds one assistant message from a model's events. */
export class Reply {
  /** Set when the model has said that the reply is whole. */
  stop: { readonly stopReason: StopReason; readonly usage?: Usage } | undefined;
  readonly #drafts: Draft[] = [];
  readonly #byIndex = new Map<number, Draft>();
  #size = 0;

  /** Throws for an event that reports an error, makes no sense, or makes the reply too large. */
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
      case 'message_stop':
        this.stop = event;
        break;
      case 'error':
        throw new TansrSdkError('model_error', event.message);
      default:
    }
  }

  /** `undefined` if nothing was said. Unless `whole`, tool calls are left out: half a call must never run. */
  message(whole: boolean): Message | undefined {
    const blocks = this.#drafts.flatMap((draft, index): Block[] => {
      const isCut = this.stop?.stopReason === 'max_tokens' && index === this.#drafts.length - 1;
      return draft.start.t === 'tool_call' && (!whole || isCut) ? [] : toBlocks(draft);
    });
    return blocks.length > 0 ? ownMessage({ role: 'assistant', blocks }, REPLY) : undefined;
  }

  #begin(index: number, start: BlockStart): Draft {
    const text = 'text' in start ? (start.text ?? '') : '';
    const draft = { start, text: this.#count(text), signature: (start.t === 'thinking' && start.signature) || '' };
    this.#size += 16 + (start.t === 'image' ? start.data.length : 0);
    this.#drafts.push(draft);
    this.#byIndex.set(index, draft);
    return draft;
  }

  #draft(index: number, type: 'text' | 'thinking' | 'tool_call'): Draft {
    const draft = this.#byIndex.get(index);
    if (draft?.start.t === type) return draft;
    if (!draft && type !== 'tool_call') return this.#begin(index, { t: type });
    throw new TansrSdkError('model_error', `The client sent a delta for block ${index}, which is no ${type} block.`);
  }

  #count(text: string): string {
    if (typeof text !== 'string') throw new TansrSdkError('model_error', 'The client sent a delta without its text.');
    this.#size += text.length;
    if (this.#size > MAX_VALUE_BYTES) throw tooLarge(REPLY);
    return text;
  }
}

function toBlocks({ start, text, signature }: Draft): Block[] {
  switch (start.t) {
    case 'text':
      return text ? [{ t: 'text', text }] : [];
    case 'thinking':
      return text || signature ? [{ t: 'thinking', text, signature: signature || undefined }] : [];
    case 'tool_call':
      return [
        { t: 'tool_call', id: start.id, name: start.name, args: text ? parseToolArgs(text) : (start.args ?? {}) },
      ];
    default:
      return [start];
  }
}
