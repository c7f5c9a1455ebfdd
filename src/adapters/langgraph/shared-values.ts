import { Entry, isSameData, isTagged, Tag, type Packed, type Tagged } from './format.js';
import type { Log } from './log.js';

/** A value up to this many characters of JSON costs less where it is used than in an entry of its own. */
const INLINE_LENGTH = 64;
/** Lists that begin with this many equal items are taken for versions of one list. */
const HEAD_ITEMS = 2;

/** Stores each larger packed value once, and a list that has grown as the difference. */
export class SharedValues {
  readonly #log: Log;
  readonly #values: Packed[] = [];
  /** These two are built in memory, at the first write. A stored hash would outlive a redaction, and betray the text. */
  readonly #numbers = new Map<string, number>();
  readonly #latestLists = new Map<string, number>();
  readonly #heads: (string | undefined)[] = [];

  constructor(log: Log) {
    this.#log = log;
  }

  read([, packed]: Tagged): void {
    this.#values.push(packed as Packed);
  }

  at(number: unknown): Packed {
    return this.#values[number as number] as Packed;
  }

  /** `packed`, or a reference to it. */
  share(packed: Packed): Packed {
    const json = JSON.stringify(packed);
    return json.length <= INLINE_LENGTH ? packed : this.#refer(packed, json);
  }

  shareList(items: readonly Packed[]): Packed {
    this.#catchUp();
    const base = items.length < HEAD_ITEMS ? undefined : this.#latestLists.get(headOf(items));
    if (base === undefined) return this.share([Tag.list, ...items]);
    const known = this.itemsOf(this.at(base) as Tagged);
    let kept = HEAD_ITEMS;
    while (kept < items.length && isSameData(known[kept], items[kept])) kept += 1;
    const list: Tagged = [Tag.longerList, base, kept, ...items.slice(kept)];
    return kept === items.length ? list : this.#refer(list, JSON.stringify(list));
  }

  itemsOf(list: Tagged): Packed[] {
    const pieces: Packed[][] = [];
    let wanted = Infinity;
    let link = list;
    for (; link[0] === Tag.longerList; link = this.at(link[1]) as Tagged) {
      const kept = link[2] as number;
      if (wanted > kept) pieces.push(link.slice(3, 3 + wanted - kept));
      wanted = Math.min(wanted, kept);
    }
    const items = link.slice(1, 1 + wanted);
    for (const piece of pieces.reverse()) for (const item of piece) items.push(item);
    return items;
  }

  #refer(packed: Packed, json: string): Packed {
    this.#catchUp();
    let number = this.#numbers.get(json);
    if (number === undefined) {
      number = this.#values.push(packed) - 1;
      this.#log.add([Entry.value, packed]);
      this.#index(packed, json);
    }
    return [Tag.value, number];
  }

  #catchUp(): void {
    while (this.#heads.length < this.#values.length) {
      const packed = this.at(this.#heads.length);
      this.#index(packed, JSON.stringify(packed));
    }
  }

  #index(packed: Packed, json: string): void {
    let head: string | undefined;
    if (isTagged(packed, Tag.list)) head = headOf(packed.slice(1, 1 + HEAD_ITEMS));
    const [tag, base] = isTagged(packed) ? packed : [];
    if (tag === Tag.longerList) head = this.#heads[base as number];
    const number = this.#heads.push(head) - 1;
    this.#numbers.set(json, number);
    if (head !== undefined) this.#latestLists.set(head, number);
  }
}

function headOf(items: readonly Packed[]): string {
  return JSON.stringify(items.slice(0, HEAD_ITEMS));
}
