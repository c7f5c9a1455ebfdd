import type { StoredRecord } from '../../archive-host/record.js';
import { isImporting } from '../../archive-host/unfinished-import.js';
import { relationshipIdOf } from '../../cache-host/relationship.js';
import { TansrSdkError } from '../../errors.js';
import type { FoundSession } from '../../host/found-session.js';
import type { LogOwner } from '../../journal/driver.js';
import type { Header } from '../../journal/header.js';
import type { LogReader } from '../../journal/log-reader.js';
import { detailsIn, digestOf, recordAt, type CopyMark, type Details, type Side, type Snapshot } from './snapshot.js';

/** How a part is brought up to date: not at all, whole, or by appending from the record of that sequence. */
export type Step = undefined | 'whole' | number;

export interface Plan extends Record<LogOwner, Step> {
  readonly details: boolean;
  /** The target's history loses messages, which only a rewrite may do. */
  readonly isRewrite: boolean;
  /** The source has redacted it since it was last copied. */
  readonly isRedaction: boolean;
  readonly mark: CopyMark;
}

/** A database gives a record's microseconds back as a fraction, which may be off in the last place. */
const SAME_TIME_MS = 0.002;

/** From the listings alone, where the stores are ours. Each write moves a log's time, except a redaction. */
export async function looksUnchanged(
  source: Side,
  here: FoundSession,
  target: Side,
  there: FoundSession,
): Promise<boolean> {
  for (const part of here.heldIn) {
    if (!target.parts.given.some(({ kind }) => kind === part)) continue;
    const [from, to] = [here, there].map(({ holdings }) => (part === 'store' ? holdings.store?.entry : holdings[part]));
    if (part === 'store' && !(source.journal && target.journal)) return false;
    if (!from?.header || !to?.header || here.incarnationIn(part) !== there.incarnationIn(part)) return false;
    if (Math.abs(from.updatedAtMs - to.updatedAtMs) > SAME_TIME_MS) return false;
    const detailsOf = async ({ parts }: Side, header: Header): Promise<string> => {
      const details = header.details === undefined ? {} : await parts.journal(part)?.detailsOf(header);
      return digestOf(part === 'store' ? detailsIn({ ...header, ...(details as Details) }) : details);
    };
    if ((await detailsOf(source, from.header)) !== (await detailsOf(target, to.header))) return false;
  }
  return true;
}

/** `undefined` if there is nothing to write. It throws rather than plan to lose what only the target has. */
export async function planCopy(
  from: Snapshot,
  to: Snapshot,
  target: Side,
  { isRedaction, isRedactedApart }: { isRedaction: boolean; isRedactedApart: boolean },
): Promise<Plan | undefined> {
  const [here, there] = [from.found, to.found];
  if (there.heldIn.some((part) => isAnother(here, there, part))) {
    throw new TansrSdkError('session_exists', `The target has another session with this id. ${LEFT}`);
  }
  const has = (part: LogOwner): boolean => target.parts.given.some(({ kind }) => kind === part);
  const archive = from.archive && has('archive') ? await archiveStep(from.archive, to.archive, isRedaction) : undefined;

  const [theirs, ours] = [await to.mark(), await from.mark()];
  const [had, coming] = [await to.digests(), await from.digests(Boolean(target.journal))];
  const isUsed = !ours || (await from.digests()).some((digest) => !ours.digests.includes(digest));
  const asOfMs = isUsed ? Date.now() : ours.asOfMs;
  const isUnfinished = Boolean(to.archive && isImporting(to.archive));
  const mayGo = (digest: string): boolean =>
    isUnfinished || Boolean(theirs?.digests.includes(digest) && theirs.asOfMs <= asOfMs);

  const hasHistory = Boolean(from.meta) && has('store');
  const details = hasHistory && had[0] !== coming[0];
  if (details && to.meta && !mayGo(had[0])) throw differs('title or meta');
  const step = hasHistory ? await historyStep(from, to, isRedaction || isRedactedApart) : undefined;
  // Only the archives' digests can show that a rewritten history is free of the text.
  if (isRedactedApart && step === 'rewrite' && (isUnfinished || !from.archive)) throw differs('history');
  const canMark = Boolean(to.log ?? to.archive);
  const endedAtMs = to.log?.updatedAtMs ?? there.lastUsedAtMs;
  if (step === 'rewrite' && !isUnfinished) {
    // A rewrite dates the whole log anew. One that is older than the target's end is another branch of the conversation.
    const beganAtMs = (!isRedaction && to.log && from.log && (await recordAt(from.log, 1))?.atMs) || here.lastUsedAtMs;
    const isLater = endedAtMs - beganAtMs < SAME_TIME_MS;

    const isOnlyRedacted = isRedaction && (!canMark || had[1] === coming[1]);
    if (!isOnlyRedacted && !(isLater && (mayGo(had[1]) || !canMark))) throw differs('history');
  }
  // Shorter and yet later, it was rewound there.
  if (step === 'whole' && to.meta && canMark && !mayGo(had[1]) && endedAtMs - here.lastUsedAtMs > SAME_TIME_MS)
    throw differs('history');
  // Our store gets a new key; of an app's own, the archive must learn the time.
  const isDueAnyway = hasHistory && (target.journal ? isRedaction : isUnfinished);
  const store = step === 'rewrite' || isDueAnyway ? 'whole' : step;
  const isCacheDue = from.cache && (isRedaction || isBehind(to.cache, from.cache, Boolean(store) || mayGo(had[1])));
  const cache = isCacheDue && has('cache') ? 'whole' : undefined;
  if (!archive && !cache && !store && !details && !isUnfinished) return undefined;
  const mark = { asOfMs, digests: [...coming, ...had.filter(mayGo)] };
  return { archive, cache, store, details, isRewrite: step === 'rewrite', isRedaction, mark };
}

