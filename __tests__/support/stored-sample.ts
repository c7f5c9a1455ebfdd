// What `scripts/make-format-fixture.mjs` stores, and what any later version must find there.
import { expect, test } from '@jest/globals';
import { createHosts } from '../../src/extensions/index.js';
import { outcomeOf, textsOf } from './world.js';

const LIVE = ['Summary of the earlier conversation:\n\na summary', 'a prompt', 'a reply'];
const sealed = { sessionId: 'sealed', endUserId: 'ada' };

/** `restore()` gives a `world` on a new copy of the fixture. */
export function testStoredSample(version, restore) {
  test('opens whole in a sealed store and both hosts, and goes on', async () => {
    const app = await restore();
    await expectWhole(app);
    expect((await app.cache.readCacheContinuity(sealed)).provider).toMatchObject({ cachedInputTokens: 8 });

    const session = await app.open('sealed', {}, sealed);
    expect(await app.cache.entries(sealed).get('json')).toEqual({ kept: [1, 2] });
    expect(Buffer.from(await app.cache.entries(sealed).get('bytes')).toString()).toBe('kept');
    await session.run('more');
    expect((await session.closeAsync()).status).toBe('completed');
    expect((await app.archive.readArchiveRecords(sealed)).records).toHaveLength(4);
  });

  test('keeps its ledger and its holds, which format 1 had not', async () => {
    const hosts = createHosts({ hosts: (await restore()).hosts });
    expect([await hosts.erasures({ endUserId: 'bob' }), await hosts.holds()]).toMatchObject(
      version === 1 ? [[], []] : [[{ kind: 'erasure', reason: 'a request', sessionCount: 1 }], [{ endUserId: 'eve' }]],
    );
  });

  test('keeps its pending delete', async () => {
    expect(await outcomeOf((await restore()).open('condemned'))).toBe('delete_pending');
  });
}

export async function expectWhole({ store, archive }) {
  const { meta, messages } = await store.get('sealed');
  expect([meta.title, ...textsOf(messages)]).toEqual(['Sealed', ...LIVE]);
  const { records } = await archive.readArchiveRecords(sealed);
  expect(records.map((record) => textsOf(record.messages))).toEqual([['', 'a picture'], LIVE.slice(1), LIVE]);
  const artifact = await archive.readArchiveArtifact({ ...sealed, artifact: records[0].attachments[0] });
  expect(artifact.toString()).toBe('pixels');
  expect(await archive.verifyArchive(sealed)).toMatchObject({ ok: true });
}
