import { TansrSdkError } from '../errors.js';
import { askProvider, type KeyBytes, type KeyProvider, type KeySource } from './key-source.js';
import { SealingKey } from './sealing-key.js';

/** A data key as it is stored. */
export interface WrappedKey {
  readonly keyId: string;
  /** Base64. */
  readonly wrapped: string;
}

interface AppKey {
  readonly id: string;
  /** `undefined` where a provider does not have it. */
  readonly key: SealingKey | undefined;
}

/** The app's keys, loaded: the current one wraps data keys, and any of them may unwrap one. */
export class AppKeys {
  readonly #keys: readonly AppKey[];

  private constructor(keys: readonly AppKey[]) {
    this.#keys = keys;
  }

  /** With `createCurrent`, a provider makes the current key if it has none. Without a `storeId`, none is asked. */
  static async load(source: KeySource | undefined, storeId?: string, createCurrent = false): Promise<AppKeys> {
    const load = async (one: KeyBytes | KeyProvider, index: number): Promise<AppKey> => {
      if ('bytes' in one) return { id: one.id, key: new SealingKey(one.bytes) };
      if (storeId === undefined) return { id: one.id, key: undefined };
      const bytes = await askProvider(one, createCurrent && index === 0 ? 'create' : 'load', storeId);
      return { id: one.id, key: bytes && new SealingKey(bytes) };
    };
    return new AppKeys(await Promise.all([source ?? []].flat().map(load)));
  }

  /** Whether the app gave a key at all. Only a store may go without. */
  get sealing(): boolean {
    return this.#keys.length > 0;
  }

  /** Whether a provider has yet to make the current key. */
  get lacksCurrent(): boolean {
    return this.sealing && !this.#keys[0]?.key;
  }

  /** `undefined` when there is nothing to seal with. */
  wrap(context: string, dataKey: SealingKey | undefined): WrappedKey | undefined {
    const current = this.#keys[0];
    if (!current || !dataKey) return undefined;
    if (!current.key) throw new TansrSdkError('key_missing', 'The current key is gone from the keyring. Restore it.');
    return { keyId: current.id, wrapped: current.key.wrap(context, dataKey).toString('base64') };
  }

  /** The same keys without the current one, however often that is listed. */
  get older(): AppKeys {
    const current = this.#keys[0]?.key;
    return new AppKeys(this.#keys.filter(({ key }) => key && !current?.sealsAs(key)));
  }

  /** The data key, if any of these keys has wrapped it. Ids are only labels: every key is tried. */
  tryUnwrap(context: string, stored: WrappedKey): SealingKey | undefined {
    const wrapped = Buffer.from(stored.wrapped, 'base64');
    for (const { key } of this.#keys) {
      const dataKey = key?.unwrap(context, wrapped);
      if (dataKey) return dataKey;
    }
    return undefined;
  }

  isWrappedByCurrent(context: string, stored: WrappedKey): boolean {
    return this.#keys[0]?.key?.unwrap(context, Buffer.from(stored.wrapped, 'base64')) !== undefined;
  }

  /** The data key, or `undefined` for plain data opened without a key. */
  unwrap(context: string, stored: WrappedKey | undefined, what: string): SealingKey | undefined {
    if (!stored) {
      if (!this.sealing) return undefined;
      throw new TansrSdkError('key_mismatch', `${what} was written without a key. Open it with \`key: 'none'\`.`);
    }
    const dataKey = this.tryUnwrap(context, stored);
    if (dataKey) return dataKey;
    const sealed = `${what} is sealed with the key ${JSON.stringify(stored.keyId)}`;
    if (!this.sealing) throw new TansrSdkError('key_missing', `${sealed}. Pass it as \`key\`.`);
    if (this.#keys.some(({ key }) => !key)) {
      throw new TansrSdkError(
        'key_missing',
        `${sealed}, which is not in the keyring. Restore it, or pass it as \`key\`.`,
      );
    }
    throw new TansrSdkError('key_mismatch', `${sealed}, and no given key opens it. Pass that key, alone or in a list.`);
  }
}
