import { TansrSdkError } from '../../errors.js';
import { deleteSettingsRules, type DeleteSettings } from '../../host/delete-request.js';
import { deleteAcross, type Deleted } from '../../host/deletion.js';
import type { FoundSession } from '../../host/found-session.js';
import { Ledger } from '../../host/ledger.js';
import { Parts } from '../../host/parts.js';
import { boolean, checkOptions, required, type Rules } from '../../input/options.js';
import { whenFree } from '../../journal/journal.js';
import { Budget } from '../../lifecycle/budget.js';
import { hostList, type HostGroup } from '../../session/hosts.js';
import { unwrapped } from '../../store/built-in.js';
import { linkParts, type MissingPart } from '../../store/known-parts.js';
import { isHeld, legalHold } from '../../store/legal-holds.js';
import { deleteEach } from '../delete-each.js';
import { eachSession, progressRules, type Outcomes, type Progressing, type SessionFailure } from '../each-session.js';
import { sweep } from '../purge.js';
import { copySession, requireReady, type Copied, type Copying } from './one-session.js';
import { isRemoval, Ledgers } from './ledgers.js';
import { refuseCopyOntoItself } from './refusals.js';

export interface CopyOptions extends Progressing, Pick<DeleteSettings, 'authorization'> {
  /** Copy no session: bring the holds and the ledger over, and erase from the target what that names. */
  readonly ledgerOnly?: boolean;
  /** Change nothing; the result says what would happen. */
  readonly dryRun?: boolean;
}

export interface CopyResult {
  /** The target has all that the source had when it was read, and nothing that was erased or redacted. */
  readonly complete: boolean;
  readonly copied: string[];
  readonly unchanged: string[];
  /** From the target, because a ledger names them. */
  readonly erased: string[];
  /** Not copied, because a ledger says that they were erased. The source still has them. */
  readonly dropped: string[];
  /** Also those that are open in the target (`session_busy`), or that a hold keeps as they are (`legal_hold`). */
  readonly failed: SessionFailure[];
  /** The parts that one of the two handles lacks. Absent if there are none. */
  readonly missing?: (MissingPart & { readonly side: 'source' | 'target' })[];
  /** How many entries the target's ledger has gained. */
  readonly ledgerEntries: number;
  /** Nothing was stored at the target before. Where a restored copy was meant, its path is wrong. */
  readonly isNewTarget: boolean;
}

const copyRules: Rules<CopyOptions> = {
  ...progressRules,
  authorization: deleteSettingsRules.authorization,
  ledgerOnly: boolean,
  dryRun: boolean,
};

/** As long as `erase` waits for a session to close. */
const CLOSE_WAIT_MS = 20_000;

export async function copy(source: Parts, other: HostGroup, options: CopyOptions = {}): Promise<CopyResult> {
  required(hostList)(other, "copyTo's target");
  checkOptions('copyTo', options, copyRules);
  const target = new Parts(other, 'copyTo');
  return source.operate('copyTo', (one) =>
    target.operate('copyTo', (two) => copyAll(source, target, { ...options }, [one, two])),
  );
}

async function copyAll(
  source: Parts,
  target: Parts,
  options: CopyOptions,
  signals: AbortSignal[],
): Promise<CopyResult> {
  const request = { all: true, authorization: options.authorization } as const;
  await source.authorize('export', request);
  await target.authorize('import', request);
  // It places and lifts holds there.
  await target.authorize('hold', request);
  await refuseCopyOntoItself(source, target);
  await source.requireData();
  let isNewTarget = target.journals.length > 0;
  for (const journal of target.journals) isNewTarget &&= !(await journal.exists());

  const ledgers = await Ledgers.read(source, target);
  const first = await new Pass(source, target, options, signals).run(ledgers);
  const since = options.dryRun ? ledgers : await Ledgers.read(source, target);
  if (since.removals === ledgers.removals) return { ...first, isNewTarget };

  // Something was erased or redacted meanwhile, perhaps after it was read.
  const second = await new Pass(source, target, { ...options, onProgress: undefined }, signals).run(since);
  const copied = new Set([...first.copied.filter((id) => !second.erased.includes(id)), ...second.copied]);
  return {
    ...second,
    copied: [...copied],
    unchanged: second.unchanged.filter((id) => !copied.has(id)),
    erased: [...new Set([...first.erased, ...second.erased])],
    ledgerEntries: first.ledgerEntries + second.ledgerEntries,
    isNewTarget,
  };
}

