import { types } from 'node:util';
import { TansrSdkError, toSdkError } from '../errors.js';
import {
  callback,
  invalidOption,
  isRecord,
  listOf,
  nonEmptyText,
  required,
  rule,
  shape,
  type Rule,
} from '../input/options.js';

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

/** What a provider gives for one medium, checked. `undefined` only where `load` says that there is no key. */
export async function askProvider(
  provider: KeyProvider,
  method: 'load' | 'create',
  storeId: string,
): Promise<Uint8Array | undefined> {
  const call = `The ${method}() of the key provider ${JSON.stringify(provider.id)}`;
  let bytes: unknown;
  try {
    bytes = await provider[method](storeId);
  } catch (error) {
    throw toSdkError(error, 'key_unavailable', `${call} failed`, 'Check the service behind it, then try again.');
  }
  if (isKey(bytes)) return bytes;
  if (method === 'load' && (bytes === undefined || bytes === null)) return undefined;
  throw new TansrSdkError('key_unavailable', `${call} gave no key. Make it give a Uint8Array of ${KEY_BYTES} bytes.`);
}

function isKey(value: unknown): value is Uint8Array {
  return types.isUint8Array(value) && value.length === KEY_BYTES;
}

const keyBytes = shape({
  id: required(nonEmptyText),
  bytes: required(rule(`${KEY_BYTES} bytes. Decode a key file's text with Buffer.from(text, 'base64')`, isKey)),
});

const oneKey: Rule = (value, path) => {
  if (!isRecord(value)) throw invalidOption(path, 'must be { id, bytes } or keyringKey()');
  if (typeof value.load !== 'function') return keyBytes(value, path);
  nonEmptyText(value.id, `${path}.id`);
  callback(value.create, `${path}.create`);
};

export const keySource: Rule = (value, path) => {
  if (!Array.isArray(value)) return oneKey(value, path);
  if (value.length === 0) throw invalidOption(path, 'must list at least one key');
  listOf(oneKey)(value, path);
};

/** A secret that failed to load must not mean another key, or none. */
export function refuseUndefinedKey(options: object, path: string): void {
  if (!('key' in options) || options.key !== undefined) return;
  throw invalidOption(
    `${path}.key`,
    'is undefined, as a secret that failed to load would be. Give a key, or leave it out',
  );
}
