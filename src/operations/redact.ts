import { Finder } from '../archive-host/text/finder.js';
import { Phrase, phraseText } from '../archive-host/text/phrase.js';
import { Redactor } from '../archive-host/text/redactor.js';
import { refuseIfHeld } from '../host/deletion.js';
import type { FoundSession } from '../host/found-session.js';
import { LeasedSession } from '../host/leased-session.js';
import type { LedgerEntry } from '../host/ledger-entry.js';
import { Ledger } from '../host/ledger.js';
import type { Parts } from '../host/parts.js';
import { deletePending } from '../host/recorded.js';
import { selectionRules, type Selection } from '../host/selection.js';
import { boolean, checkOptions, invalidOption, required, rule, type Rules } from '../input/options.js';
import type { MissingPart } from '../store/known-parts.js';
import { eachSession, progressRules, whenReleased, type Progressing, type SessionFailure } from './each-session.js';
import { reasonText } from './reason.js';
import { dropCache, needOf, redactSession, type Need, type Redacting } from './redact-session.js';
import { RedactionNotes } from './redaction-notes.js';

export interface RedactRequest extends Selection, Progressing {
  /** Matched as `search` matches it. */
  readonly text: string;
  /** Default: `[redacted]`. */
  readonly replacement?: string;
  /** For the ledger, where it stays. It must not contain the text. */
  readonly reason?: string;
  /** Change and record nothing; `redacted` lists what would change. */
  readonly dryRun?: boolean;
}

export interface RedactResult {
  /** Nothing was held, busy or missing, nothing failed, and a search of the selection finds nothing. */
  readonly complete: boolean;
  /** They had the text. */
  readonly redacted: string[];
  /** The text was not seen in these, but their caches had entries, which could have hidden it. */
  readonly cacheDropped: string[];
  readonly held: string[];
  readonly busy: string[];
  readonly failed: SessionFailure[];
  /** The parts that may hold the text, and were not given. Absent if there are none. */
  readonly missing?: MissingPart[];
  /** `null` if nothing was redacted, or no part keeps a ledger. */
  readonly entry: LedgerEntry | null;
}

interface Changed {
  readonly session: FoundSession;
  readonly need: Need;
}

const LONGEST_REPLACEMENT = 256;
/** Each holds a live history in memory. */
const AT_ONCE = 4;

const redactRules: Rules<RedactRequest> = {
  ...selectionRules,
  ...progressRules,
  text: required(phraseText),
  replacement: rule(
    `a well-formed text of up to ${LONGEST_REPLACEMENT} characters`,
    (value) => typeof value === 'string' && value.length <= LONGEST_REPLACEMENT && !/\p{Cs}/u.test(value),
  ),
  reason: reasonText,
  dryRun: boolean,
};

export async function redact(parts: Parts, request: RedactRequest): Promise<RedactResult> {
  checkOptions('redact', request, redactRules);
  const phrase = new Phrase(request.text);
  for (const name of ['replacement', 'reason'] as const) {
    if (phrase.isIn(request[name] ?? ''))
      throw invalidOption(`redact.${name}`, 'contains the text, which would then stay. Use other words');
  }
  const redacting = { parts, finder: new Finder(phrase), redactor: new Redactor(phrase, request.replacement) };
  return parts.runToItsEnd('redact', () => redactSelected(redacting, { ...request }));
}

async function redactSelected(redacting: Redacting, request: RedactRequest): Promise<RedactResult> {
  const { parts } = redacting;
  const { reason, dryRun, onProgress } = request;
  const sessions = await parts.select('redact', request, { exhaustive: true, onePerson: true });
  const ledger = new Ledger(parts);
  const notes = new RedactionNotes(ledger, await ledger.read());
  const { results, held, busy, failed } = await eachSession(sessions, { atOnce: AT_ONCE, onProgress }, (session) =>
    redactOne(redacting, request, notes, session),
  );
  const missing = await parts.missing(request, sessions);
  const complete = held.length + busy.length + failed.length + missing.length === 0;
  const having = (need: Need): FoundSession[] => results.filter((one) => one.need === need).map((one) => one.session);
  const redacted = having('text');

  let entry: LedgerEntry | undefined;
  if (redacted.length > 0 && !dryRun) {
    const subjects = redacted.map((session) => ledger.subjectOf(session));
    const given = parts.given.map(({ kind }) => kind);
    entry = await ledger.append({ kind: 'redaction', reason, parts: given, sessions: subjects, complete });
    // The entry has voided them, so one that stays does no harm.
    await Promise.allSettled(redacted.map((session) => notes.end(session)));
  }
  return {
    complete,
    redacted: redacted.map(({ sessionId }) => sessionId),
    cacheDropped: having('cache').map(({ sessionId }) => sessionId),
    held,
    busy,
    failed,
    ...(missing.length > 0 && { missing }),
    entry: entry ?? null,
  };
}

async function redactOne(
  redacting: Redacting,
  request: RedactRequest,
  notes: RedactionNotes,
  listed: FoundSession,
): Promise<Changed | undefined> {
  const { parts } = redacting;
  const { sessionId } = listed;
  await parts.admit('redact', request, listed);
  // It may be withdrawn, and the text would be back.
  if (listed.state === 'deleting') throw deletePending();
  const isRerun = await notes.isUnfinished(listed);
  const need = isRerun ? 'text' : await needOf(redacting, listed);
  // Other chats go on undisturbed. But one that was named may have the text in a turn that is not stored yet.
  if (!need && !request.sessionIds) return undefined;
  if (need) await refuseIfHeld(parts, listed);

  const change = async (leased: LeasedSession, whole: FoundSession): Promise<Changed | undefined> => {
    const session = request.sessionIds ? whole : whole.narrowed((owner) => parts.covers(request, owner));
    if (session.heldIn.length === 0) return undefined;
    if (session.state === 'deleting') throw deletePending();
    const isSame = session.incarnation === listed.incarnation;
    if (!isSame) await parts.admit('redact', request, session);
    const needNow = isSame && need === 'text' ? need : await needOf(redacting, session);
    if (needNow) await refuseIfHeld(parts, session);
    if (request.dryRun) return { session, need: needNow };
    if (needNow === 'cache') await dropCache(parts, leased, session);
    if (needNow === 'text') {
      await notes.begin(session);
      await redactSession(redacting, leased, session, isRerun);
    }
    return { session, need: needNow };
  };
  return whenReleased(() => LeasedSession.during(parts, sessionId, change));
}
