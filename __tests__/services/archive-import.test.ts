import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { createNodeArchiveHost } from '../../src/extensions/index.js';
import { createSessionStore } from '../../src/index.js';
import { createPostgresStorage } from '../../src/postgres.js';
import { close, image, machine, turn } from '../support/archive.js';
import { assistant, testKey } from '../support/basics.js';
import { startPostgres } from '../support/services.mjs';

let postgres;

beforeAll(async () => {
  postgres = await startPostgres();
});
afterAll(() => postgres?.stop());

test('a session moves from files to PostgreSQL and back', async () => {
  const [first, last] = [machine(), machine()];
  const turns = [turn(1), [{ role: 'user', blocks: [image(randomBytes(500))] }, assistant('a cat')]];
  await first.record('s', turns);
  const medium = { storage: createPostgresStorage({ pool: postgres.pool() }), key: testKey(2) };
  const host = createNodeArchiveHost({ store: createSessionStore(medium), archive: medium });

  expect((await host.importArchive({ source: await first.host.exportArchive() })).imported).toEqual(['s']);
  expect((await host.importArchive({ source: await first.host.exportArchive() })).unchanged).toEqual(['s']);
  const session = await host.open({ mode: 'resume', sessionId: 's' });
  await session.append(turn(3));
  await close(session);
  await last.host.importArchive({ source: await host.exportArchive() });
  await host.dispose();

  expect((await last.store.get('s')).messages).toEqual([...turns.flat(), ...turn(3)]);
  expect(await last.host.verifyArchive({ sessionId: 's' })).toEqual({ ok: true, records: 3, problems: [] });
});
