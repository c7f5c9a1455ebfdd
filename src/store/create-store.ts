import { checkOptions, identifier, nonEmptyText, required, withMethods, type Rule } from '../input/options.js';
import type { JournalDriver, JournalStorage } from '../journal/driver.js';
import { FileDriver } from '../journal/files/file-driver.js';
import { Journal } from '../journal/journal.js';
import { keySource, refuseUndefinedKey, type KeySource } from '../keys/key-source.js';
import { storeOn, type JournalStore } from './journal-store.js';

export interface SessionStoreOptions {
  readonly storage: JournalStorage;
  /** With `'none'`, histories are stored as readable JSON. So they are without it, but then no host takes the store. */
  readonly key?: KeySource | 'none';
}

export interface FileSessionStoreOptions extends Pick<SessionStoreOptions, 'key'> {
  readonly dir: string;
}

export interface FileSessionStore extends JournalStore {
  /** All of a session's files are here. It may be moved or removed once the session's receipt says `completed`. */
  directoryOf(sessionId: string): string;
}

export const journalStorage: Rule = withMethods('a storage, as createPostgresStorage() gives', 'driver');
const storeKey: Rule = (value, path) => (value === 'none' ? undefined : keySource(value, path));

/** Touches nothing until it is used, and needs no closing. */
export function createSessionStore(options: SessionStoreOptions): JournalStore {
  checkOptions('createSessionStore', options, { storage: required(journalStorage), key: storeKey });
  return storeWith('createSessionStore', options.storage.driver('store'), options);
}

/** A store with one directory for each session below `dir`. */
export function createFileSessionStore(options: FileSessionStoreOptions): FileSessionStore {
  checkOptions('createFileSessionStore', options, { dir: required(nonEmptyText), key: storeKey });
  return fileStoreOn(new FileDriver(options.dir), options);
}

export function fileStoreOn(driver: FileDriver, options: Pick<SessionStoreOptions, 'key'>): FileSessionStore {
  return {
    ...storeWith('createFileSessionStore', driver, options),
    directoryOf(sessionId) {
      identifier(sessionId, 'sessionId');
      return driver.locationOf(sessionId);
    },
  };
}

function storeWith(call: string, driver: JournalDriver, options: Pick<SessionStoreOptions, 'key'>): JournalStore {
  refuseUndefinedKey(options, call);
  const { key } = options;
  return storeOn(new Journal('store', driver, key === 'none' ? {} : { key }), key === undefined);
}
