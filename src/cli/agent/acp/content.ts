import { unescape } from 'node:querystring';
import type { ContentBlock } from '@agentclientprotocol/sdk';
import { TansrSdkError, type FileBlock, type ImageBlock, type TextBlock, type ToolContent } from '../../../index.js';

/** One block of a client's prompt, as the model gets it. */
export function fromAcpContent(block: ContentBlock): TextBlock | ImageBlock | FileBlock {
  if (block.type === 'text') return { t: 'text', text: block.text };
  if (block.type === 'image') return { t: 'image', mime: block.mimeType, data: block.data };
  if (block.type === 'resource_link') return { t: 'text', text: `\nAttached: ${JSON.stringify(block.uri)}\n` };
  if (block.type === 'resource') {
    const { resource } = block;
    if ('text' in resource) {
      return { t: 'text', text: `\nContents of ${JSON.stringify(resource.uri)}:\n${fenced(resource.text)}\n` };
    }
    if (resource.mimeType?.startsWith('image/')) return { t: 'image', mime: resource.mimeType, data: resource.blob };
    const name = unescape(resource.uri.split('/').at(-1) ?? '');
    return {
      t: 'file',
      mime: resource.mimeType || 'application/octet-stream',
      data: resource.blob,
      ...(name && { name }),
    };
  }
  throw new TansrSdkError('invalid_options', 'The prompt holds audio. Send only text, images, files and links.');
}

export function toAcpContent(block: TextBlock | ImageBlock | FileBlock): ContentBlock {
  if (block.t === 'file') {
    // The protocol wants a URI, and only the file's name is stored.
    const uri = `attachment:///${encodeURIComponent((block.name ?? 'file').toWellFormed())}`;
    return { type: 'resource', resource: { uri, mimeType: block.mime, blob: block.data } };
  }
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
