import type { FoundSession } from '../host/found-session.js';
import { Hashes, type StoredEntry, type Subject } from '../host/ledger-entry.js';
import type { Ledger } from '../host/ledger.js';

/**
 * A note for each session, from before a redaction first changes it until its entry is written. Once the text is gone,
 * nothing else shows that older keys and the entry are still owed. It knows nothing of the text.
 */
export class RedactionNotes {
  readonly #ledger: Ledger;
  readonly #entries: readonly StoredEntry[];

  /** `entries` are the ledger's, from before this redaction. */
  constructor(ledger: Ledger, entries: readonly StoredEntry[]) {
    this.#ledger = ledger;
    this.#entries = entries.filter(({ body }) => body.kind === 'redaction');
  }

  async isUnfinished(session: FoundSession): Promise<boolean> {
    const recalled = await this.#ledger.recall(jobOf(session));
    if (!recalled?.noted.length) return false;
    const { incarnation } = recalled.hashes.session(this.#subjectOf(session));
    return recalled.noted.some((noted) => noted.incarnation === incarnation);
  }

  begin(session: FoundSession): Promise<void> {
    return this.#ledger.note(jobOf(session), [this.#subjectOf(session)]);
  }

  end(session: FoundSession): Promise<void> {
    return this.#ledger.dropNote(jobOf(session));
  }

  /** It counts the session's redactions so far, so that the entry itself voids a note that a kill has left behind. */
  #subjectOf({ sessionId, incarnation }: FoundSession): Subject {
    const earlier = this.#entries.filter(({ body }) => {
      const { session } = new Hashes(body.hashKey).session({ sessionId, incarnation: undefined, owner: undefined });
      return body.sessions.some((one) => one.session === session);
    });
    return { sessionId, incarnation: `${incarnation} ${earlier.length}`, owner: undefined };
  }
}

function jobOf({ sessionId }: FoundSession): string {
  return JSON.stringify(['redact', sessionId]);
}