/** Whether that part of the target belongs to another session than the source's. */
export function isAnother(here: FoundSession, there: FoundSession, part: LogOwner): boolean {
  return there.incarnationIn(part) !== (here.incarnationIn(part) ?? here.incarnation);
}

/** A record's digest covers all before it, so one comparison tells whether the target's archive is the source's start. */
async function archiveStep(from: LogReader, to: LogReader | undefined, isRedaction: boolean): Promise<Step> {
  if (!to) return 'whole';
  const last = await to.last();
  const sequence = last?.sequence ?? 0;
  if (last) {
    const [theirs, ours] = [last, await recordAt(from, sequence)].map(
      (one) => (one?.value() as StoredRecord | undefined)?.record,
    );
    const field = isRedaction ? 'createdAt' : 'recordDigest';
    if (theirs?.[field] !== ours?.[field]) throw differs('archive');
  }
  if (isRedaction) return 'whole';
  return sequence < ((await from.last())?.sequence ?? 0) ? sequence + 1 : undefined;
}

/** Equal last records show that all before them are equal too, unless one side may have been redacted. */
async function historyStep(from: Snapshot, to: Snapshot, isRedaction: boolean): Promise<Step | 'rewrite'> {
  if (!to.meta) return 'whole';
  const last = isRedaction ? undefined : await to.log?.last();
  const same = last?.atMs !== undefined && from.log ? await recordAt(from.log, last.sequence) : undefined;
  if (last && same && same.atMs === last.atMs && same.open().json === last.open().json)
    return (await from.log?.last())?.sequence === last.sequence ? undefined : last.sequence + 1;

  const [ours, theirs] = [await from.messages(), await to.messages()];
  if (theirs.some((message, index) => digestOf(message) !== digestOf(ours[index]))) return 'rewrite';
  const isUsedSince = to.log && (await from.historyTimeMs()) - to.log.updatedAtMs > SAME_TIME_MS;
  return ours.length > theirs.length || isUsedSince ? 'whole' : undefined;
}

/** The times of two caches say nothing where one was begun anew. Then it goes with the history. */
function isBehind(cache: LogReader | undefined, source: LogReader, isHistoryBehind: boolean): boolean {
  if (!cache) return true;
  if (relationshipIdOf(cache.dataKey) !== relationshipIdOf(source.dataKey)) return isHistoryBehind;
  return source.updatedAtMs - cache.updatedAtMs > SAME_TIME_MS;
}

const LEFT =
  "It was left as it is. Check the copy's direction; to replace it, purge it from the target and copy again. " +
  'If it was redacted there, first redact the same text in the source.';

function differs(what: string): TansrSdkError {
  return new TansrSdkError('history_mismatch', `The target has a newer or different ${what}. ${LEFT}`);
}
