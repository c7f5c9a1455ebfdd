import { hasCode } from '../errors.js';
import type { LogReader } from '../journal/log-reader.js';
import type { StopReason, Usage } from '../model/client.js';
import type { Message } from '../model/messages.js';

/** How many ended requests can be looked up, and how many with an unknown result are listed. */
const KEPT_REQUESTS = 16;

export interface RequestResult {
  /** `null` if the model said nothing. */
  readonly message: Message | null;
  readonly stopReason: StopReason;
  readonly usage?: Usage;
}

export interface EndedRequest {
  readonly t: 'ended';
  readonly id: string;
  readonly state: 'completed' | 'failed' | 'aborted';
  readonly result?: RequestResult;
}

/** A number for each of some entries, by name; `null` takes it away. */
type Changes = readonly (readonly [string, number | null])[];

export type RelationshipRecord =
  | { readonly t: 'leaving'; readonly id: string }
  | EndedRequest
  /** An endpoint that does not take a prompt cache key. */
  | { readonly t: 'rejected'; readonly endpoint: string }
  /** Entries that a borrowed Keyv may hold, with their sizes; `null` once one is known to be gone. */
  | { readonly t: 'entries'; readonly sizes: Changes }
  /** When entries expire, so that a close finds them without reading any. 0 for one that must never be served. */
  | { readonly t: 'expiries'; readonly times: Changes };

/** What a relationship's log adds up to. */
export interface RelationshipState {
  readonly unanswered: Set<string>;
  /** Oldest first. */
  readonly ended: Map<string, EndedRequest>;
  readonly rejectedBy: Set<string>;
  /** Least recently written first. */
  readonly entrySizes: Map<string, number>;
  readonly expiries: Map<string, number>;
  /** The sum of the records' `weightOf`. */
  weight: number;
}

export function emptyState(): RelationshipState {
  return {
    unanswered: new Set(),
    ended: new Map(),
    rejectedBy: new Set(),
    entrySizes: new Map(),
    expiries: new Map(),
    weight: 0,
  };
}

export async function readState(log: LogReader, state: RelationshipState = emptyState()): Promise<RelationshipState> {
  for await (const batch of log.forwards())
    for (const stored of batch) apply(state, stored.value() as RelationshipRecord);
  return state;
}

/** Of a damaged log, what was intact before the damage. */
export async function salvageState(log: LogReader): Promise<{ state: RelationshipState; isDamaged: boolean }> {
  const state = emptyState();
  try {
    await readState(log, state);
    return { state, isDamaged: false };
  } catch (error) {
    if (hasCode(error, 'cache_corrupted')) return { state, isDamaged: true };
    throw error;
  }
}

/** How many facts the records hold. */
export function weightOf(records: readonly RelationshipRecord[]): number {
  const facts = (one: RelationshipRecord): number =>
    'sizes' in one ? one.sizes.length : 'times' in one ? one.times.length : 1;
  return records.reduce((sum, record) => sum + facts(record), 0);
}

/** The fewest records that add up to the same. */
export function toRecords({
  unanswered,
  ended,
  rejectedBy,
  entrySizes,
  expiries,
}: RelationshipState): RelationshipRecord[] {
  return [
    ...Array.from(rejectedBy, (endpoint) => ({ t: 'rejected' as const, endpoint })),
    ...(entrySizes.size > 0 ? [{ t: 'entries' as const, sizes: [...entrySizes] }] : []),
    ...(expiries.size > 0 ? [{ t: 'expiries' as const, times: [...expiries] }] : []),
    ...ended.values(),
    ...Array.from(unanswered, (id) => ({ t: 'leaving' as const, id })),
  ];
}

export function applyChanges(numbers: Map<string, number>, changes: Changes): void {
  for (const [name, number] of changes) {
    numbers.delete(name);
    if (number !== null) numbers.set(name, number);
  }
}

function apply(state: RelationshipState, record: RelationshipRecord): void {
  state.weight += weightOf([record]);
  switch (record.t) {
    case 'leaving':
      // One more, since the latest may only be under way.
      return keepLatest(state.unanswered.add(record.id), KEPT_REQUESTS + 1);
    case 'ended':
      state.unanswered.delete(record.id);
      return keepLatest(state.ended.set(record.id, record), KEPT_REQUESTS);
    case 'rejected':
      return void state.rejectedBy.add(record.endpoint);
    case 'entries':
      return applyChanges(state.entrySizes, record.sizes);
    case 'expiries':
      return applyChanges(state.expiries, record.times);
  }
}

function keepLatest(requests: Set<string> | Map<string, unknown>, most: number): void {
  if (requests.size > most) requests.delete(requests.keys().next().value as string);
}
