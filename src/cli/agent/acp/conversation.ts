import { methods } from '@agentclientprotocol/sdk';
import type {
  AgentContext,
  ContentBlock,
  PermissionOption,
  PromptResponse,
  RequestPermissionRequest,
  StopReason,
} from '@agentclientprotocol/sdk';
import { SdkLifecycleError } from '../../../index.js';
import type { Session, ToolCallBlock, TurnResult } from '../../../index.js';
import { note } from '../../output.js';
import type { Assembly, SessionRequest } from '../assembly.js';
import { CLEANUP_TIMEOUT_MS } from '../command.js';
import { eventsShown, follow } from '../follow.js';
import { isRefusal } from '../refusal.js';
import { fromAcpContent } from './content.js';
import { toToolCall, Updates } from './updates.js';

const PERMISSION_OPTIONS: PermissionOption[] = [
  { optionId: 'allow_once', kind: 'allow_once', name: 'Allow' },
  { optionId: 'allow_always', kind: 'allow_always', name: 'Allow this tool for the session' },
  { optionId: 'reject_once', kind: 'reject_once', name: 'Reject' },
];

/** One session, as a client of the Agent Client Protocol sees it. */
export class Conversation {
  readonly #session: Session;
  readonly #client: AgentContext;
  readonly #updates: Updates;
  readonly #alwaysAllowed = new Set<string>();
  #cancellation = new AbortController();

  /** Has sent the client the whole history when it resolves. */
  static async open(assembly: Assembly, request: SessionRequest, client: AgentContext): Promise<Conversation> {
    const session = await assembly.open({ ...request, askUser: (call, signal) => conversation.#permit(call, signal) });
    const conversation: Conversation = new Conversation(session, client);
    return conversation;
  }

  private constructor(session: Session, client: AgentContext) {
    const { sessionId } = session;
    this.#session = session;
    this.#client = client;
    // A notification fails only with its connection, which ends the command.
    this.#updates = new Updates(
      (update) => void client.notify(methods.client.session.update, { sessionId, update }).catch(() => {}),
    );
    this.#updates.replay(session.messages());
    void follow(session, (event) => {
      if (event.type === 'turn.error' || event.type === 'session.warning')
        note(`Session ${sessionId}: ${event.code}: ${event.message}`);
      this.#updates.show(event);
    });
  }

  async prompt(content: readonly ContentBlock[], request: AbortSignal): Promise<PromptResponse> {
    const blocks = content.map(fromAcpContent);
    const cancelled = AbortSignal.any([request, this.#cancellation.signal, this.#session.signal]);
    try {
      const result = await this.#session.run(blocks, { signal: cancelled });
      await eventsShown();
      return { stopReason: cancelled.aborted ? 'cancelled' : stopReasonOf(result) };
    } catch (error) {
      if (cancelled.aborted) return { stopReason: 'cancelled' };
      throw error;
    }
  }

  /** The running prompt, and those that wait behind it. */
  cancel(): void {
    this.#cancellation.abort();
    this.#cancellation = new AbortController();
  }

  async close(): Promise<void> {
    const session = this.#session;
    const receipt = await session.closeAsync({ timeoutMs: CLEANUP_TIMEOUT_MS, retryPersistence: true });
    if (receipt.status !== 'completed') throw new SdkLifecycleError(receipt, session);
  }

  async #permit(call: ToolCallBlock, signal: AbortSignal): Promise<'allow' | 'deny'> {
    if (this.#alwaysAllowed.has(call.name)) return 'allow';
    await eventsShown();
    if (signal.aborted) return 'deny';
    const toolCall = this.#updates.announced(call) ?? toToolCall(call);
    const question: RequestPermissionRequest = {
      sessionId: this.#session.sessionId,
      toolCall,
      options: PERMISSION_OPTIONS,
    };
    // A client need not ever answer, and the session would wait for it at its close.
    const waiting = { cancellationSignal: signal, stopWaitingOnCancel: true };
    const { outcome } = await this.#client.request(methods.client.session.requestPermission, question, waiting);
    const chosen = outcome.outcome === 'selected' ? outcome.optionId : undefined;
    if (chosen === 'allow_always') this.#alwaysAllowed.add(call.name);
    return chosen === 'allow_once' || chosen === 'allow_always' ? 'allow' : 'deny';
  }
}

function stopReasonOf({ reason, stopReason, error }: TurnResult): StopReason {
  if (isRefusal({ stopReason, error })) return 'refusal';
  if (error) throw error;
  if (reason === 'max_turns') return 'max_turn_requests';
  if (reason !== 'completed') return 'cancelled';
  return stopReason === 'max_tokens' ? stopReason : 'end_turn';
}
