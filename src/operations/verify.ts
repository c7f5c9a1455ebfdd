import { setTimeout } from 'node:timers/promises';
import { hasCode, type ErrorCode, type TansrSdkError } from '../errors.js';
import type { HostCore } from '../host/core.js';
import type { FoundSession } from '../host/found-session.js';
import { Ledger } from '../host/ledger.js';
import type { Parts } from '../host/parts.js';
import { historyGone } from '../host/port.js';
import { deletePending } from '../host/recorded.js';
import { selectionRules, type Selection } from '../host/selection.js';
import { Tombstones } from '../host/tombstones.js';
import { checkOptions, type Rules } from '../input/options.js';
import type { LogOwner } from '../journal/driver.js';
import { CORRUPTED, guarded, sessionNotFound, storageFailed } from '../journal/faults.js';
import type { LogReader } from '../journal/log-reader.js';
import type { Message } from '../model/messages.js';
import { ownStored } from '../store/recent-histories.js';
import { partMissing } from '../store/known-parts.js';
import { eachSession, progressRules, type Progressing } from './each-session.js';

export interface VerifyRequest extends Selection, Progressing {}

export interface Problem {
  /** `null` where it is about a whole part, or the ledger. */
  readonly sessionId: string | null;
  readonly place: LogOwner | 'ledger';
  readonly code: ErrorCode;
  readonly message: string;
}

export interface Verification {
  /** Each session would open, with all that any part knows of it. */
  readonly ok: boolean;
  /** How many were checked. One that is deleted meanwhile is left out. */
  readonly sessions: number;
  readonly problems: Problem[];
}

const verifyRules: Rules<VerifyRequest> = { ...selectionRules, ...progressRules };

/** What a running app may show for a moment: it takes no lease, so it may read between two writes. */
const PASSING: readonly ErrorCode[] = ['history_mismatch', 'delete_pending', 'storage_failed'];
const SECOND_LOOK_MS = [50, 250];

/** Reads and unseals all that is held of the sessions, and the ledger. Damage is reported, not thrown. */
export async function verify(parts: Parts, request: VerifyRequest = {}): Promise<Verification> {
  checkOptions('verify', request, verifyRules);
  return parts.operate('verify', async (signal) => {
    const sessions = await parts.select('list', request, { exhaustive: true });
    await parts.requireData();
    if (request.idleSince === undefined && sessions.length < new Set(request.sessionIds).size) throw sessionNotFound();
    const problems: Problem[] = [];
    const entries = await new Ledger(parts).read().catch((error: unknown) => {
      if (!hasCode(error, 'ledger_corrupted')) throw error;
      problems.push(toProblem(null, 'ledger', error));
      return [];
    });
    for (const part of await parts.missing(request, sessions))
      problems.push(toProblem(null, part.part, partMissing([part])));

    for (const journal of request.all && !request.sessionIds && request.endUserId === undefined ? parts.journals : []) {
      for (const location of await journal.verifyIndex()) {
        const message = `The index had ${location} wrong, and has been mended. Repeat recent erasures.`;
        problems.push({ sessionId: null, place: journal.owner, code: CORRUPTED[journal.owner], message });
      }
    }

    const checker = new Checker(parts, new Tombstones(entries), signal);
    const { results } = await eachSession(sessions, { atOnce: 4, onProgress: request.onProgress }, async (session) => {
      try {
        await parts.admit('read', request, session);
        return await checker.settledProblemsOf(session);
      } catch (error) {
        return [toProblem(session.sessionId, session.heldIn[0] as LogOwner, error)];
      }
    });
    signal.throwIfAborted();
    const all = [...problems, ...results.flat()];
    return { ok: all.length === 0, sessions: results.length, problems: all };
  });
}

export class Checker {
  readonly #parts: Parts;
  readonly #tombstones: Tombstones;
  readonly #signal: AbortSignal;

  constructor(parts: Parts, tombstones: Tombstones, signal: AbortSignal) {
    this.#parts = parts;
    this.#tombstones = tombstones;
    this.#signal = signal;
  }

