import { identifier, listOf, type Rules } from '../input/options.js';
import {
  callerRules,
  everyoneRules,
  millisecondsOf,
  moment,
  type Caller,
  type Everyone,
  type Moment,
} from './options.js';

/** Which sessions a call is about. The fields narrow each other. Without `all`, they are one end user's. */
export interface Selection extends Caller, Everyone {
  readonly sessionIds?: readonly string[];
  /** Only sessions whose conversation has not changed since. */
  readonly idleSince?: Moment;
  /** With `all`, on hosts that have no scope: only this scope. `null` is the default one. */
  readonly applicationScopeId?: string | null;
}

export const selectionRules: Rules<Selection> = {
  sessionIds: listOf(identifier),
  ...callerRules,
  ...everyoneRules,
  idleSince: moment,
  applicationScopeId: (value, path) => (value === null ? undefined : identifier(value, path)),
};

/** By whole milliseconds, as `lastUsedAt` shows them. */
export function idleTest(idleSince: Moment | undefined): (lastUsedAtMs: number) => boolean {
  const limitMs = idleSince === undefined ? Infinity : millisecondsOf(idleSince);
  return (lastUsedAtMs) => Math.round(lastUsedAtMs) <= limitMs;
}
