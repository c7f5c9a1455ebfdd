import type { Block, Message, TextBlock } from '../../model/messages.js';
import { stringifyToolArgs } from '../../model/tool-args.js';
import { isMedia, noteFor, type Media } from './media.js';

const SUMMARY_HEADING = 'Summary of the earlier conversation:\n\n';

export function said(role: Message['role'], text: string): Message {
  return { role, blocks: [{ t: 'text', text }] };
}

export function summaryMessage(summary: string): Message {
  return said('user', SUMMARY_HEADING + summary);
}

export function isSummary({ blocks: [first] }: Message): boolean {
  return first?.t === 'text' && first.text.startsWith(SUMMARY_HEADING);
}

/** A block as a paragraph of a transcript. Empty for what only a provider reads. */
export function paragraphOf(block: Block, role: Message['role']): string {
  if (block.t === 'tool_call')
    return `Assistant called the tool ${block.name} with ${stringifyToolArgs(block.args)}\n\n`;
  if (block.t === 'tool_result') {
    const text = typeof block.content === 'string' ? block.content : block.content.map(wordsOf).join('\n');
    return `${block.isError ? 'Tool error' : 'Tool result'}: ${text}\n\n`;
  }
  const text = block.t === 'text' || isMedia(block) ? wordsOf(block) : '';
  return text.trim() && `${role === 'user' ? 'User' : 'Assistant'}: ${text}\n\n`;
}

/** Keeps the start and the end, where errors and totals are, and says what is missing. */
export function cutText(text: string, length: number): string {
  if (text.length <= length) return text;
  const tail = Math.floor(length / 4);
  const note = `\n[${text.length - length} characters are left out here: the whole is too long for your context.]\n`;
  return (text.slice(0, length - tail) + note + text.slice(text.length - tail)).toWellFormed();
}

function wordsOf(block: TextBlock | Media): string {
  return (block.t === 'text' ? block : noteFor(block)).text;
}
