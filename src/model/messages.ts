import { frozenJson, type Json } from '../input/json.js';
import {
  anything,
  boolean,
  invalidOption,
  isRecord,
  listOf,
  oneOf,
  record,
  text,
  type Rule,
} from '../input/options.js';

/** What a provider wants back with a message or a block, by provider name, in the AI SDK's shape. */
export type ProviderOptions = { readonly [provider: string]: { readonly [name: string]: Json | undefined } };

interface Annotated {
  readonly providerOptions?: ProviderOptions;
}

export interface TextBlock extends Annotated {
  readonly t: 'text';
  readonly text: string;
}

export interface ThinkingBlock extends Annotated {
  readonly t: 'thinking';
  readonly text: string;
  /** Anthropic's, from a `ModelClient` or an older version. Sent as `providerOptions.anthropic.signature`. */
  readonly signature?: string;
}

export interface ImageBlock extends Annotated {
  readonly t: 'image';
  readonly mime: string;
  /** Base64. */
  readonly data: string;
}

/** A PDF or the like. */
export interface FileBlock extends Annotated {
  readonly t: 'file';
  readonly mime: string;
  /** Base64. */
  readonly data: string;
  readonly name?: string;
}

export interface ToolCallBlock extends Annotated {
  readonly t: 'tool_call';
  /** Unique only within one round: real models reuse ids. */
  readonly id: string;
  readonly name: string;
  /** The parsed arguments, or the model's own text where that is not JSON. */
  readonly args: Json;
}

export type ToolContent = string | readonly (TextBlock | ImageBlock | FileBlock)[];

export interface ToolResultBlock extends Annotated {
  readonly t: 'tool_result';
  readonly callId: string;
  readonly content: ToolContent;
  readonly isError?: boolean;
}

/** Content that only `provider` understands. It is stored, and sent back to that provider alone. */
export interface OpaqueBlock extends Annotated {
  readonly t: 'opaque';
  readonly provider: string;
  readonly payload: Json;
}

/** The `provider` of an opaque block that holds a whole part of the AI SDK's, such as a call that the provider ran. */
export const AI_SDK_PART = 'ai-sdk';

export type Block = TextBlock | ThinkingBlock | ImageBlock | FileBlock | ToolCallBlock | ToolResultBlock | OpaqueBlock;

/** Tool results travel in a `user` message that follows the `assistant` message with their calls. */
export interface Message extends Annotated {
  readonly role: 'user' | 'assistant';
  readonly blocks: readonly Block[];
}

/** A message, its blocks and one block lie above a block's own JSON. */
const ENVELOPE_DEPTH = 3;

/** The sizes of the copies that `ownMessage` has made. They cannot change, so none is checked or copied twice. */
const owned = new WeakMap<Message, number>();

/** A checked, frozen, well-formed copy: what a session keeps, and may share with anyone. */
export function ownMessage(message: unknown, path: string): Message {
  if (owned.has(message as Message)) return message as Message;
  checkShape(message, path);
  const { value, sizeBytes } = frozenJson(message as Message, path, {
    wellFormed: true,
    envelopeDepth: ENVELOPE_DEPTH,
  });
  owned.set(value, sizeBytes);
  return value;
}

export function ownMessages(messages: unknown, path: string): Message[] {
  if (!Array.isArray(messages)) throw invalidOption(path, 'must be an array of messages');
  return Array.from(messages, (message, index) => ownMessage(message, `${path}[${index}]`));
}

/** Checks shape and limits, and gives about the message's size in bytes. */
export function checkMessage(message: unknown, path: string): number {
  return owned.get(ownMessage(message, path)) as number;
}

export function mediaBlock(mime: string, data: string): ImageBlock | FileBlock {
  return { t: mime.startsWith('image/') ? 'image' : 'file', mime, data };
}

export function textOf(blocks: readonly Block[]): string {
  return blocks.map((block) => (block.t === 'text' ? block.text : '')).join('');
}

export function toolCallsOf(message: Message): ToolCallBlock[] {
  return message.blocks.filter((block) => block.t === 'tool_call');
}

/** Whether a person said this, so that a turn starts here. */
export function isPrompt(message: Message): boolean {
  return message.role === 'user' && !message.blocks.some(answersCall);
}

/** Whether this is a call's result, or the AI SDK's answer to a request to approve one. */
export function answersCall(block: Block): boolean {
  if (block.t !== 'opaque' || block.provider !== AI_SDK_PART) return block.t === 'tool_result';
  return isRecord(block.payload) && block.payload.type === 'tool-approval-response';
}

/** The outline of `ProviderOptions`. Whether its values are JSON is checked where they are copied. */
const providerOptionsRule: Rule = (value, path) => {
  record(value, path);
  for (const [name, options] of Object.entries(value as object)) optionalRecord(options, `${path}.${name}`);
};

const optional =
  (check: Rule): Rule =>
  (value, path) => {
    if (value !== undefined) check(value, path);
  };

const optionalRecord = optional(record);

const present: Rule = (value, path) => {
  if (value === undefined) throw invalidOption(path, 'is required');
};

function blockOf(...types: Block['t'][]): Rule {
  const checkType = oneOf(...types);
  return (block, path) => {
    if (!isRecord(block)) throw invalidOption(path, 'must be a block');
    checkType(block.t, `${path}.t`);
    const fields = BLOCK_FIELDS[block.t as Block['t']];
    for (const name in fields) (fields[name] ?? anything)(block[name], `${path}.${name}`);
    checkProviderOptions(block, path);
  };
}

function checkProviderOptions({ providerOptions }: Record<string, unknown>, path: string): void {
  if (providerOptions !== undefined) providerOptionsRule(providerOptions, `${path}.providerOptions`);
}

const contentBlocks = listOf(blockOf('text', 'image', 'file'));

const BLOCK_FIELDS: Record<Block['t'], Record<string, Rule>> = {
  text: { text },
  thinking: { text, signature: optional(text) },
  image: { mime: text, data: text },
  file: { mime: text, data: text, name: optional(text) },
  tool_call: { id: text, name: text, args: present },
  tool_result: {
    callId: text,
    content: (value, path) => (typeof value === 'string' ? undefined : contentBlocks(value, path)),
    isError: optional(boolean),
  },
  opaque: { provider: text, payload: present },
};

const checkRole = oneOf('user', 'assistant');
const checkBlocks = listOf(blockOf('text', 'thinking', 'image', 'file', 'tool_call', 'tool_result', 'opaque'));

function checkShape(message: unknown, path: string): void {
  if (!isRecord(message)) throw invalidOption(path, 'must be a message: { role, blocks }');
  checkRole(message.role, `${path}.role`);
  checkBlocks(message.blocks, `${path}.blocks`);
  checkProviderOptions(message, path);
}
