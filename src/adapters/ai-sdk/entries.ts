import { fromUiMessages, toUiMessages, type Json, type Message, type UiMessage } from '../../index.js';

/** One `UIMessage` of a chat, and the messages of the history that hold it. */
export interface Entry {
  readonly ui: UiMessage;
  readonly messages: readonly Message[];
  /** The id before it in its sender's list, where another request's messages have come between. */
  readonly follows?: string | undefined;
  /** A request has started to run its approved calls. */
  readonly isRunning?: boolean | undefined;
}

export function entryOf(ui: UiMessage, { follows, isRunning }: Partial<Entry> = {}): Entry {
  const [first, ...rest] = fromUiMessages([ui]).messages as [Message, ...Message[]];
  const tansr = {
    ...first.providerOptions?.tansr,
    // Under `id`, where a redaction leaves it alone.
    follows: follows === undefined ? undefined : { id: follows },
    isRunning: isRunning || undefined,
    length: ui.role === 'user' ? lengthOf(ui) : undefined,
  };
  return {
    ui,
    follows,
    isRunning,
    messages: [{ ...first, providerOptions: { ...first.providerOptions, tansr } }, ...rest],
  };
}

/** Every message of the history is in one entry, so what the chat cannot show is kept all the same. */
export function entriesOf(history: readonly Message[]): Entry[] {
  const entries: Entry[] = [];
  const starts = startsIn(history);
  for (const [place, start] of starts.entries()) {
    const messages = history.slice(place === 0 ? 0 : start, starts[place + 1]);
    const [ui] = toUiMessages({ messages }) as [UiMessage];
    const first = history[start] as Message;
    entries.push({
      ui: opensUiMessage(first) ? ui : { ...ui, id: `message-${start}` },
      messages,
      follows: (first.providerOptions?.tansr?.follows as { id?: string } | undefined)?.id,
      isRunning: first.providerOptions?.tansr?.isRunning === true,
    });
  }
  return entries;
}

export function historyOf(entries: readonly Entry[]): Message[] {
  return entries.flatMap(({ messages }) => messages);
}

/** Whether `ui` may be this prompt as it was before a redaction. A digest would be surer, and would give the text away. */
export function mayHaveBeen({ messages }: Entry, ui: UiMessage): boolean {
  const length = messages[0]?.providerOptions?.tansr?.length;
  return typeof length !== 'number' || length === lengthOf(ui);
}

function lengthOf({ parts }: UiMessage): number {
  return JSON.stringify(parts).length;
}

/** Where each `UIMessage` begins. Later steps of a reply, their results and our own notes begin none. */
function startsIn(history: readonly Message[]): number[] {
  const starts: number[] = [];
  let role: UiMessage['role'] | undefined;
  for (const [index, message] of history.entries()) {
    const [alone] = toUiMessages({ messages: [message] });
    if (!alone) continue;
    if (opensUiMessage(message) || alone.role !== 'assistant' || role !== 'assistant') starts.push(index);
    role = alone.role;
  }
  return starts;
}

function opensUiMessage({ providerOptions }: Message): boolean {
  return (providerOptions?.tansr?.ui as { opens?: Json } | undefined)?.opens !== undefined;
}