  /** `undefined` if the session has gone. A problem is believed once the session is found as it was. */
  async settledProblemsOf(listed: FoundSession): Promise<Problem[] | undefined> {
    let problems = await this.#problemsOf(listed);
    for (const delayMs of listed.isStray ? [] : SECOND_LOOK_MS) {
      if (problems.length === 0) break;
      if (problems.some(({ code }) => PASSING.includes(code))) await setTimeout(delayMs);
      const session = await this.#parts.find(listed.sessionId);
      if (session.heldIn.length === 0) return undefined;
      // A delete that is under way, unlike one that was left pending, holds the session's lease.
      if (session.state === 'deleting' && (await this.#isLeased(session))) return undefined;
      problems = await this.#problemsOf(session);
    }
    return problems;
  }

  async #problemsOf(session: FoundSession): Promise<Problem[]> {
    this.#signal.throwIfAborted();
    const { sessionId, holdings, heldIn } = session;
    const problems: Problem[] = [];
    const note = (place: LogOwner) => (error: unknown) => void problems.push(toProblem(sessionId, place, error));
    if (session.isStray) {
      const message =
        'Its header is unreadable, or is not that of its directory. Restore it from a backup, or purge it.';
      return heldIn.map((place) => ({ sessionId, place, code: CORRUPTED[place], message }));
    }
    if (session.state === 'deleting') return [toProblem(sessionId, heldIn[0] as LogOwner, deletePending())];

    // The hosts' ends are fixed before the store is read, so that a turn in between cannot make the store seem behind.
    const logs = new Map<HostCore, LogReader>();
    try {
      for (const core of this.#parts.cores) {
        const log = holdings[core.kind] && (await core.journal.openReader(sessionId).catch(note(core.kind)));
        if (log) logs.set(core, log);
      }
      const messages = holdings.store && (await this.#readHistory(sessionId).catch(note('store')));
      const isOpen = Boolean(await this.#parts.openIn(sessionId));
      for (const [core, log] of logs) {
        const isSame = session.incarnationIn(core.kind) === session.incarnationIn('store');
        if (!isSame && (messages || !holdings.store)) note(core.kind)(historyGone(core.kind));
        const updatedAtMs =
          holdings.store?.entry?.updatedAtMs ?? new Date(holdings.store?.meta?.updatedAt ?? 0).getTime();
        const history = messages && isSame && !isOpen ? { messages, updatedAtMs } : undefined;
        const found = await (core.parts.verify ?? unsealAll)(log, history, this.#signal).catch(note(core.kind));
        for (const problem of found ?? []) problems.push({ sessionId, place: core.kind, ...problem });
      }
      if (messages?.length && !isOpen && this.#lacksItsArchive(session)) {
        const message =
          'The session has had an archive, which is not there. Restore it, or open the session to start one anew.';
        problems.push({ sessionId, place: 'archive', code: 'history_mismatch', message });
      }
    } finally {
      for (const log of logs.values()) log.close();
    }
    return problems;
  }

  async #readHistory(sessionId: string): Promise<readonly Message[]> {
    const record = await guarded('store', async () => this.#parts.store.get(sessionId));
    if (!record) throw sessionNotFound();
    return ownStored(record.messages);
  }

  #lacksItsArchive(session: FoundSession): boolean {
    if (session.holdings.archive || !this.#parts.core('archive') || !session.joinedHosts.includes('archive'))
      return false;
    return !this.#tombstones.naming(session, 'delete').some(({ parts }) => parts.includes('archive'));
  }

  async #isLeased({ sessionId }: FoundSession): Promise<boolean> {
    for (const { journal } of this.#parts.cores) if (await journal.isLeased(sessionId)) return true;
    return false;
  }
}

async function unsealAll(log: LogReader): Promise<[]> {
  for await (const records of log.forwards()) for (const record of records) record.value();
  return [];
}

function toProblem(sessionId: string | null, place: Problem['place'], error: unknown): Problem {
  const { code, message }: TansrSdkError = storageFailed(place === 'ledger' ? 'store' : place, error);
  return { sessionId, place, code, message };
}
