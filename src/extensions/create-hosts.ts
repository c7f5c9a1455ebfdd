import { createNodeArchiveHost, type ArchiveHost } from '../archive-host/archive-host.js';
import type { ArchiveHostOptions } from '../archive-host/archive.js';
import { createNodeCacheHost, type CacheHost } from '../cache-host/cache-host.js';
import type { CacheMedium } from '../cache-host/cache.js';
import { NO_STORE } from '../host/no-store.js';
import { hostRules, type HostMedium, type HostOptions } from '../host/options.js';
import { checkOptions, invalidOption, nonEmptyText, record, type Rule, type Rules } from '../input/options.js';
import type { JournalStorage } from '../journal/driver.js';
import { fileStorage, type FileStorage } from '../journal/files/file-storage.js';
import { keySource, refuseUndefinedKey, type KeySource } from '../keys/key-source.js';
import { keyringKey } from '../keys/keyring.js';
import { hostList, type HostList } from '../session/hosts.js';
import { createSessionStore, fileStoreOn, journalStorage } from '../store/create-store.js';
import { sessionStore, type SessionStore } from '../store/session-store.js';
import { handleAround, type Hosts } from './hosts.js';

type OwnBackend = Pick<HostOptions, 'baseUrl'>;

export interface HostsOptions extends Omit<HostOptions, 'store'> {
  /** Holds `store/`, `archive/` and `cache/`. */
  readonly directory?: string;
  /** In place of `directory`, as `createPostgresStorage` gives. */
  readonly storage?: JournalStorage;
  /** For all the parts. Default: the OS keyring. */
  readonly key?: KeySource;
  /** The app's own, borrowed. Alone, it gets no hosts. `false` is for an operator who has only the hosts' data. */
  readonly store?: SessionStore | false;
  /** What is particular to the archive, its place and key included. `false`: the app has none. */
  readonly archive?: (HostMedium & OwnBackend & Pick<ArchiveHostOptions, 'quota'>) | false;
  /** The same for the cache. */
  readonly cache?: (CacheMedium & OwnBackend) | false;
  /** Hosts that exist already, in place of every other option. The handle's `shutdown` disposes them. */
  readonly hosts?: HostList;
}

/** A handle on a directory or a storage, which has both hosts. */
export interface BothHosts extends Hosts {
  readonly archive: ArchiveHost;
  readonly cache: CacheHost;
}

const unlessFalse =
  (check: Rule): Rule =>
  (value, path) =>
    value === false ? undefined : check(value, path);

const optionRules: Rules<HostsOptions> = {
  ...hostRules,
  directory: nonEmptyText,
  storage: journalStorage,
  key: keySource,
  store: unlessFalse(sessionStore),
  archive: unlessFalse(record),
  cache: unlessFalse(record),
  hosts: hostList,
};

/** A store, an archive and a cache, with one handle for all that spans them. It touches nothing until it is used. */
export function createHosts(
  options: HostsOptions & ({ directory: string } | { storage: JournalStorage }) & { archive?: object; cache?: object },
): BothHosts;
export function createHosts(options: HostsOptions): Hosts;
export function createHosts(options: HostsOptions): Hosts {
  checkOptions('createHosts', options, optionRules);
  const { hosts, directory, storage, key = keyringKey(), store: borrowed, archive, cache, ...shared } = options ?? {};
  if (hosts) {
    const other = Object.entries(options).find(([name, value]) => name !== 'hosts' && value !== undefined);
    if (other)
      throw invalidOption(`createHosts.${other[0]}`, 'cannot go with hosts, which have their own. Leave it out');
    return handleAround(hosts);
  }
  refuseUndefinedKey(options ?? {}, 'createHosts');
  if (directory !== undefined && storage) throw invalidOption('createHosts', 'takes directory or storage, not both');

  const files = directory === undefined ? undefined : fileStorage(directory);
  const common = files ?? storage;
  const store = borrowed === false ? NO_STORE : (borrowed ?? newStore(files, storage, key));
  const mediumOf = <Own extends HostMedium>(own: Own | undefined): Own | undefined => {
    const isPlaced = own?.directory !== undefined || own?.storage;
    const place = isPlaced ? {} : common && { storage: common };
    return (place ?? own) && ({ key, ...place, ...own } as Own);
  };
  const made: (ArchiveHost | CacheHost)[] = [];
  const forArchive = archive !== false && mediumOf(archive);
  if (forArchive) {
    const { quota, baseUrl = shared.baseUrl, ...medium } = forArchive;
    made.push(createNodeArchiveHost({ ...shared, store, baseUrl, quota, archive: medium }));
  }
  const forCache = cache !== false && mediumOf(cache);
  if (forCache) {
    const { baseUrl = shared.baseUrl, ...medium } = forCache;
    made.push(createNodeCacheHost({ ...shared, store, baseUrl, cache: medium }));
  }
  if (made.length > 0) return handleAround(made);

  if (borrowed === false) throw invalidOption('createHosts', 'was given no store, archive or cache');
  if (borrowed && options.key)
    throw invalidOption('createHosts.key', 'has nothing to seal. Give it to the store, or add a directory');
  if (shared.baseUrl !== undefined)
    throw invalidOption('createHosts.baseUrl', 'confirms only deletes from an archive or a cache');
  return handleAround({ ...shared, store });
}

function newStore(files: FileStorage | undefined, storage: JournalStorage | undefined, key: KeySource): SessionStore {
  if (storage) return createSessionStore({ storage, key });
  if (!files) throw invalidOption('createHosts', 'needs directory, storage, store or hosts');
  return fileStoreOn(files.driver('store'), { key });
}
