const CAPACITY = 1024;

/** Remembers the latest few facts that save work, and that are safe to forget. */
export class Recent<Value> {
  readonly #values = new Map<string, Value>();

  get(key: string): Value | undefined {
    return this.#values.get(key);
  }

  set(key: string, value: Value): void {
    this.#values.delete(key);
    this.#values.set(key, value);
    if (this.#values.size > CAPACITY) this.#values.delete(this.#values.keys().next().value as string);
  }
}
