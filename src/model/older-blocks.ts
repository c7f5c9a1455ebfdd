import { isRecord } from '../input/options.js';
import type { Block, Message } from './messages.js';
import { mergeOptions } from './provider-options.js';

/**
 * A reply with its signatures in `providerOptions`. Format 1 kept Anthropic's in a thinking block's `signature`, and
 * redacted thinking and a call's signature in opaque blocks.
 */
export function withCurrentBlocks(message: Message): Message {
  if (!message.blocks.some((block) => block.t === 'opaque' || 'signature' in block)) return message;
  const blocks: Block[] = [];
  for (const block of message.blocks) {
    const last = blocks.at(-1);
    const { redactedData, thoughtSignature } = block.t === 'opaque' && isRecord(block.payload) ? block.payload : {};
    if (block.t === 'thinking' && block.signature) {
      const providerOptions = mergeOptions({ anthropic: { signature: block.signature } }, block.providerOptions);
      blocks.push({ t: 'thinking', text: block.text, providerOptions });
    } else if (typeof redactedData === 'string') {
      blocks.push({ t: 'thinking', text: '', providerOptions: { anthropic: { redactedData } } });
    } else if (typeof thoughtSignature === 'string' && block.t === 'opaque' && last?.t === 'tool_call') {
      const [name = ''] = block.provider.split('.');
      blocks[blocks.length - 1] = { ...last, providerOptions: { [name]: { thoughtSignature } } };
    } else blocks.push(block);
  }
  return { ...message, blocks };
}
