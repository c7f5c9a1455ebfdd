import { TansrSdkError } from '../errors.js';
import {
  Hashes,
  isSamePerson,
  type EntryBody,
  type LedgerKind,
  type StoredEntry,
  type Subject,
} from './ledger-entry.js';

interface UnderOneKey {
  readonly hashes: Hashes;
  readonly byIncarnation: Map<string, EntryBody[]>;
  readonly byPerson: Map<string, EntryBody[]>;
}

/** What a ledger says of a session, at the cost of hashing it. */
export class Tombstones {
  readonly #keys = new Map<string, UnderOneKey>();

  constructor(entries: readonly StoredEntry[]) {
    for (const { body } of entries) {
      const under = this.#keys.getOrInsertComputed(body.hashKey, (key) => ({
        hashes: new Hashes(key),
        byIncarnation: new Map(),
        byPerson: new Map(),
      }));
      for (const { incarnation } of body.sessions)
        if (incarnation) under.byIncarnation.getOrInsert(incarnation, []).push(body);
      if (body.about) under.byPerson.getOrInsert(body.about.person, []).push(body);
    }
  }

  /** The entries of that kind which name this very session, and not another that has had its id. */
  naming(subject: Subject, kind: LedgerKind): EntryBody[] {
    return [...this.#keys.values()]
      .flatMap(({ hashes, byIncarnation }) => byIncarnation.get(hashes.session(subject).incarnation ?? '') ?? [])
      .filter((body) => body.kind === kind);
  }

  /**
   * An erasure took it, or took all that its owner had after it was created. The second covers what had been purged by
   * then, and lives on in a backup. A person who comes back starts sessions that are newer. And an erasure by idle
   * time does not cover a session that is known to have been used later: it took an old copy, such as a backup's.
   */
  isErased(subject: Subject, createdAtMs: number, usedAtMs = 0): boolean {
    if (this.naming(subject, 'erasure').some(({ idleSinceMs = Infinity }) => Math.round(usedAtMs) <= idleSinceMs))
      return true;
    return [...this.#keys.values()].some(({ hashes, byPerson }) => {
      const person = subject.owner && hashes.person(subject.owner);
      const covers = ({ kind, complete, about, at }: EntryBody): boolean =>
        kind === 'erasure' && !!complete && !!person && isSamePerson(about, person) && createdAtMs < Date.parse(at);
      return byPerson.get(person?.person ?? '')?.some(covers);
    });
  }
}

export function sessionErased(): TansrSdkError {
  return new TansrSdkError('session_erased', 'The session was erased, and is not brought back. See erasures().');
}
