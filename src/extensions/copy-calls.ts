import type { Parts } from '../host/parts.js';

export interface CopyCalls {}

export function copyCalls(_parts: Parts): CopyCalls {
  return {};
}
