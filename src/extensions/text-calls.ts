import type { Parts } from '../host/parts.js';

export interface TextCalls {}

export function textCalls(_parts: Parts): TextCalls {
  return {};
}
