import { TansrSdkError, type UiMessage } from '../../index.js';
import { entryOf, type Entry } from './entries.js';

/** The message that a reply starts from: the one whose approval is being answered, or else the last. */
export function startOfReply(messages: readonly UiMessage[], messageId: string | undefined): UiMessage | undefined {
  return messages.find(({ id, role }) => id === messageId && role === 'assistant') ?? messages.at(-1);
}

/** Whether the AI SDK would run a tool on being given this message. */
export function hasApprovedCall({ parts }: UiMessage): boolean {
  return parts.some(
    ({ state, approval }) => state === 'approval-responded' && (approval as { approved?: boolean })?.approved,
  );
}

/** Marks the approved calls of `message` as running, so that an approval which is sent twice runs its tool once. */
export function claimApprovedCalls(entries: Entry[], message: UiMessage | undefined): void {
  const at = entries.findIndex(({ ui }) => ui === message);
  const entry = entries[at];
  if (!entry || !hasApprovedCall(entry.ui)) return;
  if (entry.isRunning) {
    throw new TansrSdkError(
      'session_busy',
      'Another request has started this approved call, and its outcome is not saved yet. Load the chat again. ' +
        'If that request has died, the tool may or may not have run: check, and regenerate the reply.',
    );
  }
  entries[at] = entryOf(entry.ui, { ...entry, isRunning: true });
}
