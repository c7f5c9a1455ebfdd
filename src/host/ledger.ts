import { randomBytes, randomUUID } from 'node:crypto';
import { hasCode, TansrSdkError } from '../errors.js';
import { LEDGER_ID, type LogOwner } from '../journal/driver.js';
import { CORRUPTED } from '../journal/faults.js';
import { whenFree, type Journal } from '../journal/journal.js';
import type { LogReader } from '../journal/log-reader.js';
import type { LogWriter } from '../journal/log-writer.js';
import { Budget } from '../lifecycle/budget.js';
import { Serial } from '../lifecycle/serial.js';
import type { Owner } from '../store/ownership.js';
import { PART_NAMES, type FoundSession } from './found-session.js';
import { digestOf, Hashes, toLedgerEntry } from './ledger-entry.js';
import type { EntryBody, HashedSession, LedgerEntry, LedgerKind, StoredEntry, Subject } from './ledger-entry.js';

export interface NewEntry {
  readonly kind: LedgerKind;
  readonly reason?: string;
  readonly parts: Iterable<LogOwner>;
  /** Those that `recall` has given are hashed already. */
  readonly sessions: readonly (Subject | HashedSession)[];
  readonly about?: Partial<Owner> & { readonly endUserId: string };
  readonly complete?: boolean;
  readonly idleSinceMs?: number;
  readonly holdIds?: readonly string[];
  /** Where the sessions were hashed by an entry that came from another ledger. */
  readonly hashKey?: string;
}

/** Longer than the lease that a killed replica keeps by default. */
const LEASE_WAIT_MS = 30_000;

const writes = new Serial<Journal>();

/**
 * The append-only, hash-chained record of erasures, deletes, holds and redactions. It is written in the first part that
 * is ours, and read from all, since an app may have added or left out a part since. An entry follows what it tells of.
 */
export class Ledger {
  readonly #journals: readonly Journal[];

  constructor({ journals }: { readonly journals: readonly Journal[] }) {
    this.#journals = journals;
  }

  /** False where no part is ours. Then nothing is recorded. */
  get isKept(): boolean {
    return this.#journals.length > 0;
  }

  subjectOf({ sessionId, incarnation, owner }: FoundSession): Subject {
    return { sessionId, incarnation, owner };
  }

  /** A quick check, before a change that could not be recorded. */
  async requireWhole(): Promise<void> {
    const [home] = this.#journals;
    if (home)
      await asLedger(home, () => home.read(LEDGER_ID, async (log) => (log.knownWhole ? undefined : log.verify())));
  }

