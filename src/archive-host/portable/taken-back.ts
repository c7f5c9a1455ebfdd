import { Hashes, type StoredEntry } from '../../host/ledger-entry.js';
import { Ledger } from '../../host/ledger.js';
import type { Parts } from '../../host/parts.js';
import { Tombstones } from '../../host/tombstones.js';
import { LEDGER_ID } from '../../journal/driver.js';
import type { Incoming } from './incoming.js';

/** Tells whether storing a session would undo an erasure or a redaction, also one that was made since the last call. */
export function takenBackIn(parts: Parts): (session: Incoming) => Promise<boolean> {
  let known: { version: string; tombstones: Tombstones; ids: Map<string, Set<string>> } | undefined;
  return async ({ sessionId, incarnation, owner, createdAt, redactions }) => {
    const sizes = await Promise.all(parts.journals.map(async (journal) => (await journal.stat(LEDGER_ID))?.sizeBytes));
    if (known?.version !== sizes.join()) {
      const entries = await new Ledger(parts).read();
      known = { version: sizes.join(), tombstones: new Tombstones(entries), ids: idsIn(entries) };
    }
    const subject = { sessionId, incarnation, owner };
    // Its id comes from its owner and content, so any session that has had that id was this one.
    if (!incarnation) return [...known.ids].some(([key, ids]) => ids.has(new Hashes(key).session(subject).session));
    return (
      known.tombstones.isErased(subject, Date.parse(createdAt ?? '')) ||
      known.tombstones.naming(subject, 'redaction').some(({ id }) => !redactions?.includes(id))
    );
  };
}

/** The hashed ids of the erased and redacted sessions, by the key of the hashes. */
function idsIn(entries: readonly StoredEntry[]): Map<string, Set<string>> {
  const byKey = new Map<string, Set<string>>();
  for (const { body } of entries) {
    if (body.kind !== 'erasure' && body.kind !== 'redaction') continue;
    const ids = byKey.getOrInsert(body.hashKey, new Set());
    for (const { session } of body.sessions) ids.add(session);
  }
  return byKey;
}
