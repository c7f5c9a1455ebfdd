/*
 * A thread is a list of entries, which refer by number to names, to literals and to earlier entries. Names are the
 * program's words: ids, namespaces, channels and nodes. Literals are the strings, numbers and keys of the app's data.
 * `redact` changes only literals and blocks, and so can break no reference.
 */

export const FORMAT = 1;

/** The first item of an entry. */
export const Entry = {
  /** `packed` */
  value: 0,
  /** `class name | null, place of its blocks in the history | null, packed fields` */
  message: 1,
  /** `namespace, id, parent | null, time | null, other fields, channels, LangGraph's metadata, the app's metadata` */
  checkpoint: 2,
  /** `namespace, checkpoint, task, task path, index, channel, packed` */
  write: 3,
} as const;

/** The first item of a packed value that is an array. One that is not stands for itself. */
export const Tag = {
  /** `...items` */
  list: 0,
  /** `value, how many of its items, ...more items` */
  longerList: 1,
  /** `number` */
  value: 2,
  /** `number` */
  message: 3,
  /** `number` */
  name: 4,
  /** `number` */
  literal: 5,
  /** `key, packed, key, packed…`, where a key is a name's number, or is packed. */
  object: 6,
  /** `number`: something that the blocks of the message hold. */
  held: 7,
  undefined: 8,
  /** `...pieces`, of which the numbers are halves of surrogate pairs. A session keeps only well-formed text. */
  brokenText: 9,
  /** `text, whether that is UTF-8 and not Latin-1` */
  bytes: 10,
  /** `list` */
  set: 11,
  /** `list of pairs` */
  map: 12,
  /** `source, flags` */
  regExp: 13,
  /** `message` */
  error: 14,
  /** `packed` */
  deltaSnapshot: 15,
  /** `toJSON()` of another class of LangChain's. */
  serializable: 16,
} as const;

export type Packed = null | boolean | number | Tagged;
export type Tagged = readonly [number, ...Packed[]];

export function isTagged(packed: Packed | undefined, tag?: number): packed is Tagged {
  return Array.isArray(packed) && (tag === undefined || packed[0] === tag);
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Whether `given` is the same plain data as `known`. It may say no for what JSON would store alike, never yes. */
export function isSameData(known: unknown, given: unknown): boolean {
  if (known === given) return true;
  if (Array.isArray(known)) {
    if (!Array.isArray(given) || known.length !== given.length) return false;
    for (let at = 0; at < known.length; at += 1) if (!isSameData(known[at], given[at])) return false;
    return true;
  }
  if (!isPlain(known) || !isPlain(given)) return false;
  const keys = Object.keys(known);
  for (const key of keys) if (!Object.hasOwn(given, key) || !isSameData(known[key], given[key])) return false;
  return keys.length === Object.keys(given).length;
}

/** By the prototype's depth, so that objects from another realm pass. */
export function isPlain(value: unknown): value is Record<string, unknown> {
  if (!isRecord(value)) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
