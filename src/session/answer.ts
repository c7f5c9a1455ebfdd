import type { TansrSdkError } from '../errors.js';
import type { StopReason, Usage } from '../model/client.js';
import type { Message } from '../model/messages.js';

/** `docs/reference/models.md` lists the kinds. Where the cause is not the model, `kind` repeats `code`. */
export type TurnError = TansrSdkError & { readonly kind: string };

/** What came of one model request. */
export interface Answer {
  /** As far as it came. */
  readonly message: Message | undefined;
  /** `undefined` unless the reply is whole. */
  readonly stopReason?: StopReason;
  readonly usage?: Usage;
  readonly error?: TurnError;
  readonly recoverable?: boolean;
}
