import { createHash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import type { FileBlock, ImageBlock, TextBlock } from '../model/messages.js';
import type { ToolOutput } from '../tools/tool.js';

/** A name that model APIs would refuse, or that another pair could spell too, ends in a digest of the pair. */
export function toolName(server: string, tool: string): string {
  const name = `mcp__${server}__${tool}`;
  if (/^[\w-]{1,64}$/.test(name) && !/__|_$/.test(server)) return name;
  const digest = createHash('sha256')
    .update(JSON.stringify([server, tool]))
    .digest('hex');
  return `${name.replace(/[^\w-]/g, '_').slice(0, 53)}_${digest.slice(0, 10)}`;
}

export function toOutput({ content, structuredContent, isError = false }: CallToolResult): ToolOutput {
  const blocks = content.map(toBlock);
  if (structuredContent !== undefined && !repeats(structuredContent, content)) {
    blocks.push({ t: 'text', text: JSON.stringify(structuredContent) });
  }
  const texts = blocks.flatMap((block) => (block.t === 'text' ? block.text : []));
  return { content: texts.length === blocks.length ? texts.join('\n') : blocks, isError };
}

function toBlock(block: ContentBlock): TextBlock | ImageBlock | FileBlock {
  if (block.type === 'text') return { t: 'text', text: block.text };
  if (block.type === 'image' || block.type === 'audio') return toBinary(block.mimeType, block.data);
  if (block.type === 'resource' && 'blob' in block.resource) {
    const { mimeType, blob, uri } = block.resource;
    return toBinary(mimeType, blob, uri.startsWith('data:') ? undefined : uri.split(/[?#]/)[0]?.split('/').at(-1));
  }
  return { t: 'text', text: JSON.stringify(block) };
}

function toBinary(mimeType: string | undefined, data: string, name?: string): ImageBlock | FileBlock {
  const mime = mimeType?.toLowerCase() || 'application/octet-stream';
  return mime.startsWith('image/') ? { t: 'image', mime, data } : { t: 'file', mime, data, ...(name && { name }) };
}

/** Most servers give the same thing twice, bare or under `result` or `content`. The model pays for it once. */
function repeats(structured: unknown, content: readonly ContentBlock[]): boolean {
  const values = content.flatMap((block) => (block.type === 'text' ? [block.text, parsed(block.text)] : []));
  const forms = [...values, content];
  const fields = typeof structured === 'object' && structured !== null ? Object.entries(structured) : [];
  const [key, wrapped] = fields.length === 1 ? (fields[0] ?? []) : [];
  const meanings = key === 'result' || key === 'content' ? [structured, wrapped] : [structured];
  return meanings.some((meaning) => forms.some((form) => isDeepStrictEqual(form, meaning)));
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
