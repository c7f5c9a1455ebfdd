import type { ModelClient } from '../../model/client.js';
import type { Message } from '../../model/messages.js';
import type { Agent } from '../agent.js';
import type { History } from '../history.js';
import {
  forGood,
  isForGood,
  isOpeningSummary,
  merged,
  moved,
  WARNINGS,
  type Adjustment,
  type Kind,
} from './adjustment.js';
import { notedFor, withNote } from './notes.js';
import { View } from './view.js';

/** Their chat templates have the same rules wherever they are served. */
const MISTRAL = /(mis|mix|minis|codes|devs|magis|pix)tral/i;

const memories = new WeakMap<History, WeakMap<ModelClient, Map<string, Memory>>>();

/** One turn may run with another model, whose limits say nothing of the session's own. */
export function memoryOf({ history, client, model }: Agent): Memory {
  return memories
    .getOrInsertComputed(history, () => new WeakMap())
    .getOrInsertComputed(client, () => new Map())
    .getOrInsertComputed(model, () => new Memory(history, model));
}

/** The form in which one model takes one session's history. */
export class Memory {
  readonly #history: History;
  readonly #model: string;
  #view: View;
  /** Whether the history has yet to hear of the latest adjustments. */
  #isUnnoted = false;
  #warned: Map<Kind, number> | undefined;

  constructor(history: History, model: string) {
    this.#history = history;
    this.#model = model;
    this.#view = this.#recall(MISTRAL.test(model) ? [forGood('strict')] : []);
  }

  get adjustments(): readonly Adjustment[] {
    return this.#view.adjustments;
  }

  /** Of the history as it is now. */
  get view(): View {
    const { messages } = this.#history;
    if (this.#view.leadsTo(messages)) this.#view.follow(messages);
    else this.#view = this.#recall(this.#view.adjustments.filter(isForGood));
    return this.#view;
  }

  /** From now on requests take the form `view`. Tells the app of each thing that `sent` left out, once. */
  keep(view: View, sent: View, { events }: Agent, turnId: string | undefined): void {
    const tell = (kind: Kind, index: number): void => {
      if (this.#warned?.get(kind) === index) return;
      (this.#warned ??= new Map()).set(kind, index);
      const [code, message] = WARNINGS[kind];
      events.emit({ type: 'session.warning', code, message }, turnId);
    };
    if (sent.adjustments !== this.#view.adjustments) {
      for (const { kind } of sent.adjustments.filter(isForGood)) if (!this.#view.has(kind)) tell(kind, 0);
    }
    for (const [kind, index] of sent.effects) tell(kind, index);
    // What was left out only this once is news again if it comes to last.
    if (sent !== view) for (const { kind } of sent.adjustments) if (!view.has(kind)) this.#warned?.delete(kind);
    this.#isUnnoted ||= view.adjustments !== this.#view.adjustments;
    this.#view = view;
  }

  /** `reply` as it is to be stored next. A summary that is about to be stored as a message needs no note. */
  noted(reply: Message, storesSummary: boolean): Message {
    if (!this.#isUnnoted) return reply;
    this.#isUnnoted = false;
    const adjustments = this.adjustments.filter((it) => !(storesSummary && isOpeningSummary(it)));
    return adjustments.length > 0 ? withNote(reply, this.#history.messages.length, this.#model, adjustments) : reply;
  }

  /** Puts `summary` in the place of the first `count` messages of the history itself. */
  rewrite(summary: Message, count: number): void {
    const later = this.view.adjustments.filter(({ kind, from }) => kind !== 'summary' || from >= count);
    const messages = [summary, ...this.#history.messages.slice(count)];
    this.#history.rewrite(messages);
    const kept = moved(later, count - 1);
    // Signed thinking is bound to all that came before it.
    const unsigned = new View(
      this.#model,
      merged(kept, [{ kind: 'signatures', from: 0, to: messages.length }]),
      messages,
    );
    this.#view = unsigned.effects.has('signatures') ? unsigned : new View(this.#model, kept, messages);
    this.#isUnnoted = this.#view.adjustments.length > 0;
  }

  #recall(known: readonly Adjustment[]): View {
    const { messages } = this.#history;
    this.#warned = undefined;
    return new View(this.#model, merged(notedFor(this.#model, messages), known), messages);
  }
}
