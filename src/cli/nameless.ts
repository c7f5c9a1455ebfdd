import type { PurgeResult } from '../extensions/index.js';
import type { LogOwner } from '../journal/driver.js';
import { CORRUPTED, guarded } from '../journal/faults.js';
import { FileDriver } from '../journal/files/file-driver.js';
import { toEntry } from '../journal/header.js';
import type { Data } from './data.js';

/**
 * A session that has lost its id with its header is listed under a name that leads elsewhere. A delete by that name
 * finds nothing and succeeds, so this turns it into the failure that it is.
 */
export async function failNameless(data: Data, places: readonly LogOwner[], result: PurgeResult): Promise<PurgeResult> {
  const answered = new Set([...result.deleted, ...result.absent]);
  const failed: PurgeResult['failed'] = [];
  for (const place of answered.size > 0 ? places : []) {
    const directory = data.directories[place];
    if (directory === undefined) continue;
    const driver = new FileDriver(directory);
    for (const { sessionId, location } of (await guarded(place, () => driver.list())).map(toEntry)) {
      if (!answered.has(sessionId) || driver.locationOf(sessionId) === location) continue;
      const message = `Its id cannot be told from its directory. Purge it by its real id, or remove ${location}.`;
      failed.push({ sessionId, code: CORRUPTED[place], message });
    }
  }
  const nameless = new Set(failed.map(({ sessionId }) => sessionId));
  return {
    complete: result.complete && failed.length === 0,
    deleted: result.deleted.filter((sessionId) => !nameless.has(sessionId)),
    absent: result.absent.filter((sessionId) => !nameless.has(sessionId)),
    busy: result.busy,
    failed: [...result.failed, ...failed],
  };
}
