import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createFileSessionStore } from '../../src/index.js';
import { FileDriver } from '../../src/journal/files/file-driver.js';
import { filesBelow } from './basics.js';

/** Where the app at `root` keeps its data: in files, unless `media-on-postgres.ts` has been set up. */
export const media = {
  store: (root, key) => createFileSessionStore({ dir: join(root, 'store'), key }),
  /** A host's `directory` or `storage`. */
  place: (root, kind) => ({ directory: join(root, kind) }),
  driver: (root, kind) => new FileDriver(join(root, kind)),
  /** All that is stored, except the ledger. Empty if nothing has been created. */
  async contents(root) {
    const files = filesBelow(root);
    const names = readdirSync(root, { recursive: true }).filter((name) => !/\bledger\b/.test(name));
    return Object.fromEntries(names.map((name) => [name, files.get(join(root, name)) ?? 'a directory']));
  },
  /** Zeroes ten bytes in the first record of the host's only log. */
  async damage(root, kind) {
    const [path] = [...filesBelow(join(root, kind)).keys()].filter((file) => file.endsWith('log.jsonl'));
    writeFileSync(path, readFileSync(path).fill(0, 60, 70));
  },
};
