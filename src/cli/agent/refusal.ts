import type { TurnResult } from '../../index.js';

/** Providers refuse in two ways: with a reply that stops short, or with an error. */
export function isRefusal({ stopReason, error }: Pick<TurnResult, 'stopReason' | 'error'>): boolean {
  return stopReason === 'content_filter' || error?.kind === 'content_filtered';
}
