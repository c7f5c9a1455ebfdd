import type { Message } from '../../model/messages.js';
import type { Adjustment, Kind } from './adjustment.js';
import { adjusted, asRefused, tidied, withoutUnusableImages } from './fit-message.js';
import { refusedBy } from './notes.js';
import { summaryMessage } from './plain-text.js';
import { StrictOrder } from './strict.js';

/** A history as it is sent to one model under some adjustments. It follows the history, and fits each message once. */
export class View {
  readonly adjustments: readonly Adjustment[];
  /** For each kind that has changed a message, the index of the last such message. */
  readonly effects: Map<Kind, number> = new Map();
  readonly #model: string;
  #strict: StrictOrder | undefined;
  #history: readonly Message[] = [];
  /** `undefined` while it would equal the history, as it mostly does. */
  #sent: readonly Message[] | undefined;

  constructor(model: string, adjustments: readonly Adjustment[], history: readonly Message[]) {
    this.#model = model;
    this.adjustments = adjustments;
    this.#restart();
    this.follow(history);
  }

  get history(): readonly Message[] {
    return this.#history;
  }

  get messages(): readonly Message[] {
    return this.#sent ?? this.#history;
  }

  has(kind: Kind): boolean {
    return this.adjustments.some((adjustment) => adjustment.kind === kind);
  }

  /** Whether `history` only adds to the one last followed. A rewrite or a rewind changes one of the two ends. */
  leadsTo(history: readonly Message[]): boolean {
    const last = this.#history.length - 1;
    return last < 0 || (history[0] === this.#history[0] && history[last] === this.#history[last]);
  }

  follow(history: readonly Message[]): void {
    // A mark changes how the prompt before it is sent.
    if (refusedBy(history[this.#history.length])) this.#restart();
    const added: Message[] = [];
    let sent = this.#sent;
    for (let index = this.#history.length; index < history.length; index += 1) {
      const message = this.fit(history, index);
      const messages = message ? (this.#strict?.next(message) ?? [message]) : [];
      if (!sent && messages.length === 1 && messages[0] === history[index]) continue;
      sent ??= history.slice(0, index);
      added.push(...messages);
    }
    this.#sent = sent?.concat(added);
    this.#history = history;
  }

  /** One message, before the order of roles is seen to. `undefined` if it is not sent. */
  fit(history: readonly Message[], index: number): Message | undefined {
    const stored = history[index] as Message;
    if (refusedBy(stored)) return undefined;
    const refused = refusedBy(history[index + 1], this.#model);
    const tidy = tidied(refused ? asRefused(stored, refused) : stored);
    let message = this.#noting('oddMedia', index, tidy, withoutUnusableImages(tidy));
    for (const adjustment of this.adjustments) {
      const { kind, from, to, text = '' } = adjustment;
      if (index < from || index >= to) continue;
      // One message stands for the whole range.
      if ((kind === 'summary' || kind === 'withheld') && index > from)
        return this.#noting(kind, index, message, undefined);
      message = this.#noting(
        kind,
        index,
        message,
        kind === 'summary' ? summaryMessage(text) : adjusted(message, adjustment),
      );
    }
    return message === stored || message.blocks.length > 0 ? message : undefined;
  }

  /** What is sent of the messages in a range, one for one at most. */
  range(from: number, to: number): Message[] {
    return Array.from({ length: to - from }, (_, offset) => this.fit(this.#history, from + offset) ?? []).flat();
  }

  #noting<T>(kind: Kind, index: number, before: Message, after: T): T {
    if (after !== before) this.effects.set(kind, Math.max(index, this.effects.get(kind) ?? 0));
    return after;
  }

  #restart(): void {
    this.#history = [];
    this.#sent = undefined;
    this.#strict = this.has('strict') ? new StrictOrder() : undefined;
  }
}
