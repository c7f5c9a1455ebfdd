import type { Transport } from '@modelcontextprotocol/client';
import type { HttpServer } from './options.js';
import { sdk } from './sdk.js';

/** The `data` of the error that stands in for a reply whose stream has ended without it. */
export const CUT_REPLY = 'tansr:cut-reply';

interface Dispatcher {
  dispatch(options: object, handler: object): boolean;
}

export function createHttpTransport({ url, headers }: HttpServer): Transport {
  return new sdk.StreamableHTTPClientTransport(new URL(url), {
    requestInit: { headers: { ...headers } },
    fetch: patientFetch,
    // Closing cancels only the latest of these timers, and the server chooses their length.
    reconnectionScheduler: (reconnect, delayMs) => {
      const timer = setTimeout(reconnect, delayMs).unref();
      return () => clearTimeout(timer);
    },
  });
}

/** The client would wait out its timeout for a reply whose stream has ended and cannot be resumed. */
export function failCutReplies(transport: Transport): void {
  if (!transport.hasPerRequestStream) return;
  const send = transport.send.bind(transport);
  transport.send = (message, options) => {
    if (!sdk.isJSONRPCRequest(message) || options?.onRequestStreamEnd) return send(message, options);
    const error = { code: -32_000, message: 'The stream ended before the reply.', data: CUT_REPLY };
    // After the real reply, the client ignores this one.
    const onRequestStreamEnd = (): void => transport.onmessage?.({ jsonrpc: '2.0', id: message.id, error });
    return send(message, { ...options, onRequestStreamEnd });
  };
}

/** Node's `fetch` gives up after 300 s of silence. This lifts that, and keeps the app's dispatcher with its proxy. */
function patientFetch(url: string | URL, init?: RequestInit): Promise<Response> {
  const shared = Reflect.get(globalThis, Symbol.for('undici.globalDispatcher.2')) as Dispatcher | undefined;
  if (!shared) return fetch(url, init); // This runtime's `fetch` is not undici.
  const dispatcher: Dispatcher = {
    dispatch: (options, handler) => shared.dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler),
  };
  return fetch(url, { ...init, dispatcher } as RequestInit);
}