  /** Oldest first, with the chain checked. */
  async read(): Promise<StoredEntry[]> {
    const chains: StoredEntry[][] = [];
    for (const journal of this.#journals)
      chains.push((await asLedger(journal, () => journal.read(LEDGER_ID, (log) => readChain(journal, log)))) ?? []);
    const used = chains.filter((chain) => chain.length > 0);
    return used.length > 1 ? used.flat().sort((a, b) => a.body.at.localeCompare(b.body.at)) : used.flat();
  }

  async append({ sessions, about, parts, reason, ...rest }: NewEntry): Promise<LedgerEntry | undefined> {
    return this.#write(async (log, ownKey) => {
      const { hashKey = ownKey } = rest;
      const hashes = new Hashes(hashKey);
      const hashed = await hashes.sessions(sessions);
      const erasedFrom = new Set(parts);
      const [entry] = await appendTo(log, [
        {
          id: randomUUID(),
          at: new Date().toISOString(),
          ...rest,
          reason: reason ?? null,
          parts: PART_NAMES.filter((part) => erasedFrom.has(part)),
          hashKey,
          about: about && hashes.person(about),
          sessions: hashed,
        },
      ]);
      return toLedgerEntry(entry as StoredEntry);
    });
  }

  /** Adds those of another ledger's entries that this one lacks. A copy that has not diverged gets the same digests. */
  async merge(entries: readonly StoredEntry[]): Promise<void> {
    if (entries.length === 0) return;
    await this.#write(async (log) => {
      const known = new Set((await this.read()).map(({ body }) => body.id));
      const lacking = entries.filter(({ body }) => !known.has(body.id));
      if (lacking.length > 0)
        await appendTo(
          log,
          lacking.map(({ body }) => body),
        );
    });
  }

  /**
   * Notes, outside the chain, that the job of that name is about to change these sessions. If it is killed before its
   * entry, the next run of it learns from `recall` what was done.
   */
  async note(job: string, sessions: readonly Subject[]): Promise<void> {
    await this.#write(async (log, hashKey) => {
      const hashes = new Hashes(hashKey);
      const all = [...(await readNote(log, hashes, job)), ...(await hashes.sessions(sessions))];
      const once = new Map(all.map((one) => [one.incarnation ?? one.session, one]));
      await log.writeBlob(hashes.of('job', job), Buffer.from(JSON.stringify([...once.values()])), { durable: true });
    });
  }

  /** What was noted under that name, and how to hash a session to compare it. */
  async recall(job: string): Promise<{ noted: HashedSession[]; hashes: Hashes } | undefined> {
    const [home] = this.#journals;
    return home?.read(LEDGER_ID, async (log) => {
      const hashes = new Hashes((log.details as { hashKey: string }).hashKey);
      return { noted: await readNote(log, hashes, job), hashes };
    });
  }

  async dropNote(job: string): Promise<void> {
    await this.#write((log, hashKey) => log.removeBlob(new Hashes(hashKey).of('job', job)));
  }

  async #write<T>(write: (log: LogWriter, hashKey: string) => Promise<T>): Promise<T | undefined> {
    const [home] = this.#journals;
    if (!home) return undefined;
    const inLease = (): Promise<T> =>
      home.write(LEDGER_ID, async (log) => {
        if (!log.exists) await log.create({ details: { hashKey: randomBytes(16).toString('base64url') } });
        return write(log, (log.details as { hashKey: string }).hashKey);
      });
    return writes.run(home, () => asLedger(home, () => whenFree(new Budget({ timeoutMs: LEASE_WAIT_MS }), inLease)));
  }
}

async function appendTo(log: LogWriter, bodies: readonly EntryBody[]): Promise<StoredEntry[]> {
  let last = (await log.lastRecord())?.value() as StoredEntry | undefined;
  const entries = bodies.map((body) => {
    const sequence = (last?.sequence ?? 0) + 1;
    return (last = { sequence, body, digest: digestOf(sequence, body, last) });
  });
  await log.append(entries.map((entry) => JSON.stringify(entry)));
  return entries;
}

async function readChain(journal: Journal, log: LogReader): Promise<StoredEntry[]> {
  const entries: StoredEntry[] = [];
  for await (const records of log.forwards()) {
    for (const record of records) {
      const entry = record.value() as StoredEntry;
      if (entry.digest !== digestOf(entries.length + 1, entry.body, entries.at(-1))) throw damaged(journal);
      entries.push(entry);
    }
  }
  return entries;
}

async function readNote(log: LogReader | LogWriter, hashes: Hashes, job: string): Promise<HashedSession[]> {
  return JSON.parse((await log.readBlob(hashes.of('job', job)))?.toString() ?? '[]') as HashedSession[];
}

async function asLedger<T>(journal: Journal, use: () => Promise<T>): Promise<T> {
  // Damage to the medium itself is that part's own.
  await journal.medium.openToRead();
  try {
    return await use();
  } catch (error) {
    throw hasCode(error, CORRUPTED[journal.owner]) ? damaged(journal, error) : error;
  }
}

function damaged(journal: Journal, cause?: unknown): TansrSdkError {
  const nextStep =
    'Restore it from a backup; or move it away, which starts a new ledger that knows of no earlier erasure.';
  return new TansrSdkError(
    'ledger_corrupted',
    `The ledger at ${journal.locationOf(LEDGER_ID)} is damaged. ${nextStep}`,
    { cause },
  );
}
