import type { Block, Message, ToolContent, ToolResultBlock } from '../../model/messages.js';
import { stringifyToolArgs } from '../../model/tool-args.js';
import type { Adjustment } from './adjustment.js';
import { isMedia, isOdd, isUnusable, noteFor, withTrueType } from './media.js';
import type { Refused } from './notes.js';
import { cutText, paragraphOf, said } from './plain-text.js';

// Each function gives back the very message that it was given if there is nothing to change.

const TOOL_NAME = /^[\w-]{1,64}$/;
const WITHHELD = '[Left out: this could not be sent to you.]';
const REFUSED = '[A message is left out here: it was refused, and not answered.]';

/** What every provider wants, at no loss. */
export function tidied(message: Message): Message {
  return mapBlocks(message, (block) => {
    if (block.t === 'image') return withTrueType(block);
    if (block.t === 'tool_call' && !TOOL_NAME.test(block.name)) {
      return { ...block, name: block.name.replace(/[^\w-]/g, '_').slice(0, 64) || 'tool' };
    }
    const isSilentError = block.t === 'tool_result' && block.isError && block.content.length === 0;
    return isSilentError ? { ...block, content: 'The tool failed.' } : block;
  });
}

/** Only in tools' results: a prompt goes as it was written, so that its sender hears of a refusal. */
export function withoutUnusableImages(message: Message): Message {
  if (message.blocks[0]?.t !== 'tool_result') return message;
  return mapBlocks(message, (block) => (block.t === 'image' && isUnusable(block) ? noteFor(block) : block));
}

export function asRefused(prompt: Message, refused: Refused): Message {
  return refused === 'media' ? withoutMedia(prompt) : said('user', REFUSED);
}

export function adjusted(message: Message, { kind, length = Infinity }: Adjustment): Message {
  switch (kind) {
    case 'signatures':
      return mapBlocks(message, (block) => (isSigned(block) ? undefined : block));
    case 'reasoning':
      return mapBlocks(withoutOptions(message), (block) =>
        block.t === 'thinking' || block.t === 'opaque' ? undefined : withoutOptions(block),
      );
    case 'oddMedia':
      return mapBlocks(message, (block) => (isMedia(block) && isOdd(block) ? noteFor(block) : block));
    case 'media':
      return withoutMedia(message);
    case 'cut':
      return mapBlocks(message, (block) => cut(block, length));
    case 'text':
      return flattened(message);
    case 'withheld':
      return withheld(message);
    default:
      return message;
  }
}

/** In characters, as far as `cut` can shorten it. */
export function cuttableLength(block: Block): number {
  if (block.t === 'text' || block.t === 'thinking') return block.text.length;
  if (block.t === 'tool_call') return stringifyToolArgs(block.args).length;
  if (block.t === 'opaque') return JSON.stringify(block.payload).length;
  return block.t === 'tool_result' ? textIn(block.content).length : 0;
}

function cut(block: Block, length: number): Block | undefined {
  if (cuttableLength(block) <= length) return block;
  if (block.t === 'text') return { t: 'text', text: cutText(block.text, length) };
  if (block.t === 'tool_call') return { ...block, args: { cut: cutText(stringifyToolArgs(block.args), length) } };
  // Part of a provider's own block would not match its signature.
  if (block.t !== 'tool_result') return undefined;
  const text = cutText(textIn(block.content), length);
  const media = typeof block.content === 'string' ? [] : block.content.filter(isMedia);
  return withContent(block, media.length > 0 ? [{ t: 'text', text }, ...media] : text);
}

function flattened({ role, blocks }: Message): Message {
  const text = blocks.map((block) => paragraphOf(block, role)).join('');
  return text ? said('user', text) : { role, blocks: [] };
}

/** Results keep their places, since their calls lie before the range. */
function withheld(message: Message): Message {
  const results = message.blocks.filter((block) => block.t === 'tool_result');
  if (results.length === 0) return said('user', WITHHELD);
  return { role: 'user', blocks: results.map((result) => withContent(result, WITHHELD)) };
}

function withoutMedia(message: Message): Message {
  return mapBlocks(message, (block) => (isMedia(block) ? noteFor(block) : block));
}

/** Claude's thinking, by any route. Other providers' signatures are not bound to what precedes them. */
function isSigned(block: Block): boolean {
  if (block.t === 'opaque') return Object.hasOwn(Object(block.payload), 'redactedData');
  if (block.t !== 'thinking') return false;
  const options = Object.values(block.providerOptions ?? {});
  return Boolean(block.signature) || options.some((it) => it?.signature ?? it?.redactedData);
}

function withoutOptions<T extends Block | Message>(value: T): T {
  if (!value.providerOptions) return value;
  const { providerOptions: _options, ...rest } = value;
  return rest as T;
}

/** A result's `providerOptions` may describe its old content. */
function withContent(result: ToolResultBlock, content: ToolContent): ToolResultBlock {
  return { ...withoutOptions(result), content };
}

function textIn(content: ToolContent): string {
  if (typeof content === 'string') return content;
  return content.flatMap((block) => (block.t === 'text' ? [block.text] : [])).join('\n');
}

/** Over the message's blocks and those inside its results. `undefined` leaves a block out. */
function mapBlocks(message: Message, change: (block: Block) => Block | undefined): Message {
  const blocks = mapList(message.blocks, change);
  return blocks === message.blocks ? message : { ...message, blocks };
}

function mapList(blocks: readonly Block[], change: (block: Block) => Block | undefined): readonly Block[] {
  const changed = blocks.map((given) => {
    const block = change(given);
    if (
      block?.t !== 'tool_result' ||
      typeof block.content === 'string' ||
      block.content !== (given as ToolResultBlock).content
    )
      return block;
    const content = mapList(block.content, change) as ToolContent;
    return content === block.content ? block : { ...block, content };
  });
  return changed.every((block, index) => block === blocks[index]) ? blocks : changed.filter((it) => it !== undefined);
}
