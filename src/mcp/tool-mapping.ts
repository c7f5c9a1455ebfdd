import { createHash } from 'node:crypto';
import type { CallToolResult } from '@modelcontextprotocol/client';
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
  if (content.length === 0) return { content: JSON.stringify(structuredContent) ?? '', isError };
  const blocks = content.map((block) => {
    if (block.type === 'image') return { t: 'image' as const, mime: block.mimeType, data: block.data };
    if (block.type === 'text') return { t: 'text' as const, text: block.text };
    const binary = block.type === 'audio' || (block.type === 'resource' && 'blob' in block.resource);
    return { t: 'text' as const, text: binary ? `[binary ${block.type} left out]` : JSON.stringify(block) };
  });
  return {
    content: blocks.every(({ t }) => t === 'text') ? blocks.map(({ text }) => text).join('\n') : blocks,
    isError,
  };
}
