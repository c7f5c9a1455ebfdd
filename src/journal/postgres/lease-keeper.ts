import type { Database } from './database.js';

export interface KeptLease {
  readonly key: string;
  readonly holder: string;
  /** Makes sure that no swap of the log which was given up on can still take effect. */
  settle(): Promise<void>;
}

/** Renews all the leases of one storage in one statement. It has a timer only while it holds any. */
export class LeaseKeeper {
  readonly leaseMs: number;
  readonly #database: Database;
  readonly #leases = new Map<string, KeptLease>();
  #timer: NodeJS.Timeout | undefined;
  #renewing = false;

  constructor(database: Database, leaseMs: number) {
    this.#database = database;
    this.leaseMs = leaseMs;
  }

  get(key: string): KeptLease | undefined {
    return this.#leases.get(key);
  }

  keep(lease: KeptLease): void {
    this.#leases.set(lease.key, lease);
    this.#timer ??= setInterval(() => void this.#renew(), this.leaseMs / 3).unref();
  }

  drop(lease: KeptLease): void {
    if (this.#leases.get(lease.key) === lease) this.#leases.delete(lease.key);
    if (this.#leases.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  async #renew(): Promise<void> {
    if (this.#renewing) return;
    this.#renewing = true;
    const { schema } = this.#database;
    const leases = [...this.#leases.values()];
    try {
      // A locked row is being written, which renews it; waiting for it would hold up all the others.
      await this.#database.query(
        `UPDATE ${schema}.journal_sessions SET expires_at = clock_timestamp() + $3::integer * interval '1 ms'
         WHERE key IN (
           SELECT key FROM ${schema}.journal_sessions JOIN unnest($1::uuid[], $2::uuid[]) AS held (key, holder)
           USING (key, holder) FOR UPDATE OF journal_sessions SKIP LOCKED
         )`,
        [leases.map(({ key }) => key), leases.map(({ holder }) => holder), this.leaseMs],
        // A dead connection must not end all renewals.
        Math.max(1000, this.leaseMs / 3),
      );
    } catch {
      // The next tick tries again. Safety rests on the fence, which tells a writer when its lease was taken.
    } finally {
      this.#renewing = false;
    }
  }
}
