import { writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from '@jest/globals';
import { filesBelow } from '../support/basics.js';
import { outcomeOf, world } from '../support/world.js';

test('a pending delete that cannot be read outlasts a refusal, since it may have been confirmed', async () => {
  const app = world({ baseUrl: 'http://127.0.0.1:9/backend' });
  await app.seed('s');
  const log = [...filesBelow(join(app.root, 'archive')).keys()].find((path) => path.endsWith('log.jsonl'));
  writeFileSync(join(dirname(log), 'delete.json'), 'damaged');
  const deleteAnswered = (answer) =>
    outcomeOf(app.archive.delete({ sessionId: 's', authorization: { token: 't', fetchImpl: async () => answer } }));

  expect(await deleteAnswered(new Response(null, { status: 403 }))).toBe('forbidden');
  expect(await outcomeOf(app.archive.readArchiveRecords({ sessionId: 's' }))).toBe('delete_pending');
  expect(await deleteAnswered(Response.json({ deleted: true, sessionId: 's' }))).toBe('ok');
  expect(await app.archive.list()).toEqual([]);
});
