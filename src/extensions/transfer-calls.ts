import type { Parts } from '../host/parts.js';

export interface TransferCalls {}

export function transferCalls(_parts: Parts): TransferCalls {
  return {};
}
