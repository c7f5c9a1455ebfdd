/**
 * The one value of that name in this process. A bundler may load the library twice, as Next.js does for routes and for
 * pages, and a handle that one copy made is then used by the other. Change the name when the value's shape changes.
 */
export function processWide<T>(name: string, create: () => T): T {
  return ((globalThis as Record<symbol, unknown>)[Symbol.for(`@tansr/sdk ${name}`)] ??= create()) as T;
}
