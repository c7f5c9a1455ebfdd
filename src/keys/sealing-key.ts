import { createCipheriv, createDecipheriv, createHmac, createSecretKey, hkdfSync, randomFillSync } from 'node:crypto';
import type { KeyObject } from 'node:crypto';
import { KEY_BYTES } from './key-source.js';

const NONCE_BYTES = 12;
const TAG_BYTES = 16;

/**
 * AES-256-GCM. `context` binds what is sealed to its place: it opens under that context alone. A data key has
 * generations: the newest seals, any may unseal, and its names outlast them all.
 */
export class SealingKey {
  /** Newest first. */
  #generations: KeyObject[];
  #namingKey: KeyObject | undefined;

  /** One key; or, as `wrap` stores it, the naming key and then the generations. */
  constructor(bytes: Uint8Array) {
    const keys = Array.from({ length: bytes.length / KEY_BYTES }, (_, index) =>
      createSecretKey(bytes.subarray(index * KEY_BYTES, (index + 1) * KEY_BYTES)),
    );
    if (keys.length > 1) this.#namingKey = keys.shift();
    this.#generations = keys;
  }

  static random(): SealingKey {
    return new SealingKey(randomFillSync(Buffer.alloc(KEY_BYTES)));
  }

  /** A copy that seals with a new generation, which no earlier copy has. */
  renewed(): SealingKey {
    return this.#with([...SealingKey.random().#generations, ...this.#generations]);
  }

  /** A copy that cannot open what older generations have sealed. */
  newestAlone(): SealingKey {
    return this.#with(this.#generations.slice(0, 1));
  }

  /** Takes over the generations of such a copy once that is stored, so that all who share this key follow. */
  become(copy: SealingKey): void {
    this.#namingKey = copy.#naming;
    this.#generations = copy.#generations;
  }

  sealsAs(other: SealingKey): boolean {
    return (this.#generations[0] as KeyObject).equals(other.#generations[0] as KeyObject);
  }

  /** Nonce, ciphertext, tag. */
  seal(context: string, plain: string | Uint8Array): Buffer {
    const nonce = nextNonce();
    const cipher = createCipheriv('aes-256-gcm', this.#generations[0] as KeyObject, nonce).setAAD(Buffer.from(context));
    return Buffer.concat([nonce, cipher.update(plain), cipher.final(), cipher.getAuthTag()]);
  }

  /** `undefined` if the key or the context is another, or a byte has changed. */
  unseal(context: string, sealed: Uint8Array): Buffer | undefined {
    if (sealed.length < NONCE_BYTES + TAG_BYTES) return undefined;
    for (const key of this.#generations) {
      const decipher = createDecipheriv('aes-256-gcm', key, sealed.subarray(0, NONCE_BYTES));
      decipher.setAAD(Buffer.from(context)).setAuthTag(sealed.subarray(-TAG_BYTES));
      const plain = decipher.update(sealed.subarray(NONCE_BYTES, -TAG_BYTES));
      try {
        decipher.final();
        return plain;
      } catch {
        // An older generation may have sealed it.
      }
    }
    return undefined;
  }

  wrap(context: string, key: SealingKey): Buffer {
    return this.seal(context, Buffer.concat([key.#naming, ...key.#generations].map((one) => one.export())));
  }

  unwrap(context: string, wrapped: Uint8Array): SealingKey | undefined {
    const bytes = this.unseal(context, wrapped);
    return bytes && new SealingKey(bytes);
  }

  /** 32 hex digits that stand for `text`, and tell nothing about it without this key. */
  nameOf(text: string | Uint8Array): string {
    return createHmac('sha256', this.#naming).update(text).digest('hex').slice(0, 32);
  }

  get #naming(): KeyObject {
    const first = this.#generations[0] as KeyObject;
    return (this.#namingKey ??= createSecretKey(Buffer.from(hkdfSync('sha256', first, '', 'tansr names', KEY_BYTES))));
  }

  #with(generations: readonly KeyObject[]): SealingKey {
    return new SealingKey(Buffer.concat([this.#naming, ...generations].map((key) => key.export())));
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
