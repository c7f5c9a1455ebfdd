import { randomUUID } from 'node:crypto';
import { TansrSdkError } from '../errors.js';
import { AppKeys, type WrappedKey } from '../keys/app-keys.js';
import type { KeySource } from '../keys/key-source.js';
import { SealingKey } from '../keys/sealing-key.js';
import { Serial } from '../lifecycle/serial.js';
import type { JournalDriver, LogOwner } from './driver.js';
import { corrupted, guarded } from './faults.js';
import { dataKeyOf, toEntry } from './header.js';
import { decodeDocument, encodeDocument } from './line.js';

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
}

export interface OpenMedium {
  /** `undefined` until the first write. */
  readonly document: MediumDocument | undefined;
  readonly keys: AppKeys;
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

  /** Always reads the document again: writing under a key that was rotated away would strand the new data. */
  openToWrite(): Promise<OpenMedium> {
    return this.#open(true);
  }

  async requireConfirmation(): Promise<void> {
    const { document } = await this.openToWrite();
    if (!document?.requiresConfirmation) await this.#change({ requiresConfirmation: true });
  }

  /** After this, the current key is enough to open the medium, and an older one alone is refused. */
  async adoptCurrentKey(): Promise<void> {
    const { keys } = await this.openToWrite();
    await this.#change({ keyCheck: keys.wrap(KEY_CHECK, SealingKey.random()) });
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
      if (!writing) return { document: undefined, keys: await AppKeys.load(key, storeId) };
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
    keys.unwrap(KEY_CHECK, document.keyCheck, this.#name);
    if (writing && keys.lacksCurrent) {
      // An older key has opened the medium, so making the current one strands nothing.
      await this.#driver.updateMedium(async (current) => {
        keys = await AppKeys.load(key, document.storeId, true);
        return current ?? text;
      });
    }
    this.#known = { text, document, keys };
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
      }));
    });
    return text;
  }

  /** Sessions may have been moved in, or the document lost. Never a new key over old data. */
  async #refuseForeignSessions(keys: AppKeys): Promise<void> {
    const header = (await this.#driver.list()).map(toEntry).find((entry) => entry.header)?.header;
    if (header) dataKeyOf(this.#owner, header, keys);
  }

  #change(fields: Partial<MediumDocument>): Promise<void> {
    return guarded(this.#owner, async () => {
      await this.#driver.updateMedium(async (current) => encodeDocument({ ...this.#decode(current ?? ''), ...fields }));
      await this.#open(false);
    });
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
