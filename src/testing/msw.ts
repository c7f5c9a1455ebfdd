import { http, HttpResponse, type HttpHandler } from 'msw';
import { callback, checkOptions, httpUrl, listOf, oneOf, required } from '../input/options.js';
import { untilAborted } from '../lifecycle/budget.js';
import { deletionsUrl, type DeletionRequest } from '../platform/confirm-deletion.js';
import { createDeleteAuthority, type DeleteAuthorityOptions } from '../platform/delete-authority.js';

export interface MockDeleteAuthorityOptions extends Partial<DeleteAuthorityOptions> {
  /** The `baseUrl` that the hosts were given. */
  readonly baseUrl: string;
}

export interface RecordedDeletion {
  /** The header as it was sent. */
  readonly authorization: string | null;
  readonly idempotencyKey: string | null;
  /** `undefined` if it was not JSON. */
  readonly body: DeletionRequest | undefined;
}

export interface HeldAnswer {
  /** Resolves when the request has arrived. */
  readonly reached: Promise<void>;
  release(this: void): void;
}

export interface MockDeleteAuthority {
  /** For `setupServer(...handlers)`. */
  readonly handlers: HttpHandler[];
  /** Every request so far, oldest first. */
  readonly requests: readonly RecordedDeletion[];
  /** Scripts the next requests, one answer each. After them `authorize` decides again. */
  answerNext(...answers: DeleteAnswer[]): void;
  /** Holds the answer to the next request until `release()`. */
  hold(): HeldAnswer;
}

export type DeleteAnswer =
  | 'confirmed'
  | 'unauthorized'
  | 'forbidden'
  | 'redirect'
  | 'not-found'
  | 'rate-limited'
  | 'no-connection'
  | 'timeout'
  | 'cut-connection'
  | 'server-error'
  | 'accepted'
  | 'wrong-session';

const ANSWERS: Readonly<Record<DeleteAnswer, (request: Request) => Response | Promise<Response>>> = {
  confirmed: createDeleteAuthority({ authorize: () => true }),
  unauthorized: createDeleteAuthority({ authorize: () => 'unauthorized' }),
  forbidden: createDeleteAuthority({ authorize: () => false }),
  redirect: (request) => new HttpResponse(null, { status: 307, headers: { location: `${request.url}/moved` } }),
  'not-found': () => new HttpResponse(null, { status: 404 }),
  'rate-limited': () => new HttpResponse(null, { status: 429, headers: { 'retry-after': '0' } }),
  // MSW makes this response the `cause` of fetch's error, which is where Node puts the system's code.
  'no-connection': () => Object.assign(HttpResponse.error(), { code: 'ECONNREFUSED' }),
  timeout: async (request) => {
    await untilAborted(request.signal).sleep(Infinity);
    return HttpResponse.error();
  },
  'cut-connection': () => HttpResponse.error(),
  'server-error': () => new HttpResponse(null, { status: 500 }),
  accepted: () => new HttpResponse(null, { status: 202 }),
  'wrong-session': () => HttpResponse.json({ deleted: true, sessionId: crypto.randomUUID() }),
};

/** The backend's side of the delete protocol, for tests. Without `authorize` it allows every well-formed request. */
export function mockDeleteAuthority(options: MockDeleteAuthorityOptions): MockDeleteAuthority {
  checkOptions('mockDeleteAuthority', options, { baseUrl: required(httpUrl), authorize: callback, onDelete: callback });
  const url = deletionsUrl(options.baseUrl);
  const authority = createDeleteAuthority({ authorize: options.authorize ?? (() => true), onDelete: options.onDelete });
  const requests: RecordedDeletion[] = [];
  const scripted: DeleteAnswer[] = [];
  const holds: (() => Promise<void>)[] = [];

  // A predicate, because MSW would read `:`, `*` and brackets in a URL as a pattern.
  const handler = http.post(
    ({ request }) => request.url === url,
    async ({ request }) => {
      const answer = scripted.shift();
      const held = holds.shift();
      requests.push(await record(request.clone()));
      await held?.();
      return (answer ? ANSWERS[answer] : authority)(request);
    },
  );

  return {
    handlers: [handler],
    requests,
    answerNext(...answers) {
      listOf(oneOf(...Object.keys(ANSWERS)))(answers, 'answerNext');
      scripted.push(...answers);
    },
    hold() {
      const [arrival, answer] = [Promise.withResolvers<void>(), Promise.withResolvers<void>()];
      holds.push(() => {
        arrival.resolve();
        return answer.promise;
      });
      return { reached: arrival.promise, release: () => answer.resolve() };
    },
  };
}

async function record(request: Request): Promise<RecordedDeletion> {
  return {
    authorization: request.headers.get('authorization'),
    idempotencyKey: request.headers.get('idempotency-key'),
    body: (await request.json().catch(() => undefined)) as DeletionRequest | undefined,
  };
}
