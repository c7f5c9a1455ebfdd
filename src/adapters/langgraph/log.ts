import { TansrSdkError, type Message } from '../../index.js';
import { FORMAT, type Tagged } from './format.js';
import { Numbered } from './numbered.js';

/** What one commit has added. In our own notes, `search` and `redact` take a `list` for bookkeeping, and pass it by. */
type Note = {
  readonly list: readonly [format: number, place: number, names: readonly string[], ...entries: Tagged[]];
  /** The literals. */
  readonly data?: readonly (string | number)[];
};

/**
 * A thread's entries, as a session holds them. What was said lies in ordinary messages, and each commit's entries in
 * the `providerOptions` of its last one, so that a torn commit leaves no entry that lacks something.
 */
export class Log {
  readonly names: Numbered<string> = new Numbered();
  readonly literals: Numbered<string | number> = new Numbered();
  readonly #history: Message[];
  #takenCount: number;
  #untaken: Tagged[] = [];

  /** It owns the array. */
  constructor(history: Message[]) {
    this.#history = history;
    this.#takenCount = history.length;
  }

  /** To be read once, before anything is added. */
  *stored(): Generator<Tagged> {
    for (const [place, message] of this.#history.entries()) {
      const note = message.providerOptions?.tansr?.langgraph as Note | undefined;
      if (!note) continue;
      const [format, writtenAt, names, ...entries] = note.list;
      if (format > FORMAT) {
        throw new TansrSdkError('format_unsupported', 'A newer version of the library wrote this thread. Upgrade it.');
      }
      if (writtenAt !== place) {
        throw new TansrSdkError(
          'history_mismatch',
          "The thread's session was rewritten, as by compact(), so its checkpoints cannot be read. Start another thread.",
        );
      }
      this.names.read(names);
      this.literals.read(note.data ?? []);
      yield* entries;
    }
  }

  add(entry: Tagged): void {
    this.#untaken.push(entry);
  }

  /** Gives its place in the history. */
  addMessage(message: Message): number {
    return this.#history.push(message) - 1;
  }

  messageAt(place: number | null): Message | undefined {
    return place === null ? undefined : this.#history[place];
  }

  /** The messages that store what has been added since the last call. */
  take(): Message[] {
    const history = this.#history;
    if (this.#untaken.length > 0) {
      if (history.length === this.#takenCount) history.push({ role: 'assistant', blocks: [] });
      const last = history.pop() as Message;
      const data = this.literals.take();
      const langgraph: Note = {
        list: [FORMAT, history.length, this.names.take(), ...this.#untaken],
        ...(data.length > 0 && { data }),
      };
      history.push({ ...last, providerOptions: { tansr: { langgraph } } });
    }
    const messages = history.slice(this.#takenCount);
    this.#takenCount = history.length;
    this.#untaken = [];
    return messages;
  }
}
