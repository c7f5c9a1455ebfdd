export { createPostgresStorage, type PostgresStorageOptions } from './journal/postgres/storage.js';
export type { PostgresPool } from './journal/postgres/database.js';
export type { JournalStorage } from './journal/driver.js';
