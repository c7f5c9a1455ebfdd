import { hasCode, type ErrorCode } from '../errors.js';
import { invalidOption } from '../input/options.js';
import { CORRUPTED, storageFailed } from './faults.js';
import { keyContext } from './header.js';
import type { Journal } from './journal.js';

export interface KeyRotation {
  /** True once the first key alone opens everything. Until then, keep the older ones in the list and run it again. */
  readonly complete: boolean;
  readonly rewrapped: string[];
  /** Open in another process. */
  readonly busy: string[];
  readonly failed: { readonly sessionId: string; readonly code: ErrorCode }[];
}

/** Rewraps each data key with the current app key. No log is rewritten, and it can be run again after a crash. */
export async function rotateKey(journal: Journal): Promise<KeyRotation> {
  const result: KeyRotation = { complete: true, rewrapped: [], busy: [], failed: [] };
  const opened = await journal.medium.openToRead({ fresh: true });
  if (!opened.keys.sealing)
    throw invalidOption('rotateKey', 'needs a sealed store: give `key` a list, the new key first');
  const entries = await journal.list();
  if (!opened.document && entries.length === 0) return result;

  const { keys } = await journal.medium.openToWrite();
  for (const { sessionId, exists, header } of entries) {
    if (!exists || (header?.key && keys.isWrappedByCurrent(keyContext(journal.owner, header), header.key))) continue;
    if (!header) {
      result.failed.push({ sessionId, code: CORRUPTED[journal.owner] });
      continue;
    }
    try {
      if (await journal.write(sessionId, async (log) => log.exists && log.rewrap(keys)))
        result.rewrapped.push(sessionId);
    } catch (error) {
      if (hasCode(error, 'session_busy', 'lease_lost')) result.busy.push(sessionId);
      else result.failed.push({ sessionId, code: storageFailed(journal.owner, error).code });
    }
  }
  const complete = result.busy.length === 0 && result.failed.length === 0;
  // Last, so that the new key alone is refused for as long as any session still needs an old one.
  if (complete) await journal.medium.adoptCurrentKey();
  return { ...result, complete };
}
