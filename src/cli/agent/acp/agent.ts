import { randomUUID } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { Readable, Writable } from 'node:stream';
import { agent, methods, ndJsonStream, PROTOCOL_VERSION, RequestError } from '@agentclientprotocol/sdk';
import type { AgentApp, AgentCapabilities, AgentContext, NewSessionRequest } from '@agentclientprotocol/sdk';
import { TansrSdkError } from '../../../index.js';
import { EXIT } from '../../exit.js';
import type { AgentOptions, Assembly } from '../assembly.js';
import { runFrontEnd } from '../command.js';
import { hasCode } from '../has-code.js';
import { Conversation } from './conversation.js';
import { fromAcpServers } from './mcp-servers.js';

const agentCapabilities: AgentCapabilities = {
  loadSession: true,
  promptCapabilities: { image: true, embeddedContext: true },
  mcpCapabilities: { http: true },
  sessionCapabilities: { close: {} },
};

/** Serves one client on standard input and output, until it hangs up. */
export async function acp(options: AgentOptions): Promise<void> {
  await runFrontEnd(options, {
    async work(assembly, stop) {
      const input = Readable.toWeb(process.stdin) as ReadableStream<Uint8Array>;
      const connection = createAgent(assembly).connect(ndJsonStream(Writable.toWeb(process.stdout), input));
      await Promise.race([stop.requested(), connection.closed.catch(() => {})]);
      connection.close();
      process.stdin.destroy();
      return EXIT.done;
    },
  });
}

function createAgent(assembly: Assembly): AgentApp {
  const conversations = new Map<string, Conversation>();
  const hungUp = new AbortController();
  setMaxListeners(0, hungUp.signal); // One for each open session.

  const find = (sessionId: string): Conversation => {
    const conversation = conversations.get(sessionId);
    if (!conversation) throw RequestError.sessionNotFound(sessionId);
    return conversation;
  };

  const open = async (
    mode: 'fresh' | 'resume',
    sessionId: string,
    params: NewSessionRequest,
    client: AgentContext,
  ): Promise<void> => {
    const mcpServers = fromAcpServers(params);
    // Opened anew, because a load may name other servers.
    await close(sessionId);
    const request = { mode, sessionId, mcpServers, signal: hungUp.signal };
    conversations.set(sessionId, await Conversation.open(assembly, request, client));
  };

  const close = async (sessionId: string): Promise<void> => {
    await conversations.get(sessionId)?.close();
    conversations.delete(sessionId);
  };

  const { initialize, session } = methods.agent;
  return agent({ name: 'tansr-hosts' })
    .onConnect(({ signal }) => signal.addEventListener('abort', () => hungUp.abort()))
    .onRequest(initialize, () => ({ protocolVersion: PROTOCOL_VERSION, agentCapabilities, authMethods: [] }))
    .onRequest(session.new, async ({ params, client }) => {
      const sessionId = randomUUID();
      await open('fresh', sessionId, params, client).catch(throwForClient);
      return { sessionId };
    })
    .onRequest(session.load, ({ params, client }) =>
      open('resume', params.sessionId, params, client).catch(throwForClient),
    )
    .onRequest(session.prompt, ({ params, signal }) =>
      find(params.sessionId).prompt(params.prompt, signal).catch(throwForClient),
    )
    .onRequest(session.close, ({ params }) => close(params.sessionId).catch(throwForClient))
    .onNotification(session.cancel, ({ params }) => conversations.get(params.sessionId)?.cancel());
}

/** Editors show the message, so it is ours and not the protocol's "Internal error". Our code goes along as data. */
function throwForClient(error: unknown): never {
  if (!(error instanceof TansrSdkError)) throw error;
  let kind = RequestError.internalError();
  if (hasCode(error, 'session_not_found')) kind = RequestError.resourceNotFound();
  if (hasCode(error, 'invalid_options', 'limit_exceeded')) kind = RequestError.invalidParams();
  throw new RequestError(kind.code, error.message, { code: error.code });
}
