import { createNodeArchiveHost, createNodeCacheHost, keyringKey } from '../extensions/index.js';
import type { HostMedium, HostOptions } from '../host/options.js';
import type { SessionStore } from '../index.js';
import { httpUrl, identifier } from '../input/options.js';
import { FileDriver } from '../journal/files/file-driver.js';
import { Journal } from '../journal/journal.js';
import { storeOn } from '../store/journal-store.js';
import type { Data, DataOptions, Opening } from './data.js';
import { usageError } from './exit.js';
import { findMedia, type FoundMedium } from './find-media.js';
import { givenKeys } from './read-key.js';

/** Whoever can read the directories and has the key is the operator, so these hosts allow everything. */
export async function openDirectories(options: DataOptions, { create, newKey }: Opening): Promise<Data> {
  const { baseUrl, scope } = options;
  if (baseUrl !== undefined) httpUrl(baseUrl, '--base-url');
  if (scope !== undefined) identifier(scope, '--scope');
  const given = await givenKeys(options.keyFile);
  const media = await findMedia(options, create);
  const { archive, cache, store: stored } = media;
  const key = [...(newKey ? [newKey] : []), ...(given.length > 0 ? given : [keyringKey()])];

  const isSealed = stored?.recorded?.sealed ?? Boolean(given.length > 0 || archive || cache);
  const storeJournal = stored && new Journal('store', new FileDriver(stored.directory), isSealed ? { key } : {});
  const store = storeJournal ? storeOn(storeJournal, false) : NO_STORE;

  const anyHasBackend = [archive, cache].some((medium) => medium?.recorded?.hasBackend);
  const settingsFor = ({ directory, recorded }: FoundMedium): [HostOptions, HostMedium] => {
    const host = { store, applicationScopeId: scope, authorize: () => true };
    if (baseUrl === undefined || !recorded || recorded.hasBackend)
      return [
        { ...host, baseUrl },
        { directory, key },
      ];
    if (anyHasBackend) return [host, { directory, key }];
    return [
      { ...host, baseUrl },
      { storage: { driver: () => new UnmarkedDriver(directory) }, key },
    ];
  };
  const forArchive = archive && settingsFor(archive);
  const forCache = cache && settingsFor(cache);
  const archiveHost = forArchive && createNodeArchiveHost({ ...forArchive[0], archive: forArchive[1] });
  const cacheHost = forCache && createNodeCacheHost({ ...forCache[0], cache: forCache[1] });
  const hosts = [archiveHost, cacheHost].filter((host) => host !== undefined);
  const directories = Object.fromEntries(Object.entries(media).map(([owner, { directory }]) => [owner, directory]));
  return { store, hasStore: stored !== undefined, storeJournal, directories, archiveHost, cacheHost, hosts };
}

/** A medium remembers a backend for good. One `--base-url` must not stop the deletes of an app that has none. */
class UnmarkedDriver extends FileDriver {
  override async updateMedium(): Promise<void> {}
}

function refuseWrite(): Promise<never> {
  return Promise.reject(usageError('This needs the store. Add --store-dir, or use --config.'));
}

/** For hosts whose store was not named. */
const NO_STORE: SessionStore = {
  get: async () => null,
  list: async () => [],
  create: refuseWrite,
  commit: refuseWrite,
  delete: refuseWrite,
};
