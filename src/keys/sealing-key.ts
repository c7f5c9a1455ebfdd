import { createCipheriv, createDecipheriv, createHmac, createSecretKey, hkdfSync, randomFillSync } from 'node:crypto';
import type { KeyObject } from 'node:crypto';
import { KEY_BYTES } from './key-source.js';

const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/** AES-256-GCM. `context` binds what is sealed to its place: it opens under that context alone. */
export class SealingKey {
  readonly #key: KeyObject;
  #namingKey: KeyObject | undefined;

  constructor(bytes: Uint8Array) {
    this.#key = createSecretKey(bytes);
  }

  static random(): SealingKey {
    return new SealingKey(randomFillSync(Buffer.alloc(KEY_BYTES)));
  }

  /** Nonce, ciphertext, tag. */
  seal(context: string, plain: string | Uint8Array): Buffer {
    const nonce = nextNonce();
    const cipher = createCipheriv('aes-256-gcm', this.#key, nonce).setAAD(Buffer.from(context));
    return Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
  }

  /** `undefined` if the key or the context is another, or a byte has changed. */
  unseal(context: string, sealed: Uint8Array): Buffer | undefined {
    if (sealed.length < NONCE_BYTES + TAG_BYTES) return undefined;
    const decipher = createDecipheriv('aes-256-gcm', this.#key, sealed.subarray(0, NONCE_BYTES));
    decipher.setAAD(Buffer.from(context)).setAuthTag(sealed.subarray(-TAG_BYTES));
    const plain = decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES));
    try {
      decipher.final();
    } catch {
      return undefined;
    }
    return plain;
  }

  wrap(context: string, key: SealingKey): Buffer {
    return this.seal(context, key.#key.export());
  }

  unwrap(context: string, wrapped: Uint8Array): SealingKey | undefined {
    const bytes = this.unseal(context, wrapped);
    return bytes && new SealingKey(bytes);
  }

  /** 32 hex digits that stand for `text`, and tell nothing about it without this key. */
  nameOf(text: string | Uint8Array): string {
    this.#namingKey ??= createSecretKey(Buffer.from(hkdfSync('sha256', this.#key, '', 'tansr names', KEY_BYTES)));
    return createHmac('sha256', this.#namingKey).update(text).digest('hex').slice(0, 32);
  }
}

/** One call to the random source costs about as much as sealing a small record, so nonces are drawn in bulk. */
const nonces = Buffer.alloc(NONCE_BYTES * 256);
let noncesUsed = nonces.length;

function nextNonce(): Buffer {
  if (noncesUsed === nonces.length) {
    randomFillSync(nonces);
    noncesUsed = 0;
  }
  noncesUsed += NONCE_BYTES;
  return nonces.subarray(noncesUsed - NONCE_BYTES, noncesUsed);
}
