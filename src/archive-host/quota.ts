import { LRUCache } from 'lru-cache';
import { TansrSdkError } from '../errors.js';
import { ownerIn } from '../host/recorded.js';
import { integer, type Rules } from '../input/options.js';
import type { Journal } from '../journal/journal.js';
import type { LogWriter } from '../journal/log-writer.js';
import { Serial } from '../lifecycle/serial.js';
import { isSameOwner, type Owner } from '../store/ownership.js';

/** Stored bytes. The turn that crosses a limit is kept whole; the next one is refused. */
export interface QuotaOptions {
  readonly sessionBytes?: number;
  readonly endUserBytes?: number;
}

export const quotaRules: Rules<QuotaOptions> = { sessionBytes: integer(1), endUserBytes: integer(1) };

/** A measurement serves for this many times as long as it took. What other processes write counts from the next. */
const MEASURE_COST_FACTOR = 20;
const LONGEST_USE_MS = 10_000;
const MOST_OWNERS = 10_000;

/** What one end user had stored, and the leases through which this host has added to it since. */
interface Usage {
  measuredBytes: number;
  staleAt: number;
  /** Each with its `writtenBytes` when the measurement began. */
  readonly writers: Map<LogWriter, number>;
}

/** A turn costs no look at the user's other sessions while they are well below the limit. A refusal is always measured. */
export class Quota {
  readonly #journal: Journal;
  readonly #limits: QuotaOptions;
  readonly #usages = new LRUCache<string, Usage>({ max: MOST_OWNERS });
  readonly #measuring = new Serial<Usage>();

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
    const usage = this.#usageWith(sessionId, owner);
    await this.#measuring.run(usage, async () => {
      // Twice, so that the measurements come closer as the limit does, which others may be nearing too.
      if (performance.now() < usage.staleAt && usage.measuredBytes + 2 * addedTo(usage) < endUserBytes) return;
      await this.#measure(usage, owner);
      if (usage.measuredBytes >= endUserBytes)
        throw exceeded("The end user's archive", endUserBytes, 'Delete older sessions');
    });
  }

  /** A session that this host has opened or imported counts at once. */
  count(sessionId: string, owner: Owner): void {
    if (this.#limits.endUserBytes === undefined) return;
    const usage = this.#usageWith(sessionId, owner);
    if (!this.#journal.held(sessionId)) void this.#measuring.run(usage, async () => (usage.staleAt = 0));
  }

  #usageWith(sessionId: string, owner: Owner): Usage {
    const key = keyOf(owner);
    const usage = this.#usages.get(key) ?? { measuredBytes: 0, staleAt: 0, writers: new Map() };
    this.#usages.set(key, usage);
    const log = this.#journal.held(sessionId);
    if (log && !usage.writers.has(log)) usage.writers.set(log, 0);
    return usage;
  }

  async #measure(usage: Usage, owner: Owner): Promise<void> {
    const startedAt = performance.now();
    usage.staleAt = 0;
    for (const log of usage.writers.keys()) {
      if (this.#journal.held(log.sessionId) === log) usage.writers.set(log, log.writtenBytes);
      else usage.writers.delete(log);
    }
    usage.measuredBytes = 0;
    for (const entry of await this.#journal.listOf({ endUserId: owner.endUserId, exhaustive: false })) {
      const recorded = ownerIn(entry);
      if (recorded && isSameOwner(recorded, owner)) usage.measuredBytes += entry.sizeBytes;
    }
    const endedAt = performance.now();
    usage.staleAt = endedAt + Math.min(LONGEST_USE_MS, (endedAt - startedAt) * MEASURE_COST_FACTOR);
  }
}

function addedTo({ writers }: Usage): number {
  let addedBytes = 0;
  for (const [log, before] of writers) addedBytes += log.writtenBytes - before;
  return addedBytes;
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
