import type { HttpBindings } from '@hono/node-server';
import type { Context, Hono } from 'hono';
import { hasCode } from '../errors.js';
import { identifier, integer, required, shape, type Rule } from '../input/options.js';
import { compactRules, type CompactOptions } from '../session/compact.js';
import { toPromptMessage, type Prompt } from '../session/prompt.js';
import type { RewindOptions } from '../session/session.js';
import { toFrame, type Reader } from './event-log.js';
import { EventWriter } from './event-writer.js';
import type { HttpModules } from './load-http.js';
import type { SessionAddress, Settings } from './options.js';
import { readBody, readCount, readEndUserId } from './read-request.js';
import { createReadinessProbe } from './readiness.js';
import { Refusal, toRefusal } from './refusal.js';
import { sendJson } from './send-json.js';
import type { ServedSession } from './served-session.js';
import { mintSessionId, requireOwner } from './session-id.js';
import type { Sessions } from './sessions.js';

type Env = { Bindings: HttpBindings };
type Handler = (context: Context<Env>, address: SessionAddress) => Promise<Response>;

interface CreateBody {
  readonly prompt?: Prompt;
  readonly resume?: { readonly sessionId: string };
}

const DEFAULT_PAGE = 100;
const MAX_PAGE = 1000;

const promptRule: Rule = (value, path) => void toPromptMessage(value as Prompt, path);
const createRules = { prompt: promptRule, resume: shape({ sessionId: required(identifier) }) };
const messageRules = { prompt: required(promptRule) };
const rewindRules = { messageCount: required(integer(0)) };

/** `report` is given each error that the client sees only as a code. */
export function createRoutes(
  { Hono: App, RESPONSE_ALREADY_SENT }: HttpModules,
  sessions: Sessions,
  settings: Settings,
  report: (error: unknown) => void,
): Hono<Env> {
  const app = new App<Env>();

  const refuse = (error: unknown): Refusal => {
    const refusal = toRefusal(error);
    if (refusal !== error && refusal.status >= 500) report(error);
    return refusal;
  };

  // Not Hono's `onError`, which misses whatever is thrown that is not an Error.
  const route = (method: string, path: string, handle: Handler): void => {
    app.on(method, `/v2/sessions${path}`, async (context) => {
      try {
        const endUserId = await readEndUserId(context.req.raw, settings);
        const named = context.req.param('id');
        const address = { sessionId: named ?? mintSessionId(endUserId), endUserId };
        await requireOwner(address, settings);
        return await handle(context, address);
      } catch (error) {
        return refuse(error).toResponse();
      }
    });
  };

  const toChange = (address: SessionAddress): Promise<ServedSession> => {
    sessions.admit();
    return sessions.use({ ...address, mode: 'resume' });
  };

  const probe = createReadinessProbe(() => sessions.isStopping, settings, report);
  app.get('/healthz', () => json(200, { status: 'ok' }));
  app.get('/readyz', async () => {
    const status = await probe();
    return json(status === 'ready' ? 200 : 503, { status });
  });

  route('POST', '', async ({ env }, minted) => {
    const { prompt, resume } = await readBody<CreateBody>(env.incoming, settings.maxBodyBytes, createRules);
    const address = { ...minted, ...resume };
    if (resume) await requireOwner(address, settings);
    sessions.admit();
    const served = await sessions.use({ ...address, mode: resume ? 'resume' : 'fresh' });
    if (prompt) await served.send(prompt);
    return json(resume ? 200 : 201, describe(served));
  });

  route('GET', '/:id', async (_, address) => json(200, await sessions.visit(address, describe)));

  route('GET', '/:id/history', async ({ req, env }, address) => {
    const offset = readCount('offset', req.query('offset')) ?? 0;
    const limit = readCount('limit', req.query('limit')) ?? DEFAULT_PAGE;
    if (limit > MAX_PAGE) throw new Refusal('invalid_request', `limit must be at most ${MAX_PAGE}.`);
    // The visit lasts until the answer has gone, so that slow readers share one history, and an erasure reaches them.
    return sessions.visit(address, async ({ session, takenAway }) => {
      if (req.method === 'HEAD') return json(200, {});
      const history = session.messages();
      const page = { messages: history.slice(offset, offset + limit), total: history.length };
      await sendJson(env.outgoing, page, settings, takenAway);
      return RESPONSE_ALREADY_SENT;
    });
  });

  route('POST', '/:id/messages', async ({ env }, address) => {
    const { prompt } = await readBody<{ prompt: Prompt }>(env.incoming, settings.maxBodyBytes, messageRules);
    const served = await toChange(address);
    await served.send(prompt);
    return json(202, describe(served));
  });

  route('POST', '/:id/rewind', async ({ env }, address) => {
    const options = await readBody<Pick<RewindOptions, 'messageCount'>>(
      env.incoming,
      settings.maxBodyBytes,
      rewindRules,
    );
    const served = await toChange(address);
    const result = await served
      .perform((session) => session.rewind(options))
      .catch((error: unknown) => {
        // Only once it is the rewind's turn is it known how long the history is.
        throw hasCode(error, 'invalid_options') ? new Refusal('invalid_request', error.message) : error;
      });
    return json(200, { ...describe(served), ...result });
  });

  route('POST', '/:id/compact', async ({ env }, address) => {
    const options = await readBody<CompactOptions>(env.incoming, settings.maxBodyBytes, compactRules);
    const served = await toChange(address);
    const result = await served.perform((session) => session.compact(options));
    return json(200, { ...describe(served), ...result });
  });

  route('POST', '/:id/interrupt', async (_, address) => {
    await sessions.visit(address, ({ session }) => session.interrupt());
    return json(202, { sessionId: address.sessionId });
  });

  route('DELETE', '/:id', async (_, address) => {
    await sessions.delete(address);
    return json(202, { sessionId: address.sessionId });
  });

  route('GET', '/:id/events', async ({ req, env }, address) => {
    const afterSeq = readCount('Last-Event-ID', req.header('last-event-id') ?? req.query('lastEventId'));
    const stream = (follow: (reader: Reader) => () => void): Response => {
      // The client may have left while the session was opening, and then no `close` is to come.
      if (req.method === 'HEAD' || env.outgoing.destroyed) return new Response(null);
      env.outgoing.once('close', follow(new EventWriter(env.outgoing, settings)));
      return RESPONSE_ALREADY_SENT;
    };

    const deleted = sessions.deletedLog(address);
    if (deleted?.isOverAfter(afterSeq)) return new Response(null, { status: 204 }); // Stops an EventSource.
    if (deleted) return stream((reader) => deleted.follow(reader, afterSeq ?? 0));
    try {
      const served = await sessions.use({ ...address, mode: 'resume' });
      served.admitReader();
      return stream((reader) => served.follow(reader, afterSeq));
    } catch (error) {
      const refusal = refuse(error);
      if (afterSeq === undefined || !refusal.isTemporary) throw refusal;
      // An EventSource gives up for good at any status but 200, and would not outlast a restart.
      return stream((reader) => {
        reader.write(Buffer.from(toFrame({ type: 'server.retry', code: refusal.code, message: refusal.message })));
        reader.end();
        return () => {};
      });
    }
  });

  app.notFound(() => new Refusal('route_not_found').toResponse());
  app.onError((error) => refuse(error).toResponse());
  return app;
}

function describe({ session, status }: ServedSession): object {
  return { sessionId: session.sessionId, status, messageCount: session.messages().length };
}

function json(status: number, body: object): Response {
  return Response.json(body, { status, headers: { 'cache-control': 'no-store' } });
}
