import { createInterface, type Interface, type Key } from 'node:readline';
import { note } from '../output.js';

interface Reader {
  readonly prompt: string;
  give(entry: string | undefined): void;
}

/** With this on, a terminal marks pasted text, so that its line ends are not taken for Enter. */
const BRACKETED_PASTE = { on: '\x1b[?2004h', off: '\x1b[?2004l' };
const CLEAR_LINE = '\r\x1b[K';

/** What a person enters, for one reader at a time. From a pipe, each line is an entry. */
export class Keyboard {
  readonly #isTerminal = Boolean(process.stdin.isTTY && process.stderr.isTTY);
  readonly #lines: Interface;
  /** The last one has the keyboard: a background task's question may come while a prompt is being typed. */
  readonly #readers: Reader[] = [];
  readonly #typedAhead: string[] = [];
  readonly #pasted: string[] = [];
  #isPasting = false;
  #isClosed = false;

  constructor(onInterrupt: () => void) {
    this.#lines = createInterface({
      input: process.stdin,
      output: process.stderr,
      terminal: this.#isTerminal,
      prompt: '',
    });
    this.#lines.on('line', (line) => this.#enter(line));
    this.#lines.on('SIGINT', onInterrupt);
    this.#lines.on('close', () => this.#end());
    this.#lines.on('error', () => this.#end()); // The terminal is gone.
    if (!this.#isTerminal) return;
    process.stderr.write(BRACKETED_PASTE.on);
    process.stdin.on('keypress', (_text: unknown, { name }: Key) => {
      if (name === 'paste-start' || name === 'paste-end') this.#isPasting = name === 'paste-start';
    });
  }

  /** The next entry; `undefined` at the end of input, or when `signal` aborts. */
  async read(prompt: string, signal: AbortSignal): Promise<string | undefined> {
    if (signal.aborted) return undefined;
    return this.#typedAhead.shift() ?? this.#wait(prompt, signal);
  }

  /** Like `read`, but nothing that a person typed before they could see the question answers it. */
  async ask(about: string, question: string, signal: AbortSignal): Promise<string | undefined> {
    if (signal.aborted) return undefined;
    const draft = this.#takeDraft();
    if (this.#isTerminal) process.stderr.write(CLEAR_LINE);
    note(about);
    if (!this.#isTerminal) return this.read(question, signal);
    const pasted = this.#pasted.splice(0);
    const answer = await this.#wait(question, signal);
    this.#pasted.unshift(...pasted);
    if (draft && !this.#isClosed) this.#lines.write(draft);
    return answer;
  }

  /** Drops all that is typed and not yet read, and says whether there was any. */
  discard(): boolean {
    if (!this.#isTerminal) return false;
    const dropped = [this.#takeDraft(), ...this.#pasted.splice(0), ...this.#typedAhead.splice(0)];
    return dropped.some(Boolean);
  }

  close(): void {
    this.#lines.close();
    process.stdin.destroy();
  }

  #wait(prompt: string, signal: AbortSignal): Promise<string | undefined> | undefined {
    if (this.#isClosed) return undefined;
    return new Promise((resolve) => {
      const giveUp = (): void => give(undefined);
      const give = (entry: string | undefined): void => {
        signal.removeEventListener('abort', giveUp);
        this.#readers.splice(this.#readers.indexOf(reader), 1);
        if (entry === undefined && this.#isTerminal) process.stderr.write('\n');
        this.#showPrompt();
        resolve(entry);
      };
      const reader: Reader = { prompt, give };
      signal.addEventListener('abort', giveUp);
      this.#readers.push(reader);
      this.#showPrompt();
    });
  }

  #enter(line: string): void {
    this.#pasted.push(line);
    if (this.#isPasting) return;
    const entry = this.#pasted.splice(0).join('\n');
    const reader = this.#readers.at(-1);
    if (reader) reader.give(entry);
    else this.#typedAhead.push(entry);
  }

  #showPrompt(): void {
    if (!this.#isTerminal || this.#isClosed) return;
    const reader = this.#readers.at(-1);
    this.#lines.setPrompt(reader?.prompt ?? '');
    if (reader) this.#lines.prompt(true);
  }

  #takeDraft(): string {
    const draft = this.#isTerminal && !this.#isClosed ? this.#lines.line : '';
    if (draft) for (const name of ['e', 'u']) this.#lines.write(null, { ctrl: true, name });
    return draft;
  }

  #end(): void {
    this.#isClosed = true;
    if (this.#isTerminal) process.stderr.write(BRACKETED_PASTE.off);
    for (const reader of this.#readers.toReversed()) reader.give(undefined);
  }
}
