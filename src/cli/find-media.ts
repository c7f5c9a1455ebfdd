import { existsSync, readdirSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { TansrSdkError } from '../errors.js';
import type { LogOwner } from '../journal/driver.js';
import { guarded } from '../journal/faults.js';
import { ifPresent, makeDirectory } from '../journal/files/disk.js';
import { FileDriver } from '../journal/files/file-driver.js';
import { SESSION_DIRECTORY } from '../journal/files/layout.js';
import { toEntry } from '../journal/header.js';
import { decodeDocument } from '../journal/line.js';
import type { MediumDocument } from '../journal/medium.js';
import type { DataOptions } from './data.js';
import { usageError } from './exit.js';
import { safeLine } from './terminal.js';

/** What can be told of a medium without its key. */
export interface FoundMedium {
  readonly directory: string;
  /** `undefined` while nothing has been written there. */
  readonly recorded?: { readonly sealed: boolean; readonly hasBackend: boolean };
}

export type FoundMedia = Partial<Record<LogOwner, FoundMedium>>;

const OWNERS = ['store', 'archive', 'cache'] as const;

/** Below `--dir`, only what the app has: a host that it does not know of would keep copies that it never erases. */
export async function findMedia(options: DataOptions, create: boolean): Promise<FoundMedia> {
  const { dir } = options;
  const paths = [dir, ...OWNERS.map((owner) => options[`${owner}Dir`])];
  if (paths.every((path) => path === undefined)) {
    throw usageError('Say where the data is: --dir, --store-dir, --archive-dir, --cache-dir or --config.');
  }
  if (paths.includes('')) throw usageError('A directory option is empty. Give it a path.');
  if (dir !== undefined) await guarded('store', () => prepareRoot(options, dir, create));

  const media: FoundMedia = {};
  for (const owner of OWNERS) {
    const named = options[`${owner}Dir`];
    const directory = named ?? (dir && join(dir, owner));
    if (!directory) continue;
    const recorded = await guarded(owner, () => describeMedium(directory));
    if (recorded || (create && (named || owner === 'store' || existsSync(directory)))) {
      media[owner] = { directory, recorded };
    } else if (named) {
      throw notFound(`There is no ${owner} at ${resolve(named)}. Check --${owner}-dir.`);
    }
  }
  if (create && !media.store) throw usageError('This command writes sessions, so it needs --dir or --store-dir.');
  return media;
}

async function prepareRoot(options: DataOptions, dir: string, create: boolean): Promise<void> {
  if (OWNERS.some((owner) => existsSync(join(dir, owner)))) return;
  const isMedium = await describeMedium(dir);
  if (isMedium || !create) {
    const nextStep = isMedium ? 'It is one of them: use --store-dir, --archive-dir or --cache-dir' : 'Check --dir';
    throw notFound(`There is no store/, archive/ or cache/ in ${resolve(dir)}. ${nextStep}.`);
  }
  // All now, so that a later command finds the hosts that this one had no use for.
  for (const owner of OWNERS) if (!options[`${owner}Dir`]) makeDirectory(join(dir, owner));
  process.stderr.write(`Created a new data directory at ${safeLine(resolve(dir))}.\n`);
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
