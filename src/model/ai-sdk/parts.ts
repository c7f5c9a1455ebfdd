import type {
  LanguageModelV4FilePart,
  LanguageModelV4Message,
  SharedV4FileData,
  SharedV4ProviderOptions,
} from '@ai-sdk/provider';
import { isRecord } from '../../input/options.js';
import { inKeyOrder } from '../key-order.js';
import {
  AI_SDK_PART,
  type Block,
  type FileBlock,
  type ImageBlock,
  type OpaqueBlock,
  type ProviderOptions,
  type ThinkingBlock,
  type ToolCallBlock,
} from '../messages.js';
import { notesOf, withoutNotes } from '../provider-options.js';
import { isGeneric, type Target } from './target.js';

type ReplyPart = Extract<LanguageModelV4Message, { role: 'assistant' }>['content'][number];
type Sent = { providerOptions?: SharedV4ProviderOptions };

/** What `target` is sent of one block of a reply, other than a call of ours. */
export function replyParts(block: Block, target: Target, hasCalls: boolean): ReplyPart[] {
  const options = sentOptions(block.providerOptions);
  switch (block.t) {
    case 'text':
      // Blank text is refused by many, so only its writer gets it back. A signature may hang on it.
      return block.text.trim() !== '' || isFrom(block, target) ? [{ type: 'text', text: block.text, ...options }] : [];
    case 'thinking':
      return wantsThinking(block, target, hasCalls) ? [{ type: 'reasoning', text: block.text, ...options }] : [];
    case 'image':
    case 'file':
      return isFrom(block, target) ? [filePart(block, target)] : [];
    case 'opaque':
      return keptParts(block, target);
    default:
      return [];
  }
}

/** Whether this block alone makes a reply worth sending. Thinking that led to nothing is refused. */
export function isSaid(block: Block, target: Target): boolean {
  if (block.t === 'text') return block.text.trim() !== '';
  return block.t !== 'thinking' && replyParts(block, target, false).length > 0;
}

export function filePart(block: ImageBlock | FileBlock, target: Target): LanguageModelV4FilePart {
  const name = block.t === 'file' && block.name !== undefined ? { filename: block.name } : {};
  const data = dataFor(target, block.data);
  return { type: 'file', mediaType: block.mime, data, ...name, ...sentOptions(block.providerOptions) };
}

export function sentOptions(options: ProviderOptions | undefined): Sent {
  const sent = withoutNotes(options);
  return sent ? { providerOptions: inKeyOrder(sent) as SharedV4ProviderOptions } : {};
}

export function callOptions(call: ToolCallBlock, { model, dialect }: Target): Sent {
  if (!call.providerOptions || dialect !== 'compatible') return sentOptions(call.providerOptions);
  // The compatible package gives Gemini's signature under the provider's name, and sends whatever is under `google`.
  const { google: _foreign, ...rest } = call.providerOptions;
  const own = Object.entries(call.providerOptions).find(
    ([name, it]) => it.thoughtSignature && isNameOf(model.provider, name),
  );
  return sentOptions(own ? { ...rest, google: own[1] } : rest);
}

/** Whether `target`'s provider wrote this: as we noted, or else by the names on what it attached. */
export function isFrom(block: Block, { model }: Target): boolean {
  const { provider } = notesOf(block);
  if (provider !== undefined) return provider === model.provider;
  return Object.keys(withoutNotes(block.providerOptions) ?? {}).some((name) => isNameOf(model.provider, name));
}

/** A package files its options under a part of its name, as `amazon-bedrock` does under `bedrock`. */
function isNameOf(provider: string, name: string): boolean {
  const plain = (words: string): string => words.toLowerCase().replace(/[^a-z\d]/g, '');
  return plain(provider).includes(plain(name));
}

function wantsThinking(block: ThinkingBlock, target: Target, hasCalls: boolean): boolean {
  const { provider, fields } = notesOf(block);
  // With `fields` it travels on the message instead: see reasoning-fields.ts.
  if (provider !== undefined) return isFrom(block, target) && !(fields && isGeneric(target.model));
  // Nothing says who wrote it. Compatible reasoning models need theirs back beside a call.
  if (!withoutNotes(block.providerOptions)) return target.dialect === 'compatible' && hasCalls;
  // Other packages pick out what their provider signed. These would send anyone's text.
  return target.dialect !== 'compatible' || isFrom(block, target);
}

function keptParts(block: OpaqueBlock, target: Target): ReplyPart[] {
  if (block.provider !== AI_SDK_PART || !isRecord(block.payload) || !isFrom(block, target)) return [];
  const part = inKeyOrder(block.payload, notesOf(block).keyOrder);
  return [{ ...part, ...(typeof part.data === 'string' && { data: dataFor(target, part.data) }) } as ReplyPart];
}

/** Before version 4, the data stood by itself. */
function dataFor({ version }: Target, base64: string): SharedV4FileData {
  return version === 'v4' ? { type: 'data', data: base64 } : (base64 as unknown as SharedV4FileData);
}
