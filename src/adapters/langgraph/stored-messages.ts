import type { Json, Message } from '../../index.js';
import { heldBy, toMessage } from './blocks.js';
import { Entry, isRecord, isSameData, type Packed, type Tagged } from './format.js';
import type { Log } from './log.js';
import type { MessageLike } from './message-like.js';

export interface StoredMessage {
  readonly number: number;
  readonly className: string | undefined;
  /** Of its blocks in the history. */
  readonly place: number | null;
  readonly form: Packed;
  readonly held: readonly Json[];
}

/** Turns a message's fields into a form with holes for what its blocks hold, and back. */
export interface Forms {
  pack(message: MessageLike, held: readonly Json[]): Packed;
  unpack(message: StoredMessage): unknown;
}

interface Known extends StoredMessage {
  /** Our own copy, to compare with. */
  readonly value: unknown;
}

/**
 * Stores each message once. One message often comes in several forms, first as a shorthand without an id and then as
 * an instance with one. Each form has an entry, and they share the blocks.
 */
export class StoredMessages {
  readonly #log: Log;
  readonly #forms: Forms;
  readonly #messages: StoredMessage[] = [];
  #indexedCount = 0;
  readonly #byId = new Map<string, Known[]>();
  /** By their blocks. They leave when a message with an id takes those, so that the next "yes" is another message. */
  readonly #withoutId = new Map<string, Known[]>();

  constructor(log: Log, forms: Forms) {
    this.#log = log;
    this.#forms = forms;
  }

  read([, className, at, form]: Tagged): void {
    const place = at as number | null;
    this.#messages.push({
      number: this.#messages.length,
      className: className === null ? undefined : this.#log.names.at(className),
      place,
      form: form as Packed,
      held: heldBy(this.#log.messageAt(place)?.blocks ?? []),
    });
  }

  at(number: unknown): StoredMessage {
    return this.#messages[number as number] as StoredMessage;
  }

  /** `taken` has the places of the messages before it in its list: one that is there twice was said twice. */
  numberOf(message: MessageLike, taken?: Set<number | null>): number {
    this.#catchUp();
    const id = idOf(message.fields);
    const sameId = (id === undefined ? undefined : this.#byId.get(id)) ?? [];
    // By content, since an app may change a message in place.
    const { number, place } =
      sameId.findLast(({ className, value }) => className === message.className && isSameData(value, message.value)) ??
      this.#findOrAdd(message, sameId, taken);
    if (id === undefined) taken?.add(place);
    return number;
  }

  #findOrAdd(message: MessageLike, sameId: readonly Known[], taken?: Set<number | null>): StoredMessage {
    const said = toMessage(message);
    const form = this.#forms.pack(message, heldBy(said.blocks));
    const alike = [
      ...sameId.filter(({ place }) => isSameData(this.#log.messageAt(place)?.blocks ?? [], said.blocks)),
      ...(this.#withoutId.get(keyOf(said)) ?? []).filter(({ place }) => place === null || !taken?.has(place)),
    ];
    const found = alike.find((it) => it.className === message.className && isSameData(it.form, form));
    if (found) return found;
    const place = said.blocks.length === 0 ? null : (alike[0]?.place ?? this.#log.addMessage(said));
    const className = message.className === undefined ? null : this.#log.names.numberOf(message.className);
    const entry: Tagged = [Entry.message, className, place, form];
    this.#log.add(entry);
    this.read(entry);
    return this.at(this.#messages.length - 1);
  }

  #catchUp(): void {
    for (; this.#indexedCount < this.#messages.length; this.#indexedCount += 1) {
      const stored = this.at(this.#indexedCount);
      const known = { ...stored, value: this.#forms.unpack(stored) };
      const id = idOf(known.value);
      if (id === undefined) this.#withoutId.getOrInsert(this.#keyAt(known.place), []).push(known);
      else {
        this.#byId.getOrInsert(id, []).push(known);
        if (this.#withoutId.size > 0) this.#claim(known.place);
      }
    }
  }

  #claim(place: number | null): void {
    const key = this.#keyAt(place);
    const left = this.#withoutId.get(key)?.filter((it) => it.place !== place);
    if (left?.length) this.#withoutId.set(key, left);
    else this.#withoutId.delete(key);
  }

  #keyAt(place: number | null): string {
    return keyOf(this.#log.messageAt(place));
  }
}

function idOf(fields: unknown): string | undefined {
  return isRecord(fields) && typeof fields.id === 'string' ? fields.id : undefined;
}

function keyOf(message: Message | undefined): string {
  return message?.blocks.length ? message.role + JSON.stringify(message.blocks) : '';
}
