import type { RelationshipState, RequestResult } from './relationship-log.js';

export interface CacheContinuity {
  readonly state: 'absent' | 'ready' | 'deleting';
  readonly relationshipId: string | null;
  /** The ids of requests that had left when the process died. They are never sent again by themselves. */
  readonly unknownRequests: string[];
  /** What the provider reported for the latest answered request. Nothing here is a guess. */
  readonly provider: {
    readonly hit: 'hit' | 'miss' | 'unknown';
    readonly inputTokens: number | null;
    readonly cachedInputTokens: number | null;
  };
}

export interface RequestLookup {
  /** `absent`: never made, or older than the latest 16. `pending`: under way on this host. */
  readonly state: 'completed' | 'failed' | 'aborted' | 'pending' | 'result-unknown' | 'absent';
  readonly result: RequestResult | undefined;
}

export function toContinuity(
  head: Pick<CacheContinuity, 'state' | 'relationshipId'>,
  { unanswered, ended }: RelationshipState,
  underWay: ReadonlySet<string>,
): CacheContinuity {
  const usage = [...ended.values()].findLast(({ result }) => result)?.result?.usage;
  const cachedInputTokens = usage?.cachedInputTokens ?? null;
  const hit = cachedInputTokens === null ? 'unknown' : cachedInputTokens > 0 ? 'hit' : 'miss';
  return {
    ...head,
    unknownRequests: [...unanswered].filter((id) => !underWay.has(id)),
    provider: { hit, inputTokens: usage?.inputTokens ?? null, cachedInputTokens },
  };
}

export function toLookup(
  requestId: string,
  { unanswered, ended }: RelationshipState,
  underWay: ReadonlySet<string>,
): RequestLookup {
  const request = ended.get(requestId);
  if (request) return { state: request.state, result: request.result };
  const state = underWay.has(requestId) ? 'pending' : unanswered.has(requestId) ? 'result-unknown' : 'absent';
  return { state, result: undefined };
}
