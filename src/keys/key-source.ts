import { types } from 'node:util';
import { invalidOption, isRecord, listOf, nonEmptyText, required, rule, shape, type Rule } from '../input/options.js';

export const KEY_BYTES: number = 32;

/** A key that the app holds itself. The id only labels it. */
export interface KeyBytes {
  readonly id: string;
  readonly bytes: Uint8Array;
}

/** A key that is kept elsewhere under a medium's `storeId`, as `keyringKey()` gives. */
export interface KeyProvider {
  readonly id: string;
  /** `undefined` if there is no such key; `key_unavailable` if it cannot tell. */
  load(storeId: string): Promise<Uint8Array | undefined>;
  /** Makes the key unless it exists, and gives the one that is kept. */
  create(storeId: string): Promise<Uint8Array>;
}

/** One key, or several with the current one first. */
export type KeySource = KeyBytes | KeyProvider | readonly (KeyBytes | KeyProvider)[];

const keyBytes = shape({
  id: required(nonEmptyText),
  bytes: required(rule(`${KEY_BYTES} bytes`, (value) => types.isUint8Array(value) && value.length === KEY_BYTES)),
});

const oneKey: Rule = (value, path) => {
  if (!isRecord(value)) throw invalidOption(path, 'must be { id, bytes } or keyringKey()');
  if (typeof value.load !== 'function') keyBytes(value, path);
};

export const keySource: Rule = (value, path) => {
  if (!Array.isArray(value)) return oneKey(value, path);
  if (value.length === 0) throw invalidOption(path, 'must list at least one key');
  listOf(oneKey)(value, path);
};
