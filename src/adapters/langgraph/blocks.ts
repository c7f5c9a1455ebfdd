import type { Block, FileBlock, ImageBlock, Json, Message, TextBlock } from '../../index.js';
import { isRecord } from './format.js';
import type { MessageLike } from './message-like.js';

const DATA_URL = /^data:([^;,]+);base64,/;

/** What a reader of the transcript should see of a message. It may be nothing. */
export function toMessage({ role, fields }: MessageLike): Message {
  const content = fields.content ?? fields.contentBlocks;
  const blocks = (Array.isArray(content) ? content : [content]).flatMap((part) => blockOf(part) ?? []);
  if (role === 'tool') {
    const result: Block = {
      t: 'tool_result',
      callId: textOf(fields.tool_call_id),
      content: typeof content === 'string' ? textOf(content) : blocks.filter(isToolContent),
      ...(fields.status === 'error' && { isError: true }),
    };
    return { role: 'user', blocks: [result] };
  }
  for (const call of Array.isArray(fields.tool_calls) ? fields.tool_calls.filter(isRecord) : []) {
    const { name, args, arguments: argsText } = isRecord(call.function) ? call.function : call;
    blocks.push({ t: 'tool_call', id: textOf(call.id), name: textOf(name), args: jsonOf(args ?? parsed(argsText)) });
  }
  return { role: role === 'ai' || role === 'assistant' ? 'assistant' : 'user', blocks };
}

/** What the blocks hold, and the rest of the message therefore leaves out. Stored data counts on this order. */
export function heldBy(blocks: readonly Block[]): Json[] {
  return blocks.flatMap((block): Json[] => {
    switch (block.t) {
      case 'text':
        return [block.text];
      case 'thinking':
        return [block.text, block.signature ?? ''];
      case 'image':
      case 'file':
        return [block.data, `data:${block.mime};base64,${block.data}`];
      case 'tool_call':
        return [block.id, block.name, block.args, JSON.stringify(block.args)];
      case 'tool_result':
        return [block.callId, ...(typeof block.content === 'string' ? [block.content] : heldBy(block.content))];
      case 'opaque':
        return [];
    }
  });
}

function blockOf(part: unknown): Block | undefined {
  if (!isRecord(part)) return textOf(part) ? { t: 'text', text: textOf(part) } : undefined;
  if (part.type === 'text' || part.type === 'text-plain') return blockOf(textOf(part.text));
  const thought = textOf(part.thinking ?? part.reasoning);
  const signature = textOf(part.signature);
  return thought ? { t: 'thinking', text: thought, ...(signature && { signature }) } : mediaOf(part);
}

/** LangChain's own shapes, old and new, and OpenAI's and Anthropic's. */
function mediaOf(part: Record<string, unknown>): ImageBlock | FileBlock | undefined {
  const inner = part.source ?? part.image_url ?? part.file ?? part;
  const source = isRecord(inner) ? inner : { url: inner };
  const url = textOf(source.url ?? source.file_data);
  const [head, mimeOfUrl] = DATA_URL.exec(url) ?? [];
  const mime = mimeOfUrl ?? textOf(source.mimeType ?? source.mime_type ?? source.media_type);
  const data = head ? url.slice(head.length) : textOf(source.data);
  if (!mime || !data || (source.source_type ?? source.type) === 'text') return undefined;
  return { t: mime.startsWith('image/') ? 'image' : 'file', mime, data };
}

function isToolContent(block: Block): block is TextBlock | ImageBlock | FileBlock {
  return block.t !== 'thinking';
}

function textOf(value: unknown): string {
  return typeof value === 'string' ? value.toWellFormed() : '';
}

/** As LangChain will read OpenAI's form of a call, so that both forms share their blocks. */
function parsed(argsText: unknown): unknown {
  try {
    return JSON.parse(textOf(argsText));
  } catch {
    return argsText;
  }
}

/** As a session will hold it. */
function jsonOf(value: unknown): Json {
  const json = JSON.stringify(value) ?? '{}';
  // `stringify` escapes the halves of surrogate pairs that stand alone, and no others.
  return JSON.parse(json.replace(/\\\\|\\ud[89a-f][\da-f]{2}/g, (it) => (it.length > 2 ? '\ufffd' : it))) as Json;
}
