/** Runs tasks one after another for each key, and holds nothing for a key that is idle. */
export class Serial<Key = void> {
  readonly #tails = new Map<Key, Promise<void>>();

  get idle(): boolean {
    return this.#tails.size === 0;
  }

  /** With nothing before it, `task` starts within this call. */
  async run<T>(key: Key, task: () => Promise<T>): Promise<T> {
    const previous = this.#tails.get(key);
    const { promise: tail, resolve: finish } = Promise.withResolvers<void>();
    this.#tails.set(key, tail);
    try {
      if (previous) await previous;
      return await task();
    } finally {
      if (this.#tails.get(key) === tail) this.#tails.delete(key);
      finish();
    }
  }

  /** Resolves when the tasks given so far have ended, well or badly. */
  async settled(): Promise<void> {
    await Promise.all(this.#tails.values());
  }
}
