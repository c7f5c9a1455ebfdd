import { expect, jest, test } from '@jest/globals';
import { createPostgresStorage } from '../../src/postgres.js';

test('creating a storage and its drivers touches nothing', () => {
  const pool = { query: jest.fn() };
  expect(createPostgresStorage({ pool }).driver('cache').location).toBe('PostgreSQL schema tansr');
  expect(pool.query).not.toHaveBeenCalled();
});

test.each([
  ['pool', 'postgres://localhost'],
  ['schema', 'a"b'],
  ['schema', 'pg_temp'],
  ['schema', 'a'.repeat(64)],
  ['leaseMs', 0],
  ['url', 'x'],
])('%s %j is refused by name', (name, value) => {
  const create = () => createPostgresStorage({ pool: { query: jest.fn() }, [name]: value });
  expect(create).toThrow(`createPostgresStorage.${name}`);
});
