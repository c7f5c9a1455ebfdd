import { systemCodeOf } from '../errors.js';
import { rule, type Rule } from '../input/options.js';
import type { Budget, Spent } from '../lifecycle/budget.js';
import { readJson } from './read-json.js';

/** The app's backend, and how to prove to it who is asking. */
export interface Backend {
  readonly baseUrl: string;
  /** A function is asked before each request. */
  readonly token: string | (() => string | Promise<string>);
  readonly fetchImpl?: typeof fetch;
}

export interface Outgoing {
  readonly method: string;
  readonly url: string;
  readonly headers: (token: string) => Record<string, string>;
  /** JSON text. */
  readonly body?: string;
  /** How much of an answer with this status to read. With 0, the status alone is the answer. */
  readonly maxReplyBytes: (status: number) => number;
}

export interface Answer {
  readonly kind: 'answered';
  readonly status: number;
  readonly retryAfter: string | null;
  readonly body: Awaited<ReturnType<typeof readJson>>;
}

export interface NoAnswer {
  /** `unsent` only where the request surely did not reach the backend. */
  readonly kind: 'unsent' | 'unknown';
  readonly reason: Spent | 'token' | 'network';
  readonly cause?: unknown;
}

/** Fetch would quote a value that it refuses, so it never sees one. */
const headerValue: Rule = rule(
  'printable ASCII text with no line break and no space at either end',
  (value) => typeof value === 'string' && /^[\x20-\x7e]+$/.test(value) && value === value.trim(),
);

export const tokenSource: Rule = (value, path) => {
  if (typeof value !== 'function') headerValue(value, path);
};

/** One request, with no redirect and no retry. It ends within `budget`, and rejects only for a malformed token. */
export async function exchange(backend: Backend, outgoing: Outgoing, budget: Budget): Promise<Answer | NoAnswer> {
  let token: string;
  try {
    token = typeof backend.token === 'function' ? await budget.race('The token', backend.token()) : backend.token;
  } catch (cause) {
    return { kind: 'unsent', reason: budget.spent ?? 'token', cause };
  }
  headerValue(token, 'token');
  if (budget.spent) return { kind: 'unsent', reason: budget.spent };

  const controller = new AbortController();
  const answer = send(backend.fetchImpl ?? fetch, outgoing, token, controller.signal);
  const waited = await budget.wait(answer);
  if (waited === 'settled') return answer;
  controller.abort();
  return { kind: 'unknown', reason: waited };
}

/** For messages: what ended an exchange that got no answer. */
export function describeSilence({ reason, cause }: NoAnswer): string {
  if (reason === 'timeout') return 'the time ran out';
  if (reason === 'cancelled') return 'the call was cancelled';
  if (reason === 'token') return 'the token function failed';
  const code = systemCodeOf(rootOf(cause));
  return `the connection failed${code ? ` (${code})` : ''}`;
}

async function send(
  fetchImpl: typeof fetch,
  { method, url, headers, body, maxReplyBytes }: Outgoing,
  token: string,
  signal: AbortSignal,
): Promise<Answer | NoAnswer> {
  const allHeaders = { accept: 'application/json', ...(body && { 'content-type': 'application/json' }) };
  let response: Response | undefined;
  try {
    response = await fetchImpl(url, {
      method,
      headers: { ...allHeaders, ...headers(token) },
      body,
      redirect: 'manual',
      signal,
    });
    // A `fetchImpl` that follows redirects all the same brings back someone else's word.
    const maxBytes = response.redirected || signal.aborted ? 0 : maxReplyBytes(response.status);
    if (maxBytes === 0) response.body?.cancel().catch(() => {});
    if (response.redirected) return { kind: 'unknown', reason: 'network' };
    return {
      kind: 'answered',
      status: response.type === 'opaqueredirect' ? 302 : response.status,
      retryAfter: response.headers.get('retry-after'),
      body: await readJson(maxBytes === 0 ? null : response.body, maxBytes),
    };
  } catch (cause) {
    return { kind: !response && neverConnected(rootOf(cause)) ? 'unsent' : 'unknown', reason: 'network', cause };
  }
}

/** Name lookup, connecting and the check of the certificate all come before the first byte of the request. */
const BEFORE_SENDING =
  /^(ECONNREFUSED|ENOTFOUND|EAI_\w+|UND_ERR_CONNECT_TIMEOUT|ERR_SSL_WRONG_VERSION_NUMBER|ERR_TLS_CERT_ALTNAME_INVALID|CERT_\w+|UNABLE_TO_(GET|VERIFY)_\w+|\w*SELF_SIGNED_CERT\w*)$/;

function neverConnected(error: unknown): boolean {
  const { errors, syscall, message } = (error ?? {}) as { errors?: unknown; syscall?: unknown; message?: unknown };
  if (Array.isArray(errors) && errors.length > 0) return errors.every(neverConnected);
  // "bad port" is all that fetch says of a port on its block list.
  return syscall === 'connect' || message === 'bad port' || BEFORE_SENDING.test(systemCodeOf(error) ?? '');
}

/** Fetch wraps the system's error in a TypeError. */
function rootOf(error: unknown): unknown {
  return (error as { cause?: unknown } | null | undefined)?.cause ?? error;
}
