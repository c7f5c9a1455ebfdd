import { dirname, resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import type { ArchiveHost, CacheHost, Host } from '../extensions/index.js';
import type { FileSessionStore, SessionStore } from '../index.js';
import { isRecord } from '../input/options.js';
import { portsOf, sessionHost } from '../session/hosts.js';
import { sessionStore } from '../store/session-store.js';
import type { Data } from './data.js';
import { describeError, usageError } from './exit.js';

/** The module exports `store`, `archiveHost` and `cacheHost`, or `hosts`: by name, or as its default object. */
export async function openConfig(file: string): Promise<Data> {
  const loaded = (await import(pathToFileURL(resolve(file)).href).catch((error: unknown) => {
    throw usageError(`--config ${file} cannot be loaded: ${describeError(error)}`);
  })) as Record<string, unknown>;
  const exported = { ...(isRecord(loaded.default) && loaded.default), ...loaded };

  const named = [exported.archiveHost, exported.cacheHost, exported.hosts].flat().filter(Boolean) as Host[];
  const hosts = [...new Set(named)];
  if (!hosts.every(isHost)) {
    throw usageError(
      `--config ${file} exports a host that this copy of @tansr/sdk did not make. Run the app's own tansr-hosts.`,
    );
  }
  const [store, otherStore] = new Set([...portsOf(hosts).map((port) => port.store), exported.store].filter(Boolean));
  if (!store) throw usageError(`--config ${file} must export archiveHost, cacheHost or store.`);
  if (otherStore || new Set(hosts.map(({ kind }) => kind)).size < hosts.length) {
    throw usageError(`--config ${file} may export one store, with one archive host and one cache host on it.`);
  }
  sessionStore(store, `The store of --config ${file}`);
  const sessionDirectory = (store as Partial<FileSessionStore>).directoryOf?.('any');
  return {
    store: store as SessionStore,
    hasStore: true,
    directories: sessionDirectory === undefined ? {} : { store: dirname(sessionDirectory) },
    archiveHost: hosts.find(({ kind }) => kind === 'archive') as ArchiveHost | undefined,
    cacheHost: hosts.find(({ kind }) => kind === 'cache') as CacheHost | undefined,
    hosts,
  };
}

function isHost(host: unknown): boolean {
  try {
    sessionHost(host, 'host');
    return true;
  } catch {
    return false;
  }
}
