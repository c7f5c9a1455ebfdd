import { systemCodeOf, TansrSdkError } from '../../errors.js';
import { leaseLost } from '../faults.js';
import { LEASE_LOST_STATE, SCHEMA_VERSION, schemaScript } from './schema.js';

/** The part of a `pg` pool that is used. */
export interface PostgresPool {
  query(config: { text: string; values?: unknown[] }): Promise<{ rows: unknown[] }>;
}

/** Rolled back for certain. They occur only where the app's default isolation level is above read committed. */
const CONFLICT_STATES = ['40001', '40P01'];
const MOST_ATTEMPTS = 20;

/**
 * In place of the app's type parsers. Every statement selects only `text`, the one type that is the same on a pool with
 * `binary: true`, which a statement cannot switch off.
 */
const AS_TEXT = { getTypeParser: () => String };

/**
 * One schema on a borrowed pool. Every statement is a transaction of its own, through `pool.query`: the pool handles
 * its clients' errors, a frozen process holds no lock, and a transaction pooler sees no session state.
 */
export class Database {
  readonly name: string;
  /** Quoted, for statements. */
  readonly schema: string;
  readonly #pool: PostgresPool;
  /** 0 until the schema is known to exist. An older one is read as it is, and migrated by the first write. */
  #version = 0;

  constructor(pool: PostgresPool, name: string) {
    this.#pool = pool;
    this.name = name;
    this.schema = `"${name}"`;
  }

  async query<Row>(text: string, values: unknown[], timeoutMs?: number): Promise<Row[]> {
    for (let attempt = 1; ; attempt += 1) {
      try {
        const config = { text, values, types: AS_TEXT, query_timeout: timeoutMs };
        return (await this.#pool.query(config)).rows as Row[];
      } catch (error) {
        const state = systemCodeOf(error) ?? '';
        if (state === LEASE_LOST_STATE) throw leaseLost();
        if (!CONFLICT_STATES.includes(state) || attempt === MOST_ATTEMPTS) throw error;
      }
    }
  }

  /** Calls one of the schema's functions. */
  async call(name: string, values: unknown[]): Promise<string | undefined> {
    const parameters = values.map((_, index) => `$${index + 1}`).join(', ');
    const text = `SELECT ${this.schema}.journal_${name}(${parameters})::text AS result`;
    return (await this.query<{ result: string | null }>(text, values))[0]?.result ?? undefined;
  }

  /** No rows where the schema has not been created, or is older than `sinceVersion`. */
  async read<Row>(text: string, values: unknown[], sinceVersion = 1): Promise<Row[]> {
    return (await this.has(sinceVersion)) ? this.query(text, values) : [];
  }

  async has(version: number): Promise<boolean> {
    return this.#version >= version || (await this.#findSchema()) >= version;
  }

  async createSchema(): Promise<void> {
    if (this.#version === SCHEMA_VERSION || (await this.#findSchema()) === SCHEMA_VERSION) return;
    await this.#pool.query({ text: schemaScript(this.name) });
    await this.#findSchema();
  }

  async #findSchema(): Promise<number> {
    const tables = await this.query(
      `SELECT FROM pg_catalog.pg_tables WHERE schemaname = $1 AND tablename = 'journal_format'`,
      [this.name],
    );
    if (tables.length === 0) return 0;
    const [format] = await this.query<{ version: string }>(
      `SELECT version::text FROM ${this.schema}.journal_format`,
      [],
    );
    if (!(Number(format?.version) <= SCHEMA_VERSION)) {
      throw new TansrSdkError(
        'format_unsupported',
        `The PostgreSQL schema ${this.name} has format ${format?.version}, and this version reads up to ${SCHEMA_VERSION}. ` +
          'It was left as it is. Upgrade @tansr/sdk.',
      );
    }
    return (this.#version = Number(format?.version));
  }
}
