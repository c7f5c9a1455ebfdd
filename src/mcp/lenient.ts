import type { Transport } from '@modelcontextprotocol/client';
import { sdk } from './sdk.js';

/** Where a page of `tools/list` has its tools, unchecked. */
export const UNCHECKED_TOOLS = 'tansr/tools';

/**
 * The client refuses a whole list for one bad tool, and a whole result for one bad block, though the call has run.
 * This takes those out of its sight. The client must be connected to `transport` already.
 */
export function tolerateBadItems(transport: Transport): void {
  const deliver = transport.onmessage;
  transport.onmessage = (message, extra) => {
    if (!('result' in message)) return deliver?.(message, extra);
    const result = { ...message.result };
    if (Array.isArray(result.tools)) Object.assign(result, { tools: [], [UNCHECKED_TOOLS]: result.tools });
    if (Array.isArray(result.content)) {
      result.content = result.content.map((block: unknown) =>
        sdk.isSpecType.ContentBlock(block) ? block : { type: 'text', text: JSON.stringify(block) },
      );
    }
    return deliver?.({ ...message, result }, extra);
  };
}
