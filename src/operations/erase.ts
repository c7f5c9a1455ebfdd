import { hasCode } from '../errors.js';
import { deleteSettingsRules, type DeleteSettings } from '../host/delete-request.js';
import { deleteAcross, refuseIfHeld, type Deleted } from '../host/deletion.js';
import { PART_NAMES, type FoundSession } from '../host/found-session.js';
import { Hashes, type HashedSession, type LedgerEntry, type Subject } from '../host/ledger-entry.js';
import { Ledger } from '../host/ledger.js';
import { millisecondsOf } from '../host/options.js';
import type { Parts } from '../host/parts.js';
import { deletingSelectionRules, type Selection } from '../host/selection.js';
import { boolean, checkOptions, invalidOption, type Rules } from '../input/options.js';
import { isDiskFull } from '../journal/faults.js';
import { Budget } from '../lifecycle/budget.js';
import { refuseUnknownHosts, type MissingPart } from '../store/known-parts.js';
import { deleteEach, requireDeleteAuthority } from './delete-each.js';
import { eachSession, progressRules, type Outcomes, type Progressing, type SessionFailure } from './each-session.js';
import { entriesAbout, mentionsOf } from './erasures.js';
import { sweep } from './purge.js';
import { reasonText } from './reason.js';

/** `timeoutMs` is for each session. */
export interface EraseRequest extends Omit<Selection, 'authorization'>, Omit<DeleteSettings, 'history'>, Progressing {
  /** For the ledger, where it stays: it should not name the person. */
  readonly reason?: string;
  /** Close, erase and record nothing; `erased` lists what would go. */
  readonly dryRun?: boolean;
}

export interface EraseResult {
  /** It has looked again, and nothing of the selection is left in any part. */
  readonly complete: boolean;
  readonly erased: string[];
  readonly held: string[];
  /** Still open after they were asked to close. */
  readonly busy: string[];
  readonly failed: SessionFailure[];
  /** The parts that may hold more, and were not given. Absent if there are none. */
  readonly missing?: MissingPart[];
  /** The new entry; for a person who was erased before, that one. `null` if nothing is known of them, as after a typo. */
  readonly entry: LedgerEntry | null;
}

const { history: _history, ...settingsRules } = deleteSettingsRules;
const eraseRules: Rules<EraseRequest> = {
  ...deletingSelectionRules,
  ...settingsRules,
  ...progressRules,
  reason: reasonText,
  dryRun: boolean,
};

/** A session elsewhere closes within ten seconds, and a killed replica's lease runs out after fifteen by default. */
const CLOSE_WAIT_MS = 20_000;
const BUSY_POLL_MS = 50;
/** A person who keeps starting sessions is reported, not chased for ever. */
const MOST_ROUNDS = 4;

export async function erase(parts: Parts, request: EraseRequest): Promise<EraseResult> {
  checkOptions('erase', request, eraseRules);
  const { sessionIds, endUserId, idleSince } = request;
  if (!sessionIds && endUserId === undefined && idleSince === undefined) {
    throw invalidOption('erase', 'needs endUserId, sessionIds or idleSince');
  }
  requireDeleteAuthority(parts, 'erase', request);
  return parts.runToItsEnd('erase', () => new Erasure(parts, { ...request }).run());
}

function identityOf({ sessionId, incarnation }: FoundSession): string {
  return JSON.stringify([sessionId, incarnation]);
}

class Erasure {
  readonly #parts: Parts;
  readonly #request: EraseRequest;
  readonly #ledger: Ledger;
  /** The same for a second run of this erasure, though its `idleSince` has moved. */
  readonly #job: string;
  readonly #outcomes: Omit<Outcomes<Deleted>, 'results'> = { busy: [], held: [], failed: [] };
  /** Each once, by `identityOf`, however many rounds it took. */
  readonly #taken = new Map<string, FoundSession>();
  readonly #seen: FoundSession[] = [];

