import type { LedgerEntry, MissingPart, PartDescription, SessionFailure } from '../../extensions/index.js';
import { commandError, describeError } from '../exit.js';

/** What a call over many sessions could not do. */
export interface Undone {
  readonly held?: readonly string[];
  readonly busy?: readonly string[];
  readonly failed: readonly SessionFailure[];
}

export function rowsOfUndone({ held = [], busy = [], failed }: Undone): string[][] {
  return [
    ...held.map((id) => [id, 'held', 'under a legal hold; see `tansr-hosts holds`']),
    ...busy.map((id) => [id, 'busy', 'open in the app; `tansr-hosts list` says where']),
    ...failed.map((failure) => [failure.sessionId, 'failed', describeFailure(failure)]),
  ];
}

/** Such as "0 held, 1 busy, 0 failed". */
export function countUndone(undone: Undone): string {
  const kinds = ['held', 'busy', 'failed'] as const;
  return kinds.flatMap((kind) => (undone[kind] ? `${undone[kind].length} ${kind}` : [])).join(', ');
}

export function describeFailure({ code, message }: Pick<SessionFailure, 'code' | 'message'>): string {
  return describeError(commandError(code, message));
}

export function describeEntry({ sequence, at, digest }: LedgerEntry): string {
  return `Ledger entry ${sequence} of ${at} records it: ${digest}`;
}

export function describeMissing(missing: readonly MissingPart[] = []): string[] {
  return missing.map(
    ({ part, location }) =>
      `Not reached: the ${part}${location === undefined ? '' : ` at ${location}`}. Name it with --${part}-dir or ` +
      `--config. If it is gone for good, run \`tansr-hosts forget-part ${part}\`.`,
  );
}

/** Such as "cache, archive and history", in the words of the options. */
export function nameParts(parts: readonly PartDescription['part'][]): string {
  const names = (['cache', 'archive', 'store'] as const).filter((part) => parts.includes(part));
  return new Intl.ListFormat('en-GB').format(names.map((part) => (part === 'store' ? 'history' : part)));
}
