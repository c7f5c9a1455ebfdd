import { readdirSync, readFileSync } from 'node:fs';
import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { createSessionStore } from '../../src/index.js';
import { SCHEMA_VERSION } from '../../src/journal/postgres/schema.js';
import { createPostgresStorage } from '../../src/postgres.js';
import { media } from '../support/media.js';
import { startPostgres } from '../support/services.mjs';
import { testStoredSample } from '../support/stored-sample.js';
import { world } from '../support/world.js';

const SCHEMAS = new URL('../fixtures/schemas/', import.meta.url);
let postgres;

beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.stop());

test("today's schema has its fixture", () => {
  expect(readdirSync(SCHEMAS)).toContain(`${SCHEMA_VERSION}.sql`);
});

// A database keeps the functions that it was created with, so today's statements must work with those.
describe.each(readdirSync(SCHEMAS))('a database restored from %s', (name) => {
  testStoredSample(Number.parseInt(name), async () => {
    // A pool of its own, because a dump changes its connection's settings.
    await postgres.pool().query(`DROP SCHEMA IF EXISTS tansr CASCADE; ${readFileSync(new URL(name, SCHEMAS), 'utf8')}`);
    const storage = createPostgresStorage({ pool: postgres.pool() });
    Object.assign(media, { store: (_root, key) => createSessionStore({ storage, key }), place: () => ({ storage }) });
    return world();
  });
});
