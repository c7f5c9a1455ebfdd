import { isDeepStrictEqual } from 'node:util';
import { TansrSdkError, type Message, type Session } from '../../index.js';

const SAVE_MS = 60_000;

/** A session for the length of one call. When a write resolves it is durable in every part. */
export class HeldSession {
  /**
   * The same object for as long as nobody else can have changed the history. Key what you derive from the history by
   * it, in a `WeakMap`, and an erasure, a redaction or another replica's turn can never leave you a stale copy.
   */
  readonly session: Session;
  #hasWritten = false;

  constructor(session: Session) {
    this.session = session;
  }

  get hasWritten(): boolean {
    return this.#hasWritten;
  }

  messages(): Message[] {
    return this.session.messages();
  }

  async append(messages: readonly Message[]): Promise<void> {
    if (messages.length === 0) return;
    await this.session.append(messages);
    await this.#saved();
  }

  /** Makes the history from `start` on equal to `messages`. What it already begins with is not written again. */
  async replace(messages: readonly Message[], start = 0): Promise<void> {
    const stored = this.messages().slice(start);
    const common = commonPrefix(stored, messages, isSameJson);
    if (common === stored.length) return this.append(messages.slice(common));
    await this.session.rewind({ messageCount: start + common, append: messages.slice(common) });
    await this.#saved();
  }

  async #saved(): Promise<void> {
    const { session } = this;
    this.#hasWritten = true;
    const receipt = await session.drain({ flushStore: true, timeoutMs: SAVE_MS });
    if (receipt.status === 'completed') return;
    const cause = receipt.failures.find(({ recovered }) => !recovered)?.cause;
    if (cause instanceof TansrSdkError) throw cause;
    const message = `The write ended as ${receipt.status}, and may not be saved. Check the store, and call again.`;
    throw new TansrSdkError('storage_failed', message, { cause });
  }
}

/** How many items both lists begin with. */
export function commonPrefix<A, B>(first: readonly A[], second: readonly B[], isSame: (a: A, b: B) => boolean): number {
  const limit = Math.min(first.length, second.length);
  let count = 0;
  while (count < limit && isSame(first[count] as A, second[count] as B)) count += 1;
  return count;
}

/** Whether both would be stored alike: the order of keys, and fields that are `undefined`, do not count. */
export function isSameJson(first: unknown, second: unknown): boolean {
  if (first === second) return true;
  const [a, b] = [JSON.stringify(first ?? null), JSON.stringify(second ?? null)];
  return a === b || (a.length === b.length && isDeepStrictEqual(JSON.parse(a), JSON.parse(b)));
}
