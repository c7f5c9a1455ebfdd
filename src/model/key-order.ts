import type { Json } from '../input/json.js';
import { isRecord } from '../input/options.js';
import type { ToolCallBlock } from './messages.js';
import { notesOf } from './provider-options.js';

/**
 * A store may give an object's keys back in any order, as `jsonb` does, and a request whose bytes change misses the
 * prompt cache. So keys are sent sorted, or else in the `order` that `keyOrderOf` took down when they were written.
 */
export function inKeyOrder<T extends Json | undefined>(value: T, order?: Json): T {
  const ranks = Array.isArray(order) ? (order as readonly Json[]) : [];
  let position = 0;
  const arrange = (item: unknown): unknown => {
    if (Array.isArray(item)) return item.map(arrange);
    if (!isRecord(item)) return item;
    const ranked = sortedKeys(item).map((key) => ({
      key,
      rank: Number(ranks[position++] ?? 0),
      field: arrange(item[key]),
    }));
    return Object.fromEntries(ranked.sort((a, b) => a.rank - b.rank).map(({ key, field }) => [key, field]));
  };
  return arrange(value) as T;
}

/** A call's arguments in the order that they were written in, if that was taken down. */
export function argsOf(call: ToolCallBlock): Json {
  const { keyOrder } = notesOf(call);
  return keyOrder === undefined ? call.args : inKeyOrder(call.args, keyOrder);
}

/**
 * Where each key stands in its object: numbers only, so that it holds no text. It is empty if all are sorted, and
 * `undefined` if no object has two.
 */
export function keyOrderOf(value: Json): number[] | undefined {
  const ranks: number[] = [];
  let isSorted = true;
  const visit = (item: unknown): void => {
    if (Array.isArray(item)) item.forEach(visit);
    if (!isRecord(item)) return;
    const places = new Map(definedKeys(item).map((key, place) => [key, place]));
    for (const [index, key] of sortedKeys(item).entries()) {
      ranks.push(places.get(key) ?? 0);
      isSorted &&= places.get(key) === index;
      visit(item[key]);
    }
  };
  visit(value);
  if (!isSorted) return ranks;
  return ranks.some((rank) => rank > 0) ? [] : undefined;
}

function definedKeys(item: Record<string, unknown>): string[] {
  return Object.keys(item).filter((key) => item[key] !== undefined);
}

function sortedKeys(item: Record<string, unknown>): string[] {
  return definedKeys(item).sort();
}
