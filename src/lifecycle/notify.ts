/** Tells an observer, sync or async, whose failure must not take the place of what it observes. */
export function notify<T>(observer: ((value: T) => unknown) | undefined, value: T): void {
  (async () => observer?.(value))().catch(() => {});
}
