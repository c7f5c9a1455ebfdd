import type { ArchiveHost, CacheHost, Host } from '../extensions/index.js';
import type { SessionStore } from '../index.js';
import type { LogOwner } from '../journal/driver.js';
import type { Journal } from '../journal/journal.js';
import type { KeyBytes, KeyProvider } from '../keys/key-source.js';
import { addDataOptions, type DataOptions } from './data-options.js';
import { exitOnceWritten, reportFailure } from './exit.js';

export { addDataOptions, type DataOptions };

export interface Opening {
  /** Whether the command may make what is not there. Otherwise that is a mistyped path. */
  readonly create: boolean;
  /** Goes before the given keys, to rotate to it. */
  readonly newKey?: KeyBytes | KeyProvider;
}

export interface Data {
  /** Empty, and refusing writes, unless `hasStore`. */
  readonly store: SessionStore;
  readonly hasStore: boolean;
  /** The store's own logs, where it was found by its directory. */
  readonly storeJournal?: Journal;
  /** Where the parts are, as far as they are known to be files. */
  readonly directories: Partial<Record<LogOwner, string>>;
  readonly archiveHost?: ArchiveHost;
  readonly cacheHost?: CacheHost;
  readonly hosts: readonly Host[];
}

/** The caller disposes the hosts. */
export async function openData(options: DataOptions, opening: Opening): Promise<Data> {
  if (options.config !== undefined) return (await import('./open-config.js')).openConfig(options.config);
  return (await import('./open-directories.js')).openDirectories(options, opening);
}

/** A whole command: nothing may follow it. */
export async function withData(
  options: DataOptions,
  opening: Opening,
  use: (data: Data) => Promise<void>,
): Promise<void> {
  let data: Data | undefined;
  try {
    data = await openData(options, opening);
    await use(data);
  } finally {
    const disposals = await Promise.allSettled(data?.hosts.map((host) => host.dispose()) ?? []);
    // The app's module may have opened a database pool or a Redis client.
    if (options.config !== undefined) exitOnceWritten();
    for (const disposal of disposals) if (disposal.status === 'rejected') reportFailure(disposal.reason);
  }
}
