import { identifier, invalidOption, listOf, type Rules } from '../input/options.js';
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

/** `idleSince` may be another machine's now. */
const CLOCK_SKEW_MS = 60_000;
const EARLIEST_MS = Date.UTC(2000, 0);

/** A slip in a retention job's arithmetic would take every session, or none for ever. */
export const deletingSelectionRules: Rules<Selection> = {
  ...selectionRules,
  idleSince(value, path) {
    moment(value, path);
    const atMs = millisecondsOf(value as Moment);
    if (atMs > Date.now() + CLOCK_SKEW_MS)
      throw invalidOption(path, 'lies in the future, and would take sessions that are in use. Subtract the age');
    if (atMs > 0 && atMs < EARLIEST_MS)
      throw invalidOption(path, 'looks like an age, or like seconds. Give Date.now() less the age in milliseconds');
  },
};

/** By whole milliseconds, as `lastUsedAt` shows them. */
export function idleTest(idleSince: Moment | undefined): (lastUsedAtMs: number) => boolean {
  const limitMs = idleSince === undefined ? Infinity : millisecondsOf(idleSince);
  return (lastUsedAtMs) => Math.round(lastUsedAtMs) <= limitMs;
}
