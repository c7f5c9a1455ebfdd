import type { FoundSession } from '../../host/found-session.js';
import { Hashes, type EntryBody, type StoredEntry, type Subject } from '../../host/ledger-entry.js';
import { Ledger } from '../../host/ledger.js';
import type { Parts } from '../../host/parts.js';
import { Tombstones } from '../../host/tombstones.js';
import type { LogOwner } from '../../journal/driver.js';
import { untilDamage } from '../../journal/faults.js';
import { unwrapped } from '../../store/built-in.js';
import { changeHolds, readHolds, type StoredHold } from '../../store/legal-holds.js';

type Side = 'source' | 'target';

/** What the ledgers of a copy's two sides say together, as they were at one moment. */
export class Ledgers {
  /** The source's entries that the target lacks. */
  readonly news: readonly StoredEntry[];
  readonly #all: readonly StoredEntry[];
  readonly #says: Record<Side, Tombstones>;
  readonly #inTarget: ReadonlySet<string>;
  /** Of the sessions that an erasure names, by `keyOf`. */
  readonly #usedAtMs = new Map<string, number>();

  private constructor(source: readonly StoredEntry[], target: readonly StoredEntry[]) {
    this.#inTarget = new Set(target.map(({ body }) => body.id));
    this.news = source.filter(({ body }) => !this.#inTarget.has(body.id));
    this.#all = [...target, ...this.news];
    this.#says = { source: new Tombstones(source), target: new Tombstones(target) };
  }

  static async read(source: Parts, target: Parts): Promise<Ledgers> {
    return new Ledgers(await new Ledger(source).read(), await new Ledger(target).read());
  }

  /** How many erasures and redactions they know of. */
  get removals(): number {
    return this.#all.filter(isRemoval).length;
  }

  /**
   * Learns which of these have been used since an erasure by idle time that names them. Only the time in a record of
   * ours shows that: a file's, or that of an app's own store, may be the time of a restore.
   */
  async readUse(parts: Parts, sessions: readonly FoundSession[]): Promise<void> {
    const isByIdleTime = (session: FoundSession): boolean =>
      Object.values(this.#says).some((side) =>
        side.naming(session, 'erasure').some(({ idleSinceMs = Infinity }) => session.lastUsedAtMs > idleSinceMs),
      );
    for (const session of sessions.filter(isByIdleTime)) {
      const journal = session.holdings.archive ? parts.journal('archive') : unwrapped(parts.store)?.journal;
      const last = await untilDamage(async () => journal?.read(session.sessionId, (log) => log.last()));
      this.#usedAtMs.set(keyOf(session), Math.max(last?.atMs ?? 0, this.#usedAtMs.get(keyOf(session)) ?? 0));
    }
  }

  /** Those that an erasure names, and that stay because they have been used since. */
  spared(sessions: readonly FoundSession[]): FoundSession[] {
    return sessions.filter((session) => this.#usedAtMs.has(keyOf(session)) && this.erasedParts(session).length === 0);
  }

  /** Each part by itself, since a host may keep an earlier session of that id. */
  erasedParts(session: FoundSession): LogOwner[] {
    const sides = Object.values(this.#says);
    const isErased = (subject: Subject): boolean =>
      sides.some((side) => side.isErased(subject, session.createdAtMs, this.#usedAtMs.get(keyOf(subject))));
    return session.heldIn.filter((part) => isErased(subjectIn(session, part)));
  }

  /** Whether the source has recorded a delete of that part, after all that `session` has in it. */
  wasPurged(session: FoundSession, part: LogOwner): boolean {
    const isAfter = ({ parts, at }: EntryBody): boolean =>
      parts.includes(part) && Date.parse(at) >= Math.floor(session.lastUsedAtMs);
    return this.#says.source.naming(subjectIn(session, part), 'delete').some(isAfter);
  }

  /** The session's redactions that only the other side has recorded. */
  redactionsLackedBy(side: Side, session: Subject): EntryBody[] {
    const own = new Set(this.#says[side].naming(session, 'redaction').map(originOf));
    const other = this.#says[side === 'source' ? 'target' : 'source'];
    return other.naming(session, 'redaction').filter((body) => !own.has(originOf(body)));
  }

  isRedactedInSource(session: Subject): boolean {
    return this.#says.source.naming(session, 'redaction').length > 0;
  }

  /** The source has redacted it, and the target has not done so since. */
  isUnredacted(inTarget: Subject): boolean {
    const own = this.#says.target.naming(inTarget, 'redaction');
    return this.redactionsLackedBy('target', inTarget).some(({ at }) => !own.some((again) => again.at > at));
  }

  /** Gives the holds that stand: those of both sides, less what either has lifted. */
  async carryHolds(source: Parts, target: Parts, dryRun: boolean | undefined): Promise<StoredHold[]> {
    const lifted = new Set(this.#all.flatMap(({ body }) => (body.kind === 'hold_lifted' && body.holdIds) || []));
    const standing = (await readHolds([...source.journals, ...target.journals])).filter(({ id }) => !lifted.has(id));
    for (const journal of dryRun ? [] : target.journals) {
      const had = new Set((await readHolds([journal])).map(({ id }) => id));
      const add = standing.filter(({ id }) => !had.has(id));
      const lift = [...had].filter((id) => lifted.has(id));
      if (add.length + lift.length > 0) await changeHolds([journal], { add, lift });
    }
    return standing;
  }

  /** The news, cut down to what is true of a target that still has these sessions as they were. */
  trueOf(left: Record<'erasure' | 'redaction', readonly FoundSession[]>): StoredEntry[] {
    return this.news.flatMap((entry) => {
      const { body } = entry;
      if (body.kind !== 'erasure' && body.kind !== 'redaction') return [entry];
      const says = new Tombstones([entry]);
      const untrue = left[body.kind]
        .flatMap((session) => session.heldIn.map((part) => ({ ...subjectIn(session, part), at: session.createdAtMs })))
        .filter((subject) => says.isErased(subject, subject.at) || says.naming(subject, 'redaction').length > 0);
      if (untrue.length === 0) return [entry];
      const hashes = new Hashes(body.hashKey);
      const spared = new Set(untrue.map((subject) => hashes.session(subject).incarnation));
      const sessions = body.sessions.filter(({ incarnation }) => !spared.has(incarnation));
      // Under an id of its own, so that the whole entry can follow once it is true.
      const id = `${originOf(body)} ${hashes.of('share', ...sessions.map(({ session }) => session))}`;
      return sessions.length > 0 && !this.#inTarget.has(id)
        ? [{ ...entry, body: { ...body, id, sessions, complete: false } }]
        : [];
    });
  }
}

export function isRemoval({ body }: StoredEntry): boolean {
  return body.kind === 'erasure' || body.kind === 'redaction';
}

function originOf({ id }: EntryBody): string {
  return id.split(' ')[0] as string;
}

function keyOf({ sessionId, incarnation }: Subject): string {
  return JSON.stringify([sessionId, incarnation]);
}

function subjectIn(session: FoundSession, part: LogOwner): Subject {
  const incarnation = session.incarnationIn(part) ?? session.incarnation;
  return { sessionId: session.sessionId, incarnation, owner: session.ownerIn(part) };
}
