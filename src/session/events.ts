import type { Json } from '../input/json.js';
import type { LogOwner } from '../journal/driver.js';
import type { StopReason, Usage } from '../model/client.js';
import type { ToolContent } from '../model/messages.js';

/** Why a turn ended before the model had finished. A loop of the app's own that throws is a `model_error`. */
export type AbortReason = 'interrupted' | 'closed' | 'max_turns' | 'model_error';

/** An append that a crash left unfinished. It was never acknowledged, and is dropped. */
export interface TornTail {
  readonly log: LogOwner;
  readonly sizeBytes: number;
}

interface ToolEvent {
  readonly callId: string;
  readonly name: string;
}

export type EventBody =
  | { readonly type: 'session.created' }
  | { readonly type: 'session.resumed'; readonly messageCount: number; readonly tornTails: readonly TornTail[] }
  | { readonly type: 'session.compacted'; readonly removedMessages: number }
  | { readonly type: 'session.rewound'; readonly removedMessages: number }
  /** Something was left out or worked around. */
  | { readonly type: 'session.warning'; readonly code: string; readonly message: string }
  /** This subscriber has missed `count` events, up to and including `seq`. */
  | { readonly type: 'session.events_dropped'; readonly count: number }
  | { readonly type: 'session.ended' }
  | { readonly type: 'turn.started' }
  | { readonly type: 'turn.completed'; readonly stopReason?: StopReason }
  | { readonly type: 'turn.aborted'; readonly reason: AbortReason }
  /** Informs, and does not end a turn: each one that started ends with `turn.completed` or `turn.aborted`. */
  | {
      readonly type: 'turn.error';
      readonly scope: ErrorScope;
      readonly code: string;
      readonly message: string;
      readonly recoverable: boolean;
    }
  | { readonly type: 'msg.text.delta' | 'msg.thinking.delta'; readonly text: string }
  | (ToolEvent & { readonly type: 'tool.proposed'; readonly args: Json })
  | (ToolEvent & { readonly type: 'tool.permission.decided'; readonly decision: 'allow' | 'deny' })
  | (ToolEvent & { readonly type: 'tool.started' })
  | (ToolEvent & { readonly type: 'tool.completed' | 'tool.failed'; readonly content: ToolContent })
  | { readonly type: 'cost.usage.updated'; readonly usage: Usage; readonly requestId: string };

/** `turn` is a turn that was refused before it started. */
export type ErrorScope = 'turn' | 'model' | 'callback' | LogOwner;

export type SessionEvent = EventBody & {
  readonly sessionId: string;
  /** From 1, each time the session is opened. */
  readonly seq: number;
  /** Milliseconds since 1970. */
  readonly ts: number;
  readonly turnId?: string;
};
