import { randomUUID } from 'node:crypto';
import { TansrSdkError } from '../errors.js';
import type { Json } from '../input/json.js';
import { AppKeys, type WrappedKey } from '../keys/app-keys.js';
import type { KeySource } from '../keys/key-source.js';
import { SealingKey } from '../keys/sealing-key.js';
import { Serial } from '../lifecycle/serial.js';
import type { JournalDriver, LogOwner } from './driver.js';
import { corrupted, guarded, isDiskFull } from './faults.js';
import { dataKeyOf, detailsOf, sealDetails, toEntry } from './header.js';
import { decodeDocument, encodeDocument, isCurrentFormat } from './line.js';

export interface MediumOptions {
  readonly key?: KeySource;
  /** The name under which the keyring holds the key. Random unless given; recorded when the medium is created. */
  readonly storeId?: string;
  /** Absent: create or reopen. `'create'` and `'recover'` insist on one of the two. */
  readonly mode?: 'create' | 'recover';
}

export interface MediumDocument {
  readonly owner: LogOwner;
  readonly storeId: string;
  /** A random key, wrapped, so that a wrong app key is known before anything is written with it. */
  readonly keyCheck?: WrappedKey;
  /** Deletes have been confirmed by a backend, and must go on being so. */
  readonly requiresConfirmation?: true;
  /** Wrapped by the key that the current one has taken over from, which tells a finished rotation from a mistaken one. */
  readonly superseded?: WrappedKey;
  /** What the layers above keep about the whole medium, by name. Sealed with the key in `keyCheck`. */
  readonly details?: Json;
}

export type MediumNotes = { readonly [name: string]: Json | undefined };

export interface OpenMedium {
  /** `undefined` until the first write. */
  readonly document: MediumDocument | undefined;
  readonly keys: AppKeys;
  readonly notes: MediumNotes;
}

const KEY_CHECK = 'key check';

/** The place that holds one owner's logs: its identity, and the keys that are known to open it. */
export class Medium {
  readonly #owner: LogOwner;
  readonly #driver: JournalDriver;
  readonly #options: MediumOptions;
  readonly #opening = new Serial();
  #known: (OpenMedium & { readonly text: string }) | undefined;
  #createdHere = false;

  constructor(owner: LogOwner, driver: JournalDriver, options: MediumOptions) {
    this.#owner = owner;
    this.#driver = driver;
    this.#options = options;
  }

