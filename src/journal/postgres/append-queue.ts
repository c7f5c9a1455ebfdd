import type { Database } from './database.js';

/** An append above this gains nothing from company, and would delay it. */
const SHARED_APPEND_BYTES = 256 * 1024;
const STATEMENT_BYTES = 4 * 1024 * 1024;
/** With all of a burst in one statement, the server and this process would each wait for the other. */
const STATEMENT_APPENDS = 64;
/** One can be on its way while the other commits. */
const STATEMENTS_AT_ONCE = 2;
/** A statement that takes longer, as on a dead connection, no longer holds up the next. */
const PATIENCE_MS = 100;

/** As `journal_append_all` names its fields. */
export interface Append {
  readonly key: string;
  readonly holder: string;
  readonly fence: string;
  readonly write: number;
  readonly version: string;
  readonly first: number;
  readonly at_ms: number | null;
}

interface Waiting {
  readonly append: Append;
  readonly lines: readonly Buffer[];
  readonly size: number;
  resolve(isMade: boolean): void;
  reject(error: unknown): void;
}

/** Commits the waiting appends of one storage together. It has a timer only while one is under way. */
export class AppendQueue {
  readonly #database: Database;
  readonly #leaseMs: number;
  readonly #waiting: Waiting[] = [];
  #underWay = 0;
  #isScheduled = false;

  constructor(database: Database, leaseMs: number) {
    this.#database = database;
    this.#leaseMs = leaseMs;
  }

  /** True once it is durable. After false the caller sends it alone, where it waits or fails by itself. */
  add(append: Append, lines: readonly Buffer[]): Promise<boolean> {
    const size = lines.reduce((sum, line) => sum + line.length, 0);
    if (size > SHARED_APPEND_BYTES) return Promise.resolve(false);
    return new Promise((resolve, reject) => {
      this.#waiting.push({ append, lines, size, resolve, reject });
      this.#schedule();
    });
  }

  /** After this turn of the event loop, in which a session's other parts append too. */
  #schedule(): void {
    if (this.#isScheduled || this.#waiting.length === 0 || this.#underWay >= STATEMENTS_AT_ONCE) return;
    this.#isScheduled = true;
    setImmediate(() => {
      this.#isScheduled = false;
      void this.#sendNext();
      this.#schedule();
    });
  }

  async #sendNext(): Promise<void> {
    let end = 0;
    const appends = [];
    for (const { append, lines, size } of this.#waiting) {
      if (end >= STATEMENT_BYTES || appends.length === STATEMENT_APPENDS) break;
      appends.push({ ...append, number: appends.length, size, ...spansOf(lines, end) });
      end += size;
    }
    const batch = this.#waiting.splice(0, appends.length);
    const makeRoom = this.#takeRoom();
    try {
      const values = [this.#leaseMs, JSON.stringify(appends), Buffer.concat(batch.flatMap(({ lines }) => lines))];
      const made = new Set(JSON.parse((await this.#database.call('append_all', values)) as string) as number[]);
      for (const [number, one] of batch.entries()) one.resolve(made.has(number));
    } catch (error) {
      // What the server has refused may be one session's fault.
      const mayBeAnothers = batch.length > 1 && (error as { severity?: string } | undefined)?.severity !== undefined;
      for (const one of batch) {
        if (mayBeAnothers) one.resolve(false);
        else one.reject(error);
      }
    } finally {
      makeRoom();
    }
  }

  #takeRoom(): () => void {
    let isTaken = true;
    const makeRoom = (): void => {
      if (!isTaken) return;
      isTaken = false;
      clearTimeout(timer);
      this.#underWay -= 1;
      this.#schedule();
    };
    const timer = setTimeout(makeRoom, PATIENCE_MS);
    this.#underWay += 1;
    return makeRoom;
  }
}

/** Where the lines lie once they are joined, from the byte `start` on. */
export function spansOf(lines: readonly Buffer[], start: number): { starts: number[]; lengths: number[] } {
  const starts: number[] = [];
  let end = start;
  for (const line of lines) {
    starts.push(end);
    end += line.length;
  }
  return { starts, lengths: lines.map((line) => line.length) };
}
