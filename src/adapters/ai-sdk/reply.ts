import { createUIMessageStream, generateId, type UIMessage, type UIMessageChunk } from 'ai';
import { TansrSdkError, type UiMessage } from '../../index.js';
import { erasedMeanwhile, hasCode } from '../shared/checks.js';
import { isSameJson, type HeldSession } from '../shared/held-session.js';
import { thawed } from '../shared/thawed.js';
import { hasApprovedCall } from './approvals.js';
import { entriesOf, entryOf, historyOf } from './entries.js';
import { insert } from './merge.js';
import { withProgress } from './versions.js';

/** Runs `work` on the chat, and gives `undefined` if that is gone. */
export type WithChat = (work: (held: HeldSession) => Promise<true>) => Promise<true | undefined>;

/** A reply while it streams. Saving it changes no other message, whatever has happened to the chat since it began. */
export class Reply {
  readonly #withChat: WithChat;
  readonly #prompt: UiMessage | undefined;
  /** The message that this reply goes on with, as after an approval. */
  readonly #continued: UiMessage | undefined;
  readonly #chunks: UIMessageChunk[] = [];
  #id: string | undefined;
  /** As the stream had it at the last save. */
  #saved: UiMessage | undefined;
  #saving: Promise<void> = Promise.resolve();

  constructor(withChat: WithChat, start: UiMessage | undefined) {
    this.#withChat = withChat;
    this.#prompt = start;
    this.#continued = this.#saved = start?.role === 'assistant' ? start : undefined;
  }

  /** Takes a chunk in, and gives what to send for it: the client must know the reply by the id that is stored. */
  add(chunk: UIMessageChunk): UIMessageChunk[] {
    const isFirst = this.#id === undefined;
    const messageId = (this.#id ??= this.#continued?.id || (chunk.type === 'start' && chunk.messageId) || generateId());
    const start = { type: 'start', messageId } as const;
    const sent = chunk.type === 'start' ? [{ ...chunk, ...start }] : isFirst ? [start, chunk] : [chunk];
    for (const one of sent) this.#keep(one);
    return sent;
  }

  /** Whether this is the outcome of a call that was approved. Such a tool runs before the first step. */
  endsEarlierCall(chunk: UIMessageChunk): boolean {
    if (!chunk.type.startsWith('tool-output-') || !('toolCallId' in chunk)) return false;
    return this.#continued?.parts.some(({ toolCallId }) => toolCallId === chunk.toolCallId) ?? false;
  }

  /** After the saves before it. */
  save(): Promise<void> {
    const save = (): Promise<void> => this.#save();
    return (this.#saving = this.#saving.then(save, save));
  }

  async #save(): Promise<void> {
    const message = await this.#message();
    if (message.parts.every(({ type }) => type === 'step-start') || isSameJson(message, this.#saved)) return;
    const write = (): ReturnType<WithChat> => this.#withChat((held) => this.#write(held, message));
    // A shutdown closes the session that it finds open or opening, and then waits for this reply.
    const isWritten = await write().catch((error: unknown) =>
      hasCode(error, 'host_closing', 'session_closed') ? write() : Promise.reject(error),
    );
    if (!isWritten) throw erasedMeanwhile();
    this.#saved = message;
  }

  async #write(held: HeldSession, message: UiMessage): Promise<true> {
    const entries = entriesOf(held.messages());
    const at = entries.findLastIndex(({ ui }) => ui.id === message.id);
    const entry = entries[at];
    if (entry) {
      // A redaction, or a client that has sent its own copy, may have changed it.
      const isOurs = isSameJson(entry.ui, this.#saved);
      const next = isOurs ? message : withProgress(entry.ui, message);
      entries[at] = entryOf(next, { ...entry, isRunning: entry.isRunning && hasApprovedCall(next) });
    } else {
      const prompt = entries.findLast(({ ui }) => ui.id === this.#prompt?.id);
      if (this.#saved || !isSameJson(prompt?.ui.parts, this.#prompt?.parts)) throw superseded();
      insert(entries, message, prompt);
    }
    await held.replace(historyOf(entries));
    return true;
  }

  /** The AI SDK's own reader builds it, so that it is what `useChat` has, whatever kinds of chunk that version knows. */
  async #message(): Promise<UiMessage> {
    let message: unknown;
    const replay = createUIMessageStream({
      originalMessages: this.#continued ? [this.#continued as UIMessage] : [],
      execute: ({ writer }) => thawed(this.#chunks).forEach((chunk) => writer.write(chunk)),
      onFinish: ({ responseMessage }) => void (message = responseMessage),
    });
    await replay.pipeTo(new WritableStream());
    return message as UiMessage;
  }

  /** As the wire carries it. Deltas are joined, so that a save does not go through every token again. */
  #keep(chunk: UIMessageChunk): void {
    if (chunk.type === 'error') return;
    const last = this.#chunks.at(-1);
    if (isPlainDelta(chunk) && last?.type === chunk.type && last.id === chunk.id) last.delta += chunk.delta;
    else if (isInputDelta(chunk) && isInputDelta(last) && last.toolCallId === chunk.toolCallId) {
      last.inputTextDelta += chunk.inputTextDelta;
    } else this.#chunks.push(JSON.parse(JSON.stringify(chunk)) as UIMessageChunk);
  }
}

function isPlainDelta(chunk: UIMessageChunk): chunk is UIMessageChunk & { type: 'text-delta' | 'reasoning-delta' } {
  return (chunk.type === 'text-delta' || chunk.type === 'reasoning-delta') && !chunk.providerMetadata;
}

function isInputDelta(chunk: UIMessageChunk | undefined): chunk is UIMessageChunk & { type: 'tool-input-delta' } {
  return chunk?.type === 'tool-input-delta';
}

function superseded(): TansrSdkError {
  return new TansrSdkError(
    'history_mismatch',
    'The reply was not saved: its prompt was edited or answered anew while it streamed. Load the chat again.',
  );
}
