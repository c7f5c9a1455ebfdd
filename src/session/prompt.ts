import { invalidOption } from '../input/options.js';
import { ownMessage, type FileBlock, type ImageBlock, type Message, type TextBlock } from '../model/messages.js';

export type Prompt = string | readonly (TextBlock | ImageBlock | FileBlock)[];

const CONTENT_TYPES: readonly unknown[] = ['text', 'image', 'file'];

export function toPromptMessage(prompt: Prompt, path: string): Message {
  const blocks: unknown = typeof prompt === 'string' ? [{ t: 'text', text: prompt }] : prompt;
  const isContent = (block: { t?: unknown } | undefined): boolean => CONTENT_TYPES.includes(block?.t);
  if (!Array.isArray(blocks) || prompt.length === 0 || !blocks.every(isContent)) {
    throw invalidOption(path, 'must be a non-empty string, or a non-empty array of text, image and file blocks');
  }
  return ownMessage({ role: 'user', blocks }, path);
}
