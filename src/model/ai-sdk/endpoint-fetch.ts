/** The line that ends a Chat Completions stream. Some proxies keep the response open after it. */
const DONE = /[\r\n]data: ?\[DONE\][ \t]*[\r\n]/;
const DONE_CHARACTERS = 32;

/** `fetch` for a compatible endpoint. It calls `onBytes` for all that arrives, comments too, and ends at `[DONE]`. */
export function endpointFetch(fetchImpl: typeof fetch | undefined, onBytes: () => void): typeof fetch {
  return async (url, init) => {
    // Following a redirect would hand the conversation, and on the same origin the token, to another address.
    const response = await (fetchImpl ?? fetch)(url, { ...init, redirect: 'manual' });
    if (!response.ok || !response.body) return response;
    let tail = '\n';
    const watch = new TransformStream<Uint8Array, Uint8Array>({
      transform(bytes, controller): void {
        onBytes();
        controller.enqueue(bytes);
        const text = tail + Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength).toString('latin1');
        tail = text.slice(-DONE_CHARACTERS);
        if (DONE.test(text)) controller.terminate();
      },
    });
    return new Response(response.body.pipeThrough(watch), { status: response.status, headers: response.headers });
  };
}
