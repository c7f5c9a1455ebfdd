/** MSW 3 passes a mocked network error on only if `fetch` rejects with a `TypeError`, and jest's is not Node's. */
export function listenForErrors(server) {
  Object.defineProperty(TypeError, Symbol.hasInstance, { value: (error) => error?.name === 'TypeError' });
  server.listen({ onUnhandledFrame: 'error' });
}
