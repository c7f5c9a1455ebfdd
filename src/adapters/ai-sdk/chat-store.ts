import type { InferUIMessageChunk, UIMessage, UIMessageChunk } from 'ai';
import type { Hosts } from '../../extensions/index.js';
import { fromUiMessages, toUiMessages, type UiMessage } from '../../index.js';
import { checkHandle, checkRequest, erasedMeanwhile, invalid } from '../shared/checks.js';
import type { HeldSession } from '../shared/held-session.js';
import { readHistory } from '../shared/read-history.js';
import { withSession, withStoredSession, type Address } from '../shared/take-session.js';
import { thawed } from '../shared/thawed.js';
import { claimApprovedCalls, startOfReply } from './approvals.js';
import { entriesOf, entryOf, historyOf } from './entries.js';
import { hasReply, merge, type Underwent } from './merge.js';
import { Reply } from './reply.js';
import { savingStream } from './saving-stream.js';

export type ChatAddress = Address;

export interface SaveChatRequest<Message extends UIMessage = UIMessage> extends ChatAddress {
  readonly messages: readonly Message[];
  /** Both as `useChat` sends them. They say whether this is an edit or a regenerate, which else the list must show. */
  readonly trigger?: string | undefined;
  readonly messageId?: string | undefined;
  /** Makes the chat exactly this list, whatever has happened to it since the list was loaded. */
  readonly replace?: boolean | undefined;
}

/** Starts the reply. It is given the request's messages as they are stored, which is what the model should see. */
export type ChatReply<Message extends UIMessage = UIMessage> = (
  messages: Message[],
) => ReadableStream<UIMessageChunk> | PromiseLike<ReadableStream<UIMessageChunk>>;

export interface ChatStoreOptions {
  /** Hears why a streaming reply could not be saved. Default: a process warning. */
  readonly onError?: (error: unknown) => void;
}

export interface ChatStore<Message extends UIMessage = UIMessage> {
  /** The messages as they were saved, or `[]`. It creates nothing, and does not wait for another replica. */
  load(request: ChatAddress): Promise<Message[]>;
  /** Stores the difference, and keeps what other requests have added. When it resolves, that is durable. */
  save(request: SaveChatRequest<Message>): Promise<void>;
  /** Saves the messages, then starts the reply and saves each of its steps, and what there is if it is cut short. */
  stream(
    request: SaveChatRequest<Message>,
    reply: ChatReply<Message>,
  ): Promise<ReadableStream<InferUIMessageChunk<Message>>>;
}

const SAVE_OPTIONS = ['messages', 'trigger', 'messageId', 'replace'];

/** Keeps the chats of a `useChat` app, each as one session. It holds nothing of its own, so it needs no closing. */
export function createChatStore<Message extends UIMessage = UIMessage>(
  hosts: Hosts,
  { onError = (error) => process.emitWarning(error instanceof Error ? error : String(error)) }: ChatStoreOptions = {},
): ChatStore<Message> {
  checkHandle(hosts, 'createChatStore');
  if (typeof onError !== 'function') throw invalid('createChatStore.onError', 'must be a function');
  return {
    async load(request) {
      checkRequest('load', request);
      const history = (await readHistory(hosts, request)) ?? [];
      return thawed(entriesOf(history).map(({ ui }) => ui)) as Message[];
    },

    async save(request) {
      checkRequest('save', request, SAVE_OPTIONS);
      await save(hosts, 'save', request);
    },

    async stream(request, start) {
      if (typeof start !== 'function') {
        throw invalid('stream', 'takes a function that starts the reply, so that no model runs for a refused prompt');
      }
      checkRequest('stream', request, SAVE_OPTIONS);
      const reservation = hosts.reserve({ sessionId: request.sessionId, name: 'reply' });
      try {
        const messages = await save(hosts, 'stream', request);
        const source = await start(thawed(messages) as Message[]);
        if (typeof source?.getReader !== 'function') {
          throw invalid("stream's function", "must give a stream of UI message chunks, such as toUIMessageStream()'s");
        }
        const options = { ...addressOf(request), reservation };
        const take = messages.length > 0 ? withStoredSession : withSession;
        const reply = new Reply((work) => take(hosts, options, work), startOfReply(messages, request.messageId));
        return savingStream(source, reply, reservation, onError) as ReadableStream<InferUIMessageChunk<Message>>;
      } catch (error) {
        reservation.end();
        throw error;
      }
    },
  };
}

/** Gives the request's messages as they are stored. */
async function save(hosts: Hosts, call: 'save' | 'stream', request: SaveChatRequest): Promise<UiMessage[]> {
  const { trigger, messageId, replace = false } = request;
  if (!Array.isArray(request.messages)) throw invalid(`${call}.messages`, 'must be an array of UI messages');
  if (typeof replace !== 'boolean') throw invalid(`${call}.replace`, 'must be true or false');
  const address = addressOf(request);
  // Checked and copied now: the app's list may change while this call waits its turn.
  const given = toUiMessages(fromUiMessages(request.messages));

  let ledger: ReturnType<Hosts['erasures']> | undefined;
  const underwent: Underwent = async (kind) =>
    (await (ledger ??= hosts.erasures(address))).some((entry) => entry.kind === kind);
  const write = async (held: HeldSession): Promise<UiMessage[]> => {
    const { entries, view } = replace
      ? { entries: given.map((ui) => entryOf(ui)), view: given }
      : await merge(entriesOf(held.messages()), given, { trigger, messageId }, underwent);
    if (call === 'stream') claimApprovedCalls(entries, startOfReply(view, messageId));
    await held.replace(historyOf(entries));
    return view;
  };

  // Neither an empty list nor the copy of an erased chat may create a session.
  if (given.length === 0 || (hasReply(given) && !replace)) {
    const view = await withStoredSession(hosts, address, write);
    if (view || given.length === 0) return view ?? [];
    if (await underwent('erasure')) throw erasedMeanwhile();
  }
  return withSession(hosts, address, write);
}

function addressOf({ sessionId, endUserId, authorization }: Address): Address {
  return { sessionId, endUserId, authorization };
}
