import type { LogReader } from '../../journal/log-reader.js';
import { pace } from '../../lifecycle/pace.js';
import type { Message } from '../../model/messages.js';
import type { HistoryRecord } from '../../store/history-log.js';
import type { SessionChanges } from '../../store/session-store.js';
import { putBackArtifacts } from '../artifacts.js';
import { sha256, type StoredRecord } from '../record.js';
import type { Phrase } from './phrase.js';
import { mayBeText, Redactor } from './redactor.js';

/** A message that has the phrase. */
export interface Match {
  readonly role: Message['role'];
  readonly snippet: string;
  /** The same for every copy of the message. */
  readonly likeness: string;
}

export interface ArchivedMatch extends Match {
  readonly sequence: string;
}

export interface FinderOptions {
  readonly signal?: AbortSignal;
  /** How many characters a snippet shows on either side. */
  readonly reach?: number;
}

const DEFAULT_REACH = 60;
const LANDMARKS = /"(?:t":"(?:text|thinking)"|blocks":\[|providerOptions":|mime":)/g;

/** Finds a phrase in messages, one record at a time, and lets the event loop run in between. */
export class Finder {
  readonly #redactor: Redactor;
  readonly #options: FinderOptions;

  constructor(phrase: Phrase, options: FinderOptions = {}) {
    this.#redactor = new Redactor(phrase);
    this.#options = options;
  }

  /** A snippet, if the title or `meta` has it. */
  inDetails(details: SessionChanges): string | undefined {
    return this.#snippets(() => this.#redactor.details(details))[0];
  }

  isInBytes(bytes: Buffer): boolean {
    return this.#redactor.findings(() => this.#redactor.bytes(bytes)).length > 0;
  }

  async *inMessages(messages: readonly Message[]): AsyncGenerator<Match> {
    for (const message of messages) {
      const match = this.#inMessage(message);
      if (match) yield match;
      await this.#pause();
    }
  }

  async *inHistory(log: LogReader): AsyncGenerator<Match> {
    for await (const batch of log.forwards()) {
      for (const stored of batch) {
        const { json, value } = stored.open();
        if (this.#mayBeIn(json)) yield* this.inMessages((value as HistoryRecord).messages);
        await this.#pause();
      }
    }
  }

  /** Each message once, though projections repeat it. `given` learns of each; `view` is the part to look at. */
  async *inArchive(
    log: LogReader,
    given = new Given(),
    view?: (message: Message) => Message,
  ): AsyncGenerator<ArchivedMatch> {
    let isNew = given.startCopy();
    for await (const batch of log.forwards()) {
      for (const stored of batch) {
        const { json, value } = stored.open();
        const { record } = value as StoredRecord;
        for (const archived of view || this.#mayBeIn(json) ? record.messages : []) {
          const message = await putBackArtifacts(log, archived, mayBeText);
          const match = this.#inMessage(view?.(message) ?? message);
          if (match && (record.recordKind === 'turn' ? given.add(match) : isNew(match)))
            yield { ...match, sequence: record.sequence };
          await this.#pause();
        }
        if (record.recordKind === 'projection' && !record.continues) isNew = given.startCopy();
        await this.#pause();
      }
    }
  }

  #inMessage(message: Message): Match | undefined {
    const snippets = this.#snippets(() => this.#redactor.message(message));
    const [snippet] = snippets;
    if (snippet === undefined) return undefined;
    return { role: message.role, snippet, likeness: sha256(JSON.stringify([message.role, snippets.sort()])) };
  }

  #snippets(redact: () => unknown): string[] {
    const { reach = DEFAULT_REACH } = this.#options;
    return this.#redactor.findings(redact).map((text) => this.#redactor.phrase.snippetOf(text, reach));
  }

  /** Whether a record's JSON shows the phrase, or could hide it: in a file, or split over neighbouring blocks. */
  #mayBeIn(json: string): boolean {
    if (this.#redactor.phrase.mayBeInJson(json)) return true;
    let followsText = false;
    let isAnnotated = false;
    for (const [landmark] of json.matchAll(LANDMARKS)) {
      const isText = landmark.startsWith('"t"');
      if (landmark === '"mime":' || (isText && followsText)) return true;
      // Within options, what looks like the start of a message may be none.
      isAnnotated ||= landmark === '"providerOptions":';
      followsText = isText || (followsText && isAnnotated);
    }
    return false;
  }

  #pause(): Promise<void> | undefined {
    this.#options.signal?.throwIfAborted();
    return pace();
  }
}

/** The matches of one session that have been given, by which a copy is told from something that was said again. */
export class Given {
  readonly #counts = new Map<string, number>();

  add({ likeness }: Match): true {
    this.#counts.set(likeness, (this.#counts.get(likeness) ?? 0) + 1);
    return true;
  }

  /** For the matches of one whole live history, in turn: whether each is new. */
  startCopy(): (match: Match) => boolean {
    const inCopy = new Given();
    return (match) => {
      inCopy.add(match);
      return (inCopy.#counts.get(match.likeness) ?? 0) > (this.#counts.get(match.likeness) ?? 0) && this.add(match);
    };
  }
}
