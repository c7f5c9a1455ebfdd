import type { Json } from '../../input/json.js';
import { isRecord } from '../../input/options.js';
import { argsOf } from '../key-order.js';
import type { Block, ProviderOptions } from '../messages.js';
import { notesOf, withNotes, withoutNotes } from '../provider-options.js';
import { stringifyToolArgs } from '../tool-args.js';
import { isSameJson, valueAt, withValueAt, type Path, type Places } from './json-paths.js';
import { dataUrlOf } from './media.js';
import { revived, type Plain } from './plain-part.js';

/*
 * A foreign part is stored as a block and a remainder: the part with holes where the block holds the value, and what
 * fills each hole. So nothing is lost, no text is stored twice, and a change to the block shows in the part.
 */

/** The name under which a format keeps its remainders in a block's notes. */
export type Format = 'model' | 'ui' | 'responses' | 'anthropic';

/** What a block's own fields do not give, such as its parts in this format. */
export type Extras = { readonly [value: string]: unknown };

interface Remainder {
  readonly rest: Json;
  readonly holes?: Places;
  readonly revive?: Plain['revive'];
}

/** `block`, with all else that is needed to write `part` again. If `usual` is that part already, nothing is. */
export function keepRemainder<B extends Block>(
  format: Format,
  block: B,
  part: Plain,
  { places, usual, extras }: { places: Places; usual?: unknown; extras?: Extras },
): B {
  if (!part.revive && isSameJson(usual, part.json)) return block;
  let rest: unknown = part.json;
  const holes: Record<string, Path> = {};
  for (const [name, path] of Object.entries(places)) {
    const found = valueAt(rest, path);
    if (found === undefined || !isSameJson(found, valueOf(block, name, extras))) continue;
    rest = withValueAt(rest, path, undefined);
    holes[name] = path;
  }
  return annotated(block, { [format]: { rest: rest as Json, holes, revive: part.revive } });
}

/** The part that `block` was read from, if that was in this format and left a remainder. */
export function restore(format: Format, block: Block, extras?: Extras): Record<string, unknown> | undefined {
  const note = notesOf(block)[format];
  if (!isRecord(note) || !isRecord(note.rest)) return undefined;
  const { rest, holes = {}, revive } = note as unknown as Remainder;
  let part: unknown = rest;
  for (const [name, path] of Object.entries(holes)) part = withValueAt(part, path, valueOf(block, name, extras));
  return revived(part, revive) as Record<string, unknown>;
}

/** A part that has no block, whole. */
export function opaqueOf(format: Format, provider: string, { json, revive }: Plain): Block {
  return annotated<Block>({ t: 'opaque', provider, payload: json as Json }, { [format]: revive && { revive } });
}

export function restoreOpaque(format: Format, block: Block & { t: 'opaque' }): unknown {
  return revived(block.payload, (notesOf(block)[format] as Partial<Remainder> | undefined)?.revive);
}

export function annotated<T extends { readonly providerOptions?: ProviderOptions }>(
  item: T,
  notes: Parameters<typeof withNotes>[1],
): T {
  const providerOptions = withNotes(item.providerOptions, notes);
  return providerOptions ? { ...item, providerOptions } : item;
}

/** What can be spread into a block of a foreign `providerOptions`. Anything else there stays in the remainder. */
export function optionsAt(value: unknown): { providerOptions?: ProviderOptions } {
  if (!isRecord(value) || !Object.values(value).every(isRecord)) return {};
  const providerOptions = withoutNotes(value as ProviderOptions);
  return providerOptions && Object.keys(providerOptions).length > 0 ? { providerOptions } : {};
}

function valueOf(block: Block, name: string, extras: Extras = {}): unknown {
  if (Object.hasOwn(extras, name)) return extras[name];
  if (name === 'options') return withoutNotes(block.providerOptions);
  if (name === 'dataUrl' && 'data' in block) return dataUrlOf(block);
  if (name === 'json' && block.t === 'tool_result') return parsed(block.content);
  if (block.t !== 'tool_call' || !name.startsWith('args')) return valueAt(block, [name]);
  const args = argsOf(block);
  // The three ways in which models space their JSON.
  if (name === 'argsText') return stringifyToolArgs(args);
  if (name === 'argsIndented') return JSON.stringify(args, undefined, 2);
  if (name === 'argsSpaced')
    return JSON.stringify(args, undefined, '\t').replace(/(,?)\n\t*/g, (_, comma) => comma && ', ');
  return args;
}

/** A redaction may leave text that is JSON no longer. */
function parsed(content: unknown): unknown {
  try {
    return typeof content === 'string' ? JSON.parse(content) : content;
  } catch {
    return content;
  }
}
