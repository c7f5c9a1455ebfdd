import { join } from 'node:path';
import type { JournalStorage, LogOwner } from '../driver.js';
import { FileDriver } from './file-driver.js';
import { SharedWriter } from './shared-writer.js';

export interface FileStorage extends JournalStorage {
  driver(owner: LogOwner): FileDriver;
}

/** The media `store/`, `archive/` and `cache/` in one directory, which share their syncs. */
export function fileStorage(directory: string): FileStorage {
  const writer = new SharedWriter();
  return { driver: (owner) => new FileDriver(join(directory, owner), writer) };
}
