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

export type RelationshipRecord =
  | { readonly t: 'leaving'; readonly id: string }
  | EndedRequest
  /** An endpoint that does not take a prompt cache key. */
  | { readonly t: 'rejected'; readonly endpoint: string }
  /** Entries that a borrowed Keyv may hold, with their sizes; `null` once one is known to be gone. */
  | { readonly t: 'entries'; readonly sizes: readonly (readonly [string, number | null])[] };

/** What a relationship's log adds up to. */
export interface RelationshipState {
  readonly unanswered: Set<string>;
  /** Oldest first. */
  readonly ended: Map<string, EndedRequest>;
  readonly rejectedBy: Set<string>;
  /** Least recently written first. */
  readonly entrySizes: Map<string, number>;
  recordCount: number;
}

export function emptyState(): RelationshipState {
  return { unanswered: new Set(), ended: new Map(), rejectedBy: new Set(), entrySizes: new Map(), recordCount: 0 };
}

/** After an error, `state` holds what was intact before the damage. */
export async function readState(log: LogReader, state: RelationshipState = emptyState()): Promise<RelationshipState> {
  for await (const batch of log.forwards())
    for (const stored of batch) apply(state, stored.value() as RelationshipRecord);
  return state;
}

/** The fewest records that add up to the same. */
export function toRecords({ unanswered, ended, rejectedBy, entrySizes }: RelationshipState): RelationshipRecord[] {
  return [
    ...Array.from(rejectedBy, (endpoint) => ({ t: 'rejected' as const, endpoint })),
    ...(entrySizes.size > 0 ? [{ t: 'entries' as const, sizes: [...entrySizes] }] : []),
    ...ended.values(),
    ...Array.from(unanswered, (id) => ({ t: 'leaving' as const, id })),
  ];
}

export function applySizes(
  entrySizes: Map<string, number>,
  sizes: readonly (readonly [string, number | null])[],
): void {
  for (const [name, sizeBytes] of sizes) {
    entrySizes.delete(name);
    if (sizeBytes !== null) entrySizes.set(name, sizeBytes);
  }
}

function apply(state: RelationshipState, record: RelationshipRecord): void {
  state.recordCount += 1;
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
      return applySizes(state.entrySizes, record.sizes);
  }
}

function keepLatest(requests: Set<string> | Map<string, unknown>, most: number): void {
  if (requests.size > most) requests.delete(requests.keys().next().value as string);
}
