import { Option, type Command } from 'commander';
import type { ArchiveHost, CacheHost, Host } from '../extensions/index.js';
import type { SessionStore } from '../index.js';
import type { LogOwner } from '../journal/driver.js';
import type { Journal } from '../journal/journal.js';
import type { KeyBytes, KeyProvider } from '../keys/key-source.js';
import { exitOnceWritten, reportFailure } from './exit.js';

/** What `addDataOptions` parses. */
export interface DataOptions {
  readonly dir?: string;
  readonly storeDir?: string;
  readonly archiveDir?: string;
  readonly cacheDir?: string;
  readonly config?: string;
  readonly keyFile?: readonly string[];
  readonly baseUrl?: string;
  readonly scope?: string;
}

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

const DIRECT_OPTIONS = ['dir', 'storeDir', 'archiveDir', 'cacheDir', 'keyFile', 'baseUrl', 'scope'];

export function addDataOptions(command: Command): Command {
  const another = (file: string, earlier: string[] = []): string[] => [...earlier, file];
  const config = new Option('--config <file>', "a module that exports the app's store, archiveHost and cacheHost");
  return command
    .optionsGroup('Data:')
    .option('--dir <directory>', 'holds store/, archive/ and cache/, or some of them')
    .option('--store-dir <directory>', 'the store, if it is elsewhere')
    .option('--archive-dir <directory>', 'the archive, if it is elsewhere')
    .option('--cache-dir <directory>', 'the cache, if it is elsewhere')
    .addOption(config.conflicts(DIRECT_OPTIONS))
    .option(
      '--key-file <file>',
      'the key, as base64 or hex; repeat for older keys (default: TANSR_KEY, else the keyring)',
      another,
    )
    .option('--base-url <url>', "the app's backend, which confirms deletes; its token comes from TANSR_TOKEN")
    .option('--scope <id>', "the app's applicationScopeId")
    .optionsGroup('Options:');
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
