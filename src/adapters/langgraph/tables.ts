import type { Numbered } from './numbered.js';
import type { SharedValues } from './shared-values.js';
import type { StoredMessages } from './stored-messages.js';

/** What a thread's packed values refer to. */
export interface Tables {
  readonly names: Numbered<string>;
  readonly literals: Numbered<string | number>;
  readonly values: SharedValues;
  readonly messages: StoredMessages;
}
