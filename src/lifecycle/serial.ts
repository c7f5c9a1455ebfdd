/** Runs tasks one after another for each key, and holds nothing for a key that is idle. */
export class Serial<Key = void> {
  readonly #tails = new Map<Key, Promise<void>>();

  get idle(): boolean {
    return this.#tails.size === 0;
  }

  run<T>(key: Key, task: () => Promise<T>): Promise<T> {
    const previous = this.#tails.get(key);
    const result = previous ? previous.then(task) : task();
    const forget = (): void => {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
    };
    const tail = result.then(forget, forget);
    this.#tails.set(key, tail);
    return result;
  }

  /** Resolves when the tasks given so far have ended, well or badly. */
  async settled(): Promise<void> {
    await Promise.all(this.#tails.values());
  }
}
