import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { TansrSdkError } from '../errors.js';
import { hostRules, type HostOptions } from '../host/options.js';
import {
  boolean,
  callback,
  checkOptions,
  invalidOption,
  listOf,
  nonEmptyText,
  oneOf,
  type Rules,
} from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import { guarded } from '../journal/faults.js';
import { ifPresent, makeDirectory } from '../journal/files/disk.js';
import { FileDriver } from '../journal/files/file-driver.js';
import { SESSION_DIRECTORY } from '../journal/files/layout.js';
import { toEntry } from '../journal/header.js';
import { decodeDocument } from '../journal/line.js';
import type { MediumDocument } from '../journal/medium.js';
import { keySource, refuseUndefinedKey, type KeySource } from '../keys/key-source.js';
import { keyringKey } from '../keys/keyring.js';
import { createFileSessionStore } from '../store/create-store.js';
import { createHosts, type HostsOptions } from './create-hosts.js';
import type { Hosts } from './hosts.js';

export interface FindHostsOptions extends Omit<HostOptions, 'store'> {
  /** Holds `store/`, `archive/` and `cache/`, or some of them. */
  readonly directory?: string;
  /** For a part that is elsewhere. */
  readonly storeDirectory?: string;
  readonly archiveDirectory?: string;
  readonly cacheDirectory?: string;
  /** Default: the OS keyring. A store that is plain stays so. */
  readonly key?: KeySource;
  /**
   * Whether what is not there may be made. Otherwise it is `medium_not_found`, as befits a mistyped path. A list names
   * the hosts that a new `directory` gets beside its store; `true` gives it both.
   */
  readonly create?: boolean | readonly LogOwner[];
  /** Told when `directory` held no part, and has been laid out. */
  readonly onCreate?: (directory: string) => void;
}

/** What can be told of a medium without its key. */
interface FoundMedium {
  readonly directory: string;
  /** `undefined` while nothing has been written there. */
  readonly recorded?: { readonly sealed: boolean; readonly hasBackend: boolean };
}

const PARTS = ['store', 'archive', 'cache'] as const;

const { store: _, ...sharedRules } = hostRules;
const optionRules: Rules<FindHostsOptions> = {
  ...sharedRules,
  directory: nonEmptyText,
  storeDirectory: nonEmptyText,
  archiveDirectory: nonEmptyText,
  cacheDirectory: nonEmptyText,
  key: keySource,
  create: (value, path) => (Array.isArray(value) ? listOf(oneOf(...PARTS)) : boolean)(value, path),
  onCreate: callback,
};

/**
 * A handle on an app's files, for a tool that does not have the app's code. It has only the hosts that the app has: one
 * that the app does not know of would keep copies that it never erases.
 */
export async function findHosts(options: FindHostsOptions): Promise<Hosts> {
  checkOptions('findHosts', options, optionRules);
  refuseUndefinedKey(options ?? {}, 'findHosts');
  const { store, archive, cache } = await findMedia(options ?? {});
  const { key = keyringKey(), baseUrl, applicationScopeId, endUserId, authorize } = options;

  const anyHasBackend = [archive, cache].some((medium) => medium?.recorded?.hasBackend);
  const hostAt = (medium: FoundMedium | undefined): HostsOptions['archive'] & HostsOptions['cache'] => {
    // Where the app has a backend for one host alone, that backend knows nothing of the other.
    const isLeftOut = anyHasBackend && medium?.recorded?.hasBackend === false;
    return medium ? { directory: medium.directory, key, baseUrl: isLeftOut ? undefined : baseUrl } : false;
  };
  const isSealed = store?.recorded?.sealed ?? Boolean(options.key || options.directory || archive || cache);
  return createHosts({
    store: store ? createFileSessionStore({ dir: store.directory, key: isSealed ? key : 'none' }) : false,
    archive: hostAt(archive),
    cache: hostAt(cache),
    applicationScopeId,
    endUserId,
    authorize,
  });
}

async function findMedia(options: FindHostsOptions): Promise<Partial<Record<LogOwner, FoundMedium>>> {
  const { directory: root, create } = options;
  if (root !== undefined) await guarded('store', () => prepareRoot(options, root));
  else if (PARTS.every((part) => options[`${part}Directory`] === undefined))
    throw invalidOption('findHosts', 'needs directory, storeDirectory, archiveDirectory or cacheDirectory');
  else if (create && options.storeDirectory === undefined)
    throw invalidOption('Writing sessions', 'needs the store. Give findHosts.directory or findHosts.storeDirectory');

  const media: Partial<Record<LogOwner, FoundMedium>> = {};
  for (const part of PARTS) {
    const named = options[`${part}Directory`];
    const directory = named ?? (root && join(root, part));
    if (!directory) continue;
    const recorded = await guarded(part, () => describeMedium(directory));
    if (recorded || (create && (named || part === 'store' || existsSync(directory)))) {
      media[part] = { directory, recorded };
    } else if (named) {
      throw notFound(`There is no ${part} at ${resolve(named)}. Check findHosts.${part}Directory.`);
    }
  }
  if (root !== undefined && Object.keys(media).length === 0) {
    throw notFound(`Nothing is stored in ${resolve(root)}. Check findHosts.directory.`);
  }
  return media;
}

async function prepareRoot(options: FindHostsOptions, root: string): Promise<void> {
  if (PARTS.some((part) => existsSync(join(root, part)))) return;
  const isMedium = await describeMedium(root);
  if (isMedium || !options.create) {
    const nextStep = isMedium
      ? 'It is one of them: use findHosts.storeDirectory, findHosts.archiveDirectory or findHosts.cacheDirectory'
      : 'Check findHosts.directory';
    throw notFound(`There is no store/, archive/ or cache/ in ${resolve(root)}. ${nextStep}.`);
  }
  // All now, so that a later call finds the hosts that this one had no use for.
  for (const part of options.create === true ? PARTS : ['store' as const, ...options.create])
    if (!options[`${part}Directory`]) makeDirectory(join(root, part));
  options.onCreate?.(resolve(root));
}

async function describeMedium(directory: string): Promise<FoundMedium['recorded']> {
  const driver = new FileDriver(directory);
  const text = await driver.readMedium();
  if (text !== undefined) {
    // If it is damaged, the first operation says so.
    const document = decodeDocument<MediumDocument>(text);
    return { sealed: Boolean(document?.keyCheck), hasBackend: Boolean(document?.requiresConfirmation) };
  }
  // Sessions that were moved or restored here come without a description.
  if (!ifPresent(() => readdirSync(directory))?.some((name) => SESSION_DIRECTORY.test(name))) return undefined;
  const entries = (await driver.list()).map(toEntry);
  return entries.length > 0 ? { sealed: entries.some(({ header }) => header?.key), hasBackend: false } : undefined;
}

function notFound(message: string): TansrSdkError {
  return new TansrSdkError('medium_not_found', message);
}
