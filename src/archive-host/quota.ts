import { TansrSdkError } from '../errors.js';
import { ownerIn } from '../host/recorded.js';
import { integer, type Rules } from '../input/options.js';
import type { Journal } from '../journal/journal.js';
import type { Owner } from '../store/ownership.js';

/** Stored bytes. The turn that crosses a limit is kept whole; the next one is refused. */
export interface QuotaOptions {
  readonly sessionBytes?: number;
  readonly endUserBytes?: number;
}

export const quotaRules: Rules<QuotaOptions> = { sessionBytes: integer(1), endUserBytes: integer(1) };

/** The sessions that other processes create count after at most this long, unless a scan itself takes long. */
const RESCAN_MS = 10_000;
const RESCAN_COST_FACTOR = 20;

type SessionsByOwner = Map<string, Set<string>>;

/** Measures what is stored. Only which sessions are whose is remembered, since finding that out reads them all. */
export class Quota {
  readonly #journal: Journal;
  readonly #limits: QuotaOptions;
  #scan: { readonly sessions: Promise<SessionsByOwner>; staleAt: number } | undefined;

  constructor(journal: Journal, limits: QuotaOptions) {
    this.#journal = journal;
    this.#limits = limits;
  }

  async admit(sessionId: string, owner: Owner): Promise<void> {
    const { sessionBytes, endUserBytes } = this.#limits;
    if (sessionBytes !== undefined && ((await this.#journal.stat(sessionId))?.sizeBytes ?? 0) >= sessionBytes) {
      throw exceeded("The session's archive", sessionBytes, 'Go on in a new session');
    }
    if (endUserBytes === undefined) return;
    const key = keyOf(owner);
    const owned = addTo(await this.#sessions(), owner, sessionId);
    let usedBytes = 0;
    for (const id of owned) {
      const entry = await this.#journal.stat(id);
      const recorded = ownerIn(entry);
      if (entry && recorded && keyOf(recorded) === key) usedBytes += entry.sizeBytes;
    }
    if (usedBytes >= endUserBytes) throw exceeded("The end user's archive", endUserBytes, 'Delete older sessions');
  }

  /** A session that this host has opened or imported counts at once, not from the next scan. */
  count(sessionId: string, owner: Owner): void {
    this.#scan?.sessions.then((sessions) => addTo(sessions, owner, sessionId)).catch(() => {});
  }

  #sessions(): Promise<SessionsByOwner> {
    const startedAt = performance.now();
    if (this.#scan && startedAt < this.#scan.staleAt) return this.#scan.sessions;
    const scan = { sessions: this.#findSessions(), staleAt: Infinity };
    scan.sessions.then(
      () => (scan.staleAt = startedAt + Math.max(RESCAN_MS, (performance.now() - startedAt) * RESCAN_COST_FACTOR)),
      () => (scan.staleAt = 0),
    );
    this.#scan = scan;
    return scan.sessions;
  }

  async #findSessions(): Promise<SessionsByOwner> {
    const sessions: SessionsByOwner = new Map();
    for (const entry of await this.#journal.list()) {
      const owner = ownerIn(entry);
      if (owner) addTo(sessions, owner, entry.sessionId);
    }
    return sessions;
  }
}

/** Gives all of that owner's. */
function addTo(sessions: SessionsByOwner, owner: Owner, sessionId: string): Set<string> {
  const owned = (sessions.get(keyOf(owner)) ?? new Set<string>()).add(sessionId);
  sessions.set(keyOf(owner), owned);
  return owned;
}

function keyOf({ applicationScopeId, endUserId }: Owner): string {
  return JSON.stringify([applicationScopeId, endUserId]);
}

function exceeded(what: string, limitBytes: number, nextStep: string): TansrSdkError {
  return new TansrSdkError(
    'quota_exceeded',
    `${what} has reached ${limitBytes} bytes. ${nextStep}, or raise the quota.`,
  );
}
