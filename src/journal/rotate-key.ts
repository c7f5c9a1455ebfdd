import { hasCode, type ErrorCode } from '../errors.js';
import { invalidOption } from '../input/options.js';
import type { AppKeys } from '../keys/app-keys.js';
import { LEDGER_ID } from './driver.js';
import { CORRUPTED, storageFailed } from './faults.js';
import { keyContext, type JournalEntry } from './header.js';
import type { Journal } from './journal.js';

export interface KeyRotation {
  /** True once the first key alone opens everything. Until then, keep the older ones in the list and run it again. */
  readonly complete: boolean;
  readonly rewrapped: string[];
  /** Open in another process. */
  readonly busy: string[];
  readonly failed: { readonly sessionId: string; readonly code: ErrorCode; readonly message: string }[];
}

/**
 * Gives each data key a new generation under the current app key. No log is rewritten, and it can be run again after a
 * crash. A medium that does not exist has nothing to rotate.
 */
export async function rotateKey(journal: Journal): Promise<KeyRotation> {
  const { document, keys } = await journal.medium.openToRead({ fresh: true });
  if (!keys.sealing) throw invalidOption('rotateKey', 'needs a sealed store: give `key` a list, the new key first');
  if (!document && (await journal.list()).length === 0) return { complete: true, rewrapped: [], busy: [], failed: [] };
  if (!(await isRotating(journal))) throw nothingToRotate();
  return rewrapAll(journal);
}

/** False where the first key of the list is the only one that the medium has known: it is alone, or the order is wrong. */
export async function isRotating(journal: Journal): Promise<boolean> {
  if (await journal.medium.isRotating()) return true;
  const { keys } = await journal.medium.openToRead();
  return keys.older.sealing && (await journal.list()).some((entry) => entry.header && isBehind(journal, entry, keys));
}

export function nothingToRotate(): Error {
  return invalidOption(
    'rotateKey',
    'would change nothing: the first key is the one in use. List the new key, then that one',
  );
}

export async function rewrapAll(journal: Journal): Promise<KeyRotation> {
  const first = await rewrapEach(journal);
  if (!first.complete) return first;
  // Only now, so that the new key alone is refused for as long as any session still needs an old one.
  await journal.medium.adoptCurrentKey();
  // Until then, a process that has only the old key could add sessions.
  const late = await rewrapEach(journal);
  return { ...late, rewrapped: [...first.rewrapped, ...late.rewrapped] };
}

async function rewrapEach(journal: Journal): Promise<KeyRotation> {
  const result: KeyRotation = { complete: true, rewrapped: [], busy: [], failed: [] };
  const { keys } = await journal.medium.openToWrite();
  for (const entry of [...(await journal.list()), await journal.stat(LEDGER_ID)]) {
    if (!entry || !isBehind(journal, entry, keys)) continue;
    const { sessionId, header } = entry;
    if (!header || !journal.isInPlace(entry)) {
      const message = 'Its header is damaged or misplaced. Restore it from a backup, or purge it.';
      result.failed.push({ sessionId, code: CORRUPTED[journal.owner], message });
      continue;
    }
    try {
      await journal.write(sessionId, async (log) => {
        if (!log.exists) return;
        await log.renewKey();
        if (sessionId !== LEDGER_ID) result.rewrapped.push(sessionId);
      });
    } catch (error) {
      const { code, message } = storageFailed(journal.owner, error);
      if (hasCode(error, 'session_busy', 'lease_lost')) result.busy.push(sessionId);
      else result.failed.push({ sessionId, code, message });
    }
  }
  return { ...result, complete: result.busy.length === 0 && result.failed.length === 0 };
}

function isBehind({ owner }: Journal, { exists, header }: JournalEntry, keys: AppKeys): boolean {
  return exists && !(header?.key && keys.isWrappedByCurrent(keyContext(owner, header), header.key));
}
