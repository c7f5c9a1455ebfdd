import type { Json } from '../../input/json.js';
import { argsOf } from '../key-order.js';
import { textOf, type Block, type ToolCallBlock, type ToolResultBlock } from '../messages.js';
import { withoutNotes } from '../provider-options.js';
import type { Places } from './json-paths.js';
import { dataUrlOf, findMedia } from './media.js';
import { plainOf, type Plain } from './plain-part.js';
import { keepRemainder, opaqueOf, optionsAt, restore, restoreOpaque } from './remainder.js';
import { textAt, type Fields } from './transcript.js';

/* One part of the AI SDK's `UIMessage` as blocks, and back. A tool part is a call and, once it has ended, a result. */

const PROVIDER = 'ai-sdk-ui';
const CALL_PLACES = { id: ['toolCallId'], args: ['input'], callOptions: ['callProviderMetadata'] };

export function readUiPart(given: unknown, path: string, isReply: boolean): { block: Block; result?: ToolResultBlock } {
  const part = plainOf(given, path);
  const { json } = part;
  const type = textAt(json.type, `${path}.type`);
  // A call that the provider ran is not ours to answer. Version 4's `tool-invocation` has another shape.
  const isTool = (type === 'dynamic-tool' || type.startsWith('tool-')) && typeof json.toolCallId === 'string';
  if (isTool && isReply && !json.providerExecuted) return readTool(part, path);
  const isText = type === 'text' || type === 'reasoning';
  const reading = isText
    ? {
        block: { t: type === 'text' ? type : 'thinking', text: textAt(json.text, `${path}.text`) } as const,
        places: { text: ['text'] },
      }
    : type === 'file' && findMedia(json, [['url']], undefined, json.filename);
  if (!reading) return { block: opaqueOf('ui', PROVIDER, part) };
  const block: Block = { ...reading.block, ...optionsAt(json.providerMetadata) };
  const places = { ...reading.places, options: ['providerMetadata'] };
  return { block: keepRemainder('ui', block, part, { places, usual: usualPart(block) }) };
}

/** `undefined` for an opaque block of another format. */
export function writeUiPart(block: Block): Fields | undefined {
  if (block.t !== 'opaque') return restore('ui', block) ?? usualPart(block);
  return block.provider === PROVIDER ? (restoreOpaque('ui', block) as Fields) : undefined;
}

export function writeToolPart(call: ToolCallBlock, result: ToolResultBlock | undefined): Fields {
  return restore('ui', result ?? call, valuesOf(call)) ?? usualToolPart(call, result);
}

/** The remainder goes with the result if there is one, so that it never speaks of an output that was rewound. */
function readTool(part: Plain, path: string): { block: Block; result?: ToolResultBlock } {
  const { type, toolName, toolCallId, input, callProviderMetadata } = part.json;
  const name = type === 'dynamic-tool' ? textAt(toolName, `${path}.toolName`) : String(type).slice('tool-'.length);
  const args = (input === undefined ? {} : input) as Json;
  const call: ToolCallBlock = {
    t: 'tool_call',
    id: String(toolCallId),
    name,
    args,
    ...optionsAt(callProviderMetadata),
  };
  const result = resultOf(part.json, call.id);
  const output: Places = result?.isError ? { content: ['errorText'] } : { content: ['output'], json: ['output'] };
  const keeping = {
    places: { ...CALL_PLACES, ...(result && output) },
    usual: result && usualToolPart(call, result),
    extras: valuesOf(call),
  };
  if (!result) return { block: keepRemainder('ui', call, part, keeping) };
  return { block: call, result: keepRemainder('ui', result, part, keeping) };
}

function resultOf({ state, output, errorText }: Fields, callId: string): ToolResultBlock | undefined {
  const result = { t: 'tool_result', callId } as const;
  if (state === 'output-denied') return { ...result, content: 'The call was denied.', isError: true };
  if (state === 'output-error')
    return { ...result, content: typeof errorText === 'string' ? errorText : '', isError: true };
  if (state !== 'output-available') return undefined;
  return { ...result, content: typeof output === 'string' ? output : JSON.stringify(output ?? null) };
}

function valuesOf(call: ToolCallBlock): { id: string; args: Json; callOptions: unknown } {
  return { id: call.id, args: argsOf(call), callOptions: withoutNotes(call.providerOptions) };
}

function usualToolPart(call: ToolCallBlock, result: ToolResultBlock | undefined): Fields {
  const { id, args, callOptions } = valuesOf(call);
  const part = {
    type: `tool-${call.name}`,
    toolCallId: id,
    input: args,
    ...(callOptions !== undefined && { callProviderMetadata: callOptions }),
  };
  if (!result) return { ...part, state: 'input-available' };
  const text = typeof result.content === 'string' ? result.content : textOf(result.content);
  return {
    ...part,
    ...(result.isError ? { state: 'output-error', errorText: text } : { state: 'output-available', output: text }),
  };
}

function usualPart(block: Block): Fields | undefined {
  const providerMetadata = withoutNotes(block.providerOptions);
  const options = providerMetadata && { providerMetadata };
  if ('text' in block) return { type: block.t === 'text' ? 'text' : 'reasoning', text: block.text, ...options };
  if (!('data' in block)) return undefined;
  return {
    type: 'file',
    mediaType: block.mime,
    url: dataUrlOf(block),
    ...('name' in block && { filename: block.name }),
    ...options,
  };
}