  /** Creates nothing. Unless `fresh`, it may miss what another process has changed since. */
  async openToRead({ fresh = false } = {}): Promise<OpenMedium> {
    return (fresh ? undefined : this.#known) ?? this.#open(false);
  }

  /**
   * Always reads the document again: writing under a key that was rotated away would strand the new data. It raises the
   * medium's format, so that an older version refuses all of it rather than half. A full disk must still be purged.
   */
  async openToWrite(): Promise<OpenMedium> {
    const opened = await this.#open(true);
    if (isCurrentFormat(this.#known?.text as string)) return opened;
    return this.#change(() => ({})).catch((error: unknown) => (isDiskFull(error) ? opened : Promise.reject(error)));
  }

  async requireConfirmation(): Promise<void> {
    const { document } = await this.#open(true);
    if (!document?.requiresConfirmation) await this.#change(() => ({ requiresConfirmation: true }));
  }

  /** Durable, and under the medium's lock. */
  async changeNotes(change: (notes: MediumNotes) => MediumNotes): Promise<void> {
    const { keys } = await this.#open(true);
    await this.#change((document) => {
      const notesKey = keys.unwrap(KEY_CHECK, document.keyCheck, this.#name);
      return { details: sealDetails(change(this.#notesIn(document, keys)), notesKey) };
    });
  }

  /** Whether a rotation to the current key has begun or ended, as far as the medium's own document shows. */
  async isRotating(): Promise<boolean> {
    const { document, keys } = await this.openToRead({ fresh: true });
    return [document?.keyCheck, document?.superseded].some((one) => one && keys.older.tryUnwrap(KEY_CHECK, one));
  }

  /** After this, the current key is enough to open the medium, and an older one alone is refused. */
  async adoptCurrentKey(): Promise<void> {
    const { keys } = await this.#open(true);
    await this.#change((document) => {
      if (keys.isWrappedByCurrent(KEY_CHECK, document.keyCheck as WrappedKey)) return {};
      const notesKey = SealingKey.random();
      const details = sealDetails(this.#notesIn(document, keys), notesKey);
      return { keyCheck: keys.wrap(KEY_CHECK, notesKey), superseded: document.keyCheck, details };
    });
  }

  #open(writing: boolean): Promise<OpenMedium> {
    return guarded(this.#owner, async () => {
      const text = await this.#driver.readMedium();
      const known = this.#known;
      if (known && known.text === text && !known.keys.lacksCurrent) return known;
      return this.#opening.run(undefined, () => this.#unlock(writing));
    });
  }

  async #unlock(writing: boolean): Promise<OpenMedium> {
    const { key, storeId, mode } = this.#options;
    let text = await this.#driver.readMedium();
    if (text === undefined) {
      if (mode === 'recover')
        throw this.#error('medium_not_found', "does not exist. Check the path, or drop mode 'recover'");
      if (!writing) return { document: undefined, keys: await AppKeys.load(key, storeId), notes: {} };
      text = await this.#create();
    }
    if (this.#known?.text === text && !this.#known.keys.lacksCurrent) return this.#known;

    const document = this.#decode(text);
    if (mode === 'create' && !this.#createdHere)
      throw this.#error('medium_exists', "exists. Drop mode 'create' to reopen it");
    if (storeId !== undefined && storeId !== document.storeId) {
      throw this.#error('invalid_options', 'has another storeId. Leave the option out, or give the recorded one');
    }
    let keys = await AppKeys.load(key, document.storeId);
    const notes = this.#notesIn(document, keys);
    if (writing && keys.lacksCurrent) {
      // An older key has opened the medium, so making the current one strands nothing.
      await this.#driver.updateMedium(async (current) => {
        keys = await AppKeys.load(key, document.storeId, true);
        return current ?? text;
      });
    }
    this.#known = { text, document, keys, notes };
    return this.#known;
  }

  async #create(): Promise<string> {
    const { key, storeId = randomUUID() } = this.#options;
    // First, so that nothing is written where there is no keyring.
    const existingKeys = await AppKeys.load(key, storeId);
    let text = '';
    await this.#driver.updateMedium(async (current) => {
      if (current !== undefined) return (text = current);
      await this.#refuseForeignSessions(existingKeys);
      const keys = await AppKeys.load(key, storeId, true);
      this.#createdHere = true;
      return (text = encodeDocument({
        owner: this.#owner,
        storeId,
        keyCheck: keys.wrap(KEY_CHECK, SealingKey.random()),
        superseded: keys.older.wrap(KEY_CHECK, SealingKey.random()),
      }));
    });
    return text;
  }

  /** Sessions may have been moved in, or the document lost. Never a new key over old data. */
  async #refuseForeignSessions(keys: AppKeys): Promise<void> {
    const header = (await this.#driver.list()).map(toEntry).find((entry) => entry.header)?.header;
    if (header) dataKeyOf(this.#owner, header, keys);
  }

  #change(change: (document: MediumDocument) => Partial<MediumDocument>): Promise<OpenMedium> {
    return guarded(this.#owner, async () => {
      await this.#driver.updateMedium(async (current) => {
        const document = this.#decode(current ?? '');
        return encodeDocument({ ...document, ...change(document) });
      });
      return this.#open(true);
    });
  }

  #notesIn(document: MediumDocument, keys: AppKeys): MediumNotes {
    return (detailsOf(this.#owner, document, keys.unwrap(KEY_CHECK, document.keyCheck, this.#name)) ??
      {}) as MediumNotes;
  }

  #decode(text: string): MediumDocument {
    const document = decodeDocument<MediumDocument>(text);
    if (!document) throw corrupted(this.#owner, `the description of ${this.#driver.location} is unreadable`);
    if (document.owner !== this.#owner) {
      throw this.#error('invalid_options', `is in use as the ${document.owner}. Give each its own directory`);
    }
    return document;
  }

  get #name(): string {
    return `The ${this.#owner} at ${this.#driver.location}`;
  }

  #error(code: 'medium_exists' | 'medium_not_found' | 'invalid_options', problem: string): TansrSdkError {
    return new TansrSdkError(code, `${this.#name} ${problem}.`);
  }
}
