import { runInThisContext } from 'node:vm';

/** MSW 3 passes a mocked network error through `fetch` only if both have the same error classes, and jest has its own. */
export function listenForErrors(server) {
  globalThis.TypeError = runInThisContext('TypeError');
  Object.defineProperty(Error, Symbol.hasInstance, {
    value(error) {
      return this === Error ? Error.isError(error) : Function.prototype[Symbol.hasInstance].call(this, error);
    },
  });
  server.listen({ onUnhandledFrame: 'error' });
}
