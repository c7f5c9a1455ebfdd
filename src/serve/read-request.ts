import type { IncomingMessage } from 'node:http';
import { checkOptions, identifier, isRecord, type Rule } from '../input/options.js';
import { readJson } from '../platform/read-json.js';
import type { Settings } from './options.js';
import { checkRequest, Refusal } from './refusal.js';

export async function readEndUserId(request: Request, { authenticate }: Settings): Promise<string> {
  refuseForgery(request);
  const user: unknown = await authenticate(request);
  if (!user) throw new Refusal('unauthorized');
  const endUserId = isRecord(user) ? user.endUserId : undefined;
  identifier(endUserId, 'The endUserId from startServer.authenticate');
  return endUserId as string;
}

export async function readBody<Body>(
  incoming: IncomingMessage,
  maxBytes: number,
  rules: Readonly<Record<keyof Body, Rule>>,
): Promise<Body> {
  // Left whole when we stop reading, so that the refusal can still be sent.
  const chunks = incoming.iterator({ destroyOnReturn: false });
  const isAnnouncedTooLarge = Number(incoming.headers['content-length']) > maxBytes;
  const body = isAnnouncedTooLarge ? 'too-large' : await readJson(chunks, maxBytes).catch(() => 'not-json' as const);
  if (body === 'too-large') throw new Refusal('limit_exceeded', `The body is over ${maxBytes} bytes. Send less.`);
  if (body === 'not-json') throw new Refusal('invalid_request', 'The body is not JSON. Send a JSON object.');
  checkRequest(() => checkOptions('body', body.value, rules));
  return (body.value ?? {}) as Body;
}

/** A header or query parameter that is a whole number, if it is there. */
export function readCount(name: string, given: string | undefined): number | undefined {
  if (!given) return undefined;
  if (/^\d+$/.test(given) && Number.isSafeInteger(Number(given))) return Number(given);
  throw new Refusal('invalid_request', `${name} must be a whole number.`);
}

/** Any web page can make a browser POST here with the user's cookies, but not as JSON. */
function refuseForgery({ method, headers }: Request): void {
  if (method !== 'POST' || !headers.has('origin') || headers.get('sec-fetch-site') === 'same-origin') return;
  if (/^application\/json\s*(;|$)/i.test(headers.get('content-type') ?? '')) return;
  throw new Refusal('forbidden', 'A POST from a web page must have Content-Type: application/json.');
}
