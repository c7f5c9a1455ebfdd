import type { Scope } from '../lifecycle/scope.js';
import type { ModelClient } from '../model/client.js';
import type { ProviderOptions, ToolCallBlock } from '../model/messages.js';
import type { Tool } from '../tools/tool.js';
import type { EventStream } from './event-stream.js';
import type { History } from './history.js';
import type { HostLink } from './host-link.js';

/** Anything but `'allow'`, a throw included, denies the call. */
export type AskUser = (call: ToolCallBlock, signal: AbortSignal) => 'allow' | 'deny' | PromiseLike<'allow' | 'deny'>;

/** What a turn works with. */
export interface Agent {
  readonly scope: Scope;
  readonly events: EventStream;
  readonly history: History;
  readonly links: readonly HostLink[];
  readonly client: ModelClient;
  readonly model: string;
  readonly system: string | undefined;
  /** Sorted by name. */
  readonly tools: readonly Tool[];
  readonly askUser: AskUser | undefined;
  readonly maxTurns: number;
  readonly maxTokens: number | undefined;
  readonly temperature: number | undefined;
  readonly providerOptions: ProviderOptions | undefined;
  readonly compact: 'auto' | 'manual';
}