/** Holds, then erasures, then sessions, and the ledger last: so a kill leaves no entry in the target that is untrue. */
class Pass {
  readonly #source: Parts;
  readonly #target: Parts;
  readonly #options: CopyOptions;
  readonly #signals: readonly AbortSignal[];
  readonly #failed = new Map<string, SessionFailure>();

  constructor(source: Parts, target: Parts, options: CopyOptions, signals: readonly AbortSignal[]) {
    this.#source = source;
    this.#target = target;
    this.#options = options;
    this.#signals = signals;
  }

  async run(ledgers: Ledgers): Promise<Omit<CopyResult, 'isNewTarget'>> {
    const [source, target] = [this.#source, this.#target];
    const { dryRun, ledgerOnly, authorization, onProgress } = this.#options;
    const request = { all: true, authorization } as const;
    const sessions = ledgerOnly ? [] : await source.select('export', request, { exhaustive: true });
    const inTarget = await target.select('import', request, { exhaustive: true });
    const unseen = await target.missing(request);
    if (!dryRun) await linkParts(target.given);
    const copying: Copying = {
      source: { parts: source, journal: unwrapped(source.store)?.journal },
      target: { parts: target, journal: unwrapped(target.store, { toWrite: true })?.journal },
      ledgers,
      holds: await ledgers.carryHolds(source, target, dryRun),
      request,
      dryRun,
    };

    await ledgers.readUse(source, sessions);
    await ledgers.readUse(target, inTarget);
    const isErased = (session: FoundSession): boolean => ledgers.erasedParts(session).length > 0;
    // Damage may have taken all that says whose it is.
    const doomed = inTarget.filter(
      (session) => isErased(session) || (!session.incarnation && ledgers.news.some(isRemoval)),
    );
    const erased = await this.#erase(copying, doomed);
    const unerased = doomed.filter(({ sessionId }) => this.#failed.has(sessionId));
    const staying = new Map(inTarget.map((session) => [session.sessionId, session]));
    for (const sessionId of erased) staying.delete(sessionId);

    const ends = new Map<string, Copied | undefined>();
    const outcomes = await eachSession(sessions, { onProgress }, async (session) => {
      const { sessionId } = session;
      this.#stopIfDisposed();
      if (!this.#failed.has(sessionId))
        ends.set(sessionId, await copySession(copying, session, staying.get(sessionId)));
    });
    this.#stopIfDisposed();
    this.#note(outcomes);
    const endedAs = (end: Copied): string[] =>
      sessions.map(({ sessionId }) => sessionId).filter((id) => ends.get(id) === end);

    const unredacted = await this.#findUnredacted(copying, [...staying.values()], ends);
    // A part that the target's handle lacks may have anything.
    const news = ledgers
      .trueOf({ erasure: [...unerased, ...ledgers.spared([...sessions, ...inTarget])], redaction: unredacted })
      .filter((entry) => !isRemoval(entry) || unseen.length + unerased.filter((one) => !one.incarnation).length === 0);
    if (!dryRun) await sweep(target);
    if (!dryRun) await new Ledger(target).merge(news);

    const lacked = new Set(sessions.flatMap(({ heldIn }) => heldIn));
    // An app's own store can keep neither.
    if (target.journals.length === 0 && news.length + copying.holds.length > 0) lacked.add('archive');
    for (const part of [...target.given.map(({ kind }) => kind), ...unseen.map((one) => one.part)]) lacked.delete(part);
    const missing = [
      ...(await source.missing(request, sessions)).map((part) => ({ ...part, side: 'source' as const })),
      ...[...unseen, ...Array.from(lacked, (part) => ({ part, location: undefined }))].map((part) => ({
        ...part,
        side: 'target' as const,
      })),
    ];
    return {
      complete: this.#failed.size + missing.length === 0,
      copied: endedAs('copied'),
      unchanged: endedAs('unchanged'),
      erased,
      dropped: endedAs('dropped'),
      failed: [...this.#failed.values()],
      ...(missing.length > 0 && { missing }),
      ledgerEntries: target.journals.length > 0 ? news.length : 0,
    };
  }

  /** As `erase` does, but the entry that tells of it is the source's. */
  async #erase({ ledgers, holds, request, dryRun }: Copying, doomed: readonly FoundSession[]): Promise<string[]> {
    const target = this.#target;
    const onProgress = this.#options.ledgerOnly ? this.#options.onProgress : undefined;
    const outcomes = await deleteEach(target, doomed, { onProgress }, async (listed) => {
      const { sessionId } = listed;
      this.#stopIfDisposed();
      if (!listed.incarnation && listed.state === 'damaged') requireReady(listed, 'target');
      await target.admit('delete', request, listed);
      if (isHeld(holds, sessionId, listed.owners)) throw legalHold();
      if (dryRun) return { session: listed, erased: listed.heldIn, kept: [], isHistoryGone: true };
      return whenFree(new Budget({ timeoutMs: CLOSE_WAIT_MS }), async (): Promise<Deleted | undefined> => {
        // Anew each time, since the id may have gone to a new session.
        const session = listed.isStray ? listed : await target.find(sessionId);
        const from = ledgers.erasedParts(session);
        if (from.length === 0 && session.state !== 'deleting') return undefined;
        if (!session.isStray) await target.askToClose(sessionId);
        return deleteAcross(target, session, { request, from, isAdmitted: true });
      });
    });
    this.#note(outcomes);
    return outcomes.results.map(({ session }) => session.sessionId);
  }

  /** The ledger does not hold the text, so a redaction reaches only the parts that were copied. */
  async #findUnredacted(
    { ledgers, dryRun }: Copying,
    staying: readonly FoundSession[],
    ends: Map<string, Copied | undefined>,
  ): Promise<FoundSession[]> {
    const unredacted: FoundSession[] = [];
    // Where the copy has failed, a later redaction in the target may well have been of another text.
    const isInDoubt = (one: FoundSession): boolean =>
      this.#failed.has(one.sessionId)
        ? ledgers.redactionsLackedBy('target', one).length > 0
        : ledgers.isUnredacted(one);
    for (const session of staying.filter(isInDoubt)) {
      const { sessionId } = session;
      if (ends.get(sessionId) === 'copied' || ends.get(sessionId) === 'unchanged') {
        const [here, there] = [await this.#source.find(sessionId), await this.#target.find(sessionId)];
        if (dryRun || there.heldIn.every((part) => here.holdings[part])) continue;
      }
      unredacted.push(session);
      ends.delete(sessionId);
      const message =
        'It was redacted in the source, and the target may still have the text. Redact or erase it there, then copy again.';
      if (!this.#failed.has(sessionId)) this.#failed.set(sessionId, { sessionId, code: 'history_mismatch', message });
    }
    return unredacted;
  }

  #note({ busy, held, failed }: Outcomes<unknown>): void {
    const fail = (sessionId: string, { code, message }: TansrSdkError): SessionFailure => ({
      sessionId,
      code,
      message,
    });
    const isBusy = new TansrSdkError(
      'session_busy',
      'It is open in the target, or the source is slow to store a turn. Copy again later.',
    );
    for (const one of [...busy.map((id) => fail(id, isBusy)), ...held.map((id) => fail(id, legalHold())), ...failed])
      this.#failed.set(one.sessionId, one);
  }

  #stopIfDisposed(): void {
    for (const signal of this.#signals) signal.throwIfAborted();
  }
}