  constructor(parts: Parts, request: EraseRequest) {
    this.#parts = parts;
    this.#request = request;
    this.#ledger = new Ledger(parts);
    this.#job = JSON.stringify([
      'erase',
      request.endUserId,
      request.sessionIds?.toSorted(),
      request.idleSince !== undefined,
    ]);
  }

  async run(): Promise<EraseResult> {
    const { dryRun } = this.#request;
    const { busy, held, failed } = this.#outcomes;
    await this.#ledger.read();
    let left = await this.#untried();
    for (let round = 1; left.length > 0 && round <= MOST_ROUNDS; round += 1) {
      await this.#eraseAll(left);
      left = dryRun ? [] : await this.#untried();
    }
    for (const session of left) this.#giveUp(session);
    if (!dryRun) await sweep(this.#parts);

    const missing = await this.#parts.missing(this.#request, this.#seen);
    const complete = busy.length + held.length + failed.length + missing.length === 0;
    const erased = [...new Set(Array.from(this.#taken.values(), ({ sessionId }) => sessionId))];
    const entry = await this.#record(complete);
    return { complete, erased, held, busy, failed, ...(missing.length > 0 && { missing }), entry };
  }

  /** It is there after the last round: a new session of the person's, or one that a delete has not removed. */
  #giveUp(session: FoundSession): void {
    const { sessionId } = session;
    const message = 'It is still stored after its delete. The store must remove it from get() and list().';
    if (this.#taken.delete(identityOf(session)))
      this.#outcomes.failed.push({ sessionId, code: 'storage_failed', message });
    else this.#outcomes.busy.push(sessionId);
  }

  /** What is there now, and has not been given up on. */
  async #untried(): Promise<FoundSession[]> {
    const { busy, held, failed } = this.#outcomes;
    const givenUp = new Set([...busy, ...held, ...failed.map(({ sessionId }) => sessionId)]);
    const found = await this.#parts.select('list', this.#request, { exhaustive: true, onePerson: true });
    return found.filter(({ sessionId }) => !givenUp.has(sessionId));
  }

  async #eraseAll(sessions: readonly FoundSession[]): Promise<void> {
    const parts = this.#parts;
    const request = this.#request;
    if (sessions.some(({ hasUnnamedHosts }) => hasUnnamedHosts)) await refuseUnknownHosts(parts.given);
    for (const session of sessions) this.#seen.push(session);
    // Nobody's chat is closed for an erasure that would be refused.
    const admitted = await eachSession(sessions, {}, async (session) => {
      await parts.admit('delete', request, session);
      await refuseIfHeld(parts, session);
      return session;
    });
    this.#add({ ...admitted, results: [] });
    if (request.dryRun) {
      return this.#add({
        results: admitted.results.map((session) => ({
          session,
          erased: session.heldIn,
          kept: [],
          isHistoryGone: true,
        })),
      });
    }
    if (admitted.results.length === 0) return;

    const subjects = admitted.results.map((session) => this.#ledger.subjectOf(session));
    await this.#ledger
      .note(this.#job, subjects)
      .catch((error: unknown) => (isDiskFull(error) ? undefined : Promise.reject(error)));
    // All at once, so that they close side by side.
    await eachSession(admitted.results, {}, ({ sessionId, isStray }) =>
      isStray ? Promise.resolve() : parts.askToClose(sessionId),
    );
    const wait = new Budget({ timeoutMs: CLOSE_WAIT_MS, signal: request.signal });
    this.#add(await deleteEach(parts, admitted.results, request, (session) => this.#eraseOne(session, wait)));
  }

  async #eraseOne(session: FoundSession, wait: Budget): Promise<Deleted | undefined> {
    for (;;) {
      try {
        const plan = { request: this.#request, from: PART_NAMES, isAdmitted: true };
        const deleted = await deleteAcross(this.#parts, session, plan);
        return deleted?.erased.length ? deleted : undefined;
      } catch (error) {
        if (!hasCode(error, 'session_busy') || wait.spent) throw error;
      }
      // Again, since it may have been opened anew.
      await this.#parts.askToClose(session.sessionId);
      await wait.sleep(BUSY_POLL_MS);
    }
  }

  #add({
    results,
    busy = [],
    held = [],
    failed = [],
  }: Partial<Outcomes<Deleted>> & Pick<Outcomes<Deleted>, 'results'>): void {
    const outcomes = this.#outcomes;
    for (const { session } of results) this.#taken.set(identityOf(session), session);
    for (const one of busy) outcomes.busy.push(one);
    for (const one of held) outcomes.held.push(one);
    for (const one of failed) outcomes.failed.push(one);
  }

  /** Only what is gone, so that no kill can leave an entry that is untrue. */
  async #record(complete: boolean): Promise<LedgerEntry | null> {
    const { endUserId, sessionIds, idleSince, reason, dryRun } = this.#request;
    const isWholePerson = endUserId !== undefined && !sessionIds && idleSince === undefined;
    const earlier = isWholePerson ? await entriesAbout(this.#parts, this.#request) : [];
    const lastErasure = earlier.findLast(({ kind }) => kind === 'erasure');
    if (dryRun) return lastErasure ?? null;

    const subjects = Array.from(this.#taken.values(), (session) => this.#ledger.subjectOf(session));
    const { unrecorded, hasNote } = await this.#unrecorded(subjects);
    const sessions = [...subjects, ...unrecorded];
    // What an earlier purge or a part of an erasure took becomes final, in backups too, by an entry that says so.
    const isOwed = complete && earlier.length > 0 && !(lastErasure?.complete && lastErasure === earlier.at(-1));
    const about = isWholePerson ? { endUserId, applicationScopeId: this.#scope } : undefined;
    const parts = this.#parts.given.map(({ kind }) => kind);
    const idleSinceMs = idleSince === undefined ? undefined : millisecondsOf(idleSince);
    const entry =
      sessions.length > 0 || isOwed
        ? await this.#ledger.append({ kind: 'erasure', reason, parts, sessions, about, complete, idleSinceMs })
        : lastErasure;
    if (hasNote && this.#outcomes.failed.length === 0) await this.#ledger.dropNote(this.#job);
    const ofPurged = complete && idleSince === undefined ? await this.#recordPurged() : undefined;
    return entry ?? ofPurged ?? null;
  }

  /** A backup keeps what was purged, until an erasure names it. Of a named session that is gone, only the ledger knows. */
  async #recordPurged(): Promise<LedgerEntry | undefined> {
    const { sessionIds, reason, all, endUserId = this.#parts.hostsOwn.endUserId } = this.#request;
    if (!sessionIds) return undefined;
    const isAnonymous = !all && endUserId === null;
    const entries = await this.#ledger.read();
    const erasures = entries.filter(({ body }) => body.kind === 'erasure');
    const named = new Set(erasures.flatMap(({ body }) => body.sessions.map(({ incarnation }) => incarnation)));
    const found = new Set(this.#seen.map(({ sessionId }) => sessionId));
    const deletes = entries.filter(({ body }) => body.kind === 'delete');
    const byKey = new Map<string, HashedSession[]>();
    for (const sessionId of new Set(sessionIds)) {
      if (found.has(sessionId)) continue;
      const owed = mentionsOf(this.#parts, deletes, { ...this.#request, sessionId })
        .flatMap(({ entry, sessions }) => sessions.map((session) => ({ hashKey: entry.body.hashKey, session })))
        .filter(({ hashKey, session }) => !isAnonymous || session.person === new Hashes(hashKey).of('person', null))
        .filter(
          ({ session }) => session.incarnation && !named.has(session.incarnation) && named.add(session.incarnation),
        );
      if (owed.length > 0) await this.#parts.authorize('delete', { ...this.#request, sessionId });
      for (const { hashKey, session } of owed) byKey.getOrInsert(hashKey, []).push(session);
    }
    const parts = this.#parts.given.map(({ kind }) => kind);
    let entry: LedgerEntry | undefined;
    for (const [hashKey, sessions] of byKey)
      entry = await this.#ledger.append({ kind: 'erasure', reason, parts, sessions, complete: true, hashKey });
    return entry;
  }

  /** The sessions that a killed run of this erasure has taken, and that no entry tells of. */
  async #unrecorded(erasedNow: readonly Subject[]): Promise<{ unrecorded: HashedSession[]; hasNote: boolean }> {
    const recalled = await this.#ledger.recall(this.#job);
    if (!recalled?.noted.length) return { unrecorded: [], hasNote: false };
    const { noted, hashes } = recalled;
    const keyOf = ({ session, incarnation }: HashedSession): string => incarnation ?? session;
    const without = (list: readonly HashedSession[], others: readonly HashedSession[]): HashedSession[] => {
      const keys = new Set(others.map(keyOf));
      return list.filter((one) => !keys.has(keyOf(one)));
    };
    let unrecorded = without(noted, await hashes.sessions(erasedNow));
    if (unrecorded.length > 0) {
      const erasures = (await this.#ledger.read()).filter(({ body }) => body.kind === 'erasure');
      // One whose delete has just failed may only seem to be gone.
      const failed = new Set(this.#outcomes.failed.map(({ sessionId }) => sessionId));
      const left = [...(await this.#parts.findAll()), ...this.#seen.filter(({ sessionId }) => failed.has(sessionId))];
      const stillThere = await hashes.sessions(left);
      unrecorded = without(unrecorded, [...erasures.flatMap(({ body }) => body.sessions), ...stillThere]);
    }
    return { unrecorded, hasNote: true };
  }

  /** The scope of the person that was meant: one that the request leaves open is the one that their sessions are in. */
  get #scope(): string | null | undefined {
    const { all, applicationScopeId } = this.#request;
    if (applicationScopeId !== undefined) return applicationScopeId;
    return (
      this.#parts.hostsOwn.applicationScopeId ??
      (all ? this.#seen.find(({ owner }) => owner)?.owner?.applicationScopeId : null)
    );
  }
}
