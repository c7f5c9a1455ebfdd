import { checkOptions, identifier, nonEmptyText, required, withMethods, type Rule } from '../input/options.js';
import type { JournalStorage } from '../journal/driver.js';
import { FileDriver } from '../journal/files/file-driver.js';
import { Journal } from '../journal/journal.js';
import { keySource, type KeySource } from '../keys/key-source.js';
import { storeOn, type JournalStore } from './journal-store.js';

export interface SessionStoreOptions {
  readonly storage: JournalStorage;
  /** Without it, histories are stored as readable JSON. */
  readonly key?: KeySource;
}

export interface FileSessionStoreOptions extends Pick<SessionStoreOptions, 'key'> {
  readonly dir: string;
}

export interface FileSessionStore extends JournalStore {
  /** All of a session's files are here. It may be moved or removed once the session's receipt says `completed`. */
  directoryOf(sessionId: string): string;
}

export const journalStorage: Rule = withMethods('a storage, as createPostgresStorage() gives', 'driver');

/** Touches nothing until it is used, and needs no closing. */
export function createSessionStore(options: SessionStoreOptions): JournalStore {
  checkOptions('createSessionStore', options, { storage: required(journalStorage), key: keySource });
  return storeOn(new Journal('store', options.storage.driver('store'), { key: options.key }));
}

/** A store with one directory for each session below `dir`. */
export function createFileSessionStore(options: FileSessionStoreOptions): FileSessionStore {
  checkOptions('createFileSessionStore', options, { dir: required(nonEmptyText), key: keySource });
  const driver = new FileDriver(options.dir);
  return {
    ...createSessionStore({ storage: { driver: () => driver }, key: options.key }),
    directoryOf(sessionId) {
      identifier(sessionId, 'sessionId');
      return driver.directoryOf(sessionId);
    },
  };
}
