import { checkOptions, integer, required, rule, withMethods } from '../../input/options.js';
import type { JournalStorage } from '../driver.js';
import { AppendQueue } from './append-queue.js';
import { Database, type PostgresPool } from './database.js';
import { LeaseKeeper } from './lease-keeper.js';
import { PostgresDriver } from './postgres-driver.js';

export interface PostgresStorageOptions {
  /** A `pg` pool. It is borrowed: never ended, and no connection is held between statements. */
  readonly pool: PostgresPool;
  /** Default `'tansr'`. The first write creates it. */
  readonly schema?: string;
  /** Default 15,000: how long a silent process keeps its sessions from others. Renewed every third of it. */
  readonly leaseMs?: number;
}

const schemaName = rule(
  'a name of 1 to 63 lower-case letters, digits and underscores that starts with neither a digit nor pg_',
  (value) => typeof value === 'string' && /^(?!pg_)[a-z_][a-z\d_]{0,62}$/.test(value),
);

/** Journals in PostgreSQL, for the store and both hosts. It touches nothing until used, and needs no closing. */
export function createPostgresStorage(options: PostgresStorageOptions): JournalStorage {
  checkOptions('createPostgresStorage', options, {
    pool: required(withMethods('a pg Pool', 'query')),
    schema: schemaName,
    leaseMs: integer(100, 3_600_000),
  });
  const { pool, schema = 'tansr', leaseMs = 15_000 } = options;
  const database = new Database(pool, schema);
  const shared = { database, keeper: new LeaseKeeper(database, leaseMs), appends: new AppendQueue(database, leaseMs) };
  return { driver: (owner) => new PostgresDriver(owner, shared) };
}
