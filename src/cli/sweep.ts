import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { LogOwner } from '../journal/driver.js';
import { guarded } from '../journal/faults.js';
import { ifPresent } from '../journal/files/disk.js';
import { FileLease } from '../journal/files/file-lease.js';
import { FILES, SESSION_DIRECTORY } from '../journal/files/layout.js';
import { Recent } from '../journal/recent.js';
import type { Data } from './data.js';

/**
 * Erases what a killed create, import or erase has left without a log, and counts it. No listing shows such remains,
 * so no selection reaches them, yet they may hold a title, an image or a data key.
 */
export async function sweep({ directories }: Data): Promise<number> {
  let swept = 0;
  for (const [owner, root] of Object.entries(directories) as [LogOwner, string][]) {
    await guarded(owner, async () => {
      for (const name of namesIn(root)) {
        if (!SESSION_DIRECTORY.test(name) || !holdsRemains(join(root, name))) continue;
        // Taking the lease clears them. If it is held, they are a session that is being made.
        const lease = await FileLease.take(join(root, name), new Recent());
        await lease?.release();
        if (lease) swept += 1;
      }
    });
  }
  return swept;
}

function holdsRemains(directory: string): boolean {
  const names = namesIn(directory).filter((name) => name !== FILES.lock);
  return names.length > 0 && !names.includes(FILES.log) && !names.includes(FILES.intent);
}

function namesIn(directory: string): string[] {
  return ifPresent(() => readdirSync(directory)) ?? [];
}
