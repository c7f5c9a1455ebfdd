import { resolve } from 'node:path';
import { pathToFileURL } from 'node:url';
import {
  createHosts,
  findHosts,
  keyringKey,
  type FindHostsOptions,
  type Hosts,
  type HostsOptions,
} from '../extensions/index.js';
import type { KeyBytes, KeyProvider } from '../index.js';
import type { DataOptions } from './data-options.js';
import { describeError, usageError } from './exit.js';
import { note } from './output.js';
import { givenKeys } from './read-key.js';

export type { DataOptions };

export interface Opening {
  /** Whether the command may make what is not there. Otherwise that is a mistyped path. */
  readonly create: NonNullable<FindHostsOptions['create']>;
  /** Default: it is said on standard error. */
  readonly onCreate?: FindHostsOptions['onCreate'];
  /** The options are `--to-dir` and `--to-key-file`, and messages must name those. */
  readonly isTarget?: boolean;
  /** Goes before the given keys, to rotate to it. */
  readonly newKey?: KeyBytes | KeyProvider;
}

/** The caller shuts the handle down. After `--config` it also ends the process: the module may have opened a pool. */
export function openHosts(options: DataOptions, opening: Opening): Promise<Hosts> {
  return options.config === undefined
    ? openDirectories(options, opening)
    : openConfig(options.config, options, opening);
}

export function noteCreated(directory: string): void {
  note(`Created a new data directory at ${directory}.`);
}

/** Whoever can read the directories and has the key is the operator, so these hosts allow everything. */
async function openDirectories(options: DataOptions, opening: Opening): Promise<Hosts> {
  const { create, newKey, onCreate = noteCreated, isTarget } = opening;
  const { dir, storeDir, archiveDir, cacheDir } = options;
  if ([dir, storeDir, archiveDir, cacheDir].every((path) => path === undefined)) {
    throw usageError('Say where the data is: --dir, --store-dir, --archive-dir, --cache-dir or --config.');
  }
  const given = await givenKeys(options.keyFile, isTarget ? '--to-key-file' : '--key-file');
  if (newKey && 'bytes' in newKey && given.some(({ bytes }) => Buffer.from(bytes).equals(newKey.bytes))) {
    throw usageError('The new key is one that was given as the old, so a rotation would change nothing. Make another.');
  }
  const key = newKey ? [newKey, ...(given.length > 0 ? given : [keyringKey()])] : given;
  return findHosts({
    directory: dir,
    storeDirectory: storeDir,
    archiveDirectory: archiveDir,
    cacheDirectory: cacheDir,
    ...(key.length > 0 && { key }),
    baseUrl: options.baseUrl,
    applicationScopeId: options.scope,
    authorize: () => true,
    create,
    onCreate,
  }).catch((error: Error) => {
    if (isTarget) error.message = error.message.replaceAll('findHosts.directory', '--to-dir');
    throw error;
  });
}

async function openConfig(file: string, { scope }: DataOptions, { create }: Opening): Promise<Hosts> {
  const loaded = await import(pathToFileURL(resolve(file)).href).catch((error: unknown) => {
    throw usageError(`${file} cannot be loaded: ${describeError(error)}`);
  });
  const hosts = handleIn(file, loaded as Record<string, unknown>);
  if (scope === undefined) return hosts;
  // Hosts without a scope reach the sessions of each, but write only in the default one.
  const { applicationScopeId = create ? undefined : scope } = await hosts.describe();
  if (applicationScopeId === scope) return hosts;
  throw usageError(`The hosts of ${file} do not have that applicationScopeId. Leave --scope out, or set it there.`);
}

/** The module exports the handle, or `store`, `archiveHost` and `cacheHost`: by name, or as its default. */
function handleIn(file: string, loaded: Record<string, unknown>): Hosts {
  const byDefault = isHandle(loaded.default) ? { hosts: loaded.default } : (loaded.default as object | undefined);
  const { hosts, archiveHost, cacheHost, store }: Record<string, unknown> = { ...byDefault, ...loaded };
  const named = [...new Set([hosts, archiveHost, cacheHost].flat().filter(Boolean))];
  if (named.length === 0 && !store) throw usageError(`${file} must export hosts, archiveHost, cacheHost or store.`);
  let handle: Hosts;
  try {
    handle = createHosts((named.length > 0 ? { hosts: named } : { store }) as HostsOptions);
  } catch (error) {
    throw usageError(`What ${file} exports cannot be used: ${(error as Error).message}`);
  }
  if (store && store !== handle.store) throw usageError(`${file} may export one store, and only hosts that are on it.`);
  return handle;
}

function isHandle(value: unknown): boolean {
  return (value as Partial<Hosts> | undefined)?.kind === 'hosts';
}
