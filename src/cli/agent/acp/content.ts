import type { ContentBlock } from '@agentclientprotocol/sdk';
import type { FileBlock, ImageBlock, TextBlock, ToolContent } from '../../../index.js';
import { invalidOption } from '../../../input/options.js';

/** One block of a client's prompt, as the model gets it. */
export function fromAcpContent(block: ContentBlock): TextBlock | ImageBlock {
  if (block.type === 'text') return { t: 'text', text: block.text };
  if (block.type === 'image') return { t: 'image', mime: block.mimeType, data: block.data };
  if (block.type === 'resource_link') return { t: 'text', text: `\nAttached: ${JSON.stringify(block.uri)}\n` };
  if (block.type === 'resource') {
    const { resource } = block;
    if ('text' in resource) {
      return { t: 'text', text: `\nContents of ${JSON.stringify(resource.uri)}:\n${fenced(resource.text)}\n` };
    }
    if (resource.mimeType?.startsWith('image/')) return { t: 'image', mime: resource.mimeType, data: resource.blob };
  }
  throw invalidOption('The prompt', 'holds audio or a binary file. Send only text, images and links');
}

export function toAcpContent(block: TextBlock | ImageBlock | FileBlock): ContentBlock {
  if (block.t === 'file') return { type: 'text', text: `[${block.name ?? 'A file'}, ${block.mime}]` };
  return block.t === 'text'
    ? { type: 'text', text: block.text }
    : { type: 'image', mimeType: block.mime, data: block.data };
}

export function toAcpToolContent(content: ToolContent): { type: 'content'; content: ContentBlock }[] {
  const blocks = typeof content === 'string' ? [{ t: 'text', text: content } as const] : content;
  return blocks.map((block) => ({ type: 'content', content: toAcpContent(block) }));
}

/** The fence is longer than any inside the text, so that a file cannot end its own quotation. */
function fenced(text: string): string {
  let longest = 2;
  for (const [run] of text.matchAll(/`{3,}/g)) longest = Math.max(longest, run.length);
  const fence = '`'.repeat(longest + 1);
  return `${fence}\n${text}\n${fence}`;
}
