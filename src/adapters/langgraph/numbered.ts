/** Items that are stored once each, and referred to by their order. */
export class Numbered<Item> {
  readonly #items: Item[] = [];
  /** Built at the first write, which a reader never makes. */
  readonly #numbers = new Map<Item, number>();
  #indexedCount = 0;
  #storedCount = 0;

  read(items: readonly Item[]): void {
    for (const item of items) this.#storedCount = this.#items.push(item);
  }

  at(number: unknown): Item {
    return this.#items[number as number] as Item;
  }

  numberOf(item: Item): number {
    for (; this.#indexedCount < this.#items.length; this.#indexedCount += 1) {
      this.#numbers.set(this.at(this.#indexedCount), this.#indexedCount);
    }
    return this.#numbers.get(item) ?? this.#items.push(item) - 1;
  }

  /** Those that are new since the last call. */
  take(): Item[] {
    const items = this.#items.slice(this.#storedCount);
    this.#storedCount = this.#items.length;
    return items;
  }
}
