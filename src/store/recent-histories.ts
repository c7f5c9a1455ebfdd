import { hasCode } from '../errors.js';
import { beginDecoding, isCurrent, recallDecoded, type Decoded } from '../journal/decoded-logs.js';
import { corrupted } from '../journal/faults.js';
import type { Journal } from '../journal/journal.js';
import { START } from '../journal/line.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import { checkMessage, ownMessages, type Message } from '../model/messages.js';
import { readHistory } from './history-log.js';

type Known = Decoded<readonly Message[]>;

/** A shorter history is read in about a millisecond. */
const LEAST_MESSAGES = 32;

/**
 * Spares unsealing, parsing and checking a history again. An adapter reads one before each turn, and opens it for each
 * write. The log itself is still read each time, and its checksums say whether it is the one that is known.
 */
export class RecentHistories {
  readonly #journal: Journal;
  /** Of the sessions that were resumed. */
  readonly #open = new WeakMap<LogWriter, Known>();

  constructor(journal: Journal) {
    this.#journal = journal;
  }

  /** The messages are a session's own: checked and frozen. `isResume`: the caller holds the lease, and commits next. */
  async read<T>(
    sessionId: string,
    isResume: boolean,
    use: (log: LogReader, messages: Message[]) => T,
  ): Promise<T | undefined> {
    const location = this.#journal.locationOf(sessionId);
    const keep = beginDecoding(this.#journal.location, location);
    return this.#journal.read(sessionId, async (log) => {
      const held = this.#journal.held(sessionId);
      // Reading forwards tells where the damage begins.
      const last = await log.last().catch((error: unknown) => log.verify().then(() => Promise.reject(error)));
      const { sequence, checksum } = last ?? START;
      const tail = { sequence, checksum };
      const open = held && this.#open.get(held);
      let known = open && isCurrent(open, tail) ? open : (recallDecoded(location, tail) as Known | undefined);
      if (known) await log.verify();
      else {
        known = { tail, value: ownStored(await readHistory(log)) };
        if (!held) offer(known, keep);
      }
      if (held && isResume) this.#open.set(held, known);
      return use(log, known.value.slice());
    });
  }

  /** Runs a commit. `history` is what the log then holds, where it comes from the session that has the lease. */
  async committing(log: LogWriter, history: readonly Message[] | undefined, write: () => Promise<void>): Promise<void> {
    const wasKnown = this.#open.delete(log);
    await write();
    if (wasKnown && history && log.tail) this.#open.set(log, { tail: log.tail, value: history });
  }

  /** Before the lease is released. */
  leave(log: LogWriter): void {
    const known = this.#open.get(log);
    this.#open.delete(log);
    if (known && log.exists)
      offer(known, beginDecoding(this.#journal.location, this.#journal.locationOf(log.sessionId)));
  }
}

function offer(known: Known, keep: ReturnType<typeof beginDecoding>): void {
  if (known.value.length < LEAST_MESSAGES) return;
  keep(
    known,
    known.value.reduce((sum, message) => sum + checkMessage(message, 'messages'), 0),
  );
}

export function ownStored(messages: readonly Message[]): Message[] {
  try {
    return ownMessages(messages, 'messages');
  } catch (error) {
    throw hasCode(error, 'invalid_options') ? corrupted('store', `the stored ${error.message.slice(0, -1)}`) : error;
  }
}
